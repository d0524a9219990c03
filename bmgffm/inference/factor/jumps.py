"""Exact moves between configurations: birth, death, transfer, merge and split.

One Metropolis move covers them all. Each block gains an active column, loses one, or is left alone.
A birth or death involves one block. The others exchange a shared column for one in each of some
groups: a transfer for one group, and a merge or split for several.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmgffm.inference.factor.cusp import log_odds
from bmgffm.inference.factor.likelihood import Whitened, change
from bmgffm.inference.factor.proposal import approximate, offer_columns
from bmgffm.inference.factor.state import FactorData, FactorState, by_group
from bmgffm.inference.random import choose, normals, uniforms
from bmgffm.models.cusp import CuspPrior

__all__ = ["jump"]

SHARED_CHANCE, OWN_CHANCE = 0.3, 0.3  # of a birth or death in the shared block, or in the others
MATCHING = 6.0  # how strongly a merge prefers parallel columns


def jump(
    key: Array, state: FactorState, white: Whitened, data: FactorData, decay: Array
) -> tuple[FactorState, Whitened]:
    """Try one move. It integrates out m and z, so their updates must follow."""
    plan_key, slot_key, spike_key, fit_key, offer_key = jax.random.split(key, 5)
    count, prior = data.cells.count, data.prior.cusp
    blocks = np.arange(state.gamma.shape[0])
    sign, exchange, apart, anchor = _plan(plan_key, blocks.size)
    grows, involved = sign > 0, sign != 0
    first, pick, level = uniforms(slot_key, (), blocks.shape, blocks.shape)

    lead = choose(first, jnp.where(state.active[anchor], 0.0, -jnp.inf))
    leaving = _log_choice(state, exchange, anchor, lead)
    vacant = jnp.where(state.active, -jnp.inf, log_odds(state.log_rest))
    slot = choose(pick, jnp.where(grows[:, None], vacant, leaving))
    slot = jnp.where(exchange & ~grows & (blocks == anchor), lead, slot)
    at = blocks, slot
    possible = ~involved | jnp.isfinite(jnp.where(grows, vacant[at], leaving[at]))
    sign, involved = sign * possible, involved & possible

    old = state.loadings[at] * involved[:, None]
    base, lost = _change_blocks(white, old, -1.0, count)
    laplace = approximate(fit_key, base, count, decay)
    faint_chance = jnp.where(exchange, 0.05, 0.5)
    column, gamma, weight = offer_columns(
        offer_key, laplace, grows, old, state.gamma[at], faint_chance, decay, prior
    )
    spike_gamma, spike_xi = _draw_spike(spike_key, old.shape, prior)
    gamma = jnp.where(grows, gamma, spike_gamma)
    column = jnp.where(grows[:, None], column, spike_gamma[:, None] * spike_xi * decay)
    new = jnp.where(involved[:, None], column, 0.0)
    offer_white, won = _change_blocks(base, new, 1.0, count)

    def with_offer(taken: Array) -> FactorState:
        mask = taken[:, None] & (np.arange(state.gamma.shape[1]) == slot[:, None])
        return state._replace(
            loadings=jnp.where(mask[..., None], new[:, None], state.loadings),
            gamma=jnp.where(mask, gamma[:, None], state.gamma),
            active=state.active ^ mask,
        )

    offer = with_offer(involved)
    choice = jnp.where(grows, _log_choice(offer, exchange, anchor, slot[anchor])[at], leaving[at])
    room = jnp.where(state.active & offer.active, -jnp.inf, log_odds(state.log_rest))
    rise = jnp.where(involved, sign * (weight + choice + jax.nn.logsumexp(room, -1)), 0.0)
    fit = lost + won
    alone = jnp.log(level) < rise + jnp.pad(fit, (1, 0))[: blocks.size]
    jointly = (jnp.log(level[0]) < rise.sum() + fit.sum()) & possible.all()
    accept = jnp.where(apart, alone, jointly)

    in_group = accept[-len(fit) :, None, None, None]
    white = jax.tree.map(lambda new, old: jnp.where(in_group, new, old), offer_white, white)
    return with_offer(accept & involved), white


def _plan(key: Array, blocks: int) -> tuple[Array, Array, Array, Array]:
    """Which blocks gain (+1) or lose (−1) a column. A plan is as likely as its reverse.

    Also returns whether it is an exchange, whether the groups' blocks act apart from each other,
    and the block whose column the others should match in a merge.
    """
    kind, extent, which, coins, members = uniforms(key, (), (), (), (blocks,), (blocks,))
    index, coins = np.arange(blocks), jnp.where(coins < 0.5, 1, -1)
    kind = kind * (blocks > 1)
    exchange = kind > SHARED_CHANCE + OWN_CHANCE
    apart = (kind > SHARED_CHANCE) & ~exchange
    anchor = jnp.minimum(1 + (which * (blocks - 1)).astype(int), blocks - 1)
    members = (members < jnp.clip(3 * extent - 0.75, 0, 1)) | (index == anchor)
    exchanged = coins[0] * jnp.where(index == 0, 1, -1 * members)
    return jnp.where(exchange, exchanged, coins * ((index > 0) == apart)), exchange, apart, anchor


def _log_choice(state: FactorState, exchange: Array, anchor: Array, lead: Array) -> Array:
    """The log chance that each active column is the one to leave its block.

    Deaths prefer small columns. An exchange takes any column from the shared block or the `anchor`,
    and from other blocks prefers those parallel to the anchor's column `lead`.
    """
    squares = jnp.sum(state.loadings**2, -1)
    overlap = (state.loadings @ state.loadings[anchor, lead]) ** 2
    index = np.arange(len(squares))[:, None]
    parallel = overlap / (squares * squares[anchor, lead])
    matched = jnp.where((index == 0) | (index == anchor), 0.0, MATCHING * parallel)
    weights = jnp.where(exchange, matched, -jnp.log(state.gamma) * 2)
    return jax.nn.log_softmax(jnp.where(state.active, weights, -jnp.inf))


def _change_blocks(
    white: Whitened, columns: Array, sign: float, count: Array
) -> tuple[Whitened, Array]:
    white, gains = lax.scan(lambda w, side: change(w, side, sign, count), white, by_group(columns))
    return white, gains.sum(0)


def _draw_spike(key: Array, shape: tuple[int, ...], prior: CuspPrior) -> tuple[Array, Array]:
    """γ and ξ of inactive columns, from their prior. Bailey's polar method gives the Student t."""
    normal_key, uniform_key = jax.random.split(key)
    radius, angle, heads = uniforms(uniform_key, shape[:1], shape[:1], shape)
    slab = jnp.sqrt(2 * prior.rate * (radius ** (-1 / prior.shape) - 1)) * jnp.cos(
        np.pi / 2 * angle
    )
    xi = normals(normal_key, shape)[0] + jnp.where(heads < 0.5, 1, -1)
    return jnp.sqrt(prior.spike) * slab, xi
