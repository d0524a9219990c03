"""The penalised selector: its path against R's grpreg, and the whole call."""

import numpy as np
import pytest

import bmgffm
from benchmarks.concurrent_scenarios import simulate
from benchmarks.selection_peer import design
from bmgffm.inference import penalized
from bmgffm.postprocess.conformal import Calibration
from tests.selection.grpreg_cases import CASES, FILE, PENALTIES, STORED, terms

SMALL = {"covariates": ["x1", "x2", "x3", "x7", "x12"], "x_sizes": [4, 5], "time_sizes": [4, 7]}


@pytest.fixture(scope="module")
def table():
    return simulate("A", 0)[0]


@pytest.fixture(scope="module")
def fit(table):
    return bmgffm.select_penalized(table, **SMALL)


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("case", CASES)
def test_path_matches_grpreg(case, penalty):
    stored = np.load(FILE)
    level, df, ebic, beta = (
        stored[f"{case} {penalty} {x}"] for x in ("level", "df", "ebic", "beta")
    )
    features, time = terms(case, stored["z"], stored["time"])
    groups = penalized.Groups(features, time, time, stored["y"])
    levels = penalized.penalty_levels(groups)[: STORED.stop]
    path = list(penalized.solve_path(groups, penalty, levels))[STORED]
    np.testing.assert_allclose(levels[STORED], level, rtol=1e-6)

    # Coefficients are not unique, as each group can also hold a function of time; the fits are.
    columns, group = design(features, time)
    for solution, theirs in zip(path, beta, strict=True):
        for j, own in enumerate(solution.coefficients, 1):
            assert own.any() == theirs[1:][group == j].any()
            gap = (own.ravel() - theirs[1:][group == j]) @ columns[group == j]
            assert np.abs(gap - groups.free @ (gap @ groups.free)).max() < 1e-4
        rss = np.sum((stored["y"] - theirs[0] - theirs[1:] @ columns) ** 2)
        assert solution.rss == pytest.approx(rss, rel=1e-4)
    np.testing.assert_allclose([solution.df for solution in path], df, rtol=1e-4)
    np.testing.assert_allclose([penalized.extended_bic(s, groups) for s in path], ebic, rtol=1e-4)


def test_it_finds_the_true_covariates_and_covers_new_curves(fit):
    new, truth = simulate("A", 0, held_out=True)
    new = new[["id", "time", "y", *fit.selected]].sample(frac=1, random_state=0)
    bands = fit.predict(new)
    assert fit.selected == truth["active"]
    assert fit.converged
    assert bands.index.equals(new.index)
    assert np.mean((bands["estimate"].sort_index() - truth["mean"]) ** 2) < 0.6
    assert 0.93 < new["y"].between(bands["lower"], bands["upper"]).mean() < 0.975
    whole = fit.predict(new, prob=0.8, simultaneous=True)
    assert new["y"].between(whole["lower"], whole["upper"]).groupby(new["id"]).all().mean() > 0.65


def test_effects_are_in_the_users_units(fit):
    surface = fit.effect("x1", x=[-2.0, 2.0], times=[50.0])["estimate"]
    assert float(surface.diff("x").squeeze()) == pytest.approx(3 * 4 / np.sqrt(8), rel=0.1)
    assert not fit.effect("x7")["estimate"].any()


def test_stopping_early_changes_nothing(table, fit):
    whole = bmgffm.select_penalized(table, whole_path=True, **SMALL)
    assert whole.path().sizes["level"] == 100 > fit.path().sizes["level"]
    np.testing.assert_allclose(whole.search()["ebic"], fit.search()["ebic"], rtol=1e-6)


def test_the_linear_model_is_linear(table):
    fit = bmgffm.select_penalized(table, linear=True, penalty="scad", **SMALL)
    surface = fit.effect("x2")["estimate"]
    assert np.abs(surface).max() > 1
    assert np.abs(surface.diff("x", 2)).max() < 1e-9


def test_a_descent_that_is_cut_short_is_reported(table, monkeypatch):
    monkeypatch.setattr(penalized, "MOST_SWEEPS", 1)
    with pytest.warns(UserWarning, match="NOT CONVERGED"):
        fit = bmgffm.select_penalized(table, penalty="lasso", **SMALL)
    assert not fit.converged


def test_conformal_bands_weigh_curves_equally_and_admit_too_little_data():
    curve = np.r_[np.zeros(1000, int), np.arange(1, 10)]
    calibration = Calibration(curve, np.r_[np.full(1000, 50.0), np.arange(1.0, 10)])
    assert calibration.reach(0.75) == 8
    assert calibration.reach(0.8, simultaneous=True) == 9
    assert calibration.reach(0.95, simultaneous=True) == np.inf


def test_pseudo_check_on_the_embedded_bike_data():
    check = bmgffm.pseudo_check(
        bmgffm.datasets.bike(),
        id="day",
        time="hour",
        response="log_casual",
        penalty="mcp",
        repeats=2,
        x_sizes=4,
        time_sizes=5,
    )
    assert check.selections.shape == (2, 20)
    assert check.false_positive_rate == 0
    assert {"temperature", "humidity"} <= set(check.selected)
