"""Selection where the response and useless covariates have the same peak or cycle in their means.

    python -m benchmarks.selection_detail [DESIGN ...] [--sets N]

The response follows x0. Each of seven other covariates has its mean's shape, a little shifted.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

import bmgffm
from benchmarks.studies import main, rates

FIRST_SEED = 16_000


class Design(NamedTuple):
    shape: Callable[[np.ndarray], np.ndarray]
    points: int
    curves: int = 20
    own_times: bool = False


def cycles(count: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda time: np.exp(1.5 * np.cos(2 * np.pi * count * time))


def peaks(width: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda time: sum(5 * np.exp(-(((time - at) / width) ** 2)) for at in (0.33, 0.72))


DESIGNS = {
    "a day": Design(peaks(0.05), 24),
    "narrow peaks": Design(peaks(0.01), 200),
    "a week": Design(cycles(7), 168),
    "a week, 8 curves": Design(cycles(7), 168, curves=8),
    "a month": Design(cycles(30), 720, curves=12),
    "random times": Design(cycles(14), 200, own_times=True),
}


def draw(design: Design, shifts: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    curve, step = np.indices((design.curves, design.points))
    time = np.sort(rng.random(step.shape)) if design.own_times else step / (design.points - 1)
    waves = np.array([np.cos(np.pi * k * time) / (1 + k) ** 0.7 for k in range(6)])
    error, *x = np.einsum("jik,kit->jit", rng.standard_normal((9, design.curves, 6)), waves)
    columns = {"id": curve, "time": time, "mean": design.shape(time) + x[0], "x0": x[0]}
    columns |= {f"x{j}": x[j] + design.shape(time + shifts[j]) for j in range(1, 8)}
    columns["y"] = rng.normal(columns["mean"] + 0.7 * error, 0.3)
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def study(design: Design, rng: np.random.Generator) -> Iterator[dict]:
    shifts = rng.normal(0, 0.5 / design.points, 8)
    table, new = draw(design, shifts, rng), draw(design._replace(curves=100), shifts, rng)
    without = patch("bmgffm.models.concurrent_design.learn_mean_detail", lambda *_: None)
    for name, context in {"default": nullcontext(), "no detail": without}.items():
        with context, warnings.catch_warnings(action="ignore"):
            fit = bmgffm.select_covariates(table.drop(columns="mean"), chains=1, draws=100)
            band = fit.predict(new)
        error = np.mean((band["estimate"] - new["mean"]) ** 2)
        cover = new["y"].between(band["lower"], band["upper"]).mean()
        yield {"fit": name, **rates(fit, ["x0"]), "error": error, "cover": cover}


if __name__ == "__main__":
    main(__doc__, DESIGNS, study, FIRST_SEED, sets=12)
