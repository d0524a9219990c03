"""Effects that last only briefly."""

import numpy as np
import pytest

import bmgffm
from benchmarks.selection_windows import DESIGNS, PEAKS, draw
from bmgffm.covariates.surfaces import learn_surfaces
from bmgffm.covariates.windows import find_windows
from bmgffm.detail import Points

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def windows(table, stagger=0.0):
    time, x = (table["time"] + stagger * table["id"]).to_numpy(), table.filter(regex="^x").values.T
    residual = table["y"] - table.groupby("time")["y"].transform("median")
    points = Points(time, table["id"].to_numpy(), residual.to_numpy())
    return find_windows(points, x, learn_surfaces(x, time, np.full(len(x), False)))


@pytest.mark.parametrize("kept", [1.0, 0.7])
def test_each_peak_that_a_covariate_moves_gets_a_window(kept):
    table = draw(DESIGNS["narrow"], np.random.default_rng(0))
    found = windows(table.sample(frac=kept, random_state=0).sort_index())[:2]
    np.testing.assert_allclose(np.sort(found[:, 0]), PEAKS, atol=0.01)
    np.testing.assert_allclose(found[:, 1], 0.02, rtol=0.3)


def test_peaks_that_vary_alone_or_in_one_odd_curve_get_none():
    for seed in range(10):
        table = draw(DESIGNS["null"], np.random.default_rng(seed))
        table.loc[table["id"] == 0, ["y", "x0"]] *= 20
        assert not windows(table).size


def test_a_mistyped_value_hides_no_window():
    table = draw(DESIGNS["narrow"], np.random.default_rng(0))
    table.loc[110, "y"] = 1e6
    assert len(windows(table)) >= 2


def test_curves_that_hardly_overlap_get_none():
    assert not windows(draw(DESIGNS["null"], np.random.default_rng(0)), stagger=0.4).size


def test_brief_effects_are_selected_and_measured(tmp_path):
    table = draw(DESIGNS["hourly"], np.random.default_rng(0))
    fit = bmgffm.select_covariates(table, chains=1, draws=60)
    fit = bmgffm.load(fit.save(tmp_path / "fit.nc")).sample_more(10)
    assert fit.selected == ["x0", "x1"]
    slope = fit.effect("x0", [-0.5, 0.5])["estimate"].diff("x").squeeze()
    assert slope.max() == pytest.approx(2, abs=0.5)
    assert slope.idxmax() == pytest.approx(PEAKS[0], abs=0.03)
    assert fit.plot_effect("x0")
