"""`fit_factors`: from a table to a fitted multi-group factor model."""

from collections.abc import Mapping, Sequence
from functools import partial

from numpy.typing import ArrayLike

from bmgffm.curves.reading import Columns, CurveData, read_curves
from bmgffm.curves.space import choose_space
from bmgffm.errors import DataError, check_probability, listing
from bmgffm.inference.driver import Draws, Plan, sample
from bmgffm.inference.factor import FACTOR_KERNEL, factor_data, initial_state
from bmgffm.models.factor import factor_prior
from bmgffm.postprocess.diagnostics import problems
from bmgffm.results.factor import FactorFit
from bmgffm.results.factor_posterior import COUNTS, FactorPosterior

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
    seed: int = 0,
    chains: int = 4,
    draws: int | None = None,
    warmup: int = 300,
    max_sweeps: int = 20_000,
    progress: bool | None = None,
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
        The columns. `id` may name several. Without `group` there is one group.
    grid
        The times of the arrays' columns.
    replicates
        Confirms that repeated times within a curve are repeated measurements.
    seed, chains, warmup
        The same seed gives the same draws.
    draws, max_sweeps
        Draws a chain. Left out, sampling goes on until converged, or for `max_sweeps` a chain.
    progress
        Whether to show a bar. By default, in terminals and notebooks.
    n_basis
        The number of splines, chosen from the data by default.
    smooth, background
        Smooth loadings, and a stationary background. With both off it is the published model.
    robust
        A scale for each curve, which resists outliers. It is on except in the published model.
    spike
        The CUSP prior's v0: by default 0 with the background, and 1e-4 without.

    Returns
    -------
    FactorFit
        After an interrupt, with the draws so far.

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
    plan = Plan(seed, chains, warmup, draws, most=max_sweeps)
    if spike:
        check_probability("spike", spike)
    ids = (id,) if isinstance(id, str) else tuple(id)
    columns = Columns(ids, time, value, "group" if isinstance(data, Mapping) else group, replicates)
    curves = read_curves(data, columns, grid)
    if len(curves.groups) > MOST_GROUPS:
        raise DataError(
            f"Column {columns.group!r} makes {len(curves.groups)} groups "
            f"({listing(curves.groups, 3)}), and the limit is {MOST_GROUPS}. Is it a column of ids?"
        )
    space = choose_space(curves, n_basis, smooth=smooth)
    robust = (smooth or background) if robust is None else robust
    prior = factor_prior(space, background=background, robust=robust, spike=spike)
    arranged = factor_data(curves, space, prior)

    def settled(so_far: Draws) -> bool:
        quantities = FactorPosterior(curves, space, prior, so_far).identified()
        return not any(problems(quantities, counts=COUNTS))

    start = partial(initial_state, arranged)
    run = sample(FACTOR_KERNEL, arranged, start, plan, settled=settled, progress=progress)
    return FactorFit(curves, columns, space, prior, run)
