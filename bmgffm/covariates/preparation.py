"""Denoising, centring and scaling of covariates: learnt once, then applied to any table."""

import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm.bases import bsplines, quantile_knots, smoothest_first
from bmgffm.covariates import fpca
from bmgffm.covariates.kinds import Kind, detail_matters, evident_kind
from bmgffm.covariates.rows import Columns, Rows
from bmgffm.covariates.tails import AS_GIVEN, Tails, choose_tails, fences, from_scale
from bmgffm.errors import DataError, as_names, listing

__all__ = ["FUNCTIONS", "Preparation", "Prepared", "correlations", "prepare", "warn_beyond"]

Array = NDArray[np.float64]

FUNCTIONS = 10  # splines that hold a smooth covariate, and the smooth part of an error curve
LEAST_SMOOTH_SHARE = 0.3  # of a covariate's variance; with less, denoising would erase it
LEAST_OWN_SHARE = 1e-5  # of its variance; with less, a covariate is the same for all curves
LEAST_SHARING = 5  # rows at one time, whose average then stands for the mean curve
SCALE_FLOOR = 0.01  # of the average variance, added where the curves nearly meet


class Prepared(NamedTuple):
    """Standardised covariates z (covariate, row), and each curve's average z, its level."""

    values: Array
    levels: Array  # (covariate, curve)


@dataclass(frozen=True)
class Preparation:
    """What was learnt of each covariate. All arrays but the first two start with that dimension.

    With u = x on its `scale` and v = (u − origin) / unit, the standardised value is
    z = (v̂ − φ(t)'centre) / s(t), where s(t)² = φ(t)'·variance·φ(t) and v̂ is v, denoised or with its
    gaps filled.
    """

    knots: Array  # of φ, in the user's time
    average: Array  # of φ over the training times
    kind: NDArray[np.str_]
    binary: NDArray[np.bool_]
    limits: Array  # beyond which a value is wild, in the user's units
    origin: Array
    unit: Array
    mean: Array  # this and the next two are `fpca.Components`
    root: Array
    noise: Array
    centre: Array
    variance: Array
    scale: Array = field(default_factory=AS_GIVEN.copy)  # see `Tails`; or one for all
    discard: NDArray[np.bool_] | bool = False  # likewise

    @cached_property
    def tails(self) -> list[Tails]:
        scales = np.broadcast_to(self.scale, self.limits.shape)
        return list(map(Tails, scales, self.limits, np.broadcast_to(self.discard, len(scales))))

    @property
    def logarithmic(self) -> NDArray[np.bool_]:
        return np.array([tails.scale.any() for tails in self.tails])

    def basis(self, time: Array) -> Array:
        """φ(t), (time, function): orthonormal splines, smoothest first."""
        return _basis(time, self.knots)

    def apply(self, rows: Rows) -> Prepared:
        """Standardise a table's covariates. Each curve is denoised from its own rows."""
        basis = self.basis(rows.time)
        everywhere = fpca.sampling(basis, rows.curve, np.full(rows.time.size, True))
        values, levels = np.empty(rows.values.shape), np.zeros((self.kind.size, rows.ids.size))
        for j, kind in enumerate(self.kind):
            drop_spikes = kind == "smooth" or self.binary[j]
            tamed = self.tails[j].tame(rows.values[j], rows.curve, drop_spikes)
            v = (tamed - self.origin[j]) / self.unit[j]
            where = _where(everywhere, v)
            components = fpca.Components(self.mean[j], self.root[j], self.noise[j])
            scores = fpca.expected_scores(where, v, components)
            completed = _complete(kind, v, where, scores, basis, rows.time)
            values[j] = (completed - basis @ self.centre[j]) / _sd(basis, self.variance[j])
            if kind in ("smooth", "raw"):
                typical_sd = np.sqrt(np.trace(self.variance[j]))
                levels[j] = (scores - self.mean[j]) @ self.average / typical_sd
        return Prepared(values, levels)

    def standardize(self, j: int, x: Array, time: Array) -> Array:
        """z for exact values `x` of covariate `j`, as (x, time)."""
        centre, spread = self._moments(j, time)
        return (self.tails[j].pull_in(x)[:, None] - centre) / spread

    def restore(self, j: int, z: Array, time: Array) -> Array:
        """Covariate `j` in the user's units, from z at each `time`."""
        centre, spread = self._moments(j, time)
        return from_scale(centre + spread * z, self.tails[j].scale)

    def _moments(self, j: int, time: Array) -> tuple[Array, Array]:
        basis = self.basis(time)
        centre = self.origin[j] + self.unit[j] * (basis @ self.centre[j])
        return centre, self.unit[j] * _sd(basis, self.variance[j])


