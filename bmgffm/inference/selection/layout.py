"""The model's data as the kernel holds it: padded, so that data sets share compiled code.

Each curve is cut into *segments* of a few rows, and segments are stacked into *tiles*. Padding rows
hold zeros. Arrays are rounded up to a few capacities, and the costly loops stop at the true size.
The mean curve is block 0, which is always included, and covariate j is block j + 1.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmgffm.covariates.preparation import correlations
from bmgffm.models.concurrent import NOISE_BINS, ConcurrentData, ConcurrentPrior
from bmgffm.sizes import round_up
from bmgffm.sums import curve_sums

__all__ = ["SEGMENT", "Packed", "pack", "row_slots"]

SEGMENT = 8  # rows
TILE = 64  # segments
LEAST_TILES, LEAST_CURVES, LEAST_SUBJECTS, LEAST_BLOCKS = 8, 128, 32, 32
LEAST_CORRELATION = 0.5  # of two covariates that are updated together


class Packed(NamedTuple):
    """Data and prior. A *slot* is a row or its padding; (tile, slot) counts slots within tiles."""

    response: Any  # (slot,)
    noise_bin: Any  # (slot,) NOISE_BINS in the padding
    error_basis: Any  # (function, slot)
    filters: Any  # (choice, lag, slot)
    serial_log_weights: Any  # (choice,) the log prior, plus the log determinant of the filter
    filter_log_determinants: Any  # (choice, curve)
    mean_basis: Any  # (tile, column, slot)
    time_basis: Any  # (tile, function, slot)
    features: Any  # (block, tile, feature, slot)
    curve: Any  # (segment,)
    curve_rows: Any  # (curve,) zero in the padding
    bin_rows: Any  # (bin,)
    tiles: Any  # how many are in use
    covariates: Any
    slab_sd: Any  # (2, slab, column): of the mean curve, then of the covariates
    slab_log_weights: Any  # (block, slab)
    partners: Any  # (block, block): the chance that a block asks for another in a pair move
    excluded: Any
    error_scale: Any
    noise_shape: Any
    noise_rate: Any
    dofs: Any
    subject: Any = None  # (curve,) where subjects have several curves
    subject_curves: Any = None  # (subject,) zero in the padding
    link: Any = None  # (curve,) where errors drift; zero in the padding
    subject_link: Any = None  # (subject,) likewise

    @property
    def slots(self) -> int:
        """Of one tile."""
        return self.mean_basis.shape[-1]


def pack(data: ConcurrentData, prior: ConcurrentPrior, *, tight: bool = False) -> Packed:
    """Lay out a model's data and prior. If `tight`, there are no spare tiles or curves."""
    counts = np.bincount(data.curve)
    segments = -(-counts // SEGMENT)
    used = -(-segments.sum() // TILE)
    tiles, covariates = used if tight else _capacity(used, LEAST_TILES), len(data.features)
    blocks, slots = _capacity(covariates + 1, LEAST_BLOCKS), row_slots(data.curve)

    def in_slots(x: NDArray[Any], fill: int = 0) -> NDArray[Any]:
        padded = np.full((tiles * TILE * SEGMENT, *x.shape[1:]), fill, x.dtype)
        padded[slots] = x
        return padded

    def in_tiles(x: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(in_slots(x.T).reshape(tiles, -1, len(x)).swapaxes(1, 2))

    features = np.zeros((blocks, tiles, data.features.shape[1], TILE * SEGMENT), np.float32)
    for j, own in enumerate(data.features):
        features[j + 1] = in_tiles(own)
    curves = counts.size if tight else _capacity(counts.size, LEAST_CURVES)
    determinants = curve_sums(data.curve) @ np.log(data.filters[:, 0].T.astype(float))
    packed = Packed(
        response=in_slots(data.response),
        noise_bin=in_slots(data.noise_bin, NOISE_BINS),
        error_basis=in_slots(data.error_basis).T.copy(),
        filters=in_slots(data.filters.T).T.copy(),
        serial_log_weights=_log(prior.serial_weights) + determinants.sum(axis=0),
        filter_log_determinants=_pad(determinants, curves).T.copy(),
        mean_basis=in_tiles(data.mean_basis),
        time_basis=in_tiles(data.time_basis),
        features=features,
        curve=_pad(np.arange(counts.size).repeat(segments), tiles * TILE),
        curve_rows=_pad(counts.astype(float), curves),
        bin_rows=np.bincount(data.noise_bin, minlength=NOISE_BINS).astype(float),
        tiles=np.int64(used),
        covariates=np.int64(covariates),
        slab_sd=np.stack([prior.mean_sd, prior.slab_sd]),
        slab_log_weights=_pad(_log(np.vstack([prior.mean_weights, prior.slab_weights])), blocks),
        partners=np.pad(_partners(data), (0, blocks - covariates - 1)),
        excluded=np.float64(prior.excluded),
        error_scale=prior.error_scale,
        noise_shape=np.float64(prior.noise_shape),
        noise_rate=np.float64(prior.noise_rate),
        dofs=prior.dofs,
        link=None if data.link is None else _pad(data.link, curves),
    )
    if data.subject is None:
        return packed
    each = np.bincount(data.subject)
    subjects = _capacity(each.size, LEAST_SUBJECTS)
    return packed._replace(
        subject=_pad(data.subject, curves),
        subject_curves=_pad(each, subjects),
        subject_link=None if data.subject_link is None else _pad(data.subject_link, subjects),
    )


def row_slots(curve: NDArray[np.intp]) -> NDArray[np.intp]:
    """The slot of each row."""
    padding = -np.bincount(curve) % SEGMENT
    return np.arange(curve.size) + (np.cumsum(padding) - padding)[curve]


def _partners(data: ConcurrentData) -> NDArray[np.float64]:
    """Blocks that can stand in for each other: correlated covariates, or one like the mean."""
    z = data.features[:, 0].astype(float)
    mean_space, sizes, _ = np.linalg.svd(data.mean_basis.T, full_matrices=False)
    like_mean = np.linalg.norm(z @ mean_space[:, sizes > 1e-8 * sizes[0]], axis=1)
    like_mean /= np.maximum(np.linalg.norm(z, axis=1), 1e-300)
    likeness = np.pad(np.abs(correlations(z)), (1, 0))
    likeness[0, 1:] = likeness[1:, 0] = like_mean * (like_mean > 0.7)
    np.fill_diagonal(likeness, 0.0)
    weights = np.where(likeness > LEAST_CORRELATION, likeness**8, 0.0)
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 0.5)


def _capacity(size: int, least: int) -> int:
    """The first of least, 2·least, 3·least, 4·least, 6·least, 8·least, … that holds `size`."""
    return least * round_up(-(-size // least), 2)


def _log(x: NDArray[Any]) -> NDArray[Any]:
    return np.log(x, out=np.full(x.shape, -np.inf), where=x > 0)


def _pad(x: NDArray[Any], size: int) -> NDArray[Any]:
    return np.concatenate([x, np.zeros((size - len(x), *x.shape[1:]), x.dtype)])
