"""Group means that are finer than the splines, with and without their detail.

    python -m benchmarks.factor_detail [KIND ...] [--sets N]

The groups have one mean, but in `spike`, where only the second has a narrow peak.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

import bmgffm
from benchmarks.studies import main

FIRST_SEED, CURVES, NOISE = 17_000, 30, 0.3


def peak(time: np.ndarray, at: float, width: float) -> np.ndarray:
    return 1 / (1 + ((time - at) / width) ** 2)


# The number of points, and the groups' means.
KINDS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "spike": (500, lambda t: np.outer([0, 2.5], peak(t, 0.3, 0.003))),
    "step": (200, lambda t: 4.0 * (t > 0.3)),
    "spectrum": (2000, lambda t: sum(6 * peak(t, at**2, 0.001) for at in np.arange(2, 10) / 10)),
    "cycles": (1440, lambda t: np.exp(np.cos(120 * np.pi * t))),
}


def study(kind: tuple[int, Callable], rng: np.random.Generator) -> Iterator[dict]:
    time = np.linspace(0, 1, kind[0])
    truth = np.broadcast_to(kind[1](time), (2, time.size))
    waves = np.cos(np.pi * np.outer(np.arange(3), time)) / np.arange(1, 4)[:, None]
    groups = rng.normal(truth[:, None] + rng.standard_normal((2, CURVES, 3)) @ waves, NOISE)
    without = patch("bmgffm.curves.choice.find_details", lambda *_: ())
    for name, context in {"default": nullcontext(), "no detail": without}.items():
        with context:
            fit = bmgffm.fit_factors(dict(enumerate(groups)), grid=time, chains=1, draws=300)
        means = fit.means()
        yield {
            "fit": name,
            "largest error": float(np.abs(means.estimate - truth).max()),
            "averages'": np.abs(groups.mean(axis=1) - truth).max(),
            "cover": float(((means.lower < truth) & (means.upper > truth)).mean()),
            "contrast": bool(fit.contrast(0, 1).differs.any()),
            "noise / true": float(fit.covariance(time[:1]).noise.mean()) / NOISE**2,
        }


if __name__ == "__main__":
    main(__doc__, KINDS, study, FIRST_SEED, sets=20)
