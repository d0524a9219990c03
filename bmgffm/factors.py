"""`fit_factors`: from a table to a fitted multi-group factor model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from numpy.typing import ArrayLike

from bmgffm.curves.choice import choose_space
from bmgffm.curves.reading import Columns, CurveData, read_curves
from bmgffm.errors import DataError, as_names, check_probability, listing
from bmgffm.inference.driver import Draws, Plan, sample
from bmgffm.inference.factor import FACTOR_KERNEL, factor_data, initial_state
from bmgffm.inference.factor.cells import sweep_limit
from bmgffm.models.factor import factor_prior
from bmgffm.postprocess.diagnostics import problems
from bmgffm.results.base import warn_if_cut_short
from bmgffm.results.factor import FactorFit
from bmgffm.results.factor_posterior import COUNTS, FactorPosterior
from bmgffm.storage.atomic import FilePath

__all__ = ["fit_factors"]

MOST_GROUPS = 30


def fit_factors(
    data: CurveData,
    *,
    id: str | Sequence[str] = "id",
    time: str = "time",
    value: str = "value",
    group: str | None = None,
    grid: ArrayLike | None = None,
    replicates: bool = False,
    curves_in_columns: bool = False,
    seed: int = 0,
    chains: int = 4,
    draws: int | None = None,
    warmup: int = 300,
    max_sweeps: int | None = None,
    progress: bool | None = None,
    checkpoint: FilePath | None = None,
    n_basis: int | None = None,
    smooth: bool = True,
    background: bool = True,
    robust: bool | None = None,
    spike: float | None = None,
) -> FactorFit:
    """Find the patterns that groups of curves share, and those that belong to one group.

    Parameters
    ----------
    data
        A long or wide table or its path, a DataArray, or `{group: array}` with `grid`.
    id, time, value, group
        The columns. `id` may name several, with the subject first. Without `group` there is one
        group.
    grid
        The times of the arrays' columns.
    replicates
        Confirms that repeated times within a curve are repeated measurements.
    curves_in_columns
        The table has its times down one column and a curve in each other, as ERPLAB writes it.
    seed, chains, warmup
        The same seed gives the same draws.
    draws, max_sweeps
        Draws a chain. Left out, sampling goes on until converged, or for `max_sweeps` a chain:
        by default from 250,000 for the smallest models down to 2,000 for the largest.
    progress
        Whether to show a bar. By default, in terminals and notebooks.
    checkpoint
        A file that keeps the run so far. After a kill, the same call goes on to the same draws.
    n_basis
        The number of splines, chosen from the data by default.
    smooth, background
        Smooth loadings, and a stationary background. With both off it is the published model.
    robust
        A scale for each curve and rare artefacts, which resist outliers. It is on except in the
        published model.
    spike
        The CUSP prior's v0: by default 0 with the background, and 1e-4 without.

    Returns
    -------
    FactorFit
        After an interrupt or at the cap, with the draws so far and a warning.

    Raises
    ------
    DataError
        For input that cannot be used, before anything is compiled.

    See Also
    --------
    bmgffm.simulate : curves with known factors.

    Examples
    --------
    >>> table = bmgffm.datasets.growth()
    >>> fit = bmgffm.fit_factors(table, id="child", time="age", value="height", group="sex")
    >>> shares = fit.variance_shares()
    """
    if spike:
        check_probability("spike", spike)
    group = "group" if isinstance(data, Mapping) else group
    columns = Columns(tuple(as_names(id)), time, value, group, replicates, curves_in_columns)
    curves = read_curves(data, columns, grid)
    columns = replace(columns, time_unit=curves.time_unit)
    if len(curves.groups) > MOST_GROUPS:
        raise DataError(
            f"Column {columns.group!r} makes {len(curves.groups)} groups "
            f"({listing(curves.groups, 3)}), and the limit is {MOST_GROUPS}. Is it a column of ids?"
        )
    published = not (smooth or background)
    space = choose_space(curves, n_basis, smooth=smooth, detail=not published)
    robust = not published if robust is None else robust
    prior = factor_prior(space, background=background, robust=robust, spike=spike)
    arranged = factor_data(curves, space, prior)

    cap = sweep_limit(arranged.cells) if max_sweeps is None else max_sweeps
    plan = Plan(seed, chains, warmup, draws, most=cap)

    def settled(so_far: Draws) -> bool:
        quantities = FactorPosterior(curves, space, prior, so_far).identified()
        return not any(problems(quantities, counts=COUNTS))

    start = partial(initial_state, arranged)
    run = sample(
        FACTOR_KERNEL,
        arranged,
        start,
        plan,
        settled=settled,
        progress=progress,
        checkpoint=checkpoint,
    )
    fit = FactorFit(curves, columns, space, prior, run)
    warn_if_cut_short(fit)
    return fit
