"""Short fits that decide whether a selection must allow for errors that drift along the curves."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bmgffm.covariates.fpca import curve_sums
from bmgffm.covariates.preparation import correlations
from bmgffm.covariates.surfaces import block
from bmgffm.inference.driver import Draws, Plan, sample
from bmgffm.inference.selection import KERNEL, pack, start
from bmgffm.models.concurrent import ConcurrentData, ConcurrentPrior
from bmgffm.models.concurrent_design import Design, series, with_drift
from bmgffm.postprocess.neighbours import LINKS, SCORES, drift_gains
from bmgffm.postprocess.selection import NEAR_DUPLICATE

__all__ = ["settle_drift"]

Array = NDArray[np.float64]

PILOT = Plan(seed=0, chains=1, warmup=12, draws=8)  # one seed, so that every seed has one model
LEAST_GAIN, LEAST_COVARIATE_GAIN = 4.5, 9.0  # in log likelihood
MOST_CHANGE = 0.25  # in the share of draws that hold a covariate

ALIKE = "Curves whose ids are neighbours have like errors, as successive days do."
MODELLED = f"{ALIKE} The errors allow for that drift."
HARMLESS = (
    f"{ALIKE} Allowing for that drift did not change the selection, so it is left out, and the "
    'mean curve is that of these curves’ period. errors="drifting" puts it in.'
)


def settle_drift(
    design: Design, data: ConcurrentData, forced: bool, progress: bool | None
) -> tuple[Design, list[str]]:
    """The design, with a drift if one is `forced` or changes the selection; and a note on it.

    A drift slows sampling several times over. Where it leaves the selection alone, it leaves the
    effects' bands about as wide too.
    """
    response, *covariates = _gains([data.response, *data.features[:, 0]], data).max(axis=0)
    if not forced and response < LEAST_GAIN and max(covariates) < LEAST_COVARIATE_GAIN:
        return design, []
    without = _pilot(data, design.prior(), progress)
    gains = _gains([_residual(without, data)], data)
    drifting = replace(design, drift=float(LINKS[gains.argmax()]))
    if gains.max() < LEAST_GAIN:
        return drifting if forced else design, []
    if forced:
        return drifting, [MODELLED]
    within = _pilot(with_drift(data, drifting.drift), design.prior(), progress)
    alike = np.abs(correlations(data.features[:, 0].astype(float))) >= NEAR_DUPLICATE
    before, after = (
        np.mean((x["included"][:, : len(alike)] > 0) @ alike, 0) for x in (without, within)
    )
    if np.abs(before - after).max() > MOST_CHANGE:
        return drifting, [MODELLED]
    return design, [HARMLESS]


def _gains(columns: list[Array], data: ConcurrentData) -> Array:
    """`drift_gains` (link, column), from each curve's smoothest scores."""
    sums, rows = curve_sums(data.curve), np.bincount(data.curve)
    weights = data.error_basis[:, :SCORES] / rows[data.curve, None]
    return drift_gains(np.array([sums @ (weights * x[:, None]) for x in columns]), series(data))


def _pilot(data: ConcurrentData, prior: ConcurrentPrior, progress: bool | None) -> Draws:
    packed = pack(data, prior)
    run = sample(KERNEL, packed, partial(start, packed), PILOT, settled=bool, progress=progress)
    if run.stop == "interrupt":
        raise KeyboardInterrupt
    return {name: x[0] for name, x in run.draws.items()}


def _residual(draws: Draws, data: ConcurrentData) -> Array:
    residual = data.response - draws["mean_coefficients"].mean(axis=0) @ data.mean_basis
    for j in np.flatnonzero(draws["included"].any(axis=0)):
        residual -= draws["coefficients"][:, j].mean(axis=0) @ block(
            data.features[j], data.time_basis
        )
    return residual
