"""Selection among covariates with long tails, with and without the treatments of tails.

    python -m benchmarks.selection_tails [DESIGN ...] [--sets N]

The response follows two of eight smooth Gaussian processes z, and a design says how all eight are
recorded. Errors are against the true mean of new curves.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

import bmgffm
from benchmarks.studies import GRID, WAVES, main, rates

FIRST_SEED, CURVES = 14_000, 60
ACTIVE = ["x0", "x1"]


class Design(NamedTuple):
    record: Callable[[np.ndarray], np.ndarray]
    linear: bool = False  # whether x0 acts through its recorded value, and not through z
    mistaken: int = 0  # training curves whose covariates are in a unit 1,000 times smaller


DESIGNS = {
    "normal": Design(lambda z: z),
    "lognormal 1": Design(np.exp),
    "lognormal 2": Design(lambda z: np.exp(2 * z)),
    "detection limit": Design(lambda z: np.exp(2 * z).round(1) * (z > -0.5)),
    "saturation": Design(lambda z: 100 - np.exp(1.5 * z)),
    "both tails": Design(lambda z: np.sinh(2 * z)),
    "linear": Design(np.exp, linear=True),
    "units": Design(lambda z: z, mistaken=2),
}


def draw(design: Design, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    error, *z = rng.standard_normal((9, CURVES, len(WAVES))) @ WAVES / 1.1
    x = design.record(np.array(z))
    mean = np.sin(6 * GRID) + (0.5 + GRID) * (x[0] / 2 if design.linear else z[0]) + np.tanh(z[1])
    x[:, rng.choice(CURVES, design.mistaken, replace=False)] *= 1000
    columns = {f"x{j}": own for j, own in enumerate(x)} | {"y": rng.normal(mean + error, 0.4)}
    columns |= dict(zip(["id", "time"], np.indices(mean.shape), strict=True))
    return pd.DataFrame({name: v.ravel() for name, v in columns.items()}), mean.ravel()


def study(design: Design, rng: np.random.Generator) -> Iterator[dict]:
    (table, _), (new, mean) = draw(design, rng), draw(design._replace(mistaken=0), rng)
    plain = patch("bmgffm.covariates.tails._options", lambda *_: [])
    for name, context in {"default": nullcontext(), "as given": plain}.items():
        with context, warnings.catch_warnings(action="ignore"):
            fit = bmgffm.select_covariates(table, chains=1, draws=150)
            error = np.mean((fit.predict(new)["estimate"] - mean) ** 2)
        curved = fit.inclusion().loc["x0", "nonlinear"] > 0.5
        yield {"fit": name, **rates(fit, ACTIVE), "error": error, "x0 nonlinear": curved}


if __name__ == "__main__":
    main(__doc__, DESIGNS, study, FIRST_SEED, sets=20)
