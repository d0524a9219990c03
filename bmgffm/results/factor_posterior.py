"""The factor model's draws in the user's units and labels, as ArviZ and the results read them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from bmgffm.curves.patterns import find_patterns
from bmgffm.curves.reading import Curves
from bmgffm.curves.space import Space
from bmgffm.detail import normal_draws
from bmgffm.inference.driver import Draws
from bmgffm.models.factor import FactorPrior
from bmgffm.postprocess.bands import Widening, band
from bmgffm.postprocess.corrections import corrected_means, group_pulls, mean_beliefs
from bmgffm.postprocess.factor_draws import PARTS, FactorDraws
from bmgffm.postprocess.neighbours import runs_of_like_curves
from bmgffm.postprocess.prediction import Conditioner, Influence, replicate
from bmgffm.postprocess.sandwich import covariance_factor, freedom, spread_of
from bmgffm.postprocess.skew import Pulls
from bmgffm.postprocess.spectra import quadrature_root
from bmgffm.sizes import evenly
from bmgffm.subjects import Subjects, subjects_in_groups

__all__ = ["COUNTS", "FactorPosterior"]

Array = NDArray[np.float64]

COUNTS = ("n_shared", "n_specific")
MONITORED_TIMES = 32  # evenly spread over the grid
STORED_TIMES = 512
IRREGULAR_TIMES = 101
COVERED = 0.9  # of the range of times; a group that has less is extrapolated
INFLUENCE_DRAWS = 10
COVARIANCE_NUMBERS = 1 << 20  # of the draws that are worked on at a time


@dataclass(frozen=True)
class FactorPosterior:
    """The `chains` of draws for `curves`, under `prior` in `space`."""

    curves: Curves
    space: Space
    prior: FactorPrior
    chains: Draws

    @cached_property
    def draws(self) -> FactorDraws:
        spike = self.prior.cusp.spike > 0
        return FactorDraws.from_chains(self.chains, self.prior.waves, spike=spike)

    @cached_property
    def times(self) -> Array:
        """The observed times, or an even grid if there are many and few curves share them."""
        observed, points = self.curves.times, self.curves.lengths.mean()
        if observed.size <= 2 * IRREGULAR_TIMES or points > observed.size / 4:
            return observed
        return np.linspace(observed[0], observed[-1], max(IRREGULAR_TIMES, round(points)))

    @cached_property
    def quadrature(self) -> Array:
        return quadrature_root(self.space.design(self.times), self.times)

    @cached_property
    def parts(self) -> Array:
        """(sample, group, part) standardised variances, averaged over the times a group covers."""
        parts = self.draws.parts(self.quadrature)
        for group, (first, last) in self.short_ranges.items():
            if first < last:
                times = np.linspace(first, last, max(IRREGULAR_TIMES, self.times.size))
                own = self.draws.parts(quadrature_root(self.space.design(times), times))
                parts[:, group] = own[:, group]
        return parts

    @cached_property
    def short_ranges(self) -> dict[int, Array]:
        """The first and last time of each group that covers much less than the whole range."""
        curves, ranges = self.curves, {}
        firsts, lasts = curves.spans
        for group in range(len(curves.groups)):
            own = curves.group_index == group
            ranges[group] = np.array([firsts[own].min(), lasts[own].max()])
        return {g: x for g, x in ranges.items() if np.ptp(x) < COVERED * np.ptp(curves.times)}

    @cached_property
    def influence(self) -> Influence:
        few = Conditioner(self.draws.thin(INFLUENCE_DRAWS))
        return few.influence(find_patterns(self.curves, self.space), len(self.curves.ids))

    @cached_property
    def subjects(self) -> Subjects | None:
        """Whose the curves are, if their ids show that some subject has several."""
        return subjects_in_groups(self.curves.ids, self.curves.group_index)

    @cached_property
    def owners(self) -> list[NDArray[np.intp]]:
        """For each group, the subject of each of its curves, or else its run of like curves.

        It is empty where the curves are independent.
        """
        if self.subjects is None:
            return runs_of_like_curves([spread_of(x, self.quadrature) for x in self.pulls])
        group = self.curves.group_index
        return [self.subjects.owner[group == g] for g in range(len(self.curves.groups))]

    @cached_property
    def pulls(self) -> list[Pulls]:
        group = self.curves.group_index
        beliefs = mean_beliefs(self.draws.mean, self.influence, group, self.prior)
        return group_pulls(self.influence, group, beliefs)

    @cached_property
    def mean_coefficients(self) -> Array:
        """(sample, group, basis): the draws of β, corrected for skew and for subjects."""
        centres, group = self.draws.mean, self.curves.group_index
        if not self.prior.robust and not self.owners:
            return centres
        return corrected_means(
            centres, self.influence, group, self.prior, self.quadrature, self.owners
        )

    @property
    def freedom(self) -> xr.DataArray:
        """The degrees of freedom with which each group's subjects show its uncertainty."""
        return xr.DataArray([*map(freedom, self.owners)] or np.inf, [self.curves.groups], "group")

    @cached_property
    def widening(self) -> Widening:
        """For bands of variances, shares and patterns, whose draws do not allow for subjects."""
        if not self.owners:
            return Widening()
        factor = covariance_factor(self.owners, self.pulls, self.quadrature)
        return Widening(factor, float(self.freedom.min()))

    @property
    def skewed(self) -> bool:
        """Whether some group's mean lies over two posterior standard deviations from its centre."""
        centres, means = (x @ self.quadrature.T for x in (self.draws.mean, self.mean_coefficients))
        gap = np.sum((means - centres).mean(axis=0) ** 2, axis=-1)
        return bool((gap > 4 * (self.widening.factor * centres).var(axis=0).sum(-1)).any())

    @property
    def blocks(self) -> list[str]:
        return ["shared", *(f"specific[{group}]" for group in self.curves.groups)]

    def grid(self, times: ArrayLike | None) -> Array:
        """The checked `times`, or the default ones."""
        return self.times if times is None else self.space.check_times(times, self.curves.time_unit)

    def means(self, times: Array) -> xr.DataArray:
        """With the detail, whose errors are drawn as normal and apart from the splines'."""
        values = self.mean_coefficients @ self.space.design(times).T
        for group, errors in enumerate(self.detail_errors(times)):
            noise = normal_draws(errors, len(values), seed=group)
            values[:, group] += self.space.detail(group, times) + noise
        return self._curves(values, times)

    def detail_errors(self, times: Array) -> Iterator[Array]:
        """For each group, if there is detail, rows whose cross product is its covariance."""
        for detail, errors in zip(self.space.details, self._binned_errors, strict=True):
            yield detail.at(times, errors)

    @cached_property
    def _binned_errors(self) -> list[Array]:
        errors = []
        for group, detail in enumerate(self.space.details):
            chosen, points = self.space.sample(self.curves, group)
            owner = self.owners[group][chosen] if np.isfinite(self.freedom[group]) else chosen
            errors.append(detail.errors(points, self.space.functions, owner))
        return errors

    @cached_property
    def detail_trust(self) -> float:
        """The noise's variance over the curves' own, along the differences in the groups' detail.

        It is under 1 where curves differ at that scale by more than white noise.
        """
        details = np.array([detail.at(self.times) for detail in self.space.details])
        gaps, claimed, found = details - details.mean(axis=0), 0.0, 1e-300
        for group, errors in enumerate(self.detail_errors(self.times)):
            claimed += self.draws.noise[:, group].mean() * gaps[group] @ gaps[group]
            found += self.space.details[group].counted.sum() * np.sum((errors @ gaps[group]) ** 2)
        return min(1.0, claimed / found)

    def variances(self, times: Array) -> xr.DataArray:
        values = self.draws.variances(self.space.design(times)).sum(axis=0)
        return self._label(self.space.scale**2 * values, time=times)

    def shares(self) -> xr.DataArray:
        return self._label(self.parts / self.parts.sum(-1, keepdims=True), part=list(PARTS))

    def share_bands(self, prob: float) -> xr.Dataset:
        return band(self.shares(), prob, self.widening).clip(0, 1)

    def identified(self) -> xr.Dataset:
        """The quantities that decide convergence, the slowest to mix first.

        The means are the chains' own, since the noise of a correction would flatter them.
        """
        times = self.times[evenly(self.times.size, MONITORED_TIMES)]
        centres = self.draws.mean @ self.space.design(times).T
        return self._by_chain(self._variables(self._curves(centres, times)))

    def posterior_group(self) -> xr.Dataset:
        variables = self._variables(self.means(self.times[evenly(self.times.size, STORED_TIMES)]))
        noise = self._label(self.space.scale * np.sqrt(self.draws.noise))
        return self._by_chain(variables | {"noise_sd": noise})

    def log_likelihood_group(self) -> xr.Dataset:
        """One term a curve, with its scores integrated out."""
        patterns, ids = list(find_patterns(self.curves, self.space)), self.curves.ids
        step = COVARIANCE_NUMBERS // self.space.size**2
        pieces = (slice(i, i + step) for i in range(0, len(self.draws), step))
        terms = np.vstack(
            [Conditioner(self.draws.take(some)).log_density(patterns, len(ids)) for some in pieces]
        )
        terms -= self.curves.lengths * np.log(self.space.scale)
        return self._by_chain({"curve": xr.DataArray(terms, {"id": ids}, ("sample", "id"))})

    def predictive_groups(self, draws: int, seed: int) -> dict[str, xr.Dataset]:
        """The observed points, and `draws` replicates of them from each chain."""
        chains, length = self.chains["counts"].shape[:2]
        picked = np.arange(min(draws, length)) * length // min(draws, length)
        chosen = self.draws.take((np.arange(chains)[:, None] * length + picked).ravel())
        design = self.space.design(self.curves.times)
        values = replicate(np.random.default_rng(seed), chosen, self.curves, design)
        for group, detail in enumerate(self.space.details):
            own = self.curves.points_of(np.flatnonzero(self.curves.group_index == group))
            values[:, own] += detail.at(self.curves.times)[self.curves.time_index[own]]
        values = (self.space.centre + self.space.scale * values).reshape(chains, picked.size, -1)
        table = self.curves.to_frame().rename_axis("point").to_xarray()
        coords = {"chain": np.arange(chains), "draw": picked, "point": table["point"]}
        return {
            "observed_data": table[["value"]],
            "constant_data": table.drop_vars("value"),
            "posterior_predictive": xr.Dataset({"value": (list(coords), values)}, coords),
        }

    def _variables(self, means: xr.DataArray) -> dict[str, xr.DataArray]:
        return {
            "n_shared": xr.DataArray(self.draws.counts[:, 0], dims="sample"),
            "n_specific": self._label(self.draws.counts[:, 1:]),
            "variance_share": self.shares(),
            "group_variance": self.variances(means["time"].to_numpy()),
            "group_mean": means,
        }

    def _curves(self, values: Array, times: Array) -> xr.DataArray:
        return self._label(self.space.centre + self.space.scale * values, time=times)

    def _label(self, values: NDArray[np.generic], **last: ArrayLike) -> xr.DataArray:
        coords = {"group": self.curves.groups, **last}
        return xr.DataArray(values, coords, ("sample", *coords))

    def _by_chain(self, variables: dict[str, xr.DataArray]) -> xr.Dataset:
        shape = self.chains["counts"].shape[:2]
        coords = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
        return xr.Dataset(
            {
                name: xr.DataArray(
                    x.to_numpy().reshape(*shape, *x.shape[1:]),
                    {**coords, **x.coords},
                    ("chain", "draw", *x.dims[1:]),
                )
                for name, x in variables.items()
            }
        )
