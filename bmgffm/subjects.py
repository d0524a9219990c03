"""Which curves come from one subject, as ids of several columns show."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm.errors import listing
from bmgffm.tables.naming import JOIN

__all__ = ["Subjects", "subjects_in_groups", "subjects_in_regression"]

Codes = NDArray[np.intp]

LEAST_IN_REGRESSION = 5  # fewer labels are more often conditions, which a covariate may describe


class Subjects(NamedTuple):
    """Whose each curve is."""

    owner: Codes  # (curve,) positions in `names`
    names: pd.Index

    @property
    def note(self) -> str:
        return (
            f"Going by their ids, the curves come from {len(self.names):,} subjects: "
            f"{listing(self.names, 3)}. If those are not the subjects, name the subjects' column "
            "first in id."
        )


def subjects_in_groups(ids: pd.Index, group: Codes) -> Subjects | None:
    """The first part of the ids that repeats and is not just the group.

    A part whose every label keeps to one group comes before one that crosses them, as trials do.
    """
    groups, crossing = group.max() + 1, []
    for labels in _parts(ids):
        subjects = Subjects(*pd.factorize(labels))
        memberships = np.unique(subjects.owner * groups + group).size
        if subjects.names.size < ids.size and memberships > groups:
            if memberships == subjects.names.size:
                return subjects
            crossing.append(subjects)
    return crossing[0] if crossing else None


def subjects_in_regression(ids: pd.Index) -> Subjects | None:
    """The shortest start of the ids that has enough labels, if it repeats."""
    start = None
    for labels in _parts(ids):
        start = labels if start is None else start + JOIN + labels
        if LEAST_IN_REGRESSION <= start.nunique() < ids.size:
            return Subjects(*pd.factorize(start))
    return None


def _parts(ids: pd.Index) -> list[pd.Index]:
    """As many leading parts as every id has."""
    split = ids.astype(str).str.split(JOIN, regex=False)
    return [pd.Index(labels) for labels in zip(*split, strict=False)]
