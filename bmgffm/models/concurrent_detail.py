"""The detail of a response's mean curve, and how the concurrent model is kept clear of it.

Left in, it would select any covariate with the same peak or cycle, even where the mean's splines
could hold it, since their prior is smooth. So it comes off the response and off every covariate's
features, as if the mean were free at each time.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmgffm.covariates.surfaces import SurfaceBasis
from bmgffm.detail import SMOOTH, Detail, Points, beyond_chance, measure_detail, roughener
from bmgffm.models.concurrent import ConcurrentData

__all__ = ["MeanDetail", "learn_mean_detail"]

Array = NDArray[np.float64]

COMMON_FUNCTIONS = 3  # of time, by which a common covariate may vary as it explains the detail
CAUTION = 2.0  # the factor on variances that allows for correlated noise


class MeanDetail(NamedTuple):
    """A covariate that is `common` to all curves shows in nothing but their mean.

    So the response and those covariates keep a `trace` of their detail: the share at which what
    they leave unexplained is as large as noise.
    """

    detail: Detail
    common: NDArray[np.bool_]
    trace: float

    def finder(self, points: Points, surfaces: SurfaceBasis) -> Callable[[Array], Array]:
        """What gives the detail (..., bin) of any values in the training rows."""
        return self.detail.finder(points, partial(_smooth, surfaces))

    def errors(self, points: Points, surfaces: SurfaceBasis, owner: NDArray[np.intp]) -> Array:
        return self.detail.errors(points, partial(_smooth, surfaces), owner)

    def removed(self, data: ConcurrentData, time: Array, surfaces: SurfaceBasis) -> ConcurrentData:
        """The training `data` without detail. Its features are changed in place."""
        find = self.finder(Points(time, data.curve, data.response), surfaces)

        def detail(values: Array) -> Array:
            return self.detail.at(time, find(values))

        for features, common in zip(data.features, self.common, strict=True):
            features -= (1 - common * self.trace) * detail(features)
        return data._replace(response=data.response - (1 - self.trace) * detail(data.response))


def learn_mean_detail(
    response: Points, surfaces: SurfaceBasis, values: Array, common: NDArray[np.bool_]
) -> MeanDetail | None:
    """None if smooth functions and the `common` ones among `values` explain the mean."""
    distinct, first = np.unique(response.time, return_index=True)

    def basis(time: Array) -> Array:
        functions = surfaces.time(time)[:COMMON_FUNCTIONS]
        effects = (functions * np.interp(time, distinct, z[first]) for z in values[common])
        return np.vstack([_smooth(surfaces, time), *effects])

    rough = roughener(response, basis)(response.values)
    detail = measure_detail(response._replace(values=rough), basis)
    if not beyond_chance(detail.values**2 * detail.weights / CAUTION).any():
        return None
    if not common.any():
        return MeanDetail(detail, common, trace=0.0)
    noise = detail.errors(response, basis, np.arange(detail.counted.size))
    trace = min(1.0, float(np.linalg.norm(noise) / np.linalg.norm(detail.values)))
    return MeanDetail(detail, common, trace)


def _smooth(surfaces: SurfaceBasis, time: Array) -> Array:
    return surfaces.mean(time)[:SMOOTH]
