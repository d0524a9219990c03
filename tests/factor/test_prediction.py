"""Results for single curves, against each curve worked out alone with full covariance matrices."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import bmgffm
from bmgffm.curves.patterns import find_patterns
from bmgffm.postprocess import prediction
from tests.outputs.saved import make

FIT = bmgffm.load(make.HERE / "factors-v2.nc")


def new_curves():
    """Of 1 to 20 points, with every third at the times of the one before."""
    rng, parts = np.random.default_rng(0), []
    for i in range(40):
        if i % 3 < 2:
            times = rng.uniform(FIT.times[0], FIT.times[-1], rng.choice([1, 3, 20]))
        values = {"time": times, make.VALUE: rng.normal(size=times.size)}
        parts.append(pd.DataFrame({"id": i, "group": make.GROUPS[i // 20], **values}))
    return pd.concat(parts, ignore_index=True)


def alone(curve):
    """The curve's log density, and its expected course."""
    space, draws = FIT.space, FIT._posterior.draws
    group = FIT.data.groups.get_loc(curve["group"].iloc[0])
    seen, grid = space.design(curve["time"]), space.design(FIT.times)
    values = space.standardise(curve[make.VALUE].to_numpy())
    densities, courses = [], []
    for root, mean, noise, dof in zip(
        draws.root(group), draws.mean[:, group], draws.noise[:, group], draws.dof, strict=True
    ):
        cross = root.T @ root @ seen.T
        total = seen @ cross + noise * np.eye(len(seen))
        densities.append(stats.multivariate_t(seen @ mean, total, dof).logpdf(values))
        courses.append(grid @ (mean + cross @ np.linalg.solve(total, values - seen @ mean)))
    density = logsumexp(densities, b=1 / len(draws)) - len(seen) * np.log(space.scale)
    return density, space.centre + space.scale * np.mean(courses, axis=0)


@pytest.mark.parametrize("numbers", [1, 6000, 10**7], ids=["singly", "a few", "all at once"])
def test_curves_in_batches_get_what_each_would_alone(monkeypatch, numbers):
    monkeypatch.setattr(prediction, "BATCH_NUMBERS", numbers)
    new = new_curves()
    densities, courses = zip(*(alone(curve) for _, curve in new.groupby("id")), strict=True)
    assert np.allclose(FIT.log_density(new), densities)
    assert np.allclose(FIT.predict(new).estimate, courses)


@pytest.mark.parametrize("numbers", [1, 10**7], ids=["singly", "all at once"])
def test_the_curves_influence_is_that_of_generalised_least_squares(monkeypatch, numbers):
    monkeypatch.setattr(prediction, "BATCH_NUMBERS", numbers)
    new, space, draw = new_curves(), FIT.space, FIT._posterior.draws.thin(1)
    found = prediction.Conditioner(draw).influence(find_patterns(FIT._read(new), space), 40)
    information = np.zeros_like(found.information)
    for i, curve in new.groupby("id"):
        group = FIT.data.groups.get_loc(curve["group"].iloc[0])
        seen, root = space.design(curve["time"]), draw.root(group)[0]
        total = seen @ root.T @ root @ seen.T + draw.noise[0, group] * np.eye(len(seen))
        residual = space.standardise(curve[make.VALUE].to_numpy()) - seen @ draw.mean[0, group]
        distance = residual @ np.linalg.solve(total, residual)
        assert np.allclose(found.score[i], seen.T @ np.linalg.solve(total, residual))
        assert np.allclose(found.weight[i], (draw.dof + len(seen)) / (draw.dof + distance))
        information[group] += seen.T @ np.linalg.solve(total, seen)
    assert np.allclose(found.information, information)
