"""A check of the selector's assumption that curves, or subjects, are independent of each other."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm.covariates.surfaces import block
from bmgffm.inference.driver import Draws
from bmgffm.models.concurrent import ConcurrentData
from bmgffm.postprocess.selection import pooled

__all__ = ["neighbours_note"]

LEAST_CORRELATION, LEAST_SCORE = 0.3, 3.0  # the second in standard errors


def neighbours_note(draws: Draws, data: ConcurrentData, unit: NDArray[np.intp]) -> list[str]:
    """A note if each `unit`'s mean residual is much like the next one's, by their ranks."""
    if unit.max() < LEAST_SCORE**2:
        return []
    residual = data.response - pooled(draws["mean_coefficients"]).mean(axis=0) @ data.mean_basis
    for j in np.flatnonzero(draws["included"].any(axis=(0, 1))):
        average = draws["coefficients"][:, :, j].mean(axis=(0, 1))
        residual -= average @ block(data.features[j], data.time_basis)
    ranks = pd.Series(residual).groupby(unit).mean().rank(method="first")
    correlation = ranks.autocorr()
    if correlation < max(LEAST_CORRELATION, LEAST_SCORE / np.sqrt(ranks.size)):
        return []
    remedy = " Put a column for the week or batch first in id." if data.subject is None else ""
    return [
        f"Curves whose ids are neighbours have like errors (correlation {correlation:.2f}), as "
        "successive days or one batch do. A covariate that drifts with them can be selected "
        f"falsely.{remedy}"
    ]
