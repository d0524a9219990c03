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
from bmgffm.models.concurrent import SHARES, SIZES

__all__ = ["Effects", "residual_of", "update_pair", "update_singles"]

Carry = TypeVar("Carry")

LEAST_ATTENTION = 0.02
PAIR_ROUNDS = 3  # draws from one Gram matrix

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

    A visit draws among being out and twelve slabs around the present one. Most covariates are
    hopeless, so one that is out is visited only with probability q, its `attention`. The weight of
    being out is multiplied by q, which restores detailed balance.
    """
    blocks = np.arange(effects.included.size)
    uniform_key, normal_key = jax.random.split(key)
    order, lottery, draws = uniforms(uniform_key, blocks.shape, blocks.shape, (blocks.size, 3))
    least_attention = jnp.maximum(0.5 / data.covariates, LEAST_ATTENTION)

    def visit(j: Array, carry: tuple[Effects, Array]) -> tuple[Effects, Array]:
        effects, residual = carry
        slab = _slab(draws[j, 0], effects.included[j], effects.slab[j], data.slab_log_weights[j])
        window = _window(jnp.where(j == 0, 1.0, draws[j, 1]), slab)
        log_in = data.slab_log_weights[j, window]
        log_in += _log_odds(_count(effects) - effects.included[j], data) - logsumexp(log_in)
        log_out = jnp.where(j == 0, -jnp.inf, jnp.log(effects.attention[j]))

        sd = jnp.vstack([data.slab_sd[jnp.minimum(j, 1), window], jnp.zeros(COLUMNS)])
        candidates = collapse(*_likelihood(j[None], effects, residual, white, data), sd)
        choice = choose(draws[j, 2], jnp.append(log_in, log_out) + candidates.evidence)
        present = jnp.where(effects.included[j], jnp.argmax(window == slab), SIZES)
        (fresh,) = normals(jax.random.fold_in(normal_key, j), (COLUMNS,))
        normal = candidates.reflect(present, effects.coefficients[j], fresh)
        coefficients = candidates.coefficients(choice, normal)
        drawn = _Drawn((choice < SIZES)[None], jnp.append(window, slab)[choice, None], coefficients)
        effects, residual = _adopt(j[None], drawn, effects, residual, data)

        odds = jnp.exp(logsumexp(log_in + candidates.evidence[:-1]))
        wanted = jnp.clip(jnp.fmax(4 * odds, 0.7 * effects.attention[j]), least_attention, 1.0)
        attention = jnp.where(adapt, wanted, effects.attention[j])
        return effects._replace(attention=effects.attention.at[j].set(attention)), residual

    due = (effects.included | (lottery < effects.attention)) & (blocks <= data.covariates)
    return _for_each(due * (order + (blocks == 0)), visit, (effects, residual))


def update_pair(
    key: Array, effects: Effects, residual: Array, white: Whitening, data: Packed
) -> tuple[Effects, Array]:
    """Let an included block and a similar one trade places or share the work.

    An included block that has partners is picked at random, and it asks for one. The chance of
    picking this pair depends on which are in, so it multiplies each candidate's weight.
    """
    blocks = effects.included.size
    uniform_key, normal_key = jax.random.split(key)
    first, second, draws = uniforms(uniform_key, (blocks,), (), (PAIR_ROUNDS, 4))
    askers = effects.included & data.partners.any(axis=1)
    j = jnp.argmax(askers * first)
    k = jnp.sum(jnp.cumsum(data.partners[j]) < second)

    def move() -> tuple[Effects, Array]:
        pair = jnp.stack([j, k])
        likelihood = _likelihood(pair, effects, residual, white, data)
        log_prior = _pair_log_prior(pair, askers, effects, data)
        (noise,) = normals(normal_key, (2 * COLUMNS,))  # only the last round's draw is kept

        def next_round(count: Array, now: _Drawn) -> _Drawn:
            # Half the time, both blocks being in goes with other shares: see `_hand_over`.
            twist, both = draws[count, 3] < 0.5, _PAIR_INCLUDED.all(axis=1, keepdims=True)
            own = _slab(draws[count, :2], now.included, now.slab, data.slab_log_weights[pair])
            slab = _hand_over(own[_PAIR_SLAB], twist & (both != now.included.all()))
            sd = data.slab_sd[jnp.minimum(pair, 1), slab] * _PAIR_INCLUDED[..., None]
            candidates = collapse(*likelihood, sd.reshape(len(sd), -1))
            weights = log_prior + data.slab_log_weights[pair, slab].sum(axis=1)
            choice = choose(draws[count, 2], weights + candidates.evidence)
            included = jnp.asarray(_PAIR_INCLUDED == 1)[choice]
            return _Drawn(included, slab[choice], candidates.coefficients(choice, noise))

        old = _Drawn(effects.included[pair], effects.slab[pair], effects.coefficients[pair].ravel())
        new = lax.fori_loop(0, PAIR_ROUNDS, next_round, old)
        # One block that stays as it was keeps its coefficients, or their reflection would be lost.
        same = jnp.all((new.included == old.included) & ((new.slab == old.slab) | ~old.included))
        kept = jnp.where(same & ~old.included.all(), old.coefficients, new.coefficients)
        return _adopt(pair, new._replace(coefficients=kept), effects, residual, data)

    return lax.cond(askers.any() & (k < blocks), move, lambda: (effects, residual))


class _Drawn(NamedTuple):
    """New values for one or two blocks, with their coefficients joined."""

    included: Array
    slab: Array
    coefficients: Array


def _likelihood(
    blocks: Array, effects: Effects, residual: Array, white: Whitening, data: Packed
) -> tuple[Array, Array]:
    """The precision and linear term of the likelihood of some blocks, given all the others."""
    precision, linear = gram(blocks, residual, white, data)
    return precision, linear + precision @ effects.coefficients[blocks].ravel()


def _adopt(
    blocks: Array, drawn: _Drawn, effects: Effects, residual: Array, data: Packed
) -> tuple[Effects, Array]:
    coefficients = drawn.coefficients.reshape(-1, COLUMNS)
    change = coefficients - effects.coefficients[blocks]
    residual = _for_each(
        (effects.included[blocks] | drawn.included).astype(float),
        lambda at, residual: subtract(residual, blocks[at], change[at], data),
        residual,
    )
    effects = effects._replace(
        included=effects.included.at[blocks].set(drawn.included),
        slab=effects.slab.at[blocks].set(drawn.slab),
        coefficients=effects.coefficients.at[blocks].set(coefficients),
    )
    return effects, residual


def _window(uniform: Array, slab: Array) -> Array:
    """The twelve slabs that share a cell with `slab`, in one of a few partitions of the slabs.

    A cell is three neighbouring sizes with every share, or every size with one share.
    """
    size, width = slab // SHARES, SIZES // SHARES
    partition = jnp.floor(uniform * (width + 1)).astype(int)
    lowest = size - (size + partition) % width
    neighbours = (lowest * SHARES + np.arange(SIZES)) % (SIZES * SHARES)
    return jnp.where(partition < width, neighbours, slab % SHARES + SHARES * np.arange(SIZES))


def _hand_over(slab: Array, where: Array) -> Array:
    """Exchange the linear share for the slightly nonlinear one, and back.

    A covariate that is a little curved when alone is often linear beside a twin that takes over
    the curvature. Without this, the way between those states leads through unlikely ones.
    """
    return jnp.where(where & (slab % SHARES < 2), slab ^ 1, slab)


def _pair_log_prior(pair: Array, askers: Array, effects: Effects, data: Packed) -> Array:
    """For each candidate, the prior of its inclusions times the chance of picking this pair."""
    other_askers = askers.sum() - askers[pair].sum()
    asks = _PAIR_INCLUDED @ data.partners[pair, pair[::-1]]
    is_covariate = pair > 0
    others = _count(effects) - jnp.sum(effects.included[pair] & is_covariate)
    added = jnp.sum(_PAIR_INCLUDED * is_covariate, axis=1)
    log_prior = (
        jnp.log(asks / (other_askers + _PAIR_INCLUDED.sum(axis=1)))
        + jnp.where(added >= 1, _log_odds(others, data), 0.0)
        + jnp.where(added == 2, _log_odds(others + 1, data), 0.0)
    )
    return jnp.where(jnp.all(is_covariate | (_PAIR_INCLUDED == 1), axis=1), log_prior, -jnp.inf)


def _slab(uniform: Array, included: Array, slab: Array, log_weights: Array) -> Array:
    """A block's slab. For one that is out the data say nothing, so it comes from the prior."""
    return jnp.where(included, slab, choose(uniform, log_weights))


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
