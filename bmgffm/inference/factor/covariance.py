"""Metropolis moves that need Σ afresh, in one loop so that it is compiled once."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmgffm.inference.factor.likelihood import Whitened, whiten
from bmgffm.inference.factor.residual import Slope, log_proposal, offer_residual, slope_at
from bmgffm.inference.factor.smoothness import offer_smoothness
from bmgffm.inference.factor.state import FactorData, FactorState
from bmgffm.inference.random import uniforms

__all__ = ["update_covariance"]

STAY, RESIDUAL, SMOOTHNESS = range(3)
RESIDUAL_CHANCE, RESIDUAL_STEPS = 0.6, 3  # in a row, since each reuses the last one's slope
SMOOTHNESS_CHANCE = 0.25

Carry = tuple[FactorState, Whitened, Array, Slope]


def update_covariance(
    key: Array, state: FactorState, data: FactorData
) -> tuple[FactorState, Whitened]:
    """Whiten, and sometimes move each group's noise and background, or the loadings' decay."""
    groups, blocks = state.mean.shape[0], state.gamma.shape[0]
    coins = uniforms(key, (2,))[0]
    steps = RESIDUAL_STEPS * (coins[0] < RESIDUAL_CHANCE)

    def attempt(turn: Array, carry: Carry) -> Carry:
        state, white, fit, slope = carry
        move = jnp.where(turn == 0, STAY, jnp.where(turn <= steps, RESIDUAL, SMOOTHNESS))
        offer_key, level_key = jax.random.split(jax.random.fold_in(key, turn + 1))

        def smoother() -> tuple[FactorState, Array, Array, Array]:
            offer, rise = offer_smoothness(offer_key, state, data)
            return offer, jnp.full(groups, rise / groups), *still

        still = jnp.zeros_like(slope.half), jnp.ones(groups)
        offer, rise, step, reach = lax.switch(
            move,
            [
                lambda: (state, jnp.zeros(groups), *still),
                lambda: offer_residual(offer_key, state, data, slope),
                smoother,
            ],
        )
        offer_white, offer_fit = whiten(offer, data)
        offer_slope = lax.cond(
            (steps > 0) & (turn <= steps), lambda: slope_at(offer, offer_white, data), lambda: slope
        )
        rise += offer_fit - fit
        rise += log_proposal(offer_slope, -step, reach) - log_proposal(slope, step, reach)
        level = jnp.log(uniforms(level_key, (groups,))[0])
        accept = jnp.where(move == SMOOTHNESS, level[0] < rise.sum(), level < rise) | (move == STAY)
        in_block = jnp.concatenate([accept[:1], accept])[:blocks]

        residual, statistics, white, fit, slope = jax.tree.map(
            lambda new, old: _keep(accept, new, old),
            (offer.residual, offer.statistics, offer_white, offer_fit, offer_slope),
            (state.residual, state.statistics, white, fit, slope),
        )
        state = state._replace(
            residual=residual,
            statistics=statistics,
            loadings=_keep(in_block, offer.loadings, state.loadings),
            gamma=_keep(in_block, offer.gamma, state.gamma),
            smoothness=_keep(accept[0], offer.smoothness, state.smoothness),
        )
        return state, white, fit, slope

    white, fit = jax.eval_shape(whiten, state, data)
    slope = Slope(jnp.broadcast_to(jnp.eye(5), (groups, 5, 5)), jnp.zeros((groups, 5)))
    blank = jax.tree.map(jnp.zeros_like, (white, fit))
    turns = 1 + steps + (coins[1] < SMOOTHNESS_CHANCE)
    return lax.fori_loop(0, turns, attempt, (state, *blank, slope))[:2]


def _keep(mask: Array, new: Array, old: Array) -> Array:
    return jnp.where(mask.reshape(-1, *[1] * (new.ndim - 1)), new, old)
