"""Means with peaks or cycles that are too fine for the splines."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bmgffm
from benchmarks import selection_detail
from bmgffm.curves.choice import choose_space
from bmgffm.curves.reading import Columns, read_curves
from bmgffm.detail import Points, find_details
from bmgffm.inference.factor.cells import arrange

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
GRID = np.linspace(0, 1, 60)
SPIKE = 3.0 * (np.arange(60) == 20)
SHORT = {"chains": 1, "draws": 100}


def cosines(time):
    return np.cos(np.pi * np.outer(np.arange(16), time))


def curves(mean, count=30, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(mean + rng.normal(0, 0.5, (count, 2)) @ cosines(GRID)[:2], 0.2)


def points(values):
    curve, step = np.nonzero(~np.isnan(values))
    return Points(GRID[step], curve, values[curve, step])


def test_noise_and_single_curves_make_no_detail():
    assert not any(find_details([points(curves(0, 5, seed))], cosines) for seed in range(50))
    values = curves(0)
    values[3, 20] = 8
    assert not find_details([points(values), points(curves(SPIKE, 2))], cosines)


@pytest.mark.parametrize("flaw", ["none", "gaps", "a curve in other units"])
def test_a_spike_comes_off_and_leaves_what_the_basis_holds(flaw):
    values = curves(SPIKE)
    if flaw == "gaps":
        values[np.random.default_rng(1).random(values.shape) < 0.3] = np.nan
    values[0] *= 1000 if flaw == "a curve in other units" else 1
    (detail,) = find_details([points(values)], cosines)
    rest, basis = SPIKE - detail.at(GRID), cosines(GRID).T
    assert np.abs(rest - basis @ np.linalg.lstsq(basis, rest)[0]).max() < 0.15


def test_what_one_group_needs_is_kept_in_all():
    faint = points(curves(SPIKE / 10, seed=1))
    assert not find_details([faint], cosines)
    assert find_details([points(curves(SPIKE)), faint], cosines)[1].values[20] > 0.1


def test_a_group_too_small_for_its_own_detail_gets_the_others():
    groups = [points(curves(SPIKE)), points(curves(SPIKE, 2, seed=1)[:, :40])]
    large, small = find_details(groups, cosines)
    np.testing.assert_array_equal(small.at(GRID), large.at(GRID))
    assert not small.errors(groups[1], cosines, np.arange(2)).any()


def test_errors_count_a_subject_once():
    repeated = points(curves(SPIKE, 20).repeat(4, axis=0))
    (detail,) = find_details([repeated], cosines)
    singly, by_subject = (detail.errors(repeated, cosines, np.arange(80) // k) for k in (1, 4))
    assert np.linalg.norm(by_subject) / np.linalg.norm(singly) == pytest.approx(2, rel=0.05)


def test_the_detail_comes_off_curves_whose_gaps_are_drawn():
    values = curves(SPIKE)
    values[np.arange(30), np.arange(30)] = np.nan
    data = read_curves({"a": values}, Columns(group="group"), GRID)
    space = choose_space(data, 16)
    cells = arrange(data, space)
    whole = arrange(read_curves({"a": curves(SPIKE)}, Columns(group="group"), GRID), space)
    # Gaps hold zeros, so the sums of squares differ by those points alone.
    lost = space.standardise(curves(SPIKE).diagonal()) - space.detail(0, GRID[:30])
    squares = [np.sum(x.values**2) + x.outside.sum() for x in (whole, cells)]
    assert cells.missing.sum() == 30 and space.details
    assert squares[0] - squares[1] == pytest.approx(lost @ lost)


def test_every_factor_result_has_the_detail(tmp_path):
    cycle = np.cos(2.5 * np.arange(60))
    truth = {"a": cycle, "b": cycle + SPIKE}
    groups = {name: curves(mean, seed=ord(name)) for name, mean in truth.items()}
    fit = bmgffm.fit_factors(groups, grid=GRID, n_basis=16, **SHORT)
    fit = bmgffm.load(fit.save(tmp_path / "fit.nc"))

    means, true = fit.means(), np.array(list(truth.values()))
    assert ((means.lower < true) & (true < means.upper)).mean() > 0.85
    assert np.allclose(fit.covariance().noise, 0.04, rtol=0.15)
    assert np.std(fit.curves().estimate - np.vstack(list(groups.values()))) < 0.22
    replicates = fit.posterior_predictive().groupby("time").mean(...)
    assert np.abs(replicates - true.mean(axis=0)).max() < 0.4
    xr.testing.assert_allclose(
        fit.idata.posterior["group_mean"].mean(["chain", "draw"]), means.estimate
    )
    assert "finer than" in str(fit)
    assert np.flatnonzero(fit.contrast("a", "b").differs).tolist() == [20]
    assert (fit.classify({"new": curves(truth["b"], seed=2)})["b"] > 0.99).all()


def test_the_detail_of_a_few_curves_makes_no_contrast():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 600)
    for _ in range(3):
        groups = rng.normal(np.cos(400 * grid) + rng.normal(0, 0.05, (2, 5, 1)), 0.3)
        fit = bmgffm.fit_factors(dict(enumerate(groups)), grid=grid, n_basis=16, **SHORT)
        assert fit.space.details and not fit.contrast(0, 1, prob=0.99).differs.any()


def test_classification_doubts_detail_in_which_curves_vary():
    rng = np.random.default_rng(0)
    ripples = np.cos(2.5 * np.arange(60)) * rng.normal([[[0]], [[0.8]]], 0.4, (2, 160, 1))
    groups = dict(enumerate(curves(0, 320).reshape(2, 160, 60) + ripples))
    fit = bmgffm.fit_factors({k: x[:60] for k, x in groups.items()}, grid=GRID, n_basis=16, **SHORT)
    right = fit.classify({"new": groups[1][60:]})[1]
    assert (right > 0.5).mean() > 0.7 and np.log(right).mean() > -1.5


def test_covariates_that_only_share_the_responses_cycle_are_not_selected(tmp_path, monkeypatch):
    design, rng = selection_detail.DESIGNS["a week, 8 curves"], np.random.default_rng(1)
    table, new = (selection_detail.draw(design, np.zeros(8), rng) for _ in range(2))
    table = table.drop(columns="mean")
    fit = bmgffm.load(bmgffm.select_covariates(table, **SHORT).save(tmp_path / "fit.nc"))
    assert fit.selected == ["x0"]
    assert np.mean((fit.predict(new)["estimate"] - new["mean"]) ** 2) < 0.5
    mean = fit.mean()["estimate"]
    assert np.std(np.diff(mean - design.shape(mean["time"]))) < 0.2

    monkeypatch.setattr("bmgffm.models.concurrent_design.learn_mean_detail", lambda *_: None)
    assert len(bmgffm.select_covariates(table, **SHORT).selected) > 1


def test_a_mistyped_response_stays_out_of_the_detail():
    design = selection_detail.DESIGNS["a week, 8 curves"]
    table = selection_detail.draw(design, np.zeros(8), np.random.default_rng(0))
    table.loc[200, "y"] = 1e4
    mean = bmgffm.select_covariates(table.drop(columns="mean"), **SHORT).mean()["estimate"]
    assert np.abs(mean - design.shape(mean["time"])).max() < 3


def test_a_stimulus_is_selected_beside_detail_that_it_does_not_explain():
    rng, (curve, time) = np.random.default_rng(0), np.indices((15, 200)).reshape(2, -1)
    on, *others = (rng.random((4, 50)) < 0.4).repeat(4, axis=1)[:, time] * 1.0
    y = rng.normal(2 * on + 2 * np.cos(0.75 * time) + rng.normal(size=15)[curve], 0.3)
    columns = {"id": curve, "time": time, "y": y, "on": on} | dict(zip("abc", others, strict=True))
    fit = bmgffm.select_covariates(pd.DataFrame(columns), **SHORT)
    assert fit.design.mean_detail and fit.selected == ["on"]
    assert fit.effect("on")["estimate"].diff("x").mean() == pytest.approx(2, abs=0.5)
