"""Errors that drift from curve to curve: when they are found, and what they do to a selection."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import bmgffm
from bmgffm.pilots import HARMLESS, MODELLED

WAVES = np.cos(np.pi * np.outer(np.arange(3), np.linspace(0, 1, 15)))
SHORT = {"chains": 1, "draws": 40, "warmup": 20}


def drifting(rng, link, *shape):
    return lfilter([np.sqrt(1 - link**2)], [1, -link], rng.normal(size=shape), axis=0)


def days(seed, link=0.9):
    """Only `load` matters. The other covariates drift, and so do the errors."""
    rng = np.random.default_rng(seed)
    columns = {f"season{j}": drifting(rng, 0.95, 120, 1) for j in range(6)}
    columns["load"] = rng.normal(size=(120, 15))
    columns["y"] = rng.normal(drifting(rng, link, 120, 3) @ WAVES + 0.5 * columns["load"], 0.3)
    columns |= dict(zip(["id", "time"], np.indices((120, 15)), strict=True))
    return pd.DataFrame({key: np.broadcast_to(x, (120, 15)).ravel() for key, x in columns.items()})


def test_covariates_that_only_drift_with_the_errors_are_not_selected(tmp_path):
    table = days(0)
    shuffled = table.assign(id=np.random.default_rng(0).permutation(120)[table["id"]])
    blind = bmgffm.select_covariates(shuffled, **SHORT)
    assert len(blind.selected) > 2 and not blind.design.drift

    fit = bmgffm.select_covariates(table, **SHORT)
    fit = bmgffm.load(fit.save(tmp_path / "fit.nc")).sample_more(10)
    assert fit.selected == ["load"] and MODELLED in fit.notes
    new = pd.concat([days(seed).assign(id=table["id"] + 120 * seed) for seed in range(1, 6)])
    band = fit.predict(new)
    assert 0.85 < new["y"].between(band["lower"], band["upper"]).mean() < 0.99
    terms = (x.idata["log_likelihood"]["response"].mean() for x in (fit, blind))
    assert next(terms) > next(terms)


def test_a_drift_that_leaves_the_selection_alone_is_modelled_only_on_request():
    plain, asked = (
        bmgffm.select_covariates(days(0), covariates="load", errors=errors, **SHORT)
        for errors in ("correlated", "drifting")
    )
    assert HARMLESS in plain.notes and not plain.design.drift
    widths = [float((x.mean().upper - x.mean().lower).mean()) for x in (plain, asked)]
    assert widths[1] > 2 * widths[0]


def test_drifting_covariates_alone_do_not_bring_a_drift_in():
    fit = bmgffm.select_covariates(days(0, link=0.0), **SHORT)
    assert fit.selected == ["load"] and not fit.design.drift and not fit.notes


def test_a_drift_goes_on_from_one_week_to_the_next():
    table = days(0, link=0.95)
    table["week"], table["day"] = divmod(table.pop("id"), 4)
    names = list(table.filter(regex="season|load"))
    fit = bmgffm.select_covariates(table, id=["week", "day"], covariates=names, **SHORT)
    assert fit.selected == ["load"] and fit.design.subject_drift > 0.5
