"""Findings on curves that are not Gaussian, beside plain averages.

    python -m benchmarks.factor_shapes [KIND ...] [--sets N]

Both groups of a data set come from one population, so any contrast or specific share is false.
"""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd

import bmgffm

FIRST_SEED, CURVES, POPULATION = 9000, 40, 100_000
GRID = np.linspace(0, 1, 100)
PEAK = np.exp(-(((GRID - 0.4) / 0.12) ** 2))
WAVES = np.cos(np.pi * np.outer(np.arange(5), GRID)) / np.arange(1, 6)[:, None]

# From a standard normal for each curve, a smooth random curve and white noise.
KINDS: dict[str, Callable[..., np.ndarray]] = {
    "concentrations": lambda size, wave, noise: (
        (np.exp(-4 * GRID) - np.exp(-30 * GRID)) * np.exp(0.6 * size + 0.2 * wave + 0.15 * noise)
    ),
    "lognormal": lambda size, wave, noise: np.exp(2 * GRID + 0.7 * wave + 0.1 * noise),
    "mildly lognormal": lambda size, wave, noise: np.exp(PEAK + 0.2 * wave + 0.1 * noise),
    "rates": lambda size, wave, noise: ((2 + 2 * PEAK) * np.exp(0.3 * size) + noise / 2) ** 2,
    "heavy tails": lambda size, wave, noise: PEAK + np.exp(0.6 * size) * (wave + 0.3 * noise),
    "responders": lambda size, wave, noise: 4 * PEAK * (size > 0.7) + 0.3 * wave + 0.2 * noise,
    "dead channels": lambda size, wave, noise: (size > -1.3) * (3 * PEAK + wave + 0.5 * noise),
    "growing noise": lambda size, wave, noise: PEAK + 0.5 * wave + (0.05 + 1.5 * GRID**3) * noise,
    "shifting peak": lambda size, wave, noise: (
        5 * np.exp(-(((GRID - 0.5 - 0.05 * size) / 0.06) ** 2)) + 0.3 * wave + 0.3 * noise
    ),
    "binary": lambda size, wave, noise: 1.0 * (PEAK + wave + 0.5 * noise > 0),
}


def draw(kind: str, count: int, rng: np.random.Generator) -> np.ndarray:
    size, scores, noise = (rng.standard_normal((count, k)) for k in (1, len(WAVES), GRID.size))
    return KINDS[kind](size, scores @ WAVES, noise)


def study(kind: str, sets: int) -> dict:
    truth, rows = draw(kind, POPULATION, np.random.default_rng(0)).mean(axis=0), []
    for seed in range(FIRST_SEED, FIRST_SEED + sets):
        groups = draw(kind, 2 * CURVES, np.random.default_rng(seed)).reshape(2, CURVES, -1)
        fit = bmgffm.fit_factors(dict(enumerate(groups)), grid=GRID, chains=2, draws=300)
        means, space = fit.means(), fit.space
        specific = fit.variance_shares().sel(part="specific")
        centres = fit.run.draws["mean"].mean(axis=(0, 1)) @ space.design(GRID).T
        misses = groups.mean(axis=1) - truth
        half_widths = 2.02 * groups.std(axis=1, ddof=1) / np.sqrt(CURVES)  # Student's t
        rows.append(
            {
                "averages": np.mean(misses**2),
                "centres": np.mean((space.centre + space.scale * centres - truth) ** 2),
                "means": float(((means.estimate - truth) ** 2).mean()),
                "cover": float(((means.lower <= truth) & (means.upper >= truth)).mean()),
                "averages' cover": np.mean(np.abs(misses) <= half_widths),
                "false contrast": bool(fit.contrast(0, 1).differs.any()),
                "false specific": bool((specific.lower > 0.01).any()),
            }
        )
    found = pd.DataFrame(rows).mean().to_dict()
    plain = found.pop("averages")
    return {f"{k}' error": np.sqrt(found.pop(k) / plain) for k in ("centres", "means")} | found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--sets", type=int, default=20)
    options = parser.parse_args()
    for kind in options.kinds:
        row = study(kind, options.sets)
        print(kind, *(f"{key} {value:.3g}" for key, value in row.items()), sep="; ", flush=True)
