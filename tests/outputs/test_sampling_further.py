"""All that needs the real kernels. It is one file so that they compile once."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bmgffm
from bmgffm import cli
from tests.outputs.saved import make


def assert_same_draws(a, b):
    assert a.run.draws.keys() == b.run.draws.keys()
    for name, draws in a.run.draws.items():
        np.testing.assert_array_equal(draws, b.run.draws[name])


@pytest.mark.parametrize("kind", ["factors", "selection"])
def test_a_loaded_fit_does_all_that_the_original_did(kind, tmp_path, request):
    fit = make.FITS[kind](checkpoint=tmp_path / "run.nc")
    loaded = bmgffm.load(fit.save(tmp_path / "fit.nc"))
    assert repr(loaded) == repr(fit)
    if kind == "factors":
        new = make.curves().query("time < 0.5")
        xr.testing.assert_identical(loaded.predict(new), fit.predict(new))
        pd.testing.assert_frame_equal(loaded.classify(new), fit.classify(new))
    else:
        new = make.regression()
        pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new), check_exact=True)
    assert_same_draws(loaded.sample_more(10), fit.sample_more(10))

    assert_same_draws(make.FITS[kind](checkpoint=tmp_path / "run.nc"), fit)
    with pytest.raises(bmgffm.DataError, match="has seed=0, not 1"):
        make.FITS[kind](checkpoint=tmp_path / "run.nc", seed=1)

    longer = request.getfixturevalue(kind).sample_more(10)  # from the format 1 file
    assert longer.run.kept.size == 35
    assert np.isfinite(longer.diagnostics()["ess_bulk"]).all()


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_factor_fit_samples_on_under_its_own_model(version):
    longer = bmgffm.load(make.HERE / f"factors-v{version}.nc").sample_more(10)
    assert longer.run.kept.size == 35
    assert not longer.prior.least_bends.any()


def test_nothing_selected_is_said_in_the_report(tmp_path):
    empty = make.fit_selection(effect=0.0)
    assert empty.selected == []
    assert "No covariate was selected" in empty.report(tmp_path / "report.html").read_text("utf-8")


def test_the_factors_command_writes_what_the_library_gives(tmp_path, capsys):
    make.curves().to_csv(tmp_path / "curves.csv", index=False)
    options = [f"--{name}={x}" for name, x in (make.FACTOR_COLUMNS | make.SHORT).items()]
    out = tmp_path / "out"
    code = cli.main(
        ["factors", str(tmp_path / "curves.csv"), *options, f"--out={out}", "--no-cache"]
    )
    assert code == cli.NOT_CONVERGED and "NOT CONVERGED" in capsys.readouterr().out

    fit = make.fit_factors()
    assert_same_draws(bmgffm.load(out / "fit.nc"), fit)
    means = pd.read_csv(out / "means.csv")
    np.testing.assert_allclose(means["estimate"], fit.means()["estimate"].to_numpy().ravel())
    assert not pd.read_csv(out / "verdict.csv")["converged"].item()
