"""Covariates with long tails: a log scale where the response follows it, and gaps for errors."""

import numpy as np
import pytest

import bmgffm
from benchmarks.selection_tails import DESIGNS, draw
from bmgffm.covariates.preparation import prepare
from bmgffm.covariates.rows import read_training

pytestmark = pytest.mark.filterwarnings("ignore:Some values lie far", "error::RuntimeWarning")
SHORT = {"chains": 1, "draws": 60, "warmup": 40}


def table_of(design, seed=0):
    return draw(DESIGNS[design], np.random.default_rng(seed))[0]


def prepared(table, **options):
    columns, rows, _ = read_training(table, "id", "time", "y", ["x0", "x1"])
    preparation, _ = prepare(rows, columns, None, **options)
    return preparation, preparation.apply(rows).values


@pytest.mark.parametrize("design", ["lognormal 2", "detection limit", "saturation", "both tails"])
def test_a_long_tail_is_shortened_whatever_the_units(design):
    table = table_of(design)
    preparation, z = prepared(table)
    assert preparation.logarithmic[0]
    assert abs(np.corrcoef(z[0], prepared(table_of("normal"))[1][0])[0, 1]) > 0.85
    np.testing.assert_allclose(
        prepared(table.assign(x0=273 - 1e6 * table["x0"]))[1][0], -z[0], 1e-4
    )


def test_a_linear_effect_keeps_its_scale():
    assert not prepared(table_of("normal"))[0].logarithmic.any()
    assert not prepared(table_of("linear"))[0].logarithmic[0]
    assert not prepared(table_of("lognormal 2"), linear=True)[0].logarithmic.any()


def test_curves_in_another_unit_become_gaps_and_are_named():
    table = table_of("normal")
    wrong, clean = table["id"] < 2, prepared(table)[1][0]
    with pytest.warns(UserWarning, match="'x0"):
        z = prepared(table.assign(x0=table["x0"] * np.where(wrong, 1000, 1)))[1][0]
    assert np.abs(z - clean)[~wrong].mean() < 0.1
    assert np.abs(z[wrong]).max() < 0.1


def test_far_values_that_the_response_follows_are_kept():
    table = table_of("normal")
    dosed = table["id"] < 4
    z = prepared(table.assign(x1=table["x2"] + 100 * dosed, y=table["y"] + 4 * dosed))[1][1]
    assert z[dosed].min() > 3 > z[~dosed].max()


def test_results_on_a_log_scale_are_in_the_users_units():
    table = table_of("lognormal 2")
    fit = bmgffm.select_covariates(table, **SHORT)
    assert fit.selected == ["x0", "x1"]
    assert fit.covariates().loc["x0", "log"]
    assert "log scale: 'x0'" in repr(fit)
    assert fit.inclusion().loc["x0", "nonlinear"] == 1
    np.testing.assert_allclose(np.median(fit.denoised("x0")["x"] / table["x0"]), 1, atol=0.05)
    effect = fit.effect("x0", x=np.exp([-2, 0, 2]), times=[11.5]).estimate.to_numpy()[:, 0]
    np.testing.assert_allclose(np.diff(effect), 1, atol=0.25)
    assert fit.effect("x0").x.median() < 3
    assert fit.plot_effect("x0").get_yscale() == fit.plot_slices("x0")[0].get_xscale() == "log"
