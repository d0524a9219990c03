"""The calls that select covariates in a functional concurrent regression."""

import warnings
from collections.abc import Collection, Sequence
from functools import partial
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd

from bmgffm.covariates.preparation import prepare
from bmgffm.covariates.pseudo import add_pseudo_covariates, pseudo_names
from bmgffm.covariates.rows import read_training
from bmgffm.covariates.surfaces import bulk
from bmgffm.covariates.tensor import TensorBasis
from bmgffm.errors import DataError, as_names, check_count, listing
from bmgffm.inference.driver import Draws, Plan, sample
from bmgffm.inference.penalized import PENALTIES
from bmgffm.inference.penalized_search import best_trial, search
from bmgffm.inference.selection import KERNEL, pack, start
from bmgffm.models.concurrent_design import learn_design
from bmgffm.pilots import settle_errors
from bmgffm.postprocess.conformal import Calibration, held_out_curves
from bmgffm.postprocess.diagnostics import problems
from bmgffm.postprocess.selection import COUNTS, monitored
from bmgffm.progress import progress_bar
from bmgffm.results.base import warn_if_cut_short
from bmgffm.results.penalized import PenalizedSelection
from bmgffm.results.pseudo import PseudoCheck
from bmgffm.results.selection import Selection
from bmgffm.storage.atomic import FilePath
from bmgffm.tables import Table

__all__ = ["pseudo_check", "select_covariates", "select_penalized"]

LEAST_SWEEPS, STEP = 200, 40  # of a chain, when `draws` is left out
BASIS_SIZES = (4, 5, 6, 7, 8, 9, 10)
LARGEST_BASIS = 20
KEPT_VARIANCE = 0.99  # of a covariate, by the published selector's principal components


def select_covariates(
    data: Table,
    *,
    id: str | Sequence[str] = "id",
    time: str = "time",
    response: str = "y",
    covariates: Sequence[str] | None = None,
    linear: bool = False,
    errors: Literal["correlated", "drifting", "independent"] = "correlated",
    denoise: bool | Collection[str] | None = None,
    seed: int = 0,
    chains: int = 4,
    draws: int | None = None,
    warmup: int = 40,
    max_sweeps: int = 10_000,
    progress: bool | None = None,
    checkpoint: FilePath | None = None,
) -> Selection:
    """Find which covariates matter in y_i(t) = μ(t) + Σ_j F_j(x_ij(t), t) + e_i(t).

    Each covariate is out, linear or nonlinear, under a spike-and-slab prior.

    Parameters
    ----------
    data
        A long table, one row a point, or its path. An empty cell is a gap: covariates may have
        their own times, in rows without a response.
    id, time, response
        The columns that hold these. `id` may be several columns, with the subject first.
    covariates
        The candidates; by default every other numeric column. At most 1,000.
    linear
        Fit the linear concurrent model, F_j = x·β_j(t).
    errors
        `correlated` allows for a drift from curve to curve where that changes the selection, and
        `drifting` always. `independent` ignores all correlation, and selects far too much.
    denoise
        True, False, or the covariates to denoise. By default each is judged from the data.
    seed, chains, draws, warmup, max_sweeps, progress
        Without `draws`, sampling goes on until it converges or a chain reaches `max_sweeps`.
    checkpoint
        A file that keeps the run so far. After a kill, the same call goes on to the same draws.

    Returns
    -------
    Selection

    See Also
    --------
    select_penalized : The same question, by penalised least squares.

    Examples
    --------
    >>> import bmgffm
    >>> bike = bmgffm.datasets.bike()
    >>> fit = bmgffm.select_covariates(bike, id="day", time="hour", response="log_casual")
    >>> fit.either("temperature", "feels_like") > 0.9
    True
    """
    _check_choice("errors", errors, ("correlated", "drifting", "independent"))
    plan = Plan(seed, chains, warmup, draws, LEAST_SWEEPS, max_sweeps, STEP)
    columns, rows, notes = read_training(data, id, time, response, covariates)
    preparation, more_notes = prepare(rows, columns, denoise, linear=linear)
    design = learn_design(rows, preparation, linear=linear, correlated=errors != "independent")
    terms = design.data(rows)
    if design.subjects and (subjects := rows.subjects):
        notes.append(f"{subjects.note} The errors allow for that.")
    if design.correlated:
        times, drifting = rows.time[rows.answered], errors == "drifting"
        design, terms, drift_notes = settle_errors(design, terms, times, drifting, progress)
        notes += drift_notes
    packed = pack(terms, design.prior())

    def settled(draws: Draws) -> bool:
        quantities = monitored(draws, columns.covariates, design, terms)
        return not any(problems(quantities, counts=COUNTS))

    first = partial(start, packed)
    run = sample(
        KERNEL, packed, first, plan, settled=settled, progress=progress, checkpoint=checkpoint
    )
    settings = {
        "linear": bool(linear),
        "errors": errors,
        "denoise": _plain(denoise),
    }
    result = Selection(columns, rows, design, run, settings, notes + more_notes)
    warn_if_cut_short(result)
    return result


