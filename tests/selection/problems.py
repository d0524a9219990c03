"""Small problems in the model's own terms, and the dense formulas to check the kernel against."""

from unittest.mock import patch

import numpy as np
import pandas as pd

from bmgffm.covariates.preparation import FUNCTIONS
from bmgffm.covariates.surfaces import COLUMNS, FEATURES, TIME_FUNCTIONS
from bmgffm.inference.selection import layout
from bmgffm.inference.selection.errors import Errors
from bmgffm.models.concurrent import NOISE_BINS, ConcurrentData, default_prior
from bmgffm.models.serial import filters


def problem(counts, seed=0):
    """Random bases, and a light-tailed prior. Covariates 0 and 1 are twins; 2 is like the mean."""
    rng = np.random.default_rng(seed)
    curve = np.arange(len(counts)).repeat(counts)
    time = np.concatenate([np.sort(rng.uniform(0, 0.2, n)) + rng.uniform() for n in counts])
    features = rng.normal(size=(3, FEATURES, curve.size)) * 0.5 ** np.arange(FEATURES)[:, None]
    features[1] = 0.9 * features[0] + 0.4 * features[1]
    mean_basis = rng.normal(size=(COLUMNS, curve.size)) * (np.arange(COLUMNS) < 4)[:, None]
    features[2, 0] = mean_basis[2] + 0.3 * features[2, 0]
    time_basis = 0.3 * rng.normal(size=(TIME_FUNCTIONS, curve.size))
    time_basis[0] = 1.0
    data = ConcurrentData(
        response=rng.normal(size=curve.size),
        curve=curve,
        noise_bin=rng.integers(2, size=curve.size),
        mean_basis=mean_basis,
        time_basis=time_basis,
        features=features.astype(np.float32),
        error_basis=rng.normal(size=(curve.size, FUNCTIONS)) * 0.5 ** np.arange(FUNCTIONS),
        filters=filters(curve, time),
    )
    prior = default_prior(np.array([True, True, False]))
    return data, prior._replace(
        mean_sd=np.minimum(prior.mean_sd, 20) ** 0.5 / 4,
        excluded=1.5,
        error_scale=np.full(FUNCTIONS, 0.5),
        noise_shape=3.0,
        noise_rate=2.0,
    )


def pack_tightly(data, prior):
    """Pack with little padding, which makes sweeps of a tiny problem quick."""
    least = {"LEAST_TILES": 1, "LEAST_CURVES": 8, "LEAST_SUBJECTS": 4, "LEAST_BLOCKS": 5}
    with patch.multiple(layout, TILE=8, **least):
        return layout.pack(data, prior)


def some_errors(packed, seed=0):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(FUNCTIONS, 2 * FUNCTIONS))
    return Errors(
        precision=root @ root.T / 5,
        mixing=np.ones(FUNCTIONS),
        noise=rng.uniform(0.3, 1.5, NOISE_BINS),
        serial=np.int64(8),
        dof=np.float64(5.0),
        spread=rng.uniform(0.5, 2, packed.curve_rows.size),
    )


def filter_matrix(weights):
    return sum(np.eye(row.size, k=-lag) * row[:, None] for lag, row in enumerate(weights))


def dense_covariance(data, errors):
    """The covariance of all errors, written out."""
    root = np.linalg.inv(filter_matrix(data.filters[errors.serial].astype(float)))
    rough = root * errors.noise[data.noise_bin] @ root.T
    smooth = data.error_basis @ np.linalg.inv(errors.precision) @ data.error_basis.T
    return (rough + smooth) * (data.curve == data.curve[:, None]) * errors.spread[data.curve]


def mixed_table(seed=0, curves=40, points=30):
    """A covariate of every kind, all but `useless` with an effect; and `smooth` without noise."""
    rng = np.random.default_rng(seed)
    u, shape = np.linspace(0, 1, points), (curves, points)

    def smooth_curves():
        a, b = rng.normal(size=(2, curves, 1))
        return a * np.sin(3 * u) + b * np.cos(3 * u)

    truth = 5 + 2 * u + smooth_curves()
    x = {
        "smooth": truth + 0.3 * rng.normal(size=shape),
        "binary": rng.integers(2, size=shape),
        "age": rng.uniform(20, 70, (curves, 1)),
        "stimulus": np.random.default_rng(9).normal(size=points),
        "fast": rng.normal(size=shape),
        "useless": smooth_curves(),
    }
    effects = np.cos(truth - 2 * u) + x["binary"] + x["age"] / 20 + x["stimulus"] + u * x["fast"]
    y = np.sin(5 * u) + effects + 0.4 * smooth_curves() + 0.3 * rng.normal(size=shape)
    columns = {"id": np.arange(curves)[:, None], "time": 10 * u, "y": y, **x}
    flat = {name: np.broadcast_to(v, shape).ravel().astype(float) for name, v in columns.items()}
    return pd.DataFrame(flat).astype({"id": int}), truth.ravel()
