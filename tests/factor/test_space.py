"""The choice of basis, and the layouts that the kernel sees."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bmgffm
from bmgffm.curves.choice import choose_space
from bmgffm.curves.reading import Columns, read_curves
from bmgffm.inference.factor import cells, factor_data, initial_state
from bmgffm.inference.factor.curves import update_curves
from bmgffm.inference.factor.likelihood import whiten
from bmgffm.models.factor import factor_prior, noise_variance, signal_covariance


def on_grid(values, grid):
    return read_curves({"a": values}, Columns(group="group"), grid)


@pytest.mark.parametrize(("points", "size"), [(2, 2), (5, 5), (60, 16), (5000, 16)])
def test_smooth_curves_get_a_small_basis(points, size):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, points)
    values = np.outer(rng.standard_normal(20), np.cos(3 * grid)) + rng.normal(0, 0.1, (20, points))
    assert choose_space(on_grid(values, grid)).size == size


@pytest.mark.parametrize("in_mean", [True, False])
def test_a_sharp_peak_fits_the_basis(in_mean):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 400)
    peak = np.exp(-0.5 * ((grid - 0.3) / 0.012) ** 2)
    heights = np.full(40, 5.0) if in_mean else 5 * rng.standard_normal(40)
    space = choose_space(on_grid(np.outer(heights, peak) + rng.normal(0, 0.3, (40, 400)), grid))
    design = space.design(grid)
    assert np.abs(design @ np.linalg.lstsq(design, peak)[0] - peak).max() < 0.1


@pytest.mark.parametrize("flaw", ["none", "gaps", "typos", "other units", "a given size"])
def test_knots_crowd_around_narrow_peaks_whose_heights_vary(flaw):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 1000)
    peaks = 1 / (1 + ((grid - np.array([[0.2], [0.55], [0.9]])) / 0.002) ** 2)
    values = rng.normal(rng.normal(4, 1, (40, 3)) @ peaks, 0.05)
    values[rng.random(values.shape) < 0.1 * (flaw == "gaps")] = np.nan
    values[np.arange(3), [50, 400, 700]] += 30 * (flaw == "typos")
    values[0] *= 1000 if flaw == "other units" else 1
    space = choose_space(on_grid(values, grid), 50 if flaw == "a given size" else None)
    design = space.design(grid)
    assert space.size == 50 if flaw == "a given size" else space.size <= 48
    assert np.linalg.lstsq(design, peaks.T)[1].sum() < 0.05 * np.sum(peaks**2)


@pytest.mark.parametrize("frequency", [3, 400])
def test_knots_stay_even_where_no_few_places_need_them(frequency):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 1000)
    values = rng.normal(np.outer(rng.standard_normal(40), np.cos(frequency * grid)), 0.3)
    steps = np.diff(np.unique(choose_space(on_grid(values, grid)).knots))
    assert np.allclose(steps, steps[0])


def test_the_floor_on_roughness_follows_the_mean_and_not_the_noise():
    grid = np.linspace(0, 1, 100)
    noise = np.random.default_rng(0).normal(size=(10, 100))
    means = {"line": 3 * grid, "slow": np.sin(5 * grid), "quick": np.sin(20 * grid)}
    curves = read_curves({k: x + noise for k, x in means.items()}, Columns(group="group"), grid)
    floors = pd.Series(choose_space(curves).least_bends, curves.groups)
    assert 25 * floors["line"] < 5 * floors["slow"] < floors["quick"]


def test_knots_follow_an_uneven_grid():
    grid = np.geomspace(0.01, 100, 60)
    shape = np.sin(np.log(grid))
    space = choose_space(on_grid(np.outer(np.random.default_rng(0).normal(size=9), shape), grid))
    design = space.design(grid)
    assert np.abs(design @ np.linalg.lstsq(design, shape)[0] - shape).max() < 0.02


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.ones((3, 4)), "every value is 1"),
        (np.tile(np.arange(4.0), (3, 1)), "Nothing varies between curves"),
        (np.arange(4.0)[None], "only one curve"),
        (np.arange(3.0)[:, None], "Every value is at time 0"),
    ],
)
def test_curves_with_nothing_to_learn_are_refused(values, cause):
    with pytest.raises(bmgffm.DataError, match=cause):
        bmgffm.fit_factors({"a": values}, grid=np.arange(values.shape[1]))


def test_an_id_column_as_group_is_refused():
    table, _ = bmgffm.simulate()
    with pytest.raises(bmgffm.DataError, match="160 groups"):
        bmgffm.fit_factors(table.assign(subject=table["id"]), group="subject")


@pytest.mark.parametrize("most_pooled", [4, 0], ids=["a cell a group", "a cell a curve"])
def test_a_complete_grid_has_the_same_likelihood_by_either_path(monkeypatch, most_pooled):
    monkeypatch.setattr(cells, "MOST_POOLED", most_pooled)
    table, _ = bmgffm.simulate((30, 7), points=25)
    curves = read_curves(table, Columns(group="group"))
    space = choose_space(curves)
    data = factor_data(curves, space, factor_prior(space, robust=False))
    assert (data.cells.curves.max() == 1) == (most_pooled == 0)
    state = initial_state(data, np.random.default_rng(0), 0)
    with jax.enable_x64(True):
        filled = jax.jit(update_curves)(jax.random.key(0), state, data, 1.0)
        _, found = jax.jit(whiten)(filled, data)
        signal = np.asarray(signal_covariance(state.loadings, state.residual, data.prior))
        noise, found = np.asarray(noise_variance(state.residual)), np.asarray(found)
    design = space.design(curves.times)
    values = pd.DataFrame(space.standardise(curves.values).reshape(-1, 25))
    for g, own in values.groupby(curves.group_index):
        covariance = design @ signal[g] @ design.T + noise[g] * np.eye(25)
        exact = stats.multivariate_normal(design @ state.mean[g], covariance).logpdf(own).sum()
        assert np.isclose(found[g] - own.size * np.log(2 * np.pi) / 2, exact, rtol=1e-10)


def test_long_curves_get_splines_enough_for_their_many_factors():
    def size(specific):
        table, _ = bmgffm.simulate(shared=1, specific=specific, snr=10.0, points=256, seed=3)
        return choose_space(read_curves(table, Columns(group="group"))).size

    assert (size(0), size((4, 5))) == (16, 32)
