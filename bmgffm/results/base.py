"""What all results have in common: saving, reports, and for samplers the verdict and ArviZ."""

import warnings
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import xarray as xr
from arviz_stats import loo
from arviz_stats.utils import ELPDData

from bmgffm import storage
from bmgffm.errors import DataError
from bmgffm.inference.driver import Run
from bmgffm.postprocess.diagnostics import diagnose, problems
from bmgffm.results.plotting import ChainPlots
from bmgffm.storage.atomic import FilePath

__all__ = ["Result", "SampledResult", "warn_if_cut_short"]

LEAST_LOO_DRAWS = 50  # of all chains; with fewer, no tail is left to fit
MOST_LIKELIHOODS = 20_000_000  # curves times draws; with more, `idata` leaves them out
_STOPS = {
    "draws": "Ask for more draws, or leave draws out to sample until converged.",
    "settled": "Sample further.",
    "cap": "Sampling reached its cap; sample further before relying on these figures.",
    "interrupt": "Sampling was interrupted.",
}


class Result(ABC):
    """A fitted model that can be saved, reported and shown in a notebook."""

    @property
    @abstractmethod
    def converged(self) -> bool:
        """Whether the fitting converged."""

    @property
    @abstractmethod
    def verdict(self) -> str:
        """The same in words."""

    @abstractmethod
    def _groups(self) -> dict[str, xr.Dataset]:
        """ArviZ's groups by name: `posterior`, `observed_data` and so on."""

    def save(self, path: FilePath) -> Path:
        """Write one netCDF file, which `bmgffm.load` turns back into this result.

        ArviZ and xarray read it too. It holds the fitted data. A file at `path` is replaced, but
        only once the new one is whole. Returns the file's path.
        """
        return storage.write(path, "fit", self, self._kept_groups)

    def report(self, path: FilePath = "report.html") -> Path:
        """Write the verdict, findings, checks, figures and methods as one offline HTML file."""
        from bmgffm.reports.page import report

        return storage.write_atomically(path, report(self).encode())

    def tables(self) -> dict[str, pd.DataFrame]:
        """The main results as long tables, by name. The command line writes these as CSV."""
        from bmgffm.reports.tables import tables

        return tables(self)

    def _repr_html_(self) -> str:
        from bmgffm.reports.page import display

        return display(self)

    @property
    def _alarm(self) -> str:
        """What a figure says if the fitting has not converged."""
        return "" if self.converged else self.verdict.split(". ")[0]

    @cached_property
    def _kept_groups(self) -> dict[str, xr.Dataset]:
        return self._groups()


class SampledResult(Result, ChainPlots):
    """A result that rests on MCMC draws."""

    run: Run
    _COUNTS: ClassVar[tuple[str, ...]] = ()  # the monitored variables that are discrete

    @cached_property
    @abstractmethod
    def _quantities(self) -> xr.Dataset:
        """The identified quantities that decide convergence, each (chain, draw, ...)."""

    @abstractmethod
    def _log_likelihood(self, most_curves: int) -> dict[str, xr.Dataset]:
        """ArviZ's group of that name, or nothing if there are more curves than `most_curves`."""

    @cached_property
    def problems(self) -> list[str]:
        """Why the fit has not converged; empty if it has."""
        return [] if self.converged else list(problems(self._quantities, counts=self._COUNTS))

    @property
    def converged(self) -> bool:
        """Whether R-hat ≤ 1.01 and bulk ESS ≥ 400, and the chains agree on the counts."""
        return not self._alarm

    @property
    def verdict(self) -> str:
        """The convergence verdict in words, with the reasons and remedy if it is bad."""
        if self.converged:
            return f"Converged ({self._size})."
        return f"{'; '.join([self._alarm, *self.problems[1:3]])}. {_STOPS[self.run.stop]}"

    def diagnostics(self) -> pd.DataFrame:
        """`r_hat`, `ess_bulk` and `ess_tail` of the identified quantities, one row each."""
        return self._diagnostics.copy()

    def loo(self) -> ELPDData:
        """ArviZ's leave-one-curve-out cross-validation, with each curve's `pareto_k`.

        It issues no warning; `warning` is True if some k is over `good_k`.
        """
        return self._loo

    @cached_property
    def idata(self) -> Any:
        """The draws in the installed ArviZ's own container."""
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # its daily notice
            import arviz  # slow to import, and needed nowhere else

        tree = xr.DataTree.from_dict(self._kept_groups)
        return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree

    @cached_property
    def _alarm(self) -> str:
        """It names the first problem alone, which is far quicker to find than all."""
        if self.run.stop == "settled":
            return ""
        first = next(problems(self._quantities, counts=self._COUNTS), "")
        return first and f"NOT CONVERGED ({self._size}): {first}"

    @property
    def _size(self) -> str:
        chains = self.run.plan.chains
        return f"{chains} chain{'s' * (chains > 1)} of {self.run.sweeps:,} sweeps"

    @cached_property
    def _diagnostics(self) -> pd.DataFrame:
        return diagnose(self._quantities)

    @cached_property
    def _likelihoods(self) -> dict[str, xr.Dataset]:
        """The group `log_likelihood`, unless it would be too large."""
        return self._log_likelihood(MOST_LIKELIHOODS // (self.run.plan.chains * self.run.kept.size))

    @cached_property
    def _kept_groups(self) -> dict[str, xr.Dataset]:
        return self._groups() | self._likelihoods

    @cached_property
    def _loo(self) -> ELPDData:
        draws = self.run.plan.chains * self.run.kept.size
        if draws < LEAST_LOO_DRAWS:
            raise DataError(f"LOO needs {LEAST_LOO_DRAWS} draws, not {draws}. Sample further.")
        if not self._likelihoods:
            raise DataError(
                f"LOO is left out when curves times draws exceed {MOST_LIKELIHOODS:,}. With so "
                "many curves, compare fits on held-out ones."
            )
        groups = {**self._likelihoods, "posterior": self._quantities}  # it sets the efficiency
        with warnings.catch_warnings(action="ignore"):
            return loo(xr.DataTree.from_dict(groups), pointwise=True)


def warn_if_cut_short(result: SampledResult) -> None:
    """Warn the caller of a fitting function whose run ended before it was meant to."""
    if result.run.stop in ("cap", "interrupt") and not result.converged:
        warnings.warn(result.verdict, stacklevel=3)
