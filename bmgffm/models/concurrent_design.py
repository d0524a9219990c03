"""From a training table to the data and prior of the concurrent model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bmgffm.covariates.preparation import Preparation, Prepared
from bmgffm.covariates.rows import Rows
from bmgffm.covariates.surfaces import FEATURES, SurfaceBasis, learn_surfaces
from bmgffm.covariates.tails import fences
from bmgffm.detail import Points
from bmgffm.models.concurrent import NOISE_BINS, ConcurrentData, ConcurrentPrior, default_prior
from bmgffm.models.concurrent_detail import MeanDetail, learn_mean_detail
from bmgffm.models.rhythm import rhythm_filter
from bmgffm.models.serial import filters
from bmgffm.quiet import least_dof

__all__ = ["Design", "learn_design", "series"]

Array = NDArray[np.float64]

ROWS_A_BIN = 250


@dataclass(frozen=True)
class Design:
    """All that turns a table into the model's terms. The response is (y − origin) / unit."""

    preparation: Preparation
    surfaces: SurfaceBasis
    origin: float
    unit: float
    mean_size: float  # of the mean curve, in `unit`s
    bin_starts: Array  # the times at which the noise variance changes
    nonlinear: NDArray[np.bool_]  # which covariates may have a nonlinear effect
    correlated: bool  # whether errors are, within a curve
    least_dof: float = 0.0  # the floor under ν
    subjects: bool = False  # whether errors are correlated within a subject too
    drift: float = 0.0  # the correlation of successive curves' drifts, or 0 for no drift
    subject_drift: float = 0.0  # that of successive subjects' errors
    rhythm: Array | None = None  # takes the place of the last serial correlation; see `rhythm`
    mean_detail: MeanDetail | None = None

    @property
    def drifting(self) -> bool:
        """Whether the curves' or the subjects' errors follow each other."""
        return bool(self.drift or self.subject_drift)

    def prior(self) -> ConcurrentPrior:
        """The default prior."""
        return default_prior(self.nonlinear, self.correlated, self.mean_size, self.least_dof)

    def data(self, rows: Rows) -> ConcurrentData:
        """The model's data for the rows that have a response. They must be sorted."""
        time = rows.time[rows.answered]
        terms = self.terms(rows, self.preparation.apply(rows), rows.answered)
        if self.mean_detail:
            terms = self.mean_detail.removed(terms, time, self.surfaces)
        subjects = rows.subjects if self.subjects else None
        terms = terms._replace(
            filters=filters(terms.curve, time),
            subject=None if subjects is None else subjects.owner,
        )
        return self.linked(self.filtered(terms, time))

    def filtered(self, data: ConcurrentData, time: Array) -> ConcurrentData:
        """`data` with this design's rhythm."""
        if self.rhythm is None:
            return data
        last = rhythm_filter(self.rhythm, data.curve, time).astype(np.float32)
        others = np.pad(data.filters[:-1], ((0, 0), (0, len(last) - data.filters.shape[1]), (0, 0)))
        return data._replace(filters=np.concatenate([others, last[None]]))

    def linked(self, data: ConcurrentData) -> ConcurrentData:
        """`data` with this design's drifts. That of the curves starts afresh with each subject."""
        if self.drift:
            data = data._replace(link=self.drift * (np.diff(series(data), prepend=-1) == 0))
        if self.subject_drift:
            later = np.arange(series(data).max() + 1) > 0
            data = data._replace(subject_link=np.where(later, self.subject_drift, 0.0))
        return data

    def error_basis(self, time: Array) -> Array:
        """Φ (time, function). It has the windows too, or any covariate could use them."""
        return self.surfaces.windowed(self.preparation.basis(time).T, time).T * self.correlated

    def terms(
        self, rows: Rows, prepared: Prepared, at: NDArray[np.bool_] | slice
    ) -> ConcurrentData:
        """The model's terms for any rows of a prepared table: all of its data but the filters."""
        time, curve = rows.time[at], rows.curve[at]
        features = np.empty((len(rows.values), FEATURES, time.size), np.float32)
        for j, z in enumerate(prepared.values):
            features[j] = self.surfaces.features(j, z[at])
        return ConcurrentData(
            response=(rows.response[at] - self.origin) / self.unit,
            curve=np.unique(curve, return_inverse=True)[1],
            noise_bin=np.searchsorted(self.bin_starts, time, side="right"),
            mean_basis=self.surfaces.mean(time),
            time_basis=self.surfaces.time(time),
            features=features,
            error_basis=self.error_basis(time),
            filters=np.empty(0, np.float32),
        )


def series(data: ConcurrentData) -> NDArray[np.intp]:
    """Numbers the stretches of curves along which a drift runs: each subject's, or else all."""
    return np.zeros(data.curve[-1] + 1, np.intp) if data.subject is None else data.subject


def learn_design(rows: Rows, preparation: Preparation, *, linear: bool, correlated: bool) -> Design:
    """Fit the bases and the response's scale to the training rows."""
    at = rows.answered
    time, values = rows.time[at], preparation.apply(rows).values[:, at]
    surfaces = learn_surfaces(values, time, preparation.binary)

    response = np.clip(rows.response[at], *fences(rows.response))
    size = response.std()
    standard = (response - response.mean()) / size
    curve, common = np.unique(rows.curve[at], return_inverse=True)[1], preparation.kind == "common"
    points = Points(time, curve, (rows.response[at] - response.mean()) / size)  # with wild values
    if found := learn_mean_detail(points, surfaces, values, common):
        standard = standard - found.detail.at(time, found.finder(points, surfaces)(points.values))
    basis = surfaces.mean(time)[: max(2, time.size // 10)].T
    about_mean = standard - basis @ np.linalg.lstsq(basis, standard)[0]
    share = max(about_mean.std(), 1e-4)

    bins = np.clip(time.size // ROWS_A_BIN, 1, NOISE_BINS)
    starts = np.unique(np.quantile(time, np.arange(bins) / bins, method="lower"))[1:]
    return Design(
        preparation,
        surfaces,
        origin=float(response.mean()),
        unit=float(size * share),
        mean_size=float(1 / share),
        bin_starts=starts,
        nonlinear=np.asarray(surfaces.curvature.any(axis=(1, 2)) & (not linear)),
        correlated=correlated,
        least_dof=least_dof(np.split(standard, np.flatnonzero(np.diff(curve)) + 1)),
        subjects=correlated and rows.subjects is not None,
        mean_detail=found,
    )
