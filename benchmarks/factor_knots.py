"""Curves that differ at narrow features, on crowded knots and on even ones.

    python -m benchmarks.factor_knots [KIND ...] [--sets N]

Three factors are shared, and one belongs to the second group.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import bmgffm
from benchmarks.factor_detail import peak
from benchmarks.factor_scenarios import rv
from benchmarks.studies import main
from benchmarks.timing import timed

FIRST_SEED, CURVES = 18_000, 40


class Truth(NamedTuple):
    mean: np.ndarray
    loadings: np.ndarray  # the last is specific
    noise: float


def heartbeat(rng: np.random.Generator) -> Truth:
    time = np.linspace(0, 1, 500)
    at, width = np.array([[0.38, 0.4, 0.425, 0.7], [0.008, 0.01, 0.01, 0.06]])[..., None]
    q, r, s, t = np.exp(-(((time - at - rng.uniform(0, 0.02)) / width) ** 2))
    return Truth(10 * r - 2 * q - 3 * s + 2 * t, np.array([2 * r, 0.6 * t, 0.2 + 0 * t, s]), 0.1)


def spectrum(rng: np.random.Generator) -> Truth:
    places = rng.normal(np.linspace(0.1, 0.9, 8), 0.02)[:, None]
    x = peak(np.linspace(0, 1, 2000), places, 0.0015)
    loadings = [x[0] + x[3] + x[5], x[1] - 0.7 * x[6], 0.05 + 0 * x[0], 1.5 * x[2]]
    return Truth(rng.uniform(3, 8, 8) @ x, np.array(loadings), 0.05)


def study(kind: Callable[[np.random.Generator], Truth], rng: np.random.Generator) -> Iterator[dict]:
    mean, loadings, noise = kind(rng)
    scores = rng.standard_normal((2, CURVES, 4))
    scores[0, :, -1] = 0
    groups = dict(enumerate(rng.normal(mean + scores @ loadings, noise)))
    even = patch("bmgffm.curves.resolution.crowded_knots", lambda *_: None)
    for name, context in {"default": nullcontext(), "even": even}.items():
        with context:
            fit = bmgffm.fit_factors(groups, grid=np.arange(mean.size), chains=1, draws=200)
        covariance = fit.covariance()
        yield {
            "fit": name,
            "splines": fit.space.size,
            "right": fit.configurations().iloc[0, :-1].tolist() == [3, 0, 1],
            "RV, shared": rv(covariance.shared.to_numpy(), loadings[:-1].T @ loadings[:-1]),
            "RV, specific": rv(covariance.specific[1].to_numpy(), loadings[-1:].T @ loadings[-1:]),
            "noise / true": float(covariance.noise.mean()) / noise**2,
            "ms a sweep": 1000 * timed(fit.sample_more, 50)[1] / 50,
        }


if __name__ == "__main__":
    main(__doc__, {"heartbeat": heartbeat, "spectrum": spectrum}, study, FIRST_SEED, sets=10)
