"""What the results of both samplers have in common: the verdict and the ArviZ container."""

import warnings
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd
import xarray as xr

from bmgffm.inference.driver import Run
from bmgffm.postprocess.diagnostics import diagnose, problems

__all__ = ["SampledResult"]

_STOPS = {
    "draws": "Ask for more draws, or leave draws out to sample until converged.",
    "settled": "Sample further.",
    "cap": "Sampling reached its cap; sample further before relying on these figures.",
    "interrupt": "Sampling was interrupted.",
}


class SampledResult(ABC):
    """A result that rests on MCMC draws."""

    run: Run
    _COUNTS: ClassVar[tuple[str, ...]] = ()  # the monitored variables that are discrete

    @abstractmethod
    def _monitored(self) -> xr.Dataset:
        """The identified quantities that decide convergence, each (chain, draw, ...)."""

    @abstractmethod
    def _groups(self) -> dict[str, xr.Dataset]:
        """ArviZ's groups by name: `posterior`, `log_likelihood` and so on."""

    @cached_property
    def problems(self) -> list[str]:
        """Why the fit has not converged; empty if it has."""
        if self.run.stop == "settled":
            return []
        return list(problems(self._monitored(), counts=self._COUNTS))

    @property
    def converged(self) -> bool:
        """Whether R-hat ≤ 1.01 and bulk ESS ≥ 400, and the chains agree on the counts."""
        return not self.problems

    @property
    def verdict(self) -> str:
        """The convergence verdict in words, with the reasons and remedy if it is bad."""
        size = f"{self.run.plan.chains} chains of {self.run.sweeps:,} sweeps"
        if self.converged:
            return f"Converged ({size})."
        return f"NOT CONVERGED ({size}): {'; '.join(self.problems[:3])}. {_STOPS[self.run.stop]}"

    def diagnostics(self) -> pd.DataFrame:
        """`r_hat`, `ess_bulk` and `ess_tail` of the identified quantities, one row each."""
        return diagnose(self._monitored())

    @cached_property
    def idata(self) -> Any:
        """The draws in the installed ArviZ's own container."""
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # its daily notice
            import arviz  # slow to import, and needed nowhere else

        tree = xr.DataTree.from_dict(self._groups())
        return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree
