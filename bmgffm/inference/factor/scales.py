"""Rescaling the curves' weights together with the covariances, which the likelihood hardly sees."""

import jax
import jax.numpy as jnp
from jax import Array

from bmgffm.inference.factor.cusp import slab_unit
from bmgffm.inference.factor.state import FactorData, FactorState, Statistics
from bmgffm.inference.random import lattice_step, uniforms
from bmgffm.models.cusp import log_slab
from bmgffm.models.factor import VARIANCES, FactorPrior, residual_centre, tail_dofs

__all__ = ["log_gamma", "log_residual", "log_weights", "rescale", "update_overall_scale"]


def update_overall_scale(key: Array, state: FactorState, data: FactorData) -> FactorState:
    """Scale every covariance and every weight alike, which the likelihood cannot see."""
    uniform, reach = uniforms(key, (2,), ())
    blocks, groups = state.gamma.shape[0], state.mean.shape[0]

    def log_density(log_factor: Array) -> Array:
        moved = rescale(state, jnp.full(groups, log_factor), jnp.full(blocks, log_factor))
        weights = log_weights(state, data, jnp.full(groups, log_factor))
        return weights.sum() + log_residual(moved, data.prior).sum() + log_gamma(moved, data).sum()

    dof = tail_dofs(data.prior)[state.tail]
    spacing = (1 + reach) / jnp.sqrt(data.cells.curves.sum() * dof)
    log_factor = data.prior.robust * lattice_step(uniform, jax.vmap(log_density), spacing)
    return rescale(state, jnp.full(groups, log_factor), jnp.full(blocks, log_factor))


def rescale(state: FactorState, in_group: Array, in_block: Array) -> FactorState:
    """Multiply the weights and variances of groups, and the covariances of blocks, by exp(·)."""
    root, outside, artefacts = state.statistics
    factor = jnp.exp(in_group)
    stretch = jnp.exp(in_block / 2)[:, None]
    return state._replace(
        loadings=state.loadings * stretch[..., None],
        gamma=state.gamma * stretch,
        residual=state.residual + in_group[:, None] * VARIANCES,
        statistics=Statistics(
            root * jnp.sqrt(factor)[:, None, None, None],
            outside * factor,
            artefacts.at[:, 1].multiply(factor),
        ),
    )


def log_weights(state: FactorState, data: FactorData, log_factor: Array) -> Array:
    """By group, the change in log prior of the log weights and artefacts, as the weights grow."""
    total = jnp.sum(state.statistics.root[..., 0] ** 2, (1, 2))
    change = data.cells.curves.sum(-1) * log_factor - total * jnp.expm1(log_factor)
    coordinates, squares = state.statistics.artefacts.T
    artefacts = coordinates * log_factor - squares * jnp.expm1(log_factor)
    return (tail_dofs(data.prior)[state.tail] * change + artefacts) / 2


def log_gamma(state: FactorState, data: FactorData) -> Array:
    """Each block's log prior of log γ."""
    slab = state.gamma / slab_unit(state.active, data.prior.cusp)
    return jnp.sum(jnp.where(slab > 0, log_slab(slab, data.prior.cusp) + jnp.log(slab), 0.0), -1)


def log_residual(state: FactorState, prior: FactorPrior) -> Array:
    standard = (state.residual - residual_centre(prior)) / prior.residual_scale
    return -jnp.sum(standard**2, -1) / 2
