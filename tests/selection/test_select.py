"""`select_covariates` from table to findings. Every fit here shares one compiled program."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import bmgffm
from bmgffm.covariates.pseudo import add_pseudo_covariates
from bmgffm.postprocess.selection import at_false_discovery_rate, clearly_in, near_duplicates
from tests.selection.problems import mixed_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning:bmgffm", "error::RuntimeWarning")
SHORT = {"chains": 1, "draws": 60, "warmup": 40}
ACTIVE = ["smooth", "binary", "age", "stimulus", "fast"]


@pytest.fixture(scope="module")
def fit():
    return bmgffm.select_covariates(mixed_table()[0], chains=2, draws=150)


def test_covariates_of_every_kind_are_found(fit):
    table = fit.inclusion()
    assert fit.selected == fit.select(fdr=0.05) == ACTIVE
    assert fit.models()["covariates"][0] == tuple(ACTIVE)
    assert table.loc["smooth", "nonlinear"] > 0.9 > 0.5 > table.loc["fast", "nonlinear"]
    assert table.loc["binary", "nonlinear"] == 0
    assert fit.diagnostics()["r_hat"].filter(like="fitted").max() < 1.1


def test_effects_are_in_the_users_units(fit):
    surface = fit.effect("fast", x=[-1.0, 1.0], times=[2.0, 8.0])
    np.testing.assert_allclose(surface["estimate"].diff("x")[0], [0.4, 1.6], atol=0.15)
    assert (surface["lower"] < surface["upper"]).all()
    np.testing.assert_allclose(fit.effect("binary")["estimate"].diff("x"), 1, atol=0.25)


def test_bands_cover_new_curves(fit):
    new = mixed_table(seed=1, curves=150)[0].sample(frac=1, random_state=0)
    bands = fit.predict(new.drop(columns="y"))
    assert bands.index.equals(new.index)
    assert np.mean((bands["estimate"] - new["y"]) ** 2) < 0.4
    assert 0.92 < new["y"].between(bands["lower"], bands["upper"]).mean() < 0.985


def scaled_table(sizes, seed=0):
    """Each curve of 4 + t + x0, with its noise, is multiplied by its size."""
    rng, time = np.random.default_rng(seed), np.linspace(0, 1, 30)
    waves = np.cos(np.pi * np.outer(np.arange(4), time)) / 2
    x = rng.standard_normal((2, sizes.size, 4)) @ waves
    y = sizes[:, None] * (4 + time + x[0] + rng.normal(0, 0.5, x[0].shape))
    ids, times = np.meshgrid(np.arange(sizes.size), time, indexing="ij")
    columns = {"id": ids, "time": times, "y": y, "x0": x[0], "x1": x[1]}
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def test_a_skewed_response_gets_its_mean_its_effects_and_wide_enough_bands():
    sizes = np.exp(0.6 * norm.ppf((np.arange(100) + 0.5) / 100) - 0.18)  # their mean is 1
    fit = bmgffm.select_covariates(scaled_table(sizes), **SHORT)
    assert fit.selected == ["x0"]
    assert fit.mean()["estimate"].mean() == pytest.approx(4.5, abs=0.3)
    slopes = fit.effect("x0", x=[-0.5, 0.5])["estimate"].diff("x")
    assert slopes.mean() == pytest.approx(1, abs=0.15)
    new = scaled_table(sizes, seed=1)
    bands = fit.predict(new, adjust=False)
    assert 0.93 < new["y"].between(bands["lower"], bands["upper"]).mean() < 0.98


def test_flat_curves_are_named_and_hide_no_covariate():
    fit = bmgffm.select_covariates(scaled_table(np.arange(100) % 4 > 0), **SHORT)
    assert fit.selected == ["x0"]
    assert fit.mean()["estimate"].mean() == pytest.approx(0.75 * 4.5, abs=0.3)
    assert "constant: '0', '4'" in fit.notes[-1]


def test_extrapolation_is_at_most_linear_and_then_flat(fit):
    far = fit.effect("smooth", x=[10.0, 11.0, 12.0, 1e6, 1e9], times=[5.0])
    values = far["estimate"].values[:, 0]
    assert values[2] - values[1] == pytest.approx(values[1] - values[0])
    assert values[3] == values[4]
    assert not far["support"].any()
    with pytest.warns(UserWarning, match="far outside"):
        bands = fit.predict(mixed_table()[0].assign(smooth=1e9, time=99.0))
    assert bands.abs().max().max() < 50


def test_sampling_further_gives_the_draws_of_an_unbroken_run(fit):
    longer = bmgffm.select_covariates(mixed_table()[0], chains=2, draws=5).sample_more(5)
    for name, draws in longer.run.draws.items():
        np.testing.assert_array_equal(draws, fit.run.draws[name][:, :10])
    assert not longer.converged


def test_the_linear_option():
    fit = bmgffm.select_covariates(mixed_table()[0], linear=True, **SHORT)
    assert not fit.inclusion()["nonlinear"].any()
    assert np.abs(fit.effect("age")["estimate"].diff("x", 2)).max() < 1e-6


def test_rough_dense_errors_select_nothing_unless_taken_as_independent():
    rng, u = np.random.default_rng(0), np.linspace(0, 1, 100)
    table = pd.DataFrame({"id": np.arange(30).repeat(100), "time": np.tile(u, 30)})
    table["y"] = rng.normal(size=(30, 100)).cumsum(axis=1).ravel()
    table = add_pseudo_covariates(table, 6)
    assert bmgffm.select_covariates(table, **SHORT).selected == []
    assert bmgffm.select_covariates(table, errors="independent", **SHORT).selected != []


def test_predictions_follow_an_effect_that_differs_between_curves(fit):
    def table(seed):
        table = mixed_table(seed, curves=80)[0][["id", "time", "smooth"]]
        level = table.groupby("id")["smooth"].transform("mean")
        noise = np.random.default_rng(seed).normal(size=len(table) + 80)
        return table.assign(y=table["smooth"] - 3 * level + 0.3 * noise[80:] + noise[table["id"]])

    own, new = bmgffm.select_covariates(table(0), **SHORT), table(1)
    adjusted, plain = (
        np.mean((own.predict(new, adjust=adjust)["estimate"] - new["y"]) ** 2)
        for adjust in (True, False)
    )
    assert adjusted < 0.7 * plain
    assert fit.adjustment is None


def test_the_smallest_table_fits():
    table = mixed_table(curves=3, points=4)[0].iloc[3:]  # the first curve keeps one point
    table = pd.concat([table, table.tail(1)], ignore_index=True)  # and one row is repeated
    for select, options in [(bmgffm.select_covariates, SHORT), (bmgffm.select_penalized, {})]:
        fit = select(table, covariates=["smooth"], **options)
        assert np.isfinite(fit.predict(table)["estimate"]).all()


def test_near_duplicates_are_judged_together():
    correlation = np.array([[1, 0.95, 0], [0.95, 1, 0], [0, 0, 1]])
    split = np.repeat([[1, 0, 0], [0, 1, 1], [0, 0, 0]], [45, 40, 15], axis=0)
    assert clearly_in(split, correlation).tolist() == [True, False, False]
    pairs = near_duplicates(split, correlation, ["a", "b", "c"], 0.8)
    assert pairs.values.tolist() == [["a", "b", 0.95, pytest.approx(0.85), 0]]
    for both, second in [(70, False), (95, True)]:
        shared = np.repeat([[1, 1, 0], [1, 0, 0]], [both, 100 - both], axis=0)
        assert clearly_in(shared, correlation).tolist() == [True, second, False]


def test_selection_takes_odds_of_three_to_one():
    included = (np.arange(100)[:, None] < [70, 80]).astype(np.int8)
    assert clearly_in(included, np.eye(2)).tolist() == [False, True]


def test_selection_at_a_false_discovery_rate():
    probability = np.array([0.5, 1.0, 0.88, 0.99])
    assert at_false_discovery_rate(probability, 0.05).tolist() == [False, True, True, True]
    assert at_false_discovery_rate(probability, 0.01).tolist() == [False, True, False, True]


def test_an_effect_moves_freely_among_many_near_duplicates():
    rng, time = np.random.default_rng(0), np.linspace(0, 1, 16)
    waves = np.cos(np.pi * np.outer(np.arange(5), time)) / np.arange(1, 6)[:, None]
    common, error, *own = rng.normal(size=(14, 30, 5)) @ waves
    columns = {f"x{j}": common + 0.02 * x for j, x in enumerate(own)}
    columns |= {"y": rng.normal(common + 0.7 * error, 0.5), "id": np.arange(30)[:, None]}
    flat = {name: np.broadcast_to(x, common.shape).ravel() for name, x in columns.items()}
    table = pd.DataFrame(flat).assign(time=np.tile(time, 30))
    fit = bmgffm.select_covariates(table, chains=2, draws=300)
    assert fit.diagnostics().filter(regex="^included", axis=0)["ess_bulk"].median() > 90
