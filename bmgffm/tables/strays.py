"""Times so far from all others that they are mistyped, or in another unit."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm.errors import DataError

__all__ = ["refuse_stray_times"]

Array = NDArray[np.float64]

LEAST_CURVES = 10
FAR = 3.0  # times the range of the other curves


def refuse_stray_times(ids: pd.Index, spans: Array, unit: str) -> None:
    """Raise if a few curves stretch the range of times many times over.

    `spans` is (2, curve): each curve's first and last time. A fit would spend its splines on the
    empty stretch, and average its variances over it.
    """
    if len(ids) < LEAST_CURVES:
        return
    few = max(2, len(ids) // 100)
    for sign, ends, starts in [(1, spans[1], spans[0]), (-1, -spans[0], -spans[1])]:
        order, start = np.argsort(-ends)[: few + 1], np.sort(starts)[few]
        end, inner = ends[order[:-1]], ends[order[1:]]
        if (far := (end - inner > FAR * (inner - start)) & (inner > start)).any():
            rest = sign * inner[far][-1]
            raise DataError(
                f"Curve {str(ids[order[0]])!r} has the time {sign * end[0]:g}"
                f"{unit and f' ({unit})'}, far beyond the other curves, which "
                f"{'end by' if sign > 0 else 'start from'} {rest:g}. Correct it if it is mistyped "
                "or in another unit. Otherwise leave out such times, or use their logarithms."
            )
