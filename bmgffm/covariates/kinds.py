"""What kind of covariate a column is."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

__all__ = ["FEW_LEVELS", "Kind", "detail_matters", "evident_kind"]

Array = NDArray[np.float64]

# smooth: denoised.  raw: used as given.  curve: constant within each curve.
# common: the same for all curves.
Kind = Literal["smooth", "raw", "curve", "common"]

FEW_LEVELS = 5  # a covariate with no more distinct values is a code, not a noisy measurement
DETAIL_EVIDENCE = 35.0  # a χ² on 6 degrees of freedom; chance gives this 4 times in a million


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
