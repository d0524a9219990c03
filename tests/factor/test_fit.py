"""`fit_factors` from end to end, on curves whose truth is known."""

import arviz as az
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bmgffm
from bmgffm.inference import driver

SHORT = {"group": "group", "chains": 2, "draws": 200}
EVERYTHING, TRUTH = bmgffm.simulate((100, 70), 2, (1, 2), snr=5.0, seed=1)
IS_NEW = EVERYTHING["id"].str.endswith(("0", "5"))
TABLE, NEW = EVERYTHING[~IS_NEW], EVERYTHING[IS_NEW]
CURVES, NEW_CURVES = (np.vstack(TRUTH.curves)[mask.to_numpy()[::60]] for mask in (~IS_NEW, IS_NEW))


@pytest.fixture(scope="module")
def fit():
    return bmgffm.fit_factors(TABLE, group="group")


def counts(fit):
    return fit.configurations().iloc[0, :-1].tolist()


def coverage(band, truth):
    return float(((band.lower < truth) & (truth < band.upper)).mean())


def rv(a, b):
    return np.sum(a * b) / np.linalg.norm(a) / np.linalg.norm(b)


def test_finds_the_factors(fit):
    assert fit.converged
    assert fit.diagnostics().r_hat.filter(regex="^(group|variance)").max() <= 1.01
    assert list(fit.configurations()) == ["shared", "specific[g0]", "specific[g1]", "probability"]
    assert counts(fit) == [2, 1, 2]
    covariance = fit.covariance()
    found = [covariance.shared.to_numpy(), *covariance.specific.to_numpy()]
    for block, true in zip(found, [TRUTH.shared, *TRUTH.specific], strict=True):
        assert rv(block, true @ true.T) > 0.93
    assert "2 shared, 1 specific to g0, 2 specific to g1" in " ".join(str(fit).split())
    assert fit.outliers().empty
    assert "skewed" not in str(fit)


def test_the_results_agree_with_each_other(fit):
    shares, covariance = fit.variance_shares().estimate, fit.covariance()
    assert np.allclose(shares.sum("part"), 1)
    assert np.allclose(shares.sel(part="noise"), 1 / 6, atol=0.04)
    assert np.allclose(np.diagonal(covariance.total, 0, 1, 2), fit.variances().estimate)

    shared = fit.components(min_share=0).groupby("block")["shared"]
    functions = shared.estimate.to_numpy()
    assert np.allclose((functions.T * shared.eigenvalue.to_numpy()) @ functions, covariance.shared)
    products = np.trapezoid(functions[:2, None] * functions[:2], fit.times)
    assert np.allclose(products, np.eye(2), atol=1e-6)
    assert fit.components(modal=True).sizes["component"] == 5

    parts = xr.dot(fit.scores().estimate.fillna(0), fit.loadings().estimate, dim="factor")
    curves = fit.curves()
    rebuilt = fit.means().estimate.sel(group=curves.group).to_numpy() + parts
    assert float(np.abs(rebuilt - curves.estimate).mean()) < 0.03
    last = curves.id.to_numpy()[[-1, 3]].tolist()
    xr.testing.assert_allclose(fit.curves(ids=last), curves.sel(id=last))


def test_bands_cover_the_truth(fit):
    assert 0.92 < coverage(fit.curves(), CURVES) < 0.98
    assert 0.4 < coverage(fit.curves(prob=0.5), CURVES) < 0.6
    assert coverage(fit.means(), np.array(TRUTH.means)) > 0.75
    assert 0.9 < coverage(fit.predict(NEW.iloc[::7]), NEW_CURVES) < 0.99


def test_new_curves_are_scored_and_classified(fit):
    probabilities = fit.classify(NEW.drop(columns="group"))
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert (probabilities.idxmax(axis=1) == probabilities.index.str[:2]).mean() > 0.9
    one_point = NEW.iloc[[30]]
    assert fit.classify(one_point, priors={"g0": 1e-9, "g1": 1}).iloc[0, 1] > 0.99
    xr.testing.assert_allclose(fit.scores(TABLE.iloc[:120]), fit.scores().isel(id=[0, 1]))
    assert fit.log_density(NEW).sum() > fit.log_density(NEW.assign(value=-NEW["value"])).sum()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fit: fit.means([0.5, 1.5]), "1.5 lies outside"),
        (lambda fit: fit.predict(NEW.assign(time=NEW["time"] + 1)), "outside the fitted range"),
        (lambda fit: fit.predict(NEW.assign(group="g9")), "no group 'g9'"),
        (lambda fit: fit.contrast("g0", "G7"), "no group 'G7'"),
        (lambda fit: fit.classify(NEW, priors={"g0": 1}), "each of 'g0', 'g1'"),
        (lambda fit: fit.curves(ids=["nobody"]), "no curve 'nobody'"),
        (lambda fit: fit.means(prob=95), "prob"),
    ],
)
def test_bad_questions_name_their_cause(fit, call, cause):
    with pytest.raises(bmgffm.DataError, match=cause):
        call(fit)


