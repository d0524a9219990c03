"""Paths of least squares under a group LASSO, SCAD or MCP penalty, by group descent.

The objective is Breheny and Huang's (2015), as in R's grpreg: RSS/2N + Σ_j pen(‖β_j‖; λ√K_j), where
group j is orthonormalised and has rank K_j. Here the descent works on the Gram matrix of the groups
that have entered, so its cost does not grow with the rows, and the other groups are never formed.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import orth
from scipy.special import gammaln

__all__ = ["PENALTIES", "Groups", "Solution", "extended_bic", "penalty_levels", "solve_path"]

Array = NDArray[np.float64]

LEVELS = 100
TOLERANCE = 1e-5  # on a sweep's largest change, relative to the spread that is to be explained
MOST_SWEEPS = 10_000  # at one penalty level
RANK_TOLERANCE = 1e-12  # on the eigenvalues of a group's correlation matrix


def _lasso(size: float, level: float) -> float:
    return max(size - level, 0.0)


def _mcp(size: float, level: float, gamma: float = 3.0) -> float:
    return min(size, _lasso(size, level) / (1 - 1 / gamma))


def _scad(size: float, level: float, gamma: float = 4.0) -> float:
    if size <= 2 * level:
        return _lasso(size, level)
    return min(size, (size - gamma * level / (gamma - 1)) / (1 - 1 / (gamma - 1)))


# Each gives the penalised length of a group from its least-squares length.
PENALTIES: dict[str, Callable[[float, float], float]] = {
    "lasso": _lasso,
    "scad": _scad,
    "mcp": _mcp,
}


class Groups:
    """A design whose group j has the columns features[j, a] · time[b], and its response.

    Parameters
    ----------
    features, time
        (group, a, row) and (b, row).
    unpenalized
        (column, row). A constant is added.
    response
        (row,)
    """

    def __init__(self, features: Array, time: Array, unpenalized: Array, response: Array) -> None:
        self.features, self.time, self.rows = features, time, response.size
        self.free = orth(np.vstack([np.ones(self.rows), unpenalized]).T)
        self.residual = response - self.free @ (response @ self.free)
        self.transforms = [_orthonormaliser(self._columns(j)) for j in range(len(features))]
        self.ranks = np.array([len(transform) for transform in self.transforms])
        self.columns = int(features.any(axis=2).sum()) * len(time) + self.free.shape[1] - 1

    def orthonormal(self, j: int) -> Array:
        """Group `j`'s orthonormal columns, less their fit by the unpenalised ones."""
        columns = self.transforms[j] @ self._columns(j)
        return columns - columns @ self.free @ self.free.T

    def pulls(self, residual: Array) -> Array:
        """The least λ that keeps each group out, given a residual."""
        moments = self.features.reshape(-1, self.rows) @ (self.time * residual).T / self.rows
        pairs = zip(self.transforms, moments.reshape(self.ranks.size, -1), strict=True)
        return (
            np.array([np.linalg.norm(t @ m) for t, m in pairs]) / np.maximum(self.ranks, 1) ** 0.5
        )

    def _columns(self, j: int) -> Array:
        return (self.features[j][:, None] * self.time).reshape(-1, self.rows)


class Solution(NamedTuple):
    """The fit at one penalty level."""

    level: float
    coefficients: Array  # (group, a, b), of the columns as given
    sizes: Array  # (group,) the root mean square of each group's fit
    rss: float
    df: float  # Breheny and Huang's: each group's rank times its shrinkage, and the free columns
    converged: bool


def penalty_levels(groups: Groups) -> Array:
    """grpreg's default grid, falling from the level at which the first group enters."""
    top = max(groups.pulls(groups.residual).max(), 1e-12) * (1 + 1e-9)
    return top * np.geomspace(1, 1e-4 if groups.rows > groups.columns else 0.05, LEVELS)


def solve_path(
    groups: Groups, penalty: str, levels: Array, tolerance: float = TOLERANCE
) -> Iterator[Solution]:
    """Solve at each level in turn, starting from the last solution. It is lazy."""
    descent = _Descent(groups, PENALTIES[penalty], tolerance * groups.residual.std())
    screen = _Screen(groups)
    for level in levels:
        while True:
            converged = descent.settle(level)
            residual = groups.residual - descent.beta @ descent.design
            if not (entering := screen.entering(residual, level)):
                break
            descent.admit(entering)
        yield descent.solution(level, float(residual @ residual), converged)


