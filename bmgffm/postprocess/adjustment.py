"""A least-squares adjustment of the Bayesian selector's predictions, kept only where it helps.

A model with correlated, heavy-tailed errors learns mostly from changes within ordinary curves. That
is what makes its selection safe. But a new curve is predicted from its covariates alone. If they
relate to the response differently between curves, or mark out the unusual ones, the posterior mean
misses it. So the residuals are regressed, with independent errors and a ridge penalty, on the
selected surfaces and on each curve's average covariates. Cross-validation by curve or subject
chooses the penalty, and it usually chooses no adjustment at all when the model is right.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve

from bmgffm.covariates.preparation import Prepared
from bmgffm.covariates.surfaces import (
    FEATURE,
    NONLINEAR,
    TIME_FUNCTION,
    SurfaceBasis,
    block,
    learn_surfaces,
)

__all__ = ["Adjustment", "learn_adjustment"]

Array = NDArray[np.float64]

FOLDS = 10
LEAST_UNITS = 20  # curves or subjects; with fewer, cross-validation cannot be trusted
MOST_COVARIATES = 40  # the likeliest ones
MEAN_COLUMNS = 12
SCALES = (0.1, 0.2, 0.4)  # the prior standard deviations to try, as sizes of a slab
BATCH = 4096  # rows

# A curve's level is one number, so it gets only the smoothest columns of a block.
_OF_LEVEL = np.array([4, 3, 1, 1, 0, 0, 0])[FEATURE] > TIME_FUNCTION


@dataclass(frozen=True)
class Adjustment:
    """A ridge regression of residuals. `gain` is the share of squared error that it removes."""

    surfaces: SurfaceBasis
    level_surfaces: SurfaceBasis
    covariates: NDArray[np.intp]  # whose levels are used
    selected: NDArray[np.bool_]  # (covariate,) whose surfaces are used too
    nonlinear: NDArray[np.bool_]  # (covariate,)
    coefficients: Array
    gain: float

    def predict(self, prepared: Prepared, curve: NDArray[np.intp], time: Array) -> Array:
        """The adjustment of each row, in the response's units."""
        batches = _batches(np.arange(time.size))
        return np.concatenate(
            [self.coefficients @ self.columns(prepared, curve, time, at) for at in batches]
        )

    def columns(
        self, prepared: Prepared, curve: NDArray[np.intp], time: Array, at: NDArray[np.intp]
    ) -> Array:
        """The design (column, row) of some rows."""
        time_basis = self.surfaces.time(time[at])
        parts = [self.surfaces.mean(time[at])[:MEAN_COLUMNS]]
        for j in self.covariates.tolist():
            allowed = self.nonlinear[j] | ~NONLINEAR
            features = self.level_surfaces.features(j, prepared.levels[j, curve[at]])
            parts.append(block(features, time_basis)[_OF_LEVEL & allowed])
            if self.selected[j]:
                features = self.surfaces.features(j, prepared.values[j, at])
                parts.append(block(features, time_basis)[allowed])
        return np.vstack(parts)


def learn_adjustment(
    surfaces: SurfaceBasis,
    prepared: Prepared,
    curve: NDArray[np.intp],
    owner: NDArray[np.intp],
    time: Array,
    residual: Array,
    probability: Array,
    selected: NDArray[np.bool_],
    nonlinear: NDArray[np.bool_],
    unit: float,
    drifting: bool,
) -> Adjustment | None:
    """The best adjustment of a fit with these residuals, or None if none beats the fit alone.

    `owner` numbers each row's subject or curve from 0. The rows of one stay in one fold. If the
    errors are `drifting`, a fold holds successive ones, or any covariate that drifts would help.
    """
    curves, owners = np.unique(curve), owner.max() + 1
    if owners < LEAST_UNITS:
        return None
    likeliest = np.sort(np.argsort(-probability, kind="stable")[:MOST_COVARIATES])
    level_surfaces = learn_surfaces(prepared.levels[:, curves], time, ~nonlinear)
    blank = Adjustment(surfaces, level_surfaces, likeliest, selected, nonlinear, np.empty(0), 0.0)

    folds = owner * FOLDS // owners if drifting else owner % FOLDS
    grams, moments = [], []
    for fold in range(FOLDS):
        gram, moment = np.zeros(()), np.zeros(())
        for at in _batches(np.flatnonzero(folds == fold)):
            columns = blank.columns(prepared, curve, time, at)
            gram, moment = gram + columns @ columns.T, moment + columns @ residual[at]
        grams.append(gram)
        moments.append(moment)
    gram, moment = np.sum(grams, axis=0), np.sum(moments, axis=0)

    # Rows of one owner are far from independent: count about three to each.
    noise = np.mean(residual**2) / unit**2 * max(1.0, time.size / owners / 3)

    def ridge(gram: Array, moment: Array, scale: float) -> Array:
        sd = np.where(np.arange(moment.size) < MEAN_COLUMNS, 1.0, scale)
        return cho_solve(cho_factor(gram + np.diag(max(noise, 1e-6) / sd**2)), moment)

    def gain(scale: float) -> float:
        total = 0.0
        for own_gram, own_moment in zip(grams, moments, strict=True):
            fit = ridge(gram - own_gram, moment - own_moment, scale)
            total += float(fit @ (2 * own_moment - own_gram @ fit))
        return float(total / (residual @ residual))

    best, scale = max((gain(scale), scale) for scale in SCALES)
    return replace(blank, coefficients=ridge(gram, moment, scale), gain=best) if best > 0 else None


def _batches(rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    return np.array_split(rows, -(-rows.size // BATCH))