def prepare(
    rows: Rows,
    columns: Columns,
    denoise: bool | Collection[str] | None,
    variance: float = 1.0,
    *,
    linear: bool = False,
) -> tuple[Preparation, list[str]]:
    """Learn each covariate's preparation. Returns it, and notes on whatever was unusual.

    Parameters
    ----------
    rows, columns
        The training table.
    denoise
        True or False for all covariates, or the names of those to denoise. By default, those that
        are mostly smooth, unless the response follows the detail that would be lost.
    variance
        The share of a covariate's smooth variance that its principal components keep.
    linear
        Whether effects must be linear, so that no covariate may be put on a logarithmic scale.
    """
    wishes = _wishes(denoise, columns)
    knots = quantile_knots(rows.time, FUNCTIONS)
    everywhere = fpca.sampling(_basis(rows.time, knots), rows.curve, np.full(rows.time.size, True))
    response = _response_parts(rows, everywhere)
    tails = [
        choose_tails(x, response[0], everywhere.basis, rows.curve, linear) for x in rows.values
    ]
    learnt = [
        _learn(x, own, wish, variance, rows, everywhere, response)
        for x, own, wish in zip(rows.values, tails, wishes, strict=True)
    ]
    stacked = {name: np.array([one[name] for one in learnt]) for name in learnt[0]}
    preparation = Preparation(knots, everywhere.basis.mean(0), **stacked)
    return preparation, [
        *warn_beyond(preparation, rows, columns),
        *_notes(preparation, rows, columns),
    ]


def correlations(z: Array) -> Array:
    """The correlations of standardised covariates (covariate, row), about their mean curves."""
    z = z / np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-300)
    return z @ z.T


def warn_beyond(preparation: Preparation, rows: Rows, columns: Columns) -> list[str]:
    """Warn of values far outside a covariate's range, and return the warning."""
    low, high = preparation.limits.T[..., None]
    counts = np.sum((rows.values < low) | (rows.values > high), axis=1)
    if not counts.any():
        return []
    found = listing(f"{columns.covariates[j]} ({counts[j]})" for j in np.flatnonzero(counts))
    note = (
        f"Some values lie far outside their covariate's range: {found}. They are pulled in to a "
        "limit, or treated as gaps where they stand alone or do not fit the response. Check them."
    )
    warnings.warn(note, stacklevel=4)
    return [note]


def _learn(
    x: Array,
    tails: Tails,
    wish: bool | None,
    kept_variance: float,
    rows: Rows,
    everywhere: fpca.Sampling,
    response: tuple[Array, Array],
) -> dict[str, object]:
    """One covariate's entries of a `Preparation`."""
    tamed = tails.tame(x, rows.curve, drop_spikes=True)
    origin, unit = np.nanmean(tamed), np.nanstd(tamed)
    v, basis = (tamed - origin) / unit, everywhere.basis
    where = _where(everywhere, v)
    components = fpca.learn(where, v, kept_variance)
    scores = fpca.expected_scores(where, v, components)
    smooth_variance = components.root @ components.root.T
    smooth_size = np.mean(_sd(basis, smooth_variance) ** 2)
    constant = np.zeros((FUNCTIONS, FUNCTIONS))
    constant[0, 0] = 1.0  # since φ starts with the function 1

    def standardized(kind: Kind) -> tuple[Array, Array, Array]:
        centre, variance = components.mean, smooth_variance + SCALE_FLOOR * smooth_size * constant
        if kind == "raw":
            variance = constant if binary else variance + components.noise * constant
        elif kind != "smooth":
            centre, variance = np.zeros(FUNCTIONS), constant
        z = _complete(kind, v, where, scores, basis, rows.time) - basis @ centre
        z /= _sd(basis, variance)
        size = max(float(np.mean(z**2)), 1e-12)
        return z / np.sqrt(size), centre, variance * size

    binary = tails.levels(x).size <= 2
    kind = evident_kind(v, rows.curve, rows.time)
    if kind is None and smooth_size + components.noise < LEAST_OWN_SHARE:
        kind = "common"
    if kind is None and wish is None:
        both = rows.answered & ~np.isnan(v)
        wish = smooth_size > LEAST_SMOOTH_SHARE * (smooth_size + components.noise)
        if wish and both.any():
            raw, smooth = standardized("raw")[0], standardized("smooth")[0]
            raw -= _shared(raw - smooth, rows.time, both)  # as in the response
            time = (rows.time - rows.time.min()) / np.ptp(rows.time)
            wish = not detail_matters(*(a[both] for a in (raw, smooth, *response, time)))
    kind = kind or ("smooth" if wish else "raw")
    _, centre, variance = standardized(kind)
    return {
        "kind": kind,
        "binary": binary,
        **tails._asdict(),
        "origin": origin,
        "unit": unit,
        **components._asdict(),
        "centre": centre,
        "variance": variance,
    }


