"""Short fits that adapt a selection: brief effects, the errors' rhythm, and their drift."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bmgffm.covariates.preparation import correlations
from bmgffm.covariates.surfaces import block
from bmgffm.covariates.windows import find_windows
from bmgffm.detail import Points
from bmgffm.inference.driver import Draws, Plan, sample
from bmgffm.inference.selection import KERNEL, pack, start
from bmgffm.models.concurrent import ConcurrentData, ConcurrentPrior
from bmgffm.models.concurrent_design import Design, series
from bmgffm.models.rhythm import learn_rhythm
from bmgffm.models.serial import SHARE
from bmgffm.postprocess.neighbours import LINKS, SCORES, drift_gains
from bmgffm.postprocess.selection import NEAR_DUPLICATE
from bmgffm.sums import curve_sums

__all__ = ["settle_errors"]

Array = NDArray[np.float64]

PILOT = Plan(seed=0, chains=1, warmup=12, draws=8)  # one seed, so that every seed has one model
LEAST_GAIN, LEAST_COVARIATE_GAIN = 4.5, 9.0  # in log likelihood
LEAST_SHARE = 0.6  # of the rough noise that is correlated, from which the rhythm can matter much
MOST_CHANGE = 0.25  # in the share of draws that hold a covariate

ALIKE = "Curves whose ids are neighbours have like errors, as successive days do."
MODELLED = f"{ALIKE} The errors allow for that drift."
HARMLESS = (
    f"{ALIKE} Allowing for that drift did not change the selection, so it is left out, and the "
    "mean curve and predictions are for these curves’ period. For another period, fit with "
    'errors="drifting".'
)


def settle_errors(
    design: Design, data: ConcurrentData, time: Array, drifting: bool, progress: bool | None
) -> tuple[Design, ConcurrentData, list[str]]:
    """The design with its windows, rhythm and drift, the data to match, and notes on them."""
    pilot = _pilot(data, design.prior(), progress)
    residual = _residual(pilot, data)
    windows = find_windows(Points(time, data.curve, residual), data.features[:, 0], design.surfaces)
    if windows.size:
        design = replace(design, surfaces=replace(design.surfaces, windows=windows))
        data = data._replace(time_basis=design.surfaces.time(time))
        data = data._replace(error_basis=design.error_basis(time))
        pilot = _pilot(data, design.prior(), progress)
        residual = _residual(pilot, data)
    smooth = SHARE[pilot["serial"]].mean() > LEAST_SHARE
    design = replace(design, rhythm=learn_rhythm(residual, data.curve, time, smooth))
    data = design.filtered(data, time)
    if not drifting and not _anything_drifts(data):
        return design, data, []
    if smooth:
        pilot = _pilot(data, design.prior(), progress)
    design, notes = _settle_drift(design, data, pilot, drifting, progress)
    return design, design.linked(data), notes


def _settle_drift(
    design: Design, data: ConcurrentData, without: Draws, forced: bool, progress: bool | None
) -> tuple[Design, list[str]]:
    """The design, with a drift if one is `forced` or changes the pilot `without`; and a note.

    A drift slows sampling several times over. Where it leaves the selection alone, it leaves the
    effects' bands about as wide too.
    """
    levels = _levels([_residual(without, data)], data)
    gains = [drift_gains(*level) for level in levels]
    clear = [x.max() > LEAST_GAIN for x in gains]
    drifting = design
    if clear[0] or forced:
        drifting = replace(drifting, drift=_link(gains[0]))
    if any(clear[1:]):  # a subject's error has no part that is free of the drift
        drifting = replace(drifting, subject_drift=_link(drift_gains(*levels[1], shares=(0, 1))))
    if forced or not any(clear):
        return drifting, [MODELLED] if any(clear) else []
    within = _pilot(drifting.linked(data), design.prior(), progress)
    alike = np.abs(correlations(data.features[:, 0].astype(float))) >= NEAR_DUPLICATE
    before, after = (
        np.mean((x["included"][:, : len(alike)] > 0) @ alike, 0) for x in (without, within)
    )
    if np.abs(before - after).max() > MOST_CHANGE:
        return drifting, [MODELLED]
    return design, [HARMLESS]


def _anything_drifts(data: ConcurrentData) -> bool:
    levels = _levels([data.response, *data.features[:, 0]], data)
    response, *covariates = np.max([drift_gains(*level) for level in levels], axis=(0, 1))
    return response > LEAST_GAIN or max(covariates) > LEAST_COVARIATE_GAIN


def _levels(columns: list[Array], data: ConcurrentData) -> list[tuple[Array, NDArray[np.intp]]]:
    """The smoothest scores (column, row, score) and their series: of curves, then of subjects."""
    levels = [(data.curve, series(data))]
    if data.subject is not None:
        levels.append((data.subject[data.curve], np.zeros(data.subject.max() + 1, np.intp)))

    def scores(owner: NDArray[np.intp]) -> Array:
        sums = curve_sums(owner)
        weights = data.error_basis[:, :SCORES] / np.bincount(owner)[owner, None]
        return np.array([sums @ (weights * x[:, None]) for x in columns])

    return [(scores(owner), stretch) for owner, stretch in levels]


def _link(gains: Array) -> float:
    return float(LINKS[gains.argmax()])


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
