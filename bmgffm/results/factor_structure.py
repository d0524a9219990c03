"""Labelled views of the blocks: covariances, their spectra, and aligned loadings."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bmgffm.bases import spread
from bmgffm.postprocess.alignment import align
from bmgffm.postprocess.bands import band
from bmgffm.postprocess.factor_draws import FactorDraws
from bmgffm.postprocess.spectra import spectrum
from bmgffm.results.factor_posterior import FactorPosterior

__all__ = ["aligned_loadings", "components", "covariance", "factor_labels"]

Array = NDArray[np.float64]
BAND_DRAWS = 1000
ALIGNED_TIMES = 64  # varimax sees this many, as dense as the knots, or else one a spline


def covariance(posterior: FactorPosterior, times: Array) -> xr.Dataset:
    design = posterior.space.scale * posterior.space.design(times)
    blocks, background = (design @ x @ design.T for x in posterior.draws.mean_covariances())
    by_group = ("group", "time", "time2")
    return xr.Dataset(
        {
            "shared": (by_group[1:], blocks[0]),
            "specific": (by_group, blocks[1:]),
            "background": (by_group, background),
            "total": (by_group, blocks[0] + blocks[1:] + background),
            "noise": ("group", posterior.space.scale**2 * posterior.draws.noise.mean(axis=0)),
        },
        {"group": posterior.curves.groups, "time": times, "time2": times},
    )


def components(
    posterior: FactorPosterior, times: Array, prob: float, min_share: float, modal: bool
) -> xr.Dataset:
    space, quadrature = posterior.space, posterior.quadrature
    draws = posterior.draws.modal() if modal else posterior.draws
    some = draws.thin(BAND_DRAWS)
    totals = some.parts(quadrature).sum(-1)
    totals = np.column_stack([np.average(totals, axis=1, weights=posterior.curves.sizes), totals])
    grid = space.design(posterior.times)
    spectra = [
        spectrum(mean, some.loadings[:, b], quadrature, grid, min_share * totals[:, b].mean())
        for b, mean in enumerate(draws.mean_covariances()[0])
    ]
    counts = [len(one.values) for one in spectra]
    coords = factor_labels(posterior, counts, "component")
    values, functions = (np.concatenate([one[i] for one in spectra]) for i in (0, 1))
    value_draws, function_draws = (np.hstack([one[i] for one in spectra]) for i in (2, 3))
    totals = np.repeat(totals, counts, axis=1)

    length = space.end - space.start
    design = space.design(times).T / np.sqrt(length)

    def summarise(estimate: Array, draws: Array, *dims: str) -> xr.Dataset:
        labelled = xr.DataArray(draws, dims=("sample", "component", *dims))
        bands = band(labelled, prob, posterior.widening)
        return bands.assign(estimate=(("component", *dims), estimate))

    result = summarise(functions @ design, function_draws @ design, "time")
    unit = length * space.scale**2
    for name, bands in {
        "eigenvalue": summarise(unit * values, unit * value_draws).clip(min=0),
        "share": summarise(values / totals.mean(axis=0), value_draws / totals).clip(0, 1),
    }.items():
        result = result.assign(
            bands.rename(estimate=name, lower=f"{name}_lower", upper=f"{name}_upper")
        )
    return result.assign_coords({**coords, "time": times})


def aligned_loadings(posterior: FactorPosterior) -> tuple[FactorDraws, list[Array]]:
    """Draws at the modal configuration, and each block's aligned (sample, factor, basis)."""
    draws = posterior.draws.modal().thin(BAND_DRAWS)
    space = posterior.space
    along = spread(space.knots, np.linspace(0, 1, max(ALIGNED_TIMES, space.size)))
    design = space.design(space.start + along * (space.end - space.start))
    blocks = (draws.loadings[:, b, :count] for b, count in enumerate(draws.counts[0]))
    return draws, [align(design @ block.mT).mT @ block for block in blocks]


def factor_labels(
    posterior: FactorPosterior, counts: list[int], dim: str
) -> dict[str, tuple[str, NDArray[np.str_]]]:
    """Coordinates for `counts` columns of each block: names like "shared 1", and their `block`."""
    pairs = [(b, i + 1) for b, n in zip(posterior.blocks, counts, strict=True) for i in range(n)]
    return {
        dim: (dim, np.array([f"{block} {rank}" for block, rank in pairs], str)),
        "block": (dim, np.array([block for block, _ in pairs], str)),
    }
