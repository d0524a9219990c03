"""Several curves from each subject: who the subjects are, and what both models make of them."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bmgffm
from bmgffm.postprocess import neighbours
from bmgffm.subjects import subjects_in_groups, subjects_in_regression

GRID = np.linspace(0, 1, 60)
WAVES = np.cos(np.pi * np.outer(np.arange(3), GRID)) / np.arange(1, 4)[:, None]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("S{subject} / {trial}", "S{subject}"),
        ("{trial} / S{subject}", "S{subject}"),
        ("{group} / {number} / {trial}", "{number}"),
        ("{number} / {trial} / {group}", "{number}"),
        ("S{subject}-{trial}", None),
        ("{group} / S{subject}-{trial}", None),
    ],
)
def test_subjects_in_groups(pattern, expected):
    curves = [
        dict(group=g, number=n, subject=4 * g + n, trial=t) for g, n, t in np.ndindex(2, 4, 3)
    ]
    ids = pd.Index([pattern.format(**curve) for curve in curves])
    found = subjects_in_groups(ids, np.repeat([0, 1], 12))
    owners = found and found.names[found.owner].tolist()
    assert owners == (expected and [expected.format(**curve) for curve in curves])


@pytest.mark.parametrize(
    ("shape", "count"), [((6, 3), 6), ((2, 4, 3), 8), ((3, 20), None), ((30,), None)]
)
def test_subjects_in_regression(shape, count):
    found = subjects_in_regression(pd.Index(" / ".join(map(str, x)) for x in np.ndindex(shape)))
    assert (found and len(found.names)) == count


def fit_trials(trials, paired):
    """Ten subjects a group, with like trials. Returns each subject's average too."""
    rng = np.random.default_rng(0)
    people = rng.normal(size=(1 if paired else 2, 10, 1, 3))
    values = (people + 0.4 * rng.normal(size=(2, 10, trials, 3))) @ WAVES
    values += 0.2 * rng.normal(size=values.shape)
    group, number, trial = np.indices(values.shape[:3]).reshape(3, -1)
    table = pd.DataFrame(values.reshape(-1, GRID.size), columns=GRID)
    table = table.assign(subject=number + 10 * group * (not paired), trial=trial, group=group)
    ids = ["subject", "trial", "group"]
    fit = bmgffm.fit_factors(table, id=ids, group="group", n_basis=16, chains=2, draws=200)
    return fit, values.mean(axis=2)


def numbered(fit):
    return replace(fit, data=replace(fit.data, ids=pd.RangeIndex(len(fit.data.ids), name="id")))


def as_independent(fit):
    plain = numbered(fit)
    with patch.object(neighbours, "LEAST_RUN_GAIN", np.inf):
        assert not plain._posterior.owners
    return plain


def width(band):
    return float((band.upper - band.lower).mean())


def student_width(curves):
    return 2 * stats.t(curves.shape[-2] - 1).ppf(0.975) * stats.sem(curves, axis=-2).mean()


@pytest.fixture(scope="module")
def trials():
    return fit_trials(12, paired=False)


def test_bands_count_subjects_not_trials(trials):
    fit, averages = trials
    plain = as_independent(fit)
    assert width(fit.means()) == pytest.approx(student_width(averages), rel=0.15)
    assert width(plain.means()) < student_width(averages) / 2
    assert not fit.contrast(0, 1).differs.any()
    for result in ("variances", "components", "loadings"):
        ours, theirs = (getattr(x, result)() for x in (fit, plain))
        np.testing.assert_array_equal(ours.estimate, theirs.estimate)
        assert width(ours) > 2 * width(theirs)
    shares = fit.variance_shares()
    assert width(shares) > 1.5 * width(plain.variance_shares())
    assert shares.lower.min() >= 0 and shares.upper.max() <= 1
    assert "come from 20 subjects" in " ".join(str(fit).split())
    assert "subjects" not in str(plain)


def test_bands_allow_for_subjects_that_only_the_order_of_the_curves_shows(trials):
    fit, averages = numbered(trials[0]), trials[1]
    assert width(fit.means()) == pytest.approx(student_width(averages), rel=0.3)
    assert width(fit.variances()) > 1.5 * width(as_independent(fit).variances())
    assert "neighbours are alike" in " ".join(str(fit).split())


def test_a_group_of_two_subjects_keeps_the_models_bands_and_says_so(trials):
    fit = trials[0]
    ids = pd.Index([f"{max(i // 60, 1) if i >= 120 else i // 12 + 9} / {i}" for i in range(240)])
    few = replace(fit, data=replace(fit.data, ids=ids))
    assert width(few.means().sel(group=1)) == pytest.approx(
        width(as_independent(fit).means().sel(group=1))
    )
    assert "hold for those subjects alone" in " ".join(str(few).split())


def test_a_paired_contrast_leaves_out_what_the_groups_have_in_common():
    fit, averages = fit_trials(1, paired=True)
    contrast = fit.contrast(0, 1)
    pointwise = float((contrast.pointwise_upper - contrast.pointwise_lower).mean())
    assert pointwise == pytest.approx(student_width(averages[0] - averages[1]), rel=0.25)
    assert width(contrast) < 0.7 * width(as_independent(fit).contrast(0, 1))


def days(seed, subjects):
    """Eight days a subject. Of the covariates, only `load` matters; the others are a subject's."""
    rng, shape = np.random.default_rng(seed), (subjects, 8, 15)
    columns = {f"trait{j}": rng.normal(size=(subjects, 1, 1)) for j in range(6)}
    columns["load"] = rng.normal(size=shape)
    scores = rng.normal(size=(subjects, 1, 3)) + 0.4 * rng.normal(size=(subjects, 8, 3))
    columns["y"] = scores @ WAVES[:, ::4] + 0.5 * columns["load"] + 0.3 * rng.normal(size=shape)
    columns |= dict(zip(["subject", "day", "time"], np.indices(shape), strict=True))
    return pd.DataFrame({name: np.broadcast_to(x, shape).ravel() for name, x in columns.items()})


def test_selection_ignores_covariates_that_only_tell_subjects_apart(tmp_path):
    table, new = days(0, 16), days(1, 100)
    options = {"covariates": list(table.columns[:7]), "chains": 1, "draws": 100}
    at_random = np.random.default_rng(0).permutation(128).repeat(15)
    plain = bmgffm.select_covariates(table.assign(id=at_random), **options)
    assert len(plain.selected) > 2

    fit = bmgffm.select_covariates(table, id=["subject", "day"], **options)
    fit = bmgffm.load(fit.save(tmp_path / "fit.nc")).sample_more(20)
    assert fit.selected == ["load"]
    assert "come from 16 subjects" in str(fit)
    band = fit.predict(new)
    assert 0.88 < new["y"].between(band["lower"], band["upper"]).mean() < 0.99
    terms = (x.idata["log_likelihood"]["response"].mean() for x in (fit, plain))
    assert next(terms) > next(terms)
