"""What the reader is told, and the curves that it gives back."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm.errors import DataError
from bmgffm.tables import AUTO

__all__ = ["Columns", "Curves"]

Codes = NDArray[np.intp]


@dataclass(frozen=True)
class Columns:
    """Which columns hold what, and whether repeated times are known to be replicates.

    A fit keeps the `time_unit` of its curves here, so that new ones are read in the same unit.
    """

    id: tuple[str, ...] = ("id",)
    time: str = "time"
    value: str = "value"
    group: str | None = None
    replicates: bool = False
    curves_in_columns: bool = False
    time_unit: str = AUTO


@dataclass(frozen=True)
class Curves:
    """Curves sorted by id, then time. Curve i owns the points from `starts[i]` to `starts[i + 1]`.

    `times` holds the distinct times, and `time_index` each point's place among them. `unusable`
    counts, by reason, what the table held that could not be used. `time_unit` is empty if the
    times were plain numbers.
    """

    ids: pd.Index
    groups: pd.Index
    group_index: Codes
    times: NDArray[np.float64]
    starts: Codes
    time_index: NDArray[np.int32]
    values: NDArray[np.float64]
    unusable: dict[str, int]
    time_unit: str = ""

    @property
    def lengths(self) -> Codes:
        return np.diff(self.starts)

    @property
    def spans(self) -> NDArray[np.float64]:
        """(2, curve): each curve's first and last time."""
        return self.times[self.time_index[np.stack([self.starts[:-1], self.starts[1:] - 1])]]

    @property
    def sizes(self) -> Codes:
        return np.bincount(self.group_index, minlength=len(self.groups))

    def points_of(self, chosen: Codes) -> Codes:
        """The positions of these curves' points, one curve after another."""
        lengths = self.lengths[chosen]
        shift = self.starts[chosen + 1] - np.cumsum(lengths)
        return np.arange(lengths.sum()) + shift.repeat(lengths)

    def select(self, ids: Sequence[Hashable]) -> "Curves":
        """The curves with these ids, in this order."""
        chosen = self.ids.astype(str).get_indexer([str(name) for name in ids])
        if (chosen < 0).any():
            raise DataError(f"There is no curve {str(ids[int(chosen.argmin())])!r}.")
        points = self.points_of(chosen)
        return replace(
            self,
            ids=self.ids[chosen],
            group_index=self.group_index[chosen],
            starts=np.r_[0, np.cumsum(self.lengths[chosen])],
            time_index=self.time_index[points],
            values=self.values[points],
        )

    def to_frame(self) -> pd.DataFrame:
        """A long table with the columns id, group, time and value."""
        return pd.DataFrame(
            {
                "id": self.ids.repeat(self.lengths),
                "group": self.groups[self.group_index].repeat(self.lengths),
                "time": self.times[self.time_index],
                "value": self.values,
            }
        )
