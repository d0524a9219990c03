"""Reading and preparing covariates of every kind, and refusing bad input."""

import numpy as np
import pandas as pd
import pytest

import bmgffm
from bmgffm.covariates.preparation import prepare
from bmgffm.covariates.rows import read_new, read_training
from bmgffm.covariates.surfaces import learn_surfaces
from tests.selection.problems import mixed_table


def prepared(table, denoise=None):
    columns, rows, _ = read_training(table, "id", "time", "y", None)
    preparation, _ = prepare(rows, columns, denoise)
    return (
        preparation,
        columns,
        rows,
        dict(zip(columns.covariates, preparation.apply(rows).values, strict=True)),
    )


def test_each_kind_is_recognised_and_keeps_its_information():
    table, truth = mixed_table()
    preparation, columns, _, z = prepared(table)
    assert dict(zip(columns.covariates, preparation.kind, strict=True)) == {
        "smooth": "smooth",
        "binary": "raw",
        "age": "curve",
        "stimulus": "common",
        "fast": "raw",
        "useless": "smooth",
    }
    for name in ("binary", "age", "stimulus", "fast"):
        assert np.corrcoef(z[name], table[name])[0, 1] > 0.97
    denoised = preparation.restore(0, z["smooth"], table["time"].to_numpy())
    assert np.std(denoised - truth) < 0.5 * np.std(table["smooth"] - truth)
    by_time = pd.Series(z["smooth"]).groupby(table["time"])
    assert by_time.mean().abs().max() < 0.05
    assert by_time.std().between(0.9, 1.1).all()


def test_detail_is_kept_when_the_response_follows_it():
    table, _ = mixed_table()
    assert prepared(table.assign(y=table["y"] + 4 * table["smooth"]))[0].kind[0] == "raw"
    ripple = np.cos(50 * table["time"])  # which all curves have, and so says nothing
    rippled = table.assign(y=table["y"] + 4 * table["smooth"], smooth=table["smooth"] + ripple)
    assert prepared(rippled)[0].kind[0] == "raw"
    assert prepared(table, denoise=False)[0].kind[0] == "raw"
    assert prepared(table, denoise=["fast"])[0].kind[4] == "smooth"


def test_a_covariate_may_have_times_of_its_own():
    table, truth = mixed_table()
    own = table.index % 3 == 0
    table = table.assign(smooth=table["smooth"].where(own), y=table["y"].mask(own))
    preparation, _, rows, z = prepared(table)
    assert np.std((preparation.restore(0, z["smooth"], rows.time) - truth)[~own]) < 0.25


def test_new_curves_are_prepared_as_in_training_whatever_comes_with_them():
    table, _ = mixed_table()
    preparation, columns, rows, _ = prepared(table)
    one = table[table["id"] == 7]
    alone = preparation.apply(read_new(one, columns, None)[0])
    np.testing.assert_allclose(
        alone.values, preparation.apply(rows).values[:, one.index], atol=1e-9
    )


@pytest.mark.parametrize("name", ["smooth", "fast", "binary"])
def test_one_wild_value_is_named_and_does_not_bend_the_basis(name):
    table, _ = mixed_table()
    preparation, _, rows, clean = prepared(table)
    table.loc[100, name] = 1e6
    with pytest.warns(UserWarning, match=rf"{name} \(1\)"):
        after, _, _, z = prepared(table)
    np.testing.assert_array_equal(after.binary, preparation.binary)
    assert np.abs(np.delete(z[name] - clean[name], 100)).mean() < 0.05
    before, now = (learn_surfaces(x[name][None], rows.time, np.array([False])) for x in (clean, z))
    np.testing.assert_allclose(now.bounds, before.bounds, atol=0.25)


def test_units_do_not_matter():
    table, _ = mixed_table()
    moved = table.assign(smooth=table["smooth"] * 1e-12, fast=table["fast"] * 1e12 + 1e13)
    z, other = prepared(table)[3], prepared(moved.assign(time=table["time"] * 1e6 + 1e9))[3]
    np.testing.assert_allclose(list(other.values()), list(z.values()), atol=1e-6)


def test_a_constant_column_is_named():
    table = mixed_table()[0].assign(flat=2.0)
    with pytest.warns(UserWarning, match="'flat'"):
        assert "flat" not in prepared(table)[1].covariates
    with pytest.raises(bmgffm.DataError, match="'flat'"):
        bmgffm.select_covariates(table, covariates=["age", "flat"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(y=1.0), {}, "constant"),
        (lambda t: t.assign(time=3.0), {}, "only one time"),
        (lambda t: t.assign(id=1), {}, "at least 3 curves"),
        (lambda t: t.assign(time=t["time"].mask(t.index == 5)), {}, "row 5"),
        (lambda t: t.assign(age=t["age"].mask(t.index == 5, np.inf)), {}, "infinite"),
        (lambda t: t[["id", "time", "y"]], {}, "no covariates"),
        (lambda t: t, {"covariates": ["age", "y"]}, "cannot be a covariate"),
        (lambda t: t, {"covariates": ["age", "age"]}, "twice"),
        (lambda t: t, {"covariates": ["smoth"]}, "'smooth'"),
        (lambda t: t, {"covariates": [f"x{j}" for j in range(1001)]}, "limit is 1000"),
        (lambda t: t, {"denoise": ["nothing"]}, "not a covariate"),
        (lambda t: t, {"seed": -1}, "seed"),
    ],
)
@pytest.mark.parametrize("select", ["select_covariates", "select_penalized"])
def test_bad_input_is_named(select, change, options, message):
    with pytest.raises(bmgffm.DataError, match=message):
        getattr(bmgffm, select)(change(mixed_table()[0]), **options)


@pytest.mark.parametrize("options", [{"penalty": "ridge"}, {"x_sizes": [3]}, {"time_sizes": []}])
def test_bad_penalised_options_are_named(options):
    with pytest.raises(bmgffm.DataError, match=next(iter(options))):
        bmgffm.select_penalized(mixed_table()[0], **options)
