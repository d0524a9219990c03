"""Selection on successive curves whose errors drift, in their order and with their ids shuffled.

    python -m benchmarks.selection_drift [DESIGN ...] [--sets N]

Five covariates are constant within a curve and five vary over time. All drift from curve to curve,
and one of each kind matters.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

import bmgffm
from benchmarks.studies import GRID, WAVES, main, rates

FIRST_SEED, COVARIATE_LINK = 13_000, 0.9
ACTIVE = {"level0", "signal0"}


class Design(NamedTuple):
    subjects: int
    days: int
    link: float  # the correlation of successive days' drifts
    share: float  # the drift's, of the errors' smooth variance
    week: int = 1  # days that share the first column of their ids, where there is one subject


DESIGNS = {
    "all drift": Design(1, 120, 0.85, 1.0),
    "half drift": Design(1, 120, 0.85, 0.5),
    "slow drift": Design(1, 120, 0.97, 0.4),
    "few days": Design(1, 40, 0.8, 0.7),
    "subjects": Design(6, 20, 0.8, 0.7),
    "weeks": Design(1, 120, 0.95, 0.7, week=5),
    "no drift": Design(1, 120, 0.0, 0.0),
}


def draw(design: Design, rng: np.random.Generator) -> pd.DataFrame:
    subjects, days, link, share, week = design

    def drifting(link: float, size: int) -> np.ndarray:
        lags = np.abs(np.subtract.outer(np.arange(days), np.arange(days)))
        return np.linalg.cholesky(link**lags) @ rng.standard_normal((subjects, days, size))

    x = {f"level{j}": drifting(COVARIATE_LINK, 1) for j in range(5)}
    x |= {f"signal{j}": drifting(COVARIATE_LINK, len(WAVES)) @ WAVES for j in range(5)}
    scores = rng.normal(np.sqrt(share) * drifting(link, len(WAVES)), np.sqrt(1 - share))
    scores += rng.normal(0, 0.5, (subjects, 1, len(WAVES))) * (subjects > 1)
    mean = np.sin(6 * GRID) + GRID * x["level0"] + 0.7 * x["signal0"]
    x["y"] = rng.normal(mean + scores @ WAVES, 0.3)
    x |= dict(zip(["subject", "day", "time"], np.indices(x["y"].shape), strict=True))
    table = pd.DataFrame({name: np.broadcast_to(v, x["y"].shape).ravel() for name, v in x.items()})
    if week == 1:
        return table.assign(shuffled=rng.permutation(days)[table["day"]], mixed=table["subject"])
    weeks = table["day"] // week
    return table.assign(subject=weeks, mixed=rng.permutation(days)[weeks], shuffled=table["day"])


def study(design: Design, rng: np.random.Generator) -> Iterator[dict]:
    table = draw(design, rng)
    names = list(table.filter(regex="level|signal"))
    for name, ids in {"in order": ["subject", "day"], "shuffled": ["mixed", "shuffled"]}.items():
        fit = bmgffm.select_covariates(table, id=ids, covariates=names, chains=1, draws=150)
        yield {"fit": name, "modelled": fit.design.drifting, **rates(fit, ACTIVE)}


if __name__ == "__main__":
    main(__doc__, DESIGNS, study, FIRST_SEED, sets=20)