def test_contrasts(fit):
    contrast, true = fit.contrast("g0", "g1"), TRUTH.means[0] - TRUTH.means[1]
    assert coverage(contrast, true) == 1
    assert (contrast.upper > contrast.pointwise_upper).all()
    assert contrast.sizes["window"] >= 1
    inside = (contrast.time >= contrast.window_start) & (contrast.time <= contrast.window_end)
    assert (inside.any("window") == contrast.differs).all()
    variances = fit.variances().estimate
    found = fit.contrast("g1", "g0", of="variance").estimate
    assert np.allclose(found, variances[1] - variances[0])


def test_arviz_reads_the_fit(fit):
    matplotlib.use("agg")
    assert "noise_sd[g1]" in az.summary(fit.idata, var_names=["noise_sd", "n_specific"]).index
    az.plot_trace(fit.idata, var_names=["noise_sd"])
    assert plt.get_fignums()
    plt.close("all")
    assert az.loo(fit.idata, pointwise=True).pareto_k.size == len(CURVES)

    covariance, first = fit.covariance().isel(group=0), TABLE["value"].iloc[:60]
    total = covariance.total.to_numpy() + float(covariance.noise) * np.eye(60)
    plug_in = stats.multivariate_normal(fit.means().estimate[0], total).logpdf(first)
    assert abs(fit.idata.log_likelihood["curve"].isel(id=0).mean() - plug_in) < 1.5
    replicates = fit.posterior_predictive()
    assert np.isclose(replicates.std(), TABLE["value"].std(), rtol=0.05)


def test_units_and_row_order_change_only_the_units():
    before = bmgffm.fit_factors(TABLE, **SHORT)
    compiled = driver._sweeps._cache_size()
    other = TABLE.assign(time=1000 * TABLE["time"] - 200, value=1e-6 * TABLE["value"] + 3e-5)
    after = bmgffm.fit_factors(other.sample(frac=1, random_state=0), **SHORT)
    pd.testing.assert_frame_equal(after.configurations(), before.configurations())
    xr.testing.assert_allclose(after.variance_shares(), before.variance_shares())
    assert np.allclose(1e6 * (after.curves().upper.to_numpy() - 3e-5), before.curves().upper)
    assert np.allclose(1e12 * after.covariance().total.to_numpy(), before.covariance().total)

    smaller = bmgffm.fit_factors(bmgffm.simulate((20, 35), 1, 1, points=80)[0], **SHORT)
    assert counts(smaller) == [1, 1, 1]
    assert driver._sweeps._cache_size() == compiled


def test_pure_noise_has_no_factors_and_a_short_run_says_so():
    fit = bmgffm.fit_factors(bmgffm.simulate(shared=0, specific=0)[0], **SHORT | {"draws": 20})
    assert counts(fit) == [0, 0, 0]
    assert fit.components().sizes["component"] == fit.scores().sizes["factor"] == 0
    assert not fit.converged
    assert "NOT CONVERGED" in str(fit)


def test_a_curve_ten_times_too_large_is_named_and_adds_no_factor():
    size = np.where(TABLE["id"] == "g0-00007", 10, 1)
    fit = bmgffm.fit_factors(TABLE.assign(value=TABLE["value"] * size), **SHORT)
    assert fit.outliers().index.tolist() == ["g0-00007"]
    assert counts(fit) == [2, 1, 2]
    assert np.abs(fit.means().estimate - np.array(TRUTH.means)).mean() < 0.2


@pytest.mark.parametrize(
    "shape",
    [np.sin(17 * TABLE["time"]), np.exp(-(((TABLE["time"] - 0.3) / 0.06) ** 2))],
    ids=["wave", "blink"],
)
def test_an_artefact_with_a_shape_of_its_own_is_named_and_gets_no_factor(shape):
    artefact = (TABLE["id"] == "g0-00007") * 15 * shape
    fit = bmgffm.fit_factors(TABLE.assign(value=TABLE["value"] + artefact), **SHORT)
    assert fit.outliers().index.tolist() == ["g0-00007"]
    assert counts(fit) == [2, 1, 2]


