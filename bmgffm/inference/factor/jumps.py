"""Exact moves between configurations: birth, death, transfer, merge and split.

One Metropolis move covers them all. Each block gains an active column, loses one, or is left alone.
A birth or death involves one block. The others exchange a shared column for one in each of some
groups: a transfer for one group, and a merge or split for several.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bmgffm.inference.factor import turns
from bmgffm.inference.factor.cusp import log_odds
from bmgffm.inference.factor.likelihood import Whitened, change
from bmgffm.inference.factor.proposal import offer_columns, offer_faint
from bmgffm.inference.factor.state import FactorData, FactorState, by_group
from bmgffm.inference.factor.warmup import merge_push
from bmgffm.inference.random import choose, normals, uniforms
from bmgffm.models.cusp import CuspPrior

__all__ = ["Move", "jump", "plan_move", "update_configuration"]

EXCHANGE_CHANCE = 0.4  # that a move with a fitted proposal is an exchange
OWN_CHANCE = 0.75  # that any other is in the groups' own blocks, whose counts mix more slowly
FAINT_BIRTH_CHANCE = 0.2  # a faint birth has little prior mass, so it need be tried only seldom


class Move(NamedTuple):
    sign: Array  # (block,): +1 to gain a column, −1 to lose one
    fitted: Array  # whether the proposal is fitted to the data, or only faint
    exchange: Array
    apart: Array  # whether the groups' blocks are accepted each on its own
    log_bias: Array  # the log chance of planning a death, less that of a birth, in each block


def update_configuration(
    key: Array, state: FactorState, white: Whitened, data: FactorData, decay: Array, warmth: Array
) -> tuple[FactorState, Whitened]:
    """Try faint births or deaths in every block, then fitted moves, of which warm-up has more.

    These integrate out m and z, so their updates must follow.
    """
    blocks = state.gamma.shape[0]
    faint_moves = min(blocks, 2) * (1 if data.cells.sparse else 2)
    fitted_moves = jnp.where(warmth < 1, 2, 1)
    if data.cells.sparse:
        fitted_moves -= uniforms(key, ())[0] < 0.5

    def attempt(turn: Array, carry: tuple[FactorState, Whitened]) -> tuple[FactorState, Whitened]:
        plan_key, jump_key = jax.random.split(jax.random.fold_in(key, turn))
        move = plan_move(plan_key, blocks, turn >= faint_moves, turn % 2 == 1, warmth)
        return jump(jump_key, *carry, data, decay, move)

    return lax.fori_loop(0, faint_moves + fitted_moves, attempt, (state, white))


def plan_move(key: Array, blocks: int, fitted: Array, own: Array, warmth: Array) -> Move:
    """A random move. Unless `fitted`, it is a birth or death in the shared or the `own` blocks."""
    kind, side, extent, which, coins, members = uniforms(key, *[()] * 4, (blocks,), (blocks,))
    index = np.arange(blocks)
    exchange = fitted & (blocks > 1) & (kind < EXCHANGE_CHANCE)
    apart = (
        (blocks > 1)
        & ~exchange
        & jnp.where(fitted, side < jnp.where(warmth < 1, 0.5, OWN_CHANCE), own)
    )
    birth_chance = jnp.where(fitted, 0.5, FAINT_BIRTH_CHANCE)
    coins = jnp.where(coins < birth_chance, 1, -1)
    members = (members < 4 * extent - 0.6) | (index == 1 + jnp.floor(which * (blocks - 1)))
    exchanged = coins[0] * jnp.where(index == 0, 1, -1 * members)
    sign = jnp.where(exchange, exchanged, coins * ((index > 0) == apart))
    push = exchange * merge_push(warmth)
    return Move(sign, fitted, exchange, apart, jnp.log(1 / birth_chance - 1) - push)


def jump(
    key: Array, state: FactorState, white: Whitened, data: FactorData, decay: Array, move: Move
) -> tuple[FactorState, Whitened]:
    """Try `move`. A column that leaves the slab is replaced by a draw from the spike."""
    slot_key, spike_key, offer_key, gather_key, scatter_key = jax.random.split(key, 5)
    count, prior = data.cells.curves, data.prior.cusp
    blocks = np.arange(state.gamma.shape[0])
    pick, level = uniforms(slot_key, blocks.shape, blocks.shape)
    grows, odds = move.sign > 0, log_odds(state.log_rest)

    options = jnp.where(grows[:, None], _unless(state.active, odds), _log_leaving(state, move))
    slot = choose(pick, options)
    possible = (move.sign == 0) | jnp.isfinite(options[blocks, slot])
    involved = (move.sign != 0) & possible

    # The shared block turns if some groups stand aside, and the groups' own if several take part.
    others, start, turn_rise = ~involved[1:], state, jnp.zeros(blocks.size)
    turning = jnp.where(blocks == 0, others.any(), involved[1:].sum() > 1)
    turning &= involved & move.exchange & possible.all()
    if blocks.size > 1:
        turn = turns.Turn(turning & ~grows, slot, others)
        start, slot, turn_rise = lax.cond(
            turn.blocks.any(),
            lambda: turns.gather(gather_key, state, white, data, decay, turn),
            lambda: (state, slot, turn_rise),
        )
    at = blocks, slot

    old = start.loadings[at] * involved[:, None]
    base, lost = _change_blocks(white, old, -1.0, count, move.exchange)
    proposal = offer_key, base, count, decay, prior, grows, old, start.gamma[at]
    column, gamma, weight = lax.cond(move.fitted, offer_columns, offer_faint, *proposal)
    spike_gamma, spike_xi = _draw_spike(spike_key, old.shape, prior)
    gamma = jnp.where(grows, gamma, spike_gamma)
    column = jnp.where(grows[:, None], column, spike_gamma[:, None] * spike_xi * decay)
    new = jnp.where(involved[:, None], column, 0.0)
    offer_white, won = _change_blocks(base, new, 1.0, count, move.exchange)
    offer = start._replace(
        loadings=start.loadings.at[at].set(new),
        gamma=start.gamma.at[at].set(gamma),
        active=start.active.at[at].set(grows),
    )

    # Each term is for the side with the column against the side without it.
    choice = jnp.where(grows, _log_leaving(offer, move)[at], options[at])
    room = jax.nn.logsumexp(_unless(state.active & offer.active, odds), -1)
    if blocks.size > 1:
        turn = turns.Turn(turning & grows, slot, others)
        offer, scatter_rise = lax.cond(
            turn.blocks.any(),
            lambda: turns.scatter(scatter_key, offer, offer_white, data, decay, turn),
            lambda: (offer, turn_rise),
        )
        turn_rise = jnp.where(grows, scatter_rise, turn_rise)
    rise = weight + room + move.log_bias + jnp.where(turning, turn_rise, choice)
    rise, fit = jnp.where(involved, move.sign * rise, 0.0), lost + won
    alone = jnp.log(level) < rise + jnp.pad(fit, (1, 0))[: blocks.size]
    jointly = (jnp.log(level[0]) < rise.sum() + fit.sum()) & possible.all()
    accept = jnp.where(move.apart, alone, jointly)

    taken, in_group = (accept & involved)[:, None], accept[-len(fit) :, None, None, None]
    state = state._replace(
        loadings=jnp.where(taken[..., None], offer.loadings, state.loadings),
        gamma=jnp.where(taken, offer.gamma, state.gamma),
        active=jnp.where(taken, offer.active, state.active),
    )
    return state, jax.tree.map(lambda new, old: jnp.where(in_group, new, old), offer_white, white)


def _unless(mask: Array, log_weights: Array) -> Array:
    return jnp.where(mask, -jnp.inf, log_weights)


def _log_leaving(state: FactorState, move: Move) -> Array:
    """The log chance that each active column is the one to leave its block: small ones first."""
    weights = -jnp.log(state.gamma) * jnp.where(move.exchange, 1.5, 3.0)
    return jax.nn.log_softmax(_unless(~state.active, weights))


def _change_blocks(
    white: Whitened, columns: Array, sign: float, count: Array, exchange: Array
) -> tuple[Whitened, Array]:
    """Only in an exchange does a group have both a shared column and its own to change."""
    sides = by_group(columns)

    def one_side(side: Array, carry: tuple[Whitened, Array]) -> tuple[Whitened, Array]:
        white, gain = change(carry[0], jnp.where(exchange, sides[side], sides.sum(0)), sign, count)
        return white, carry[1] + gain

    return lax.fori_loop(0, 1 + exchange, one_side, (white, jnp.zeros(len(count))))


def _draw_spike(key: Array, shape: tuple[int, ...], prior: CuspPrior) -> tuple[Array, Array]:
    """γ and ξ of inactive columns, from their prior. Bailey's polar method gives the Student t."""
    normal_key, uniform_key = jax.random.split(key)
    radius, angle, heads = uniforms(uniform_key, shape[:1], shape[:1], shape)
    slab = jnp.sqrt(2 * prior.rate * (radius ** (-1 / prior.shape) - 1))
    xi = normals(normal_key, shape)[0] + jnp.where(heads < 0.5, 1, -1)
    return jnp.sqrt(prior.spike) * slab * jnp.cos(np.pi / 2 * angle), xi