def select_penalized(
    data: Table,
    *,
    id: str | Sequence[str] = "id",
    time: str = "time",
    response: str = "y",
    covariates: Sequence[str] | None = None,
    penalty: Literal["lasso", "scad", "mcp"] = "mcp",
    linear: bool = False,
    x_sizes: int | Sequence[int] = BASIS_SIZES,
    time_sizes: int | Sequence[int] = BASIS_SIZES,
    whole_path: bool = False,
    denoise: bool | Collection[str] | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> PenalizedSelection:
    """Select covariates as Ghosal and Maity do: by a group penalty on tensor-product splines.

    The extended BIC chooses the penalty level and both basis sizes.

    Parameters
    ----------
    data, id, time, response, covariates, linear, denoise, progress
        As for `select_covariates`.
    penalty
        The group LASSO, SCAD (γ = 4) or MCP (γ = 3).
    x_sizes, time_sizes
        The numbers of cubic B-splines to try for a covariate and for time, each from 4 to 20.
    whole_path
        Follow each path to its end, instead of stopping once the criterion is past its best.
    seed
        Chooses the curves that calibrate the prediction bands. The selection does not depend on it.

    Returns
    -------
    PenalizedSelection

    See Also
    --------
    select_covariates : Gives probabilities, allows for correlated errors, and predicts better.

    Examples
    --------
    >>> import bmgffm
    >>> bike = bmgffm.datasets.bike()
    >>> fit = bmgffm.select_penalized(bike, id="day", time="hour", response="log_casual")
    >>> "humidity" in fit.selected
    True
    """
    _check_choice("penalty", penalty, PENALTIES)
    check_count("seed", seed, 0)
    x_sizes, time_sizes = _sizes("x_sizes", x_sizes), _sizes("time_sizes", time_sizes)
    columns, rows, notes = read_training(data, id, time, response, covariates)
    preparation, more_notes = prepare(rows, columns, denoise, KEPT_VARIANCE, linear=linear)

    at = rows.answered
    z, times, curve = preparation.apply(rows).values[:, at], rows.time[at], rows.curve[at]
    origin, unit = float(rows.response[at].mean()), float(rows.response[at].std())
    y = (rows.response[at] - origin) / unit
    span, bounds = np.array([times.min(), times.max()]), np.array([bulk(x) for x in z])
    bases = [
        TensorBasis(*sizes, span, bounds, preparation.binary | bool(linear))
        for sizes in product([1] if linear else x_sizes, time_sizes)
    ]
    with progress_bar(progress, iterable=bases, desc="Searching", unit="basis") as bar:
        trials = list(search(bar, z, times, y, penalty, whole_path))

    out = held_out_curves(rows.units, seed)
    (part,) = search([best_trial(trials).fit.basis], z[:, ~out], times[~out], y[~out], penalty)
    errors = unit * np.abs(y[out] - part.fit.predict(z[:, out], times[out]))

    settings = {
        "penalty": penalty,
        "linear": bool(linear),
        "x_sizes": x_sizes,
        "time_sizes": time_sizes,
        "whole_path": bool(whole_path),
        "denoise": _plain(denoise),
        "seed": int(seed),
    }
    if subjects := rows.subjects:
        notes.append(
            f"{subjects.note} This selector takes all rows as independent, so it selects "
            "covariates that merely tell subjects apart. Use select_covariates."
        )
    calibration = Calibration(curve[out], errors)
    result = PenalizedSelection(
        columns, rows, preparation, origin, unit, trials, calibration, settings, notes + more_notes
    )
    if not result.converged:
        warnings.warn(result.verdict, stacklevel=2)
    return result


def pseudo_check(
    data: Table,
    *,
    id: str | Sequence[str] = "id",
    time: str = "time",
    covariates: Sequence[str] | None = None,
    count: int = 16,
    repeats: int = 1,
    penalty: Literal["lasso", "scad", "mcp"] | None = None,
    seed: int = 0,
    **options: Any,
) -> PseudoCheck:
    """Ghosal and Maity's check: add random covariates, select again, and see what gets in.

    Parameters
    ----------
    data, id, time, covariates, seed
        As for `select_covariates`.
    count, repeats
        How many pseudo-covariates to add, and how many times to draw them and fit.
    penalty
        Check `select_penalized` with this penalty. By default, check `select_covariates`.
    **options
        The selector's other arguments, such as `response`.

    Returns
    -------
    PseudoCheck

    Examples
    --------
    >>> import bmgffm
    >>> bike = bmgffm.datasets.bike()
    >>> check = bmgffm.pseudo_check(bike, id="day", time="hour", response="log_casual")
    >>> check.false_positive_rate
    0.0
    """
    check_count("repeats", repeats, 1)
    check_count("seed", seed, 0)
    pseudo = pseudo_names(count)
    if covariates is not None:
        covariates = [*as_names(covariates), *pseudo]
    selector: Any = partial(select_penalized, penalty=penalty) if penalty else select_covariates
    selections, converged = [], True
    for repeat in range(repeats):
        table = add_pseudo_covariates(data, count, id=id, time=time, seed=[seed, repeat])
        fit = selector(table, id=id, time=time, covariates=covariates, seed=seed, **options)
        selections.append({name: name in fit.selected for name in fit.columns.covariates})
        converged &= fit.converged
    return PseudoCheck(pd.DataFrame(selections), pseudo, converged)


def _sizes(name: str, sizes: int | Sequence[int]) -> list[int]:
    listed = np.atleast_1d(sizes).tolist()
    for size in listed or [sizes]:
        check_count(f"Each of {name}", size, 4, LARGEST_BASIS)
    return sorted(set(listed))


def _check_choice(name: str, value: str, allowed: Collection[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise DataError(f"{name} must be one of {listing(allowed)}, not {value!r}.")


def _plain(denoise: bool | Collection[str] | None) -> bool | str | list[str] | None:
    return denoise if denoise is None or isinstance(denoise, bool | str) else list(denoise)
