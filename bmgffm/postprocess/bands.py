"""Estimates with credible bands, in the one form that every result uses."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import ndtr, ndtri, stdtrit

from bmgffm.errors import check_probability

__all__ = ["Widening", "band", "normal_band", "simultaneous_band"]


class Widening(NamedTuple):
    """The draws' spread is short by `factor`, and is known to `freedom` degrees of freedom."""

    factor: float = 1.0
    freedom: float | xr.DataArray = np.inf

    def at(self, score: float) -> xr.DataArray:
        """The factor on a limit that lies `score` standard deviations out."""
        tail = ndtr(-max(score, 1e-6))
        return self.factor * xr.DataArray(stdtrit(self.freedom, tail)) / stdtrit(np.inf, tail)


AS_DRAWN = Widening()


def band(draws: xr.DataArray, prob: float, widening: Widening = AS_DRAWN) -> xr.Dataset:
    """The mean and equal-tailed interval over the dimension `sample`."""
    check_probability("prob", prob)
    mean = draws.mean("sample")
    limits = draws.quantile([(1 - prob) / 2, (1 + prob) / 2], "sample", skipna=False)
    lower, upper = limits + (limits - mean) * (widening.at(ndtri((1 + prob) / 2)) - 1)
    return _dataset(mean, lower, upper, prob)


def normal_band(mean: xr.DataArray, sd: xr.DataArray, prob: float) -> xr.Dataset:
    """The same from a posterior mean and standard deviation."""
    check_probability("prob", prob)
    reach = ndtri((1 + prob) / 2) * sd
    return _dataset(mean, mean - reach, mean + reach, prob)


def simultaneous_band(
    draws: xr.DataArray, prob: float, widening: Widening = AS_DRAWN
) -> xr.Dataset:
    """A band that holds whole draws with probability `prob`, by their largest z-score."""
    check_probability("prob", prob)
    mean, sd = draws.mean("sample"), draws.std("sample")
    scores = abs(draws - mean) / sd.where(sd > 0, 1.0)
    score = float(scores.max(mean.dims).quantile(prob))
    reach = sd * score * widening.at(score)
    return _dataset(mean, mean - reach, mean + reach, prob)


def _dataset(
    estimate: xr.DataArray, lower: xr.DataArray, upper: xr.DataArray, prob: float
) -> xr.Dataset:
    parts = {"estimate": estimate, "lower": lower, "upper": upper}
    clean = {name: x.drop_vars("quantile", errors="ignore") for name, x in parts.items()}
    return xr.Dataset(clean, attrs={"prob": prob})