def _complete(
    kind: str, v: Array, where: fpca.Sampling, scores: Array, basis: Array, time: Array
) -> Array:
    """The value to use in each row: denoised if the covariate is smooth, else as given."""
    gaps = np.isnan(v)
    if kind == "curve":
        filling = (where.sums @ np.nan_to_num(v) / np.maximum(where.counts, 1))[where.curve]
    elif kind == "common" and not gaps.all():
        times, first = np.unique(time[~gaps], return_index=True)
        filling = np.interp(time, times, v[~gaps][first])
    else:
        filling = np.einsum("na,na->n", basis, scores[where.curve])
    return np.where(gaps | (kind == "smooth"), filling, v)


def _response_parts(rows: Rows, everywhere: fpca.Sampling) -> tuple[Array, Array]:
    """The response about its mean curve, and what is left after each curve's smooth trend."""
    y = np.clip(rows.response, *fences(rows.response))
    y = (y - np.nanmean(y)) / np.nanstd(y)
    where = _where(everywhere, y)
    components = fpca.learn(where, y)
    scores = fpca.expected_scores(where, y, components)
    detail = y - _complete("smooth", y, where, scores, everywhere.basis, rows.time)
    shared = _shared(detail, rows.time, rows.answered)
    return y - everywhere.basis @ components.mean - shared, detail - shared


def _shared(values: Array, time: Array, seen: NDArray[np.bool_]) -> Array:
    """In each row, the average of the `seen` values at its time, if there are enough of them."""
    at = pd.factorize(time)[0]
    counts, totals = np.bincount(at, seen), np.bincount(at, np.where(seen, values, 0.0))
    return (totals / np.maximum(counts, 1) * (counts >= LEAST_SHARING))[at]


def _wishes(denoise: bool | Collection[str] | None, columns: Columns) -> list[bool | None]:
    if denoise is None or isinstance(denoise, bool):
        return [denoise] * len(columns.covariates)
    if not isinstance(denoise, Collection):
        raise DataError(f"denoise must be True, False or a list of covariates, not {denoise!r}.")
    chosen = {columns.position(name) for name in as_names(denoise)}
    return [j in chosen for j in range(len(columns.covariates))]


def _notes(preparation: Preparation, rows: Rows, columns: Columns) -> Iterator[str]:
    names = np.array(columns.covariates, dtype=object)
    if (common := preparation.kind == "common").any():
        yield (
            "These covariates are the same for all curves, so only their sharp changes can be "
            f"told from the mean curve: {listing(names[common])}."
        )
    if (skewed := preparation.logarithmic).any():
        yield f"These covariates have long tails, and are on a log scale: {listing(names[skewed])}."
    if (gappy := np.isnan(rows.values[:, rows.answered]).any(axis=1)).any():
        yield f"Gaps in these covariates are filled with expected values: {listing(names[gappy])}."


def _where(everywhere: fpca.Sampling, values: Array) -> fpca.Sampling:
    seen = ~np.isnan(values)
    return everywhere if seen.all() else fpca.sampling(everywhere.basis, everywhere.curve, seen)


def _basis(time: Array, knots: Array) -> Array:
    return bsplines(time, knots) @ smoothest_first(knots)[0]


def _sd(basis: Array, covariance: Array) -> Array:
    return np.sqrt(np.maximum(np.einsum("na,na->n", basis @ covariance, basis), 1e-300))