def test_strong_factors_are_not_taken_for_artefacts_in_every_curve():
    table, _ = bmgffm.simulate((77, 45), 1, (4, 5), points=256, snr=10.0, seed=6001)
    fit = bmgffm.fit_factors(table, **SHORT | {"draws": 20})
    assert all(state.statistics.artefacts.sum() == 0 for state in fit.run.states)
    assert np.allclose(fit.variance_shares().estimate.sel(part="noise"), 1 / 11, atol=0.03)


@pytest.mark.parametrize("responders", [2, 6])
def test_a_peak_that_several_curves_have_is_a_pattern_and_not_their_artefact(responders):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 60)
    peak = np.outer(np.arange(40) < responders, 4 * np.exp(-(((grid - 0.5) / 0.1) ** 2)))
    groups = rng.normal(0, 0.3, (2, 40, 1)) + rng.normal(0, 0.2, (2, 40, 60))
    groups[0] += peak
    fit = bmgffm.fit_factors(dict(enumerate(groups)), grid=grid, n_basis=16, **SHORT)
    assert (counts(fit), len(fit.outliers())) == {2: ([1, 0, 0], 2), 6: ([1, 1, 0], 0)}[responders]


@pytest.mark.parametrize("slip", [1, 1000], ids=["clean", "one curve in other units"])
def test_the_means_of_skewed_curves_are_their_means(slip):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 60)
    doses = np.exp(0.6 * rng.standard_normal((2, 100, 1)))
    groups = doses * (1 + np.sin(3 * grid)) * (1 + 0.15 * rng.standard_normal((2, 100, 60)))
    averages, errors = groups.mean(axis=1), groups.std(axis=1) / 10
    groups[0, 0] *= slip
    fit = bmgffm.fit_factors(dict(enumerate(groups)), grid=grid, n_basis=16, **SHORT)
    means = fit.means()
    assert np.abs((means.estimate - averages) / errors).mean() < 0.6
    assert 0.8 < ((means.upper - means.lower) / (3.92 * errors)).mean() < 1.4
    assert np.allclose(fit.idata.posterior["group_mean"].mean(["chain", "draw"]), means.estimate)
    assert not fit.contrast(0, 1).differs.any()
    assert "skewed" in str(fit)


def test_flat_curves_are_named_and_do_not_take_over_their_group():
    dead = TABLE["id"].isin([f"g1-0000{i}" for i in (1, 2, 3, 4, 6, 7)])
    fit = bmgffm.fit_factors(TABLE.assign(value=TABLE["value"].mask(dead, 0.0)), **SHORT)
    true = [np.sum(TRUTH.shared**2) + np.sum(own**2) for own in TRUTH.specific]
    assert np.allclose(fit.variances().estimate.sum("time"), true, rtol=0.35)
    assert "constant: 'g1-00001', 'g1-00002'" in " ".join(str(fit).split())


def test_a_small_study_keeps_the_peaks_of_its_means():
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 60)
    peaks = 4 * np.sin(22 * grid) * np.exp(-3 * grid)
    sizes, levels = 1 + 0.4 * rng.standard_normal((2, 8, 1)), rng.standard_normal((2, 8, 1))
    groups = sizes * peaks + levels + rng.normal(0, 0.2, (2, 8, 60))
    means = bmgffm.fit_factors(dict(enumerate(groups)), grid=grid, n_basis=16, **SHORT).means()
    assert np.abs(means.estimate - groups.mean(axis=1)).mean() < 0.15
    assert coverage(means, peaks) > 0.85


def test_noise_free_curves_with_a_straight_mean():
    sizes = np.exp(np.random.default_rng(1).standard_normal((2, 30, 1)))
    groups = sizes * (1 + TRUTH.grid ** np.array([[[1]], [[2]]]))
    fit = bmgffm.fit_factors(dict(enumerate(groups)), grid=TRUTH.grid, warmup=100, **SHORT)
    assert np.abs(fit.curves().estimate - np.vstack(groups)).max() < 0.005


