"""Moves on which blocks are included, and with what slab. Each integrates the coefficients out."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import logsumexp

from bmgffm.covariates.surfaces import COLUMNS
from bmgffm.inference.random import choose, normals, uniforms
from bmgffm.inference.selection.blocks import collapse, gram, subtract
from bmgffm.inference.selection.errors import Whitening
from bmgffm.inference.selection.layout import Packed
from bmgffm.models.concurrent import SIZES, VARIANTS

__all__ = ["Effects", "residual_of", "update_pair", "update_singles"]

Carry = TypeVar("Carry")

# The candidates of a pair move: whether each block is in, and whether they exchange slabs.
_PAIR_INCLUDED = np.array([[1, 0], [0, 1], [1, 1]] * 2)
_PAIR_SLAB = np.array([[0, 1]] * 3 + [[1, 0]] * 3)


class Effects(NamedTuple):
    """The regression. Each field starts with the dimension of blocks."""

    included: Array
    slab: Array  # meaningless where a block is out
    coefficients: Array
    attention: Array  # the chance that a block which is out is visited; fixed after warm-up


def residual_of(effects: Effects, data: Packed) -> Array:
    """The response less every included block."""
    return _for_each(
        effects.included.astype(float),
        lambda j, residual: subtract(residual, j, effects.coefficients[j], data),
        data.response,
    )


def update_singles(
    key: Array, effects: Effects, residual: Array, white: Whitening, data: Packed, adapt: Array
) -> tuple[Effects, Array]:
    """Visit, in random order, every block that is in and some of those that are out.

    A visit draws among being out and twelve slabs: all sizes of one variant, or all variants of
    one size. Most covariates are hopeless, so one that is out is visited only with probability q,
    its `attention`. The weight of being out is multiplied by q, which restores detailed balance.
    """
    blocks = effects.included.size
    uniform_key, normal_key = jax.random.split(key)
    order, lottery, draws = uniforms(uniform_key, (blocks,), (blocks,), (blocks, 3))
    least_attention = jnp.clip(2 / data.covariates, 0.03, 1.0)

    def visit(j: Array, carry: tuple[Effects, Array]) -> tuple[Effects, Array]:
        effects, residual = carry
        slab = _slab(draws[j, 0], j, effects, data)
        line = jnp.where(
            (draws[j, 1] < 0.5) | (j == 0),
            slab % VARIANTS + VARIANTS * np.arange(SIZES),
            slab - slab % VARIANTS + np.arange(VARIANTS),
        )
        log_in = data.slab_log_weights[j, line]
        log_in += _log_odds(_count(effects) - effects.included[j], data) - logsumexp(log_in)
        log_out = jnp.where(j == 0, -jnp.inf, jnp.log(effects.attention[j]))
        effects, residual, evidence = _redraw(
            draws[j, 2],
            normals(jax.random.fold_in(normal_key, j), (COLUMNS,))[0],
            _Candidates(
                j[None],
                np.arange(SIZES + 1)[:, None] < SIZES,
                jnp.append(line, slab)[:, None],
                jnp.append(log_in, log_out),
            ),
            effects,
            residual,
            white,
            data,
        )
        odds = jnp.exp(logsumexp(log_in + evidence[:-1]))
        wanted = jnp.clip(jnp.fmax(10 * odds, 0.7 * effects.attention[j]), least_attention, 1.0)
        attention = jnp.where(adapt, wanted, effects.attention[j])
        return effects._replace(attention=effects.attention.at[j].set(attention)), residual

    due = (effects.included | (lottery < effects.attention)) & (
        np.arange(blocks) <= data.covariates
    )
    return _for_each(due * (order + (np.arange(blocks) == 0)), visit, (effects, residual))


def update_pair(
    key: Array, effects: Effects, residual: Array, white: Whitening, data: Packed
) -> tuple[Effects, Array]:
    """Let an included block and a similar one trade places or share the work.

    An included block that has partners is picked at random, and it asks for one. The chance of
    picking this pair depends on which are in, so it multiplies each candidate's weight.
    """
    blocks = effects.included.size
    uniform_key, normal_key = jax.random.split(key)
    first, second, slabs, pick = uniforms(uniform_key, (blocks,), (), (2,), ())
    social = data.partners.any(axis=1)
    askers = effects.included & social
    j = jnp.argmax(askers * first)
    k = jnp.sum(jnp.cumsum(data.partners[j]) < second)

    def move() -> tuple[Effects, Array]:
        pair = jnp.stack([j, k])
        slab = _slab(slabs, pair, effects, data)[_PAIR_SLAB]
        asks = data.partners[pair, pair[::-1]]
        other_askers = askers.sum() - askers[pair].sum()
        chance = (_PAIR_INCLUDED @ asks) / (other_askers + _PAIR_INCLUDED.sum(axis=1))

        is_covariate = pair > 0
        others = _count(effects) - jnp.sum(effects.included[pair] & is_covariate)
        added = jnp.sum(_PAIR_INCLUDED * is_covariate, axis=1)
        log_prior = (
            jnp.log(chance)
            + (added >= 1) * _log_odds(others, data)
            + jnp.where(added == 2, _log_odds(others + 1, data), 0.0)
            + data.slab_log_weights[pair, slab].sum(axis=1)
        )
        keeps_mean = jnp.all(is_covariate | (_PAIR_INCLUDED == 1), axis=1)
        candidates = _Candidates(
            pair, _PAIR_INCLUDED == 1, slab, jnp.where(keeps_mean, log_prior, -jnp.inf)
        )
        noise = normals(normal_key, (2 * COLUMNS,))[0]
        return _redraw(pick, noise, candidates, effects, residual, white, data)[:2]

    return lax.cond(askers.any() & (k < blocks), move, lambda: (effects, residual))


class _Candidates(NamedTuple):
    blocks: Array  # (block,)
    included: Array | np.ndarray  # (candidate, block)
    slab: Array  # (candidate, block)
    log_prior: Array  # (candidate,)


def _redraw(
    uniform: Array,
    noise: Array,
    candidates: _Candidates,
    effects: Effects,
    residual: Array,
    white: Whitening,
    data: Packed,
) -> tuple[Effects, Array, Array]:
    """Draw one of the candidates and its coefficients, given all other blocks."""
    blocks, included = candidates.blocks, jnp.asarray(candidates.included)
    before = effects.coefficients[blocks]
    precision, linear = gram(blocks, residual, white, data)
    sd = data.slab_sd[jnp.minimum(blocks, 1), candidates.slab] * included[..., None]
    choice, drawn, evidence = collapse(
        uniform,
        noise,
        precision,
        linear + precision @ before.ravel(),
        sd.reshape(len(sd), -1),
        candidates.log_prior,
    )
    after = drawn.reshape(before.shape)
    residual = _for_each(
        (effects.included[blocks] | included[choice]).astype(float),
        lambda at, residual: subtract(residual, blocks[at], after[at] - before[at], data),
        residual,
    )
    effects = effects._replace(
        included=effects.included.at[blocks].set(included[choice]),
        slab=effects.slab.at[blocks].set(candidates.slab[choice]),
        coefficients=effects.coefficients.at[blocks].set(after),
    )
    return effects, residual, evidence


def _slab(uniform: Array, j: Array, effects: Effects, data: Packed) -> Array:
    """A block's slab. For one that is out the data say nothing, so it comes from the prior."""
    return jnp.where(
        effects.included[j], effects.slab[j], choose(uniform, data.slab_log_weights[j])
    )


def _count(effects: Effects) -> Array:
    return effects.included.sum() - 1


def _log_odds(others: Array, data: Packed) -> Array:
    """The prior odds of including a covariate beside `others`, with the rate integrated out."""
    others = jnp.maximum(others, 0)
    return jnp.log((1 + others) / (data.excluded + data.covariates - 1 - others))


def _for_each(priority: Array, body: Callable[[Array, Carry], Carry], carry: Carry) -> Carry:
    """Apply `body` at each position of positive priority, highest first."""

    def advance(_: Array, state: tuple[Array, Carry]) -> tuple[Array, Carry]:
        j = jnp.argmax(state[0])
        return state[0].at[j].set(0.0), body(j, state[1])

    return lax.fori_loop(0, jnp.sum(priority > 0), advance, (priority, carry))[1]
