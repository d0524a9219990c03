"""Selection when each subject gives several curves, with and without the subjects in the ids.

    python -m benchmarks.selection_subjects [DESIGN ...] [--sets N]

Six covariates are constant within a subject and six vary over time. One of each kind matters.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import bmgffm
from benchmarks.studies import GRID, WAVES, main, rates

FIRST_SEED, NEW_SUBJECTS = 12_000, 50
ACTIVE = {"trait0", "signal0"}
DESIGNS = {  # subjects, days, and the subjects' share of the errors' smooth variance
    "a week": (30, 7, 0.5),
    "three days": (60, 3, 0.6),
    "unlike days": (30, 7, 0.0),
}


def draw(subjects: int, days: int, likeness: float, rng: np.random.Generator) -> pd.DataFrame:
    def smooth(share: float) -> np.ndarray:
        own = np.sqrt(share) * rng.standard_normal((subjects, 1, len(WAVES)))
        return rng.normal(own, np.sqrt(1 - share), (subjects, days, len(WAVES))) @ WAVES

    shape = subjects, days, GRID.size
    x = {f"trait{j}": rng.standard_normal((subjects, 1, 1)) for j in range(6)}
    x |= {f"signal{j}": smooth(0.6) for j in range(6)}
    mean = np.sin(6 * GRID) + 1.5 * GRID * x["trait0"] + 0.5 * x["signal0"]
    x["y"] = rng.normal(mean + smooth(likeness), 0.3)
    x |= dict(zip(["subject", "day", "time"], np.indices(shape), strict=True))
    table = pd.DataFrame({name: np.broadcast_to(v, shape).ravel() for name, v in x.items()})
    return table.assign(id=table.index // GRID.size)


def study(design: tuple[int, int, float], rng: np.random.Generator) -> Iterator[dict]:
    table, new = draw(*design, rng), draw(NEW_SUBJECTS, *design[1:], rng)
    names = list(table.filter(regex="trait|signal"))
    for name, ids in {"subjects": ["subject", "day"], "numbered": "id"}.items():
        fit = bmgffm.select_covariates(table, id=ids, covariates=names, chains=2, draws=200)
        band = fit.predict(new)
        yield {
            "fit": name,
            **rates(fit, ACTIVE),
            "RMSE": np.sqrt(np.mean((band["estimate"] - new["y"]) ** 2)),
            "cover": new["y"].between(band["lower"], band["upper"]).mean(),
        }


if __name__ == "__main__":
    main(__doc__, DESIGNS, study, FIRST_SEED, sets=10)
