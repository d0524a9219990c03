"""What the results of both covariate selectors have in common."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from bmgffm.covariates.preparation import Preparation, Prepared, warn_beyond
from bmgffm.covariates.rows import Columns, Rows, read_new
from bmgffm.covariates.surfaces import bulk
from bmgffm.errors import DataError
from bmgffm.results.base import Result
from bmgffm.results.plotting import EffectPlots
from bmgffm.tables import Table, as_times

__all__ = ["ConcurrentResult"]

Array = NDArray[np.float64]

GRID_POINTS = 41


class ConcurrentResult(Result, EffectPlots):
    """A fitted concurrent regression, with the table that it was fitted to."""

    columns: Columns
    rows: Rows
    notes: list[str]

    @property
    @abstractmethod
    def selected(self) -> list[str]:
        """The names of the chosen covariates, in the order of the candidates."""

    @property
    @abstractmethod
    def _preparation(self) -> Preparation:
        """What was learnt of the covariates."""

    def covariates(self) -> pd.DataFrame:
        """How each covariate was prepared.

        `kind` is `smooth` (denoised), `raw` (used as given), `curve` (constant within each curve)
        or `common` (the same for all curves). `log` says that it is on a log scale, and `gaps`
        counts its empty cells.
        """
        learnt = self._preparation
        gaps = np.isnan(self.rows.values[:, self.rows.answered]).sum(axis=1)
        return pd.DataFrame(
            {"kind": learnt.kind, "binary": learnt.binary, "gaps": gaps, "log": learnt.logarithmic},
            index=pd.Index(self.columns.covariates, name="covariate"),
        )

    def denoised(self, name: str) -> pd.DataFrame:
        """A covariate as the model saw it, in its own units: columns `id`, `time` and `x`."""
        j, rows = self.columns.position(name), self.rows
        x = self._preparation.restore(j, self._prepared.values[j], rows.time)
        table = pd.DataFrame({"id": rows.ids[rows.curve], "time": rows.time, "x": x})
        return table[rows.answered].reset_index(drop=True)

    @cached_property
    def _prepared(self) -> Prepared:
        return self._preparation.apply(self.rows)

    def _names(self, chosen: NDArray[np.bool_]) -> list[str]:
        return [self.columns.covariates[j] for j in np.flatnonzero(chosen)]

    def _times(self, times: ArrayLike | None) -> Array:
        times = None if times is None else as_times(times, self.columns.time_unit)[0]
        return _grid("times", times, self._default_times())

    def _default_times(self) -> Array:
        seen = self.rows.time[self.rows.answered]
        return np.linspace(seen.min(), seen.max(), GRID_POINTS)

    def _surface(
        self, name: str, x: ArrayLike | None, times: ArrayLike | None
    ) -> tuple[int, Array, xr.Dataset]:
        """A covariate's position, z on a grid (x, time), and the grid with its `support`."""
        j, time = self.columns.position(name), self._times(times)
        tails = self._preparation.tails[j]
        if self._preparation.binary[j]:
            default = tails.levels(self.rows.values[j])
        else:
            seen = self.denoised(name)["x"].to_numpy()
            default = tails.spaced(np.quantile(seen, [0.005, 0.995]), GRID_POINTS)
        points = _grid("x", x, default)
        z = self._preparation.standardize(j, points, time)
        low, high = bulk(self._prepared.values[j, self.rows.answered])
        support = (z >= low - 1e-9) & (z <= high + 1e-9) | self._preparation.binary[j]
        coords: dict[str, Any] = {
            "x": ("x", points, {"long_name": str(name)}),
            "time": ("time", time, {"long_name": str(self.columns.time)}),
            "support": (("x", "time"), support),
        }
        return j, z, xr.Dataset(coords=coords)

    def _read(self, new: Table, needed: list[str] | None = None) -> tuple[Rows, pd.Index]:
        rows, index = read_new(new, self.columns, needed)
        warn_beyond(self._preparation, rows, self.columns)
        return rows, index

    @staticmethod
    def _predictions(estimate: Array, reach: Array | float, index: pd.Index) -> pd.DataFrame:
        bands = {"estimate": estimate, "lower": estimate - reach, "upper": estimate + reach}
        return pd.DataFrame(bands, index=index)

    def _summary(self, title: str, *lines: str) -> str:
        answered = self.rows.answered
        size = (
            f"{np.unique(self.rows.curve[answered]).size:,} curves, {answered.sum():,} rows, "
            f"{len(self.columns.covariates)} candidates"
        )
        chosen = ", ".join(map(str, self.selected)) or "nothing"
        head = [f"{title} for {self.columns.response} ({size})", f"Selected: {chosen}"]
        return "\n".join([*head, *lines, *(f"Note: {note}" for note in self.notes)])


def _grid(name: str, given: ArrayLike | None, default: Array) -> Array:
    if given is None:
        return default
    try:
        points = np.atleast_1d(np.asarray(given, dtype=float))
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be numbers, not {given!r}.") from error
    if points.ndim != 1 or not points.size or not np.isfinite(points).all():
        raise DataError(f"{name} must be a list of one or more finite numbers.")
    return points
