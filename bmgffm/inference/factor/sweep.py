"""One sweep of the factor model's Gibbs kernel."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from bmgffm.inference.driver import Kernel
from bmgffm.inference.factor import cusp, warmup
from bmgffm.inference.factor.columns import update_columns
from bmgffm.inference.factor.covariance import update_covariance
from bmgffm.inference.factor.curves import update_curves
from bmgffm.inference.factor.glide import glide
from bmgffm.inference.factor.jumps import update_configuration
from bmgffm.inference.factor.means import update_mean
from bmgffm.inference.factor.scales import update_overall_scale
from bmgffm.inference.factor.smoothness import update_smoothness
from bmgffm.inference.factor.state import FactorData, FactorState
from bmgffm.models.factor import background_spectrum, loading_decay, noise_variance, tail_dofs

__all__ = ["FACTOR_KERNEL", "factor_step", "record"]

GLIDE_CHANCE, SPARSE_GLIDE_CHANCE = 0.2, 0.4  # sparse data leaves longer ridges


def factor_step(
    key: Array, state: FactorState, data: FactorData, warmth: Array | float = 1.0
) -> FactorState:
    """The next state. With `warmth` at 1 it leaves `factor_model`'s posterior invariant."""
    keys = iter(jax.random.split(key, 18))
    prior, warmth = data.prior, jnp.asarray(warmth)
    due = jax.random.uniform(next(keys)) < jnp.maximum(data.cells.refresh, (1 - warmth) / 20)
    due |= ~state.statistics.root.any()
    state = lax.cond(due, update_curves, lambda _, s, *__: s, next(keys), state, data, warmth)
    chance = SPARSE_GLIDE_CHANCE if data.cells.sparse else GLIDE_CHANCE
    gliding = jax.random.uniform(next(keys)) < chance * (warmth >= 0.5)
    state = lax.cond(gliding, _glide, lambda _, s, *__: s, next(keys), state, data, warmth)
    state = update_overall_scale(next(keys), state, data)

    heat = warmup.heat(data, warmth)
    state, data = warmup.temper(state, heat), warmup.temper_data(data, heat)
    state, white = update_covariance(next(keys), state, data)
    state, white = update_mean(next(keys), state, white, prior)

    decay = loading_decay(state.smoothness, prior)
    state, white = update_configuration(next(keys), state, white, data, decay, warmth)
    state = cusp.swap_slots(next(keys), state)
    state = cusp.rotate_pairs(next(keys), state, decay, prior.cusp)
    state = cusp.update_signs(next(keys), state, decay)
    state = update_columns(next(keys), state, white, data, decay)
    state = cusp.update_gamma(next(keys), state, decay, prior.cusp)
    state = cusp.update_labels(next(keys), state, prior.cusp)
    state = cusp.update_sticks(next(keys), state)
    state = cusp.update_concentration(next(keys), state)
    state = update_smoothness(next(keys), state, prior)
    return warmup.temper(warmup.hold_noise(state, white, data, warmth), 1 / heat)


def record(state: FactorState, data: FactorData) -> dict[str, Array]:
    """What a draw keeps. In each block the active columns come first."""
    order = jnp.argsort(~state.active, axis=-1)
    loadings = jnp.take_along_axis(state.loadings, order[..., None], axis=1)
    return {
        "loadings": loadings.astype(jnp.float32),
        "counts": state.active.sum(-1),
        "mean": state.mean,
        "noise": noise_variance(state.residual),
        "background": background_spectrum(state.residual, data.prior),
        "smoothness": state.smoothness,
        "dof": jnp.where(data.prior.robust, tail_dofs(data.prior)[state.tail], jnp.inf),
    }


def _glide(key: Array, state: FactorState, data: FactorData, warmth: Array) -> FactorState:
    glide_key, signs_key = jax.random.split(key)
    decay = loading_decay(state.smoothness, data.prior)
    return cusp.update_signs(signs_key, glide(glide_key, state, data, decay, warmth), decay)


FACTOR_KERNEL = Kernel(factor_step, record, ragged=("loadings",))
