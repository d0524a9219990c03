"""Selection where covariates act only on a brief peak of the response.

    python -m benchmarks.selection_windows [DESIGN ...] [--sets N]

The response has two peaks whose heights vary between curves. x0 adds to the first and x1 to the
second, and each of six useless covariates is correlated by 0.5 with x0.
"""

import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

import bmgffm
from benchmarks.studies import main, rates

FIRST_SEED, PEAKS = 19_000, np.array([1, 2]) / 3


class Design(NamedTuple):
    width: float = 0.02
    size: float = 2.0
    points: int = 100
    constant: bool = True  # whether covariates are, within a curve
    curves: int = 40


DESIGNS = {
    "narrow": Design(),
    "wide": Design(width=0.05),
    "weak": Design(size=1.0),
    "varying": Design(constant=False),
    "hourly": Design(width=0.04, points=25),
    "null": Design(size=0.0),
}


def draw(design: Design, rng: np.random.Generator) -> pd.DataFrame:
    time, order = np.linspace(0, 1, design.points), np.arange(20)[:, None]
    waves = np.cos(np.pi * order * time) / (1 + order) ** 0.7
    error = 0.7 * rng.standard_normal((design.curves, 20)) @ waves
    shapes = np.ones((1, time.size)) if design.constant else waves[:6] / 1.3
    x = rng.standard_normal((8, design.curves, len(shapes))) @ shapes
    x[2:] = 0.5 * x[0] + np.sqrt(0.75) * x[2:]
    peaks = np.exp(-(((time - PEAKS[:, None]) / design.width) ** 2) / 2)[:, None]
    heights = design.size * x[:2] + rng.normal(4, 0.5, (2, design.curves, 1))
    columns = {f"x{j}": own for j, own in enumerate(x)}
    columns["y"] = rng.normal(np.sum(heights * peaks, axis=0) + error, 0.2)
    columns["id"], columns["time"] = np.meshgrid(np.arange(design.curves), time, indexing="ij")
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def study(design: Design, rng: np.random.Generator) -> Iterator[dict]:
    table = draw(design, rng)
    without = patch("bmgffm.pilots.find_windows", lambda *_: np.empty((0, 2)))
    for name, context in {"default": nullcontext(), "no windows": without}.items():
        with context, warnings.catch_warnings(action="ignore"):
            fit = bmgffm.select_covariates(table, chains=1, draws=100)
        slope = float(fit.effect("x0", [-0.5, 0.5], PEAKS[:1])["estimate"].diff("x").sum())
        found = rates(fit, ["x0", "x1"] if design.size else [])
        yield {"fit": name, **found, "slope at the peak": slope}


if __name__ == "__main__":
    main(__doc__, DESIGNS, study, FIRST_SEED, sets=12)
