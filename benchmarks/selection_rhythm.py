"""Selection where errors and covariates are real curves, with and without the learnt rhythm.

    python -m benchmarks.selection_rhythm FOLDER [DESIGN ...] [--sets N]

The errors are 30 curves of a set in `factor_real`, less their mean. Each of ten covariates is those
curves in another order and with random signs, so only the one added to the response matters.
`alpha` is simulated: smooth curves with a 10 Hz wave of random size and phase.
"""

import argparse
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import bmgffm
from benchmarks.factor_real import read
from benchmarks.studies import main, rates

FIRST_SEED, CURVES = 15_000, 30
SETS = ["alpha", "growth", "PZ", "dti", "tecator", "weather", "erp_alcohol", "erp_impulsivity"]


def alpha(rng: np.random.Generator, time: np.ndarray) -> np.ndarray:
    smooth = (
        rng.normal(size=(CURVES, 8)) / np.arange(1, 9) @ np.cos(np.pi * np.outer(range(8), time))
    )
    size, hertz, phase = rng.rayleigh(1, CURVES), rng.normal(10, 0.4, CURVES), rng.random(CURVES)
    wave = size * np.sin(2 * np.pi * (np.outer(time, hertz) + phase))
    return rng.normal(smooth + wave.T, 0.2)


def borrow(curves: np.ndarray, time: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    errors = curves - curves.mean(axis=0)
    x = {f"x{j}": np.roll(errors, j + 1, 0) * rng.choice([-1, 1], (CURVES, 1)) for j in range(10)}
    x |= {"y": errors + 0.7 * x["x0"], "id": np.arange(CURVES)[:, None], "time": time}
    return pd.DataFrame({name: np.broadcast_to(v, errors.shape).ravel() for name, v in x.items()})


def study(folder: Path, name: str, rng: np.random.Generator) -> Iterator[dict]:
    if name == "alpha":
        time = np.linspace(0, 1, 100)
        curves = alpha(rng, time)
    else:
        wide = read(folder, name).pivot(index="id", columns="time", values="value").dropna()
        curves, time = rng.permutation(wide.to_numpy())[:CURVES], wide.columns.to_numpy()
    table = borrow(curves, time, rng)
    without = patch("bmgffm.pilots.learn_rhythm", lambda *_: None)
    for label, context in {"default": nullcontext(), "no rhythm": without}.items():
        with context, warnings.catch_warnings(action="ignore"):
            fit = bmgffm.select_covariates(table, chains=1, warmup=60, draws=60)
        yield {"fit": label, **rates(fit, ["x0"])}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("folder", type=Path)
    options, rest = parser.parse_known_args()
    designs = dict(zip(SETS, SETS, strict=True))
    main(__doc__, designs, partial(study, options.folder), FIRST_SEED, sets=8, arguments=rest)
