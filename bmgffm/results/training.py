"""A selector's predictions for the rows that it was fitted to."""

import warnings

import numpy as np
import pandas as pd

from bmgffm.results.penalized import PenalizedSelection
from bmgffm.results.selection import Selection

__all__ = ["Selector", "fitted_rows"]

Selector = Selection | PenalizedSelection


def fitted_rows(selection: Selector, prob: float = 0.95) -> pd.DataFrame:
    """The columns `id`, `time`, `observed`, `estimate`, `lower` and `upper`, in curve order."""
    rows, columns = selection.rows, selection.columns
    table = pd.DataFrame(
        {
            **dict.fromkeys(columns.id, rows.curve),
            columns.time: rows.time,
            **dict(zip(columns.covariates, rows.values, strict=True)),
        }
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the fit's notes say it
        predicted = selection.predict(table, prob=prob)
    known = pd.DataFrame({"id": rows.ids[rows.curve], "time": rows.time, "observed": rows.response})
    return known.join(predicted).iloc[np.flatnonzero(rows.answered)].reset_index(drop=True)
