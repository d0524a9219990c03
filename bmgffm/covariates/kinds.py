"""What kind of covariate a column is, and which of its values are wild."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

__all__ = ["Kind", "detail_matters", "evident_kind", "fences", "tame"]

Array = NDArray[np.float64]

# smooth: denoised.  raw: used as given.  curve: constant within each curve.
# common: the same for all curves.
Kind = Literal["smooth", "raw", "curve", "common"]

FEW_LEVELS = 5  # a covariate with no more distinct values is a code, not a noisy measurement
DETAIL_EVIDENCE = 35.0  # a χ² on 6 degrees of freedom; chance gives this 4 times in a million


def fences(values: Array) -> Array:
    """The limits beyond which a value is wild: far outside the bulk of the distinct values.

    Distinct values are used so that a covariate which is mostly zero keeps its other values.
    """
    levels = np.unique(values[~np.isnan(values)])
    if levels.size < 3:
        return levels[[0, -1]] + 10 * np.ptp(levels) * np.array([-1, 1])
    trim = max(1, levels.size // 50)
    low, high = levels[trim], levels[-1 - trim]
    if levels.size <= FEW_LEVELS:
        return np.array([low - 50 * (levels[-1] - low), high + 50 * (high - levels[0])])
    reach = (2 if levels.size >= 20 else 10) * (high - low)
    return np.array([low - reach, high + reach])


def tame(values: Array, limits: Array, curve: NDArray[np.intp], drop_spikes: bool) -> Array:
    """Pull wild values in to the limits. With `drop_spikes`, a curve's only one becomes a gap."""
    tamed = np.clip(values, *limits)
    wild = (values < limits[0]) | (values > limits[1])
    if drop_spikes and wild.any():
        others = np.bincount(curve, ~wild & ~np.isnan(values))[curve]
        tamed[wild & (np.bincount(curve, wild)[curve] == 1) & (others > 0)] = np.nan
    return tamed


def evident_kind(values: Array, curve: NDArray[np.intp], time: Array) -> Kind | None:
    """The kind of a covariate, where its pattern of equal values settles it."""
    seen = ~np.isnan(values)
    values, curve, time = values[seen], curve[seen], time[seen]
    if _is_function_of(values, curve):
        return "curve"
    if _is_function_of(values, time) and pd.unique(time).size <= time.size / 2:
        return "common"
    return "raw" if pd.unique(values).size <= FEW_LEVELS else None


def detail_matters(
    raw: Array, smooth: Array, response: Array, response_detail: Array, time: Array
) -> bool:
    """Whether denoising would erase something that the response depends on.

    A covariate alone cannot tell fast change from measurement error. So the detail that denoising
    removes must clearly explain the response's own detail, a test that smooth errors do not upset,
    and the raw covariate must explain the response better than the denoised one.
    """
    raw, smooth = np.clip(raw, -3, 3), np.clip(smooth, -3, 3)

    def misfit(target: Array, *terms: Array) -> float:
        design = np.column_stack([x * time**k for x in (time**0, *terms) for k in range(3)])
        solution = np.linalg.lstsq(design.T @ design, design.T @ target)[0]
        return float(np.sum((target - design @ solution) ** 2)) + 1e-300

    ratio = misfit(response_detail) / misfit(response_detail, raw - smooth, raw**2 - smooth**2)
    if time.size * np.log(ratio) < DETAIL_EVIDENCE:
        return False
    return misfit(response, raw, raw**2, raw**3) < misfit(response, smooth, smooth**2, smooth**3)


def _is_function_of(values: Array, key: NDArray[np.generic]) -> bool:
    codes, keys = pd.factorize(key)
    one_each = np.empty(keys.size)
    one_each[codes] = values
    return bool(np.abs(values - one_each[codes]).max() <= 1e-9 * np.ptp(values))
