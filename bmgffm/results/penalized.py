"""The result of `select_penalized`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bmgffm.covariates.preparation import Preparation
from bmgffm.covariates.rows import Columns, Rows
from bmgffm.errors import check_probability
from bmgffm.inference.penalized_search import Trial, best_trial
from bmgffm.postprocess.conformal import Calibration
from bmgffm.results.concurrent import ConcurrentResult
from bmgffm.results.plotting import PathPlots
from bmgffm.tables import Table

__all__ = ["PenalizedSelection"]


@dataclass(frozen=True, repr=False, eq=False)
class PenalizedSelection(ConcurrentResult, PathPlots):
    """The concurrent regression that the extended BIC chose.

    Attributes
    ----------
    columns, rows
        The training table's names and values.
    preparation
        What was learnt of the covariates.
    origin, unit
        The fits are for (response − origin) / unit.
    trials
        The path and the best fit for each pair of basis sizes.
    calibration
        Errors on held-out curves, in the response's units, from which the bands come.
    settings
        The options of the call.
    notes
        Whatever was unusual in the data, in words.
    """

    columns: Columns
    rows: Rows
    preparation: Preparation
    origin: float
    unit: float
    trials: list[Trial]
    calibration: Calibration
    settings: dict[str, Any]
    notes: list[str]

    @property
    def best(self) -> Trial:
        """The trial of least extended BIC."""
        return best_trial(self.trials)

    @property
    def selected(self) -> list[str]:
        """The covariates whose effect is not zero."""
        return self._names(self.best.fit.included)

    @property
    def converged(self) -> bool:
        """Whether the descent converged at the chosen level of every pair of basis sizes."""
        return bool(self.search()["converged"].all())

    @property
    def verdict(self) -> str:
        """The convergence verdict in words."""
        failed = int((~self.search()["converged"]).sum())
        if not failed:
            return "Converged."
        return (
            f"NOT CONVERGED for {failed} of {len(self.trials)} pairs of basis sizes. "
            "Use smaller bases, or leave out one of any nearly identical covariates."
        )

    def search(self) -> pd.DataFrame:
        """The best fit for each pair of basis sizes, from the least extended BIC up."""
        rows = [
            {
                "x_size": trial.fit.basis.x_size,
                "time_size": trial.fit.basis.time_size,
                "level": self.unit * trial.path.level[trial.best],
                "df": trial.path.df[trial.best],
                "ebic": trial.ebic + self._ebic_offset,
                "converged": trial.path.converged[trial.best],
                "selected": tuple(self._names(trial.fit.included)),
            }
            for trial in self.trials
        ]
        return pd.DataFrame(rows).sort_values("ebic", kind="stable", ignore_index=True)

    def path(self) -> xr.Dataset:
        """The penalty path of the chosen basis sizes, over `level`, which is λ.

        `size` (level, covariate) is each effect's root mean square. The attribute `chosen` is the
        level that the extended BIC chose.
        """
        path = self.best.path
        return xr.Dataset(
            {
                "size": (("level", "covariate"), self.unit * path.sizes),
                "df": ("level", path.df),
                "ebic": ("level", path.ebic + self._ebic_offset),
                "converged": ("level", path.converged),
            },
            coords={"level": self.unit * path.level, "covariate": self.columns.covariates},
            attrs={"chosen": self.unit * path.level[self.best.best]},
        )

    def effect(
        self, name: str, x: ArrayLike | None = None, times: ArrayLike | None = None
    ) -> xr.Dataset:
        """The `estimate` of F(x, t) over (x, time), in the user's units.

        The coordinate `support` is False where x is unusual for that time.
        """
        j, z, grid = self._surface(name, x, times)
        surface = self.best.fit.effect(j, z.ravel(), np.tile(grid["time"].values, len(z)))
        return grid.assign(estimate=(("x", "time"), self.unit * surface.reshape(z.shape)))

    def mean(self, times: ArrayLike | None = None) -> xr.Dataset:
        """The `estimate` of the mean curve μ(t), to which the effects add."""
        time, fit = self._times(times), self.best.fit
        curve = self.origin + self.unit * fit.mean @ fit.basis.time(time)
        return xr.Dataset({"estimate": ("time", curve)}, coords={"time": time})

    def predict(
        self, new: Table, *, prob: float = 0.95, simultaneous: bool = False
    ) -> pd.DataFrame:
        """Predict new curves from their covariates alone, with a split-conformal band.

        `new` needs the id, the time and the selected covariates. The band holds a new observation
        or, if `simultaneous`, a whole new curve; at 95% that takes 56 training curves.
        """
        check_probability("prob", prob)
        rows, index = self._read(new, self.selected)
        estimate = self.best.fit.predict(self.preparation.apply(rows).values, rows.time)
        reach = self.calibration.reach(prob, simultaneous)
        return self._predictions(self.origin + self.unit * estimate, reach, index)

    def __repr__(self) -> str:
        best = self.search().iloc[0]
        choice = (
            f"Basis {best.x_size} (covariate) × {best.time_size} (time), λ = {best.level:.3g}, "
            f"{best.df:.1f} degrees of freedom, extended BIC {best.ebic:.1f}"
        )
        title = f"Group {self.settings['penalty'].upper()} selection"
        return self._summary(title, choice, self.verdict)

    def _groups(self) -> dict[str, xr.Dataset]:
        effects = {f"effect_{self.columns.position(x)}": self.effect(x) for x in self.selected}
        return {"path": self.path(), "mean": self.mean(), **effects}

    @property
    def _preparation(self) -> Preparation:
        return self.preparation

    @property
    def _ebic_offset(self) -> float:
        return float(2 * self.rows.answered.sum() * np.log(self.unit))
