"""The result of `select_covariates`."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from bmgffm.covariates.preparation import Preparation, Prepared, correlations
from bmgffm.covariates.rows import Columns, Rows
from bmgffm.errors import check_probability
from bmgffm.inference.driver import Draws, Run, extend
from bmgffm.inference.selection import KERNEL, pack
from bmgffm.models.concurrent import ConcurrentData
from bmgffm.models.concurrent_design import Design
from bmgffm.models.serial import SHARE
from bmgffm.postprocess import selection as summaries
from bmgffm.postprocess import selection_prediction as prediction
from bmgffm.postprocess.adjustment import Adjustment, learn_adjustment
from bmgffm.postprocess.bands import band
from bmgffm.postprocess.corrections import corrected_regression
from bmgffm.results.base import SampledResult
from bmgffm.results.concurrent import ConcurrentResult
from bmgffm.results.plotting import SelectionPlots
from bmgffm.tables import Table

__all__ = ["Selection"]

SHOWN = 10  # covariates in the text display


@dataclass(frozen=True, repr=False, eq=False)
class Selection(ConcurrentResult, SampledResult, SelectionPlots):
    """The posterior of a spike-and-slab concurrent regression.

    Attributes
    ----------
    columns, rows
        The training table's names and values.
    design
        The learnt preparation, bases and scales.
    run
        The draws and the chains' last states.
    settings
        The options of the call.
    notes
        Whatever was unusual in the data, in words.
    """

    columns: Columns
    rows: Rows
    design: Design
    run: Run
    settings: dict[str, Any]
    notes: list[str]

    _COUNTS: ClassVar[tuple[str, ...]] = summaries.COUNTS

    @property
    def selected(self) -> list[str]:
        """The covariates with a probability over 0.75.

        Of near-duplicates that share more than half between them, the likeliest is selected; a
        second one only if both are in with probability 0.9.
        """
        return self._names(summaries.clearly_in(self._included, self._correlation))

    def select(self, fdr: float = 0.05) -> list[str]:
        """The longest list of covariates in which the expected share of false ones is `fdr`."""
        check_probability("fdr", fdr)
        return self._names(summaries.at_false_discovery_rate(self._included.mean(axis=0), fdr))

    def inclusion(self) -> pd.DataFrame:
        """The probabilities that each covariate is `included`, and is included and `nonlinear`.

        `chain_min` and `chain_max` give the spread of `included` over the chains.
        """
        found = summaries.indicators(self.run.draws, self.columns.covariates, self.design)
        by_chain = found.mean("draw")
        spread = by_chain["included"]
        table = by_chain.mean("chain").assign(
            chain_min=spread.min("chain"), chain_max=spread.max("chain")
        )
        return table.to_dataframe()

    def models(self) -> pd.DataFrame:
        """The likeliest sets of `covariates`, in order, with their `size` and `probability`."""
        return summaries.likeliest_models(self._included, self.columns.covariates)

    def either(self, *names: str) -> float:
        """The probability that at least one of these covariates is included."""
        at = [self.columns.position(name) for name in names]
        return float(self._included[:, at].any(axis=1).mean())

    def near_duplicates(self, correlation: float = summaries.NEAR_DUPLICATE) -> pd.DataFrame:
        """Pairs of similar covariates, with the probabilities that `either` and `both` are in."""
        check_probability("correlation", correlation)
        names = self.columns.covariates
        return summaries.near_duplicates(self._included, self._correlation, names, correlation)

    def effect(
        self,
        name: str,
        x: ArrayLike | None = None,
        times: ArrayLike | None = None,
        *,
        prob: float = 0.95,
    ) -> xr.Dataset:
        """The surface F(x, t) of a covariate, averaged over all models.

        Parameters
        ----------
        name
            The covariate.
        x, times
            The grid, in the covariate's and the time's own units. By default it spans the data.
        prob
            The probability of the pointwise band.

        Returns
        -------
        xarray.Dataset
            `estimate`, `lower` and `upper` over (x, time), in the response's units and relative to
            the mean curve. The coordinate `support` is False where x is unusual for that time.
        """
        j, z, grid = self._surface(name, x, times)
        draws = prediction.effect_draws(self._corrected, self.design, j, z, grid["time"].values)
        surface = band(xr.DataArray(draws, dims=("sample", "x", "time")), prob)
        return surface.assign_coords(grid.coords)

    def mean(self, times: ArrayLike | None = None, *, prob: float = 0.95) -> xr.Dataset:
        """The mean curve μ(t), to which the effects add.

        A mean with peaks or cycles comes at the observed times by default.
        """
        found = self.design.mean_detail
        time = found.detail.times if times is None and found else self._times(times)
        return band(self._mean_curve(time).stack(sample=("chain", "draw")), prob)

    def predict(
        self, new: Table, *, prob: float = 0.95, noise: bool = True, adjust: bool = True
    ) -> pd.DataFrame:
        """Predict new curves from their covariates alone, averaging over all models.

        Parameters
        ----------
        new
            A table with the id, time and covariate columns. Gaps are filled as in training.
        prob, noise
            The band is for a new observation, or without `noise` for the regression function.
        adjust
            Add the least-squares `adjustment`, where cross-validation finds that it helps.

        Returns
        -------
        pandas.DataFrame
            `estimate`, `lower` and `upper`, with the index of `new`.
        """
        check_probability("prob", prob)
        rows, index = self._read(new)
        estimate, reach = self._band(rows, self._preparation.apply(rows), prob, noise, adjust)
        if noise:
            reach *= self._widening(prob, adjust)
        return self._predictions(estimate, reach, index)

    @cached_property
    def adjustment(self) -> Adjustment | None:
        """What `predict` adds to the posterior mean, or None where nothing would help.

        Its `gain` is the share of the squared error that it removes in cross-validation. A large
        gain means that covariates relate to the response differently between curves than within.
        """
        rows, prepared, at = self.rows, self._prepared, self.rows.answered
        fitted, _ = self._band(rows, prepared, 0.5, noise=False, adjust=False)
        return learn_adjustment(
            self.design.surfaces,
            prepared._replace(values=prepared.values[:, at]),
            rows.curve[at],
            rows.units,
            rows.time[at],
            (rows.response - fitted)[at],
            self._included.mean(axis=0),
            np.isin(self.columns.covariates, self.selected),
            self.design.nonlinear,
            self.design.unit,
            self.design.drifting,
        )

    def sample_more(self, draws: int, *, progress: bool | None = None) -> "Selection":
        """A new result with `draws` more draws in each chain."""
        data = pack(self._data, self.design.prior())
        return replace(self, run=extend(KERNEL, data, self.run, draws, progress=progress))

    def __repr__(self) -> str:
        table = self.inclusion()[["included", "nonlinear"]].rename_axis(None)
        likeliest = table.sort_values("included", ascending=False, kind="stable")
        shown = likeliest.head(max(SHOWN, len(self.selected)))
        pairs = [
            f"{pair.first} or {pair.second} (correlation {pair.correlation:.2f}): {pair.either:.2f}"
            for pair in self.near_duplicates().query("either > 0.5").head(SHOWN).itertuples()
        ]
        lines = [shown.to_string(float_format="{:.2f}".format), *pairs, self.verdict]
        return self._summary("Bayesian covariate selection", *lines)

    @property
    def _preparation(self) -> Preparation:
        return self.design.preparation

    @cached_property
    def _data(self) -> ConcurrentData:
        return self.design.data(self.rows)

    @cached_property
    def _corrected(self) -> Draws:
        return corrected_regression(self.run.draws, self._data)

    @cached_property
    def _included(self) -> NDArray[np.int8]:
        return summaries.pooled(self.run.draws["included"])[:, : len(self.columns.covariates)]

    @cached_property
    def _correlation(self) -> NDArray[np.float64]:
        return correlations(self._prepared.values[:, self.rows.answered])

    def _default_times(self) -> NDArray[np.float64]:
        even, (centre, width) = super()._default_times(), self.design.surfaces.windows.T[..., None]
        return np.union1d(even, np.clip(centre + width * np.linspace(-3, 3, 13), *even[[0, -1]]))

    def _band(
        self, rows: Rows, prepared: Prepared, prob: float, noise: bool, adjust: bool
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        estimate, reach = prediction.predict(
            self._corrected, self.design, rows, prepared, prob, noise
        )
        if found := self.design.mean_detail:
            # The training curves' noise lacks as much variance as a new curve's gains.
            square = NormalDist().inv_cdf((1 + prob) / 2) ** 2 * (1 + noise)
            estimate += found.detail.at(rows.time, self._detail.mean(axis=0))
            reach = np.sqrt(reach**2 + square * found.detail.at(rows.time, self._detail.var(0)))
        if adjust and self.adjustment is not None:
            estimate += self.adjustment.predict(prepared, rows.curve, rows.time)
            reach *= np.sqrt(1 - self.adjustment.gain * noise)
        return estimate, reach

    def _widening(self, prob: float, adjust: bool) -> float:
        rows, at, known = self.rows, self.rows.answered, self._widenings
        if (prob, adjust) not in known:
            fitted, reach = self._band(rows, self._prepared, prob, noise=True, adjust=adjust)
            misses = np.abs(rows.response - fitted) / reach
            known[prob, adjust] = prediction.widening(misses[at], rows.units, prob)
        return known[prob, adjust]

    @cached_property
    def _widenings(self) -> dict[tuple[float, bool], float]:
        return {}

    def _mean_curve(self, time: NDArray[np.float64]) -> xr.DataArray:
        design = self.design
        curve = design.unit * self._corrected["mean_coefficients"] @ design.surfaces.mean(time)
        if design.mean_detail:
            curve += design.mean_detail.detail.at(time, self._detail).reshape(curve.shape)
        return xr.DataArray(design.origin + curve, {"time": time}, ("chain", "draw", "time"))

    @cached_property
    def _detail(self) -> NDArray[np.float64]:
        return prediction.detail_draws(self._corrected, self.design, self.rows, self._prepared)

    @cached_property
    def _quantities(self) -> xr.Dataset:
        return summaries.monitored(self.run.draws, self.columns.covariates, self.design, self._data)

    def _groups(self) -> dict[str, xr.Dataset]:
        draws, rows, design = self.run.draws, self.rows, self.design
        noise = draws["noise"][..., : design.bin_starts.size + 1]
        posterior = self._quantities.assign(
            mean_curve=self._mean_curve(self._times(None)),
            noise_scale=(("chain", "draw", "noise_bin"), design.unit * np.sqrt(noise)),
            serial_share=(("chain", "draw"), SHARE[draws["serial"]]),
            dof=(("chain", "draw"), draws["dof"]),
        )
        at = rows.answered
        observed = xr.Dataset(
            {"response": ("row", rows.response[at])},
            coords={"id": ("row", rows.ids[rows.curve[at]]), "time": ("row", rows.time[at])},
        )
        return {"posterior": posterior, "observed_data": observed}

    def _log_likelihood(self, most_curves: int) -> dict[str, xr.Dataset]:
        rows, design = self.rows, self.design
        ids = rows.ids[np.unique(rows.curve[rows.answered])]
        if ids.size > most_curves:
            return {}
        packed = pack(self._data, design.prior(), tight=True)
        values = prediction.log_likelihood(self.run.draws, design, packed)
        coords = {"chain": range(values.shape[0]), "draw": range(values.shape[1]), "curve": ids}
        return {"log_likelihood": xr.Dataset({"response": (list(coords), values)}, coords)}