def test_the_published_model_fits_noise_free_lines():
    groups = np.random.default_rng(0).standard_normal((2, 20, 2)) @ [np.ones(60), TRUTH.grid]
    published = {"smooth": False, "background": False, "chains": 1, "draws": 1500}
    fit = bmgffm.fit_factors(dict(enumerate(groups)), grid=TRUTH.grid, n_basis=16, **published)
    assert np.abs(fit.means().estimate - groups.mean(axis=1)).max() < 0.3


@pytest.mark.parametrize(("groups", "named"), [(["g0", "g1"], ""), (["g1"], " of 'g1'")])
def test_curves_that_are_all_constant_are_refused(groups, named):
    levels = TABLE.groupby("id")["value"].transform("first") + 1e-9 * TABLE["time"]
    table = TABLE.assign(value=TABLE["value"].mask(TABLE["group"].isin(groups), levels))
    with pytest.raises(bmgffm.DataError, match=f"Every curve{named} is constant"):
        bmgffm.fit_factors(table, **SHORT)


def test_noise_free_curves():
    waves = np.array([TRUTH.grid, TRUTH.grid**2 - 0.4])  # which the splines hold exactly
    exact = np.random.default_rng(0).standard_normal((len(CURVES), 2)) @ waves
    fit = bmgffm.fit_factors(TABLE.assign(value=exact.ravel()), **SHORT)
    assert counts(fit) == [2, 0, 0]
    assert np.abs(fit.curves().estimate - exact).max() < 0.005
    assert np.allclose(fit.variances().estimate, np.sum(waves**2, axis=0), rtol=0.35)
    assert (fit.variance_shares().estimate.sel(part="noise") < 1e-3).all()


def test_groups_whose_scales_differ_a_thousandfold():
    table = TABLE.assign(value=TABLE["value"] * np.where(TABLE["group"] == "g1", 1000, 1))
    covariance = bmgffm.fit_factors(table, **SHORT).covariance()
    found = np.diagonal(covariance.total, 0, 1, 2).mean(axis=1) + covariance.noise
    seen = table.groupby(["group", "time"])["value"].var().groupby("group").mean()
    assert np.allclose(found, seen, rtol=0.2)


def test_a_group_that_does_not_vary_is_named():
    with pytest.raises(bmgffm.DataError, match="all the same within 'g1'"):
        bmgffm.fit_factors(TABLE.assign(value=TABLE["value"] * (TABLE["group"] == "g0")), **SHORT)


def test_a_group_seen_over_part_of_the_range_has_the_shares_of_that_part():
    fit = bmgffm.fit_factors(TABLE[(TABLE["group"] == "g0") | (TABLE["time"] < 0.6)], **SHORT)
    loadings = np.hstack([TRUTH.shared, TRUTH.specific[1]])[TRUTH.grid < 0.6]
    share = 1 / (1 + np.sum(loadings**2, axis=1).mean() / TRUTH.noise_sd[1] ** 2)
    assert abs(fit.variance_shares().estimate.sel(group="g1", part="noise") - share) < 0.04
    assert "g1 was seen only from 0 to 0.5932" in " ".join(str(fit).split())


def test_the_published_model():
    fit = bmgffm.fit_factors(TABLE, smooth=False, background=False, **SHORT)
    assert fit.prior.cusp.spike == 1e-4 and fit.prior.least_bends.max() == 1e-4
    assert rv(fit.covariance().shared.to_numpy(), TRUTH.shared @ TRUTH.shared.T) > 0.9
    assert 0.9 < coverage(fit.curves(), CURVES) < 0.99


def test_one_group_with_gaps():
    table = TABLE[TABLE["group"] == "g1"]
    missing = np.random.default_rng(0).random(len(table)) < 0.05
    fit = bmgffm.fit_factors(table.assign(value=table["value"].mask(missing)), chains=2, draws=200)
    assert fit.unusable == {"points with no value": missing.sum()}
    assert counts(fit) == [4, 0]
    assert 0.9 < coverage(fit.curves(), CURVES[-56:]) < 0.99


def test_three_groups_of_sparse_curves():
    table, truth = bmgffm.simulate((90, 60, 1), 1, 0, snr=10.0, visits=(1, 5), seed=2)
    fit = bmgffm.fit_factors(table, **SHORT | {"chains": 1})
    assert fit.data.values.size == len(table)
    assert counts(fit)[:3] == [1, 0, 0]  # one curve says nothing of its own group
    assert coverage(fit.curves(truth.grid[2:-2]), np.vstack(truth.curves)[:, 2:-2]) > 0.88
