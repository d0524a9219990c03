"""Simulated groups of curves with known shared and specific factors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm.errors import DataError, check_count

__all__ = ["Truth", "simulate"]

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Truth:
    """What lies behind a simulated table. Lists run over the groups."""

    grid: Array  # (points,)
    shared: Array  # (points, factors)
    specific: list[Array]  # (points, factors)
    means: list[Array]  # (points,)
    curves: list[Array]  # (curves, points), free of noise
    noise_sd: list[float]


def simulate(
    sizes: Sequence[int] = (80, 80),
    shared: int = 3,
    specific: int | Sequence[int] = 2,
    *,
    points: int = 60,
    snr: float = 2.0,
    visits: tuple[int, int] | None = None,
    mean_gap: float = 1.0,
    seed: int = 0,
) -> tuple[pd.DataFrame, Truth]:
    """Draw curves on [0, 1], to try a design and its sample size.

    Parameters
    ----------
    sizes
        The number of curves in each group. The groups are called g0, g1 and so on.
    shared, specific
        The numbers of factors; `specific` for every group, or one for each. A block's first factor
        has mean square 1, and each next is three quarters of its size.
    points
        The size of the even grid.
    snr
        Signal variance over noise variance, in each group.
    visits
        The fewest and most points of a curve, at random times. By default, the whole grid.
    mean_gap
        How far the group means differ. At 0 they are equal.

    Returns
    -------
    table, truth
        A long table with the columns id, group, time and value, and the truth behind it.

    Examples
    --------
    >>> table, truth = bmgffm.simulate((40, 40), shared=2, specific=(1, 0), seed=1)
    """
    own = list(specific) if isinstance(specific, Sequence) else [specific] * len(sizes)
    if not sizes or len(own) != len(sizes):
        raise DataError(f"specific has {len(own)} entries for {len(sizes)} groups in sizes.")
    for name, counts, least in [("sizes", sizes, 1), ("shared", [shared], 0), ("specific", own, 0)]:
        for count in counts:
            check_count(name, count, least)
    check_count("points", points, max(2, shared + sum(own)))
    if visits:
        check_count("visits", visits[0], 1, visits[1])
    if not snr > 0:
        raise DataError(f"snr must be positive, not {snr!r}.")

    rng = np.random.default_rng(seed)
    grid = np.linspace(0.0, 1.0, points)
    shapes = np.split(_shapes(rng, grid, shared + sum(own)), np.cumsum([shared, *own])[:-1], axis=1)
    common, *blocks = [shape * 0.75 ** np.arange(shape.shape[1]) for shape in shapes]

    rows, truth = [], Truth(grid, common, blocks, [], [], [])
    for s, (n, block) in enumerate(zip(sizes, blocks, strict=True)):
        loadings = np.hstack([common, block])
        truth.means.append(np.sin(2 * np.pi * grid + s * mean_gap) + s * mean_gap * grid)
        truth.curves.append(
            truth.means[s] + rng.standard_normal((n, loadings.shape[1])) @ loadings.T
        )
        truth.noise_sd.append(float(np.sqrt((np.sum(loadings**2) / points or 1.0) / snr)))
        for i, curve in enumerate(truth.curves[s]):
            time = np.sort(rng.random(rng.integers(*visits, endpoint=True))) if visits else grid
            value = np.interp(time, grid, curve) + truth.noise_sd[s] * rng.standard_normal(
                time.size
            )
            rows.append((f"g{s}-{i:05d}", f"g{s}", time, value))

    ids, groups, times, values = zip(*rows, strict=True)
    lengths = [time.size for time in times]
    table = {
        "id": pd.Index(ids).repeat(lengths),
        "group": pd.Index(groups).repeat(lengths),
        "time": np.concatenate(times),
        "value": np.concatenate(values),
    }
    return pd.DataFrame(table), truth


def _shapes(rng: np.random.Generator, grid: Array, count: int) -> Array:
    """Smooth, linearly independent, not orthogonal functions of unit mean square."""
    width = 1.0 / (count + 2)
    kernel = np.exp(-0.5 * (np.subtract.outer(grid, np.linspace(-0.2, 1.2, 200)) / width) ** 2)
    basis = np.linalg.qr(kernel @ rng.standard_normal((200, count)))[0][:, rng.permutation(count)]
    shapes = basis @ (
        np.eye(count) + 0.3 * rng.standard_normal((count, count)) / np.sqrt(count or 1)
    )
    return shapes / np.sqrt(np.mean(shapes**2, axis=0))
