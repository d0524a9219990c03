"""Errors that are smooth or rhythmic within a curve."""

import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter

import bmgffm
from benchmarks.selection_rhythm import CURVES, borrow
from bmgffm.models.rhythm import learn_rhythm, rhythm_filter
from tests.selection.problems import filter_matrix

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
WAVE = [1, -1.6, 0.9]
ECHO = [1, -0.5, 0, 0, 0, 0, 0.3]


def series(poles, points, curves=100):
    noise = np.random.default_rng(0).normal(size=(curves, 200 + points))
    return lfilter([1], poles, noise)[:, 200:]


def learn(x, times=None):
    curve, time = np.indices(x.shape).reshape(2, -1)
    return learn_rhythm(x.ravel(), curve, time if times is None else times.ravel(), True)


@pytest.mark.parametrize(("poles", "lags"), [(WAVE, 4), (ECHO, 8)])
def test_the_learnt_filter_whitens_the_process_across_gaps_and_curves(poles, lags):
    partials = learn(series(poles, 400) * np.geomspace(0.01, 100, 100)[:, None])
    assert partials.size == lags
    impulse = lfilter([1], poles, np.eye(1, 500)[0])
    correlation = toeplitz(np.correlate(impulse, impulse, "full")[499:] / (impulse @ impulse))
    steps, curve = np.array([0, 1, 4, 5, 7, 2, 3, 4, 5, 6]), np.repeat([0, 1], 5)
    truth = correlation[np.ix_(steps, steps)] * (curve == curve[:, None])
    matrix = filter_matrix(rhythm_filter(partials, curve, 0.3 * steps))
    np.testing.assert_allclose(matrix @ truth @ matrix.T, np.eye(10), atol=0.05)


def test_nothing_is_learnt_without_regular_steps():
    x = series(WAVE, 4)
    assert learn(x) is None
    assert learn(0 * series(WAVE, 30)) is None
    assert learn(series(WAVE, 30), np.indices((100, 30))[1] // 2) is None


def test_curves_without_noise_have_a_finite_filter_across_long_gaps():
    partials, time = 0.9999 * (-1.0) ** np.arange(8), np.r_[0:20, 140:160]
    assert np.isfinite(rhythm_filter(partials, 0 * time, time)).all()


def test_covariates_that_only_share_the_errors_rhythm_are_seldom_selected(tmp_path, monkeypatch):
    curves = lfilter(np.hanning(14), [1], series([1, -0.5], 60, CURVES))[:, 15:]
    table = borrow(curves, np.arange(45), np.random.default_rng(1))
    options = {"chains": 1, "draws": 40, "warmup": 40}
    fit = bmgffm.select_covariates(table, **options)
    assert "x0" in fit.selected
    again = bmgffm.load(fit.save(tmp_path / "fit.nc"))
    np.testing.assert_array_equal(again.design.data(again.rows).filters, fit._data.filters)
    monkeypatch.setattr("bmgffm.pilots.learn_rhythm", lambda *_: None)
    assert len(bmgffm.select_covariates(table, **options).selected) > 2 * len(fit.selected)
