"""The result of `fit_channels`."""

from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from typing import Any

import pandas as pd

from bmgffm.errors import DataError, listing
from bmgffm.results.factor import FactorFit

__all__ = ["ChannelFits"]


@dataclass(frozen=True, repr=False, eq=False)
class ChannelFits:
    """Each of `channels` is in `fits`, or in `errors` with the reason. `self[name]` is its fit."""

    channels: list[str]
    fits: dict[str, FactorFit]
    errors: dict[str, str]

    def __getitem__(self, channel: str) -> FactorFit:
        if channel in self.errors:
            raise DataError(f"Channel {channel!r} has no fit. {self.errors[channel]}")
        if channel not in self.fits:
            raise DataError(f"There is no channel {channel!r}; there are {listing(self.channels)}.")
        return self.fits[channel]

    def __repr__(self) -> str:
        return f"{self.verdict}\n{self._table.round(2)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self.verdict)}</p>{self._table.round(2).to_html()}"

    @property
    def converged(self) -> bool:
        """Whether every channel was fitted, and converged."""
        return bool(self._table["converged"].all())

    @property
    def verdict(self) -> str:
        """How many channels converged, and which did not."""
        short = [name for name in self._table.index[~self._table["converged"]] if name in self.fits]
        text = f"{len(self.fits) - len(short)} of {len(self.channels)} channels converged."
        text += f" NOT CONVERGED: {listing(short)}." if short else ""
        return text + (f" FAILED: {listing(self.errors)}." if self.errors else "")

    def table(self) -> pd.DataFrame:
        """One row a channel: the verdict, the likeliest configuration, and the variance shares.

        `problem` says why a channel failed or did not converge.
        """
        return self._table.copy()

    @cached_property
    def _table(self) -> pd.DataFrame:
        rows = {name: {"converged": False, "problem": why} for name, why in self.errors.items()}
        # A copy of each fit does the work, so that what it caches is freed again.
        rows = {name: _row(replace(fit)) for name, fit in self.fits.items()} | rows
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="channel"))
        counts = table.filter(regex=r"^(shared$|specific\[|outliers)").columns
        return table.loc[self.channels].astype(dict.fromkeys(counts, "Int64"))


def _row(fit: FactorFit) -> dict[str, Any]:
    shares = fit.variance_shares()["estimate"].to_series()
    return {
        "converged": fit.converged,
        **fit.configurations().iloc[0].to_dict(),
        **{f"{part}_share[{group}]": share for (group, part), share in shares.items()},
        "outliers": len(fit.outliers()),
        "problem": "; ".join(fit.problems),
    }
