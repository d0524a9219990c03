"""The result of `fit_factors`."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri, logsumexp, softmax

from bmgffm.curves.patterns import find_patterns
from bmgffm.curves.reading import Columns, CurveData, Curves, read_curves
from bmgffm.curves.space import Space
from bmgffm.detail import averaged
from bmgffm.errors import DataError, check_count, listing
from bmgffm.inference.driver import Run, extend
from bmgffm.inference.factor import FACTOR_KERNEL, factor_data
from bmgffm.inference.factor.state import upgraded
from bmgffm.models.factor import FactorPrior
from bmgffm.postprocess.bands import Widening, band, normal_band, simultaneous_band
from bmgffm.postprocess.prediction import Conditioner
from bmgffm.results import factor_structure, factor_summary
from bmgffm.results.base import SampledResult
from bmgffm.results.factor_posterior import COUNTS, FactorPosterior
from bmgffm.results.plotting import FactorPlots

__all__ = ["FactorFit"]

Array = NDArray[np.float64]

CURVE_DRAWS = 40, 200  # behind results about single curves; the more data, the fewer are needed
OUTLYING_SIZE = 2.5
REPLICATED_POINTS = 2_000_000  # bounds the predictive draws in `idata`


@dataclass(frozen=True, repr=False, eq=False)
class FactorFit(SampledResult, FactorPlots):
    """A fitted multi-group factor model. Results are in the user's units and labels.

    Results over time hold `estimate`, `lower` and `upper`, the last two a central interval of
    probability `prob`. `times` may be any within the fitted range.
    """

    data: Curves
    columns: Columns
    space: Space
    prior: FactorPrior
    run: Run

    _COUNTS = COUNTS

    def __repr__(self) -> str:
        return factor_summary.describe(
            self._posterior,
            self.columns,
            self.verdict,
            self.components(),
            self.outliers(),
            self.weakly_split,
        )

    @property
    def times(self) -> Array:
        """The default times of results."""
        return self._posterior.times

    @property
    def unusable(self) -> dict[str, int]:
        """How many points, curves and groups could not be used, by reason."""
        return self.data.unusable

    @property
    def weakly_split(self) -> bool:
        """Whether a group's shared share has a 95% interval wider than 0.2."""
        shared = self.variance_shares().sel(part="shared")
        return len(self.data.groups) > 1 and bool((shared.upper - shared.lower > 0.2).any())

    def configurations(self) -> pd.DataFrame:
        """The numbers of shared and specific factors with their probability, likeliest first."""
        counts, probability = self._posterior.draws.configurations()
        return pd.DataFrame(counts, columns=self._posterior.blocks).assign(probability=probability)

    def variance_shares(self, *, prob: float = 0.95) -> xr.Dataset:
        """How each group's variance, averaged over time, divides into parts: (group, part)."""
        return self._posterior.share_bands(prob)

    def covariance(self, times: ArrayLike | None = None) -> xr.Dataset:
        """Posterior means of the `shared`, `specific` and `background` covariances.

        `total` is their sum, which leaves out white noise; its variance is `noise`.
        """
        return factor_structure.covariance(self._posterior, self._posterior.grid(times))

    def components(
        self,
        times: ArrayLike | None = None,
        *,
        prob: float = 0.95,
        min_share: float = 0.01,
        modal: bool = False,
    ) -> xr.Dataset:
        """Eigenfunctions (component, time) of the shared and specific covariances.

        They are orthonormal in L² within a `block`, with their largest value positive. Each has an
        `eigenvalue` and a `share` of its groups' variance, with `_lower` and `_upper` limits. Those
        under `min_share` are left out. With `modal`, only the likeliest configuration counts.
        """
        if (times is None, prob, min_share, modal) == (True, 0.95, 0.01, False):
            return self._components.copy(deep=True)
        grid = self._posterior.grid(times)
        return factor_structure.components(self._posterior, grid, prob, min_share, modal)

    def loadings(self, times: ArrayLike | None = None, *, prob: float = 0.95) -> xr.Dataset:
        """Loadings (factor, time) of the likeliest configuration, aligned block by block."""
        grid, blocks = self._posterior.grid(times), self._aligned[1]
        values = np.hstack(blocks) @ (self.space.scale * self.space.design(grid).T)
        draws = xr.DataArray(values, {"time": grid}, ("sample", "factor", "time"))
        return band(draws, prob, self._posterior.widening).assign_coords(self._factor_labels)

    def scores(self, new: CurveData | None = None, *, prob: float = 0.95) -> xr.Dataset:
        """Scores (id, factor) on `loadings`, NaN on other groups' factors.

        With `new`, they are those of new curves.
        """
        curves = self.data if new is None else self._read(new)
        draws, blocks = self._aligned
        block = np.repeat(np.arange(len(blocks)), [one.shape[1] for one in blocks])
        loads = (block == 0) | (block == np.arange(1, len(blocks))[:, None])
        step = slice(None, None, -(-len(draws) // self._curve_draws))
        loadings = [np.hstack(blocks)[step] * own[:, None] for own in loads]
        moments = Conditioner(draws.take(step)).scores(
            find_patterns(curves, self.space), len(curves.ids), loadings
        )
        mean, variance = np.where(loads[curves.group_index], moments, np.nan)
        return _by_curve(curves, mean, variance, "factor", prob).assign_coords(self._factor_labels)

    def means(self, times: ArrayLike | None = None, *, prob: float = 0.95) -> xr.Dataset:
        """The group mean curves: (group, time). They resist a few outliers, and allow for skew."""
        draws = self._posterior.means(self._posterior.grid(times))
        return band(draws, prob, Widening(freedom=self._posterior.freedom))

    def variances(self, times: ArrayLike | None = None, *, prob: float = 0.95) -> xr.Dataset:
        """The group variance curves, without white noise: (group, time)."""
        draws = self._posterior.variances(self._posterior.grid(times))
        return band(draws, prob, self._posterior.widening).clip(min=0)

    def contrast(
        self,
        a: Hashable,
        b: Hashable,
        times: ArrayLike | None = None,
        *,
        of: Literal["mean", "variance"] = "mean",
        prob: float = 0.95,
    ) -> xr.Dataset:
        """Group `a`'s mean or variance curve less group `b`'s.

        `lower` and `upper` are a simultaneous band, and `pointwise_lower` and `pointwise_upper` a
        pointwise one. `differs` marks where the simultaneous band excludes zero, and each `window`
        of such times runs from `window_start` to `window_end`.
        """
        if of not in ("mean", "variance"):
            raise DataError(f"of must be 'mean' or 'variance', not {of!r}.")
        first, second = self._group_numbers([a, b])
        if first == second:
            raise DataError(f"A contrast needs two different groups, not {a!r} twice.")
        posterior, grid = self._posterior, np.sort(self._posterior.grid(times))
        if of == "mean":
            curves = posterior.means(grid)
            widening = Widening(freedom=posterior.freedom[[first, second]].min())
        else:
            curves, widening = posterior.variances(grid), posterior.widening
        difference = curves.isel(group=first, drop=True) - curves.isel(group=second, drop=True)
        result, pointwise = (how(difference, prob, widening) for how in (simultaneous_band, band))
        side = (result.lower > 0).astype(int) - (result.upper < 0)
        edges = np.diff(side.to_numpy(), prepend=0, append=0) != 0
        differs = side.to_numpy() != 0
        return result.assign(
            pointwise_lower=pointwise.lower,
            pointwise_upper=pointwise.upper,
            differs=("time", differs),
            window_start=("window", grid[differs & edges[:-1]]),
            window_end=("window", grid[differs & edges[1:]]),
        )

    def curves(
        self,
        times: ArrayLike | None = None,
        *,
        ids: Sequence[Hashable] | None = None,
        prob: float = 0.95,
    ) -> xr.Dataset:
        """The fitted curves, free of white noise: (id, time). `ids` picks some of them."""
        return self._latent(self.data if ids is None else self.data.select(ids), times, prob)

    def predict(
        self, new: CurveData, times: ArrayLike | None = None, *, prob: float = 0.95
    ) -> xr.Dataset:
        """Complete new, partly observed curves, given in a table like the fitted one."""
        return self._latent(self._read(new), times, prob)

    def log_density(self, new: CurveData) -> pd.Series:
        """The log posterior predictive density of each new curve, in its own group."""
        curves = self._read(new)
        return pd.Series(self._log_density(curves, self.space), curves.ids, name="log_density")

    def classify(
        self, new: CurveData, *, priors: Mapping[Any, float] | None = None
    ) -> pd.DataFrame:
        """Group probabilities of new curves: one row a curve, one column a group.

        `priors` weighs the groups; by default they weigh as their fitted sizes do.
        """
        curves, groups = self._read(new, grouped=False), self.data.groups
        weights = self.data.sizes.astype(float)
        if priors is not None:
            weights[:] = np.nan
            weights[self._group_numbers(list(priors))] = list(priors.values())
            if not (weights > 0).all():
                raise DataError(f"priors needs a positive weight for each of {listing(groups)}.")
        as_member = [
            replace(curves, group_index=np.full(len(curves.ids), g)) for g in range(len(groups))
        ]
        evidence = np.column_stack([self._log_density(x, self.space) for x in as_member])
        if self.space.details:
            alike = replace(self.space, details=averaged(self.space.details))
            plain = np.column_stack([self._log_density(x, alike) for x in as_member])
            evidence = plain + self._posterior.detail_trust * (evidence - plain)
        return pd.DataFrame(softmax(evidence + np.log(weights), axis=1), curves.ids, groups)

    def outliers(self) -> pd.DataFrame:
        """Curves that stray at least 2.5 times as far as their group's median one, worst first.

        `size` is that ratio, of root mean square standardised residuals. The robust model gives
        such a curve about 1 / size² of the usual weight.
        """
        data = self.data
        ratio = pd.Series(self._posterior.influence.distance / chdtri(data.lengths, 0.5))
        ratio /= ratio.groupby(data.group_index).transform("median")
        chance = chdtri(data.lengths, 0.01 / len(data.ids)) / chdtri(data.lengths, 0.5)
        table = pd.DataFrame(
            {"group": data.groups[data.group_index], "size": np.sqrt(ratio.to_numpy())}, data.ids
        )
        outlying = ratio.to_numpy() > np.maximum(OUTLYING_SIZE**2, chance)
        return table[outlying].sort_values("size", ascending=False)

    def posterior_predictive(self, draws: int = 50, *, seed: int = 0) -> xr.DataArray:
        """Replicates of the observed points from new curves: (chain, draw, point)."""
        check_count("draws", draws, 1)
        groups = self._posterior.predictive_groups(draws, seed)
        return groups["posterior_predictive"]["value"].assign_coords(groups["constant_data"])

    def sample_more(self, draws: int = 1000, *, progress: bool | None = None) -> "FactorFit":
        """A new fit whose chains go on for `draws` more draws each."""
        data = factor_data(self.data, self.space, self.prior)
        run = replace(self.run, states=[upgraded(state) for state in self.run.states])
        return replace(self, run=extend(FACTOR_KERNEL, data, run, draws, progress=progress))

    @cached_property
    def _quantities(self) -> xr.Dataset:
        return self._posterior.identified()

    def _groups(self) -> dict[str, xr.Dataset]:
        affordable = REPLICATED_POINTS // (self.data.values.size * self.run.plan.chains)
        return {
            "posterior": self._posterior.posterior_group(),
            **self._posterior.predictive_groups(
                int(np.clip(affordable, 1, 25)), self.run.plan.seed
            ),
        }

    def _log_likelihood(self, most_curves: int) -> dict[str, xr.Dataset]:
        if len(self.data.ids) > most_curves:
            return {}
        return {"log_likelihood": self._posterior.log_likelihood_group()}

    @cached_property
    def _posterior(self) -> FactorPosterior:
        return FactorPosterior(self.data, self.space, self.prior, self.run.draws)

    @cached_property
    def _conditioner(self) -> Conditioner:
        return Conditioner(self._posterior.draws.thin(self._curve_draws))

    @cached_property
    def _components(self) -> xr.Dataset:
        return self.components(self.times)

    @cached_property
    def _aligned(self) -> tuple[Any, list[Array]]:
        return factor_structure.aligned_loadings(self._posterior)

    @property
    def _curve_draws(self) -> int:
        return int(np.clip(100_000 * len(self.data.groups) // len(self.data.ids), *CURVE_DRAWS))

    @property
    def _factor_labels(self) -> dict[str, Any]:
        counts = [block.shape[1] for block in self._aligned[1]]
        return factor_structure.factor_labels(self._posterior, counts, "factor")

    def _read(self, new: CurveData, *, grouped: bool = True) -> Curves:
        """New curves, numbered by the fitted groups."""
        grouped &= len(self.data.groups) > 1 or self.columns.group is not None
        columns = self.columns if grouped else replace(self.columns, group=None)
        curves = read_curves(new, columns, self.data.times if isinstance(new, Mapping) else None)
        self.space.check_times(curves.times)
        if "curves with no usable point" in curves.unusable:
            raise DataError("Every new curve needs a point with both a time and a value.")
        numbers = (
            self._group_numbers(curves.groups) if grouped else np.zeros(len(curves.groups), int)
        )
        return replace(curves, groups=self.data.groups, group_index=numbers[curves.group_index])

    def _group_numbers(self, names: Sequence[Hashable] | pd.Index) -> NDArray[np.intp]:
        """Match by text, since a file's labels are text and a DataFrame's may be numbers."""
        known = self.data.groups
        numbers = known.astype(str).get_indexer([str(name) for name in names])
        if (numbers < 0).any():
            unknown = names[int(numbers.argmin())]
            raise DataError(f"The fit has no group {str(unknown)!r}; it has {listing(known, 20)}.")
        return numbers

    def _latent(self, curves: Curves, times: ArrayLike | None, prob: float) -> xr.Dataset:
        grid, space = self._posterior.grid(times), self.space
        mean, variance = self._conditioner.curves(
            find_patterns(curves, space), len(curves.ids), space.design(grid)
        )
        for group, errors in enumerate(self._posterior.detail_errors(grid)):
            mean[curves.group_index == group] += space.detail(group, grid)
            variance[curves.group_index == group] += np.sum(errors**2, axis=0)
        mean, variance = space.centre + space.scale * mean, space.scale**2 * variance
        return _by_curve(curves, mean, variance, "time", prob).assign_coords(time=grid)

    def _log_density(self, curves: Curves, space: Space) -> Array:
        terms = self._conditioner.log_density(find_patterns(curves, space), len(curves.ids))
        return logsumexp(terms, axis=0) - np.log(len(terms)) - curves.lengths * np.log(space.scale)


def _by_curve(curves: Curves, mean: Array, variance: Array, dim: str, prob: float) -> xr.Dataset:
    coords = {"id": curves.ids, "group": ("id", curves.groups[curves.group_index].to_numpy())}
    centre, sd = (xr.DataArray(x, coords, ("id", dim)) for x in (mean, np.sqrt(variance)))
    return normal_band(centre, sd, prob)
