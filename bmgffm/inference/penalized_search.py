"""The published selector's search over basis sizes and penalty levels, by the extended BIC."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmgffm.covariates.tensor import TensorBasis
from bmgffm.inference.penalized import Groups, Solution, extended_bic, penalty_levels, solve_path

__all__ = ["Path", "PenalizedFit", "Trial", "best_trial", "fit_basis", "search"]

Array = NDArray[np.float64]

PATIENCE = 5  # levels without a better criterion, before a path may stop
EFFECT_MARGIN = 0.25  # of an effect's fitted range, by which it may leave that range


class Path(NamedTuple):
    """A penalty path. Each field starts with the dimension of levels."""

    level: Array
    sizes: Array  # (level, covariate): the root mean square of each effect
    df: Array
    ebic: Array
    converged: NDArray[np.bool_]


@dataclass(frozen=True)
class PenalizedFit:
    """A mean curve and effect surfaces, for a standardised response."""

    basis: TensorBasis
    mean: Array  # (time function,)
    coefficients: Array  # (covariate, x function, time function)
    limits: Array  # (covariate, 2) of each effect

    @property
    def included(self) -> NDArray[np.bool_]:
        """Which covariates have an effect."""
        return np.asarray(self.coefficients.any(axis=(1, 2)))

    def effect(self, j: int, z: Array, time: Array) -> Array:
        """F_j in each row. Splines that few rows hold down can swing wildly, so it is limited."""
        surface = _surface(self.basis.features(j, z), self.coefficients[j], self.basis.time(time))
        return np.clip(surface, *self.limits[j])

    def predict(self, values: Array, time: Array) -> Array:
        """μ + Σ_j F_j in each row."""
        effects = (self.effect(j, values[j], time) for j in np.flatnonzero(self.included).tolist())
        return sum(effects, self.mean @ self.basis.time(time))


class Trial(NamedTuple):
    """One pair of basis sizes: its path, and the fit at the path's best level."""

    path: Path
    best: int
    fit: PenalizedFit

    @property
    def ebic(self) -> float:
        """The criterion at the best level."""
        return float(self.path.ebic[self.best])


def search(
    bases: Iterable[TensorBasis],
    values: Array,
    time: Array,
    response: Array,
    penalty: str,
    whole_path: bool = False,
) -> Iterator[Trial]:
    """Fit each basis in turn. Neighbours with the same `x_size` share their features."""
    features = np.empty((0, 0, 0))
    for basis in bases:
        if basis.x_size != features.shape[1]:
            features = basis.all_features(values)
        yield fit_basis(basis, features, time, response, penalty, whole_path)


def best_trial(trials: Iterable[Trial]) -> Trial:
    """The trial of least extended BIC."""
    return min(trials, key=lambda trial: trial.ebic)


def fit_basis(
    basis: TensorBasis,
    features: Array,
    time: Array,
    response: Array,
    penalty: str,
    whole_path: bool = False,
) -> Trial:
    """Follow one path, and keep its best level.

    A fit that uses half as many degrees of freedom as there are rows ends the path and is never
    chosen: nearer to interpolation, the criterion falls without bound.
    """
    splines = basis.time(time)
    groups = Groups(features, splines, splines, response)
    solutions: list[Solution] = []
    criteria: list[float] = []
    for solution in solve_path(groups, penalty, penalty_levels(groups)):
        if solutions and solution.df > groups.rows / 2:
            break
        solutions.append(solution)
        criteria.append(extended_bic(solution, groups))
        if not whole_path and _is_past_best(solution, criteria, groups.rows):
            break
    best = int(np.argmin(criteria))
    level, _, sizes, _, df, converged = map(np.array, zip(*solutions, strict=True))
    path = Path(level, sizes, df, np.array(criteria), converged)
    return Trial(path, best, _fit(basis, solutions[best].coefficients, features, splines, response))


def _is_past_best(solution: Solution, criteria: list[float], rows: int) -> bool:
    """Whether the criterion has stopped falling, at a level where no new group is worth its cost.

    A group that enters at λ can lower the deviance by Nλ²/σ² a column, and costs log N a column.
    """
    gain = rows**2 * solution.level**2 / max(solution.rss, 1e-300)
    return gain < np.log(rows) and len(criteria) - 1 - int(np.argmin(criteria)) >= PATIENCE


def _fit(
    basis: TensorBasis, coefficients: Array, features: Array, splines: Array, response: Array
) -> PenalizedFit:
    limits = np.tile([-np.inf, np.inf], (len(features), 1))
    left = response.copy()
    for j in np.flatnonzero(coefficients.any(axis=(1, 2))):
        effect = _surface(features[j], coefficients[j], splines)
        if not basis.linear[j]:
            coefficients[j] -= effect.mean()  # B-splines sum to 1, so this centres the effect
            effect -= effect.mean()
            limits[j] = [effect.min(), effect.max()] + np.ptp(effect) * EFFECT_MARGIN * np.r_[-1, 1]
        left -= effect
    return PenalizedFit(
        basis, np.linalg.lstsq(splines.T, left)[0].astype(float), coefficients, limits
    )


def _surface(features: Array, coefficients: Array, splines: Array) -> Array:
    return np.einsum("an,an->n", features, coefficients @ splines)
