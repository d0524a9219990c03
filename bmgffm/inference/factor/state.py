"""The state of a factor chain, what it conditions on, and where it starts."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from bmgffm.curves.reading import Curves
from bmgffm.curves.space import Space
from bmgffm.inference.factor.cells import Array, Cells, arrange
from bmgffm.models.factor import TAILS, VARIANCES, FactorPrior, block_columns

__all__ = [
    "FactorData",
    "FactorState",
    "Statistics",
    "by_block",
    "by_group",
    "factor_data",
    "initial_state",
    "upgraded",
]


class FactorData(NamedTuple):
    cells: Cells
    prior: FactorPrior


class Statistics(NamedTuple):
    """Sufficient statistics, which carry the curves' weights 1/c_i, drawn gaps and artefacts.

    `root`'root is the weighted scatter of (1, values less artefacts), so it serves for any mean.
    """

    root: Array  # (group, cell, rank, 1 + row)
    outside: Array  # (group,)
    # (group, 2): how many standard coordinates the artefacts have, and their weighted squares
    artefacts: Array = None  # in files of format 1; see `upgraded`


class FactorState(NamedTuple):
    """The sites of `factor_model`. ξ is `loadings` / (γ d), and takes the sign of γ.

    With no spike, an inactive column is zero and its ξ, a mere prior draw, is not held.
    """

    loadings: Array  # (block, column, basis)
    gamma: Array  # (block, column): |γ|
    signs: Array  # (block, column, basis): m
    active: Array  # (block, column)
    labels: Array  # (block, column): z
    log_rest: Array  # (block, column − 1): log(1 − ν)
    concentration: Array  # (block,): α
    smoothness: Array  # (2,)
    mean: Array  # (group, basis): β
    bend: Array  # (group,)
    residual: Array  # (group, 4)
    tail: Array  # (): the index of ν in TAILS
    statistics: Statistics
    stride: Array  # (): of the Hamiltonian move, fixed after warm-up


def by_group(blocks: Array) -> Array:
    """From (block, ...) to (2, group, ...): each group's shared entry, then its own."""
    own = blocks[1:] if len(blocks) > 1 else jnp.zeros_like(blocks)
    return jnp.stack([jnp.broadcast_to(blocks[0], own.shape), own])


def by_block(sides: Array) -> Array:
    """From (2, group, ...) to (block, ...), summing over the groups that load on each block."""
    shared = sides[0].sum(0, keepdims=True)
    return jnp.concatenate([shared, sides[1]]) if sides.shape[1] > 1 else shared


def factor_data(curves: Curves, space: Space, prior: FactorPrior) -> FactorData:
    """Each group gets its own copy of a common constant, so that priors share compiled code."""
    spreads, least_bends, _ = np.broadcast_arrays(prior.spreads, prior.least_bends, curves.sizes)
    prior = prior._replace(spreads=spreads, least_bends=least_bends)
    return FactorData(arrange(curves, space), prior)


def initial_state(data: FactorData, rng: np.random.Generator, chain: int) -> FactorState:
    """Random columns: all shared in even chains, and all specific in odd ones."""
    cells, prior = data
    groups, width, members, rows = cells.values.shape
    blocks, size = groups + (groups > 1), cells.design.shape[-1]
    columns, spreads = block_columns(size), prior.spreads
    filled = (np.arange(blocks) > 0) == (chain % 2 == 1 and groups > 1)
    active = filled[:, None] & (np.arange(columns) < min(columns - 1, int(rng.integers(3, 7))))
    gamma = rng.uniform(0.2, 1.0, active.shape) * np.where(active, 1.0, np.sqrt(prior.cusp.spike))
    gamma *= np.r_[spreads.min(), spreads][:blocks, None]
    signs = rng.choice([-1.0, 1.0], (blocks, columns, size))
    decay = 0.4 / (1 + np.arange(size) / 3) if prior.smooth else 1.0

    design = cells.design.reshape(groups, -1, size)
    gram = (design.mT * np.repeat(cells.curves, rows, axis=1)[:, None]) @ design
    sums = design.mT @ cells.values.sum(2).reshape(groups, -1, 1)
    mean = np.linalg.solve(gram + prior.penalty + prior.lines, sums)[..., 0]
    typical = np.array([-1.5, -3.0, 0.0, 0.0]) + np.outer(2 * np.log(spreads), VARIANCES)
    return FactorState(
        loadings=gamma[..., None] * (signs + rng.standard_normal(signs.shape)) * decay,
        gamma=gamma,
        signs=signs,
        active=active,
        labels=np.where(active, np.arange(columns) + 1, 0),
        log_rest=np.full((blocks, columns - 1), -0.3),
        concentration=np.full(blocks, 2.0),
        smoothness=prior.smoothness_loc + rng.uniform(-0.3, 0.3, 2),
        mean=mean,
        bend=np.ones(groups),
        residual=typical + rng.uniform(-1, 1, (groups, 4)),
        tail=np.array(rng.integers(TAILS.size)),
        statistics=Statistics(  # the first sweep fills them
            np.zeros((groups, width, min(members, rows + 1), rows + 1)),
            np.zeros(groups),
            np.zeros((groups, 2)),
        ),
        stride=np.array(0.4),
    )


def upgraded(state: FactorState) -> FactorState:
    """A state from a file of any format. The model of format 1 has no artefacts."""
    if state.statistics.artefacts is not None:
        return state
    none = np.zeros((len(state.mean), 2))
    return state._replace(statistics=state.statistics._replace(artefacts=none))