def extended_bic(solution: Solution, groups: Groups) -> float:
    """BIC + 2 log C(columns, df − 1) for Gaussian errors, as grpreg's `select` computes it."""
    rows, used, columns = groups.rows, solution.df - 1, groups.columns
    deviance = rows * (np.log(2 * np.pi * max(solution.rss, 1e-20 * rows) / rows) + 1)
    choices = gammaln(columns + 1) - gammaln(used + 1) - gammaln(columns - used + 1)
    return float(deviance + np.log(rows) * (solution.df + 1) + 2 * choices)


class _Screen:
    """Finds the groups that must enter, mostly without a pass over their columns.

    A pull changes by at most the root mean square of the residual's change, over √K.
    """

    def __init__(self, groups: Groups) -> None:
        self.groups, self.outside = groups, groups.ranks > 0
        self.residual, self.pulls = groups.residual, groups.pulls(groups.residual)

    def entering(self, residual: Array, level: float) -> list[int]:
        """The groups that `level` no longer keeps out. Each is named once."""
        moved = np.sqrt(np.mean((residual - self.residual) ** 2) / np.maximum(self.groups.ranks, 1))
        if not np.any(self.outside & (self.pulls + moved > level)):
            return []
        self.residual, self.pulls = residual, self.groups.pulls(residual)
        pulled = self.outside & (self.pulls > level)
        self.outside &= ~pulled
        return np.flatnonzero(pulled).tolist()


class _Descent:
    """The groups that have ever entered, and their orthonormal coefficients."""

    def __init__(
        self, groups: Groups, shrink: Callable[[float, float], float], tolerance: float
    ) -> None:
        self.groups, self.shrink, self.tolerance = groups, shrink, tolerance
        self.spans: dict[int, slice] = {}
        self.design, self.gram = np.empty((0, groups.rows)), np.empty((0, 0))
        self.beta, self.gradient = np.empty(0), np.empty(0)
        self.shrinkage = np.zeros(groups.ranks.size)

    def admit(self, entering: list[int]) -> None:
        """Add groups, at zero."""
        old = end = self.beta.size
        for j in entering:
            self.spans[j] = slice(end, end := end + self.groups.ranks[j])
        self.spans = dict(sorted(self.spans.items()))
        self.design = np.vstack([self.design, *map(self.groups.orthonormal, entering)])
        cross = self.design[old:] @ self.design.T / self.groups.rows
        self.gram = np.block([[self.gram, cross[:, :old].T], [cross]])
        self.beta = np.pad(self.beta, (0, end - old))
        self.gradient = (
            self.design @ self.groups.residual / self.groups.rows - self.gram @ self.beta
        )

    def settle(self, level: float) -> bool:
        """Update the groups in turn until nothing moves. Returns whether that happened."""
        beta, gradient = self.beta, self.gradient
        for _ in range(MOST_SWEEPS):
            largest = 0.0
            for j, span in self.spans.items():
                target = beta[span] + gradient[span]
                size = float(target @ target) ** 0.5
                shrinkage = self.shrink(size, level * target.size**0.5) / size if size else 0.0
                if shrinkage or self.shrinkage[j]:
                    change = shrinkage * target - beta[span]
                    beta[span] += change
                    gradient -= change @ self.gram[span]
                    largest = max(largest, float(change @ change))
                self.shrinkage[j] = shrinkage
            if largest <= self.tolerance**2:
                return True
        return False

    def solution(self, level: float, rss: float, converged: bool) -> Solution:
        """The present fit, in the columns as given."""
        groups = self.groups
        coefficients = np.zeros((*groups.features.shape[:2], len(groups.time)))
        sizes = np.zeros(groups.ranks.size)
        for j in np.flatnonzero(self.shrinkage).tolist():
            beta = self.beta[self.spans[j]]
            coefficients[j].flat = beta @ groups.transforms[j]
            sizes[j] = np.linalg.norm(beta)
        df = float(groups.free.shape[1] + groups.ranks @ self.shrinkage)
        return Solution(float(level), coefficients, sizes, rss, df, converged)


def _orthonormaliser(columns: Array) -> Array:
    """The matrix (rank, column) that makes centred columns orthonormal in mean square."""
    columns -= columns.mean(axis=1, keepdims=True)
    covariance = columns @ columns.T / columns.shape[1]
    sd = np.sqrt(np.diag(covariance))
    scale = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 1e-6)
    sizes, directions = np.linalg.eigh(covariance * scale * scale[:, None])
    kept = sizes > RANK_TOLERANCE * max(sizes[-1], 1.0)
    return (directions[:, kept] / np.sqrt(sizes[kept])).T * scale
