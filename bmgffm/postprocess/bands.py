"""Estimates with credible bands, in the one form that every result uses."""

from statistics import NormalDist

import xarray as xr

from bmgffm.errors import check_probability

__all__ = ["band", "normal_band", "simultaneous_band"]


def band(draws: xr.DataArray, prob: float) -> xr.Dataset:
    """The mean and equal-tailed interval over the dimension `sample`."""
    check_probability("prob", prob)
    lower, upper = draws.quantile([(1 - prob) / 2, (1 + prob) / 2], "sample", skipna=False)
    return _dataset(draws.mean("sample"), lower, upper, prob)


def normal_band(mean: xr.DataArray, sd: xr.DataArray, prob: float) -> xr.Dataset:
    """The same from a posterior mean and standard deviation."""
    check_probability("prob", prob)
    reach = NormalDist().inv_cdf((1 + prob) / 2) * sd
    return _dataset(mean, mean - reach, mean + reach, prob)


def simultaneous_band(draws: xr.DataArray, prob: float) -> xr.Dataset:
    """A band that holds whole draws with probability `prob`, by their largest z-score."""
    check_probability("prob", prob)
    mean, sd = draws.mean("sample"), draws.std("sample")
    scores = abs(draws - mean) / sd.where(sd > 0, 1.0)
    reach = sd * scores.max(mean.dims).quantile(prob)
    return _dataset(mean, mean - reach, mean + reach, prob)


def _dataset(
    estimate: xr.DataArray, lower: xr.DataArray, upper: xr.DataArray, prob: float
) -> xr.Dataset:
    parts = {"estimate": estimate, "lower": lower, "upper": upper}
    clean = {name: x.drop_vars("quantile", errors="ignore") for name, x in parts.items()}
    return xr.Dataset(clean, attrs={"prob": prob})
