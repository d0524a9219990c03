"""Repeated times within a curve: replicates, or conditions that the id leaves out?"""

from collections.abc import Hashable
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm.curves.records import Columns
from bmgffm.errors import DataError, listing

__all__ = ["check_replicates"]

LEAST_STACKED = 6  # repeated points; fewer may fill a short curve by chance
FEW_LABELS = 6
SAMPLE = 20_000  # repeated points on which other columns are tried


def check_replicates(
    table: pd.DataFrame,
    columns: Columns,
    ids: pd.Index,
    curve: NDArray[np.int32],
    row: NDArray[np.integer],
    repeat: NDArray[np.bool_],
    wide: bool,
) -> None:
    """Accept scattered repeats. Ask if there are many, or if a column of labels explains them.

    `curve` and `row` belong to the sorted points, and `repeat` marks those that the next repeats.
    In a `wide` table a repeat means a second row with the same id, which is never chance.
    """
    involved = np.r_[repeat, False] | np.r_[False, repeat]
    doubled = np.bincount(curve[involved], minlength=len(ids))
    whole_curve = (doubled >= LEAST_STACKED) & (doubled > 0.9 * np.bincount(curve, None, len(ids)))
    many = doubled.sum() >= max(2 * LEAST_STACKED, len(curve) / 3)
    stacked = bool(wide or many or whole_curve.any())
    points = np.flatnonzero(involved)[:SAMPLE]
    slot = np.cumsum(np.r_[True, ~repeat[points[1:] - 1]])
    most = len(points) // 3 if stacked else 0
    most = min(max(most, 2 * int(np.bincount(slot).max()), FEW_LABELS), len(table) // 2)
    others = table.drop(columns=[*columns.id, columns.time, columns.value], errors="ignore")
    telling = _telling(others, row[points], slot, max(most, 2 * stacked), 2 if stacked else 1)
    if not stacked and not telling:
        return
    fix = "If they are different conditions, add the column that tells them apart to id."
    if telling:
        fix = (
            f"They differ in {listing(telling)}: pass id={[*columns.id, *telling]}, or keep the "
            "rows of one condition."
        )
    raise DataError(
        f"Curve {str(ids[doubled.argmax()])!r} has several values at the same {columns.time!r}; "
        f"{doubled.sum():,} points are repeated in this way. {fix} If they are repeated "
        "measurements of one curve, pass replicates=True."
    )


def _telling(
    others: pd.DataFrame, row: NDArray[np.integer], slot: NDArray[np.intp], most: int, joint: int
) -> list[Hashable]:
    """Up to `joint` columns, of at most `most` labels, that differ within every slot."""
    few = []
    for name, cells in others.items():
        codes, seen = pd.factorize(cells.iloc[row].astype(str), use_na_sentinel=False)
        if 1 < len(seen) <= most and (count := cells.astype(str).nunique()) <= most:
            few.append((count, name, codes))
    few = sorted(few, key=lambda candidate: candidate[0])[:20]
    for size in range(1, joint + 1):
        for chosen in combinations(few, size):
            if pd.MultiIndex.from_arrays([slot, *(codes for _, _, codes in chosen)]).is_unique:
                return [name for _, name, _ in chosen]
    return []
