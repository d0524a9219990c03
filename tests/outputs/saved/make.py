"""Make the small saved fits beside this file: `python -m tests.outputs.saved.make NAME ...`.

Each pins a format, so a file that exists is left alone: every later version must still read it.
A new format gets files for the kinds of fit that it changed. Their labels are awkward on purpose.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import bmgffm
from bmgffm.storage import FORMAT

HERE = Path(__file__).parent
GROUPS = ["$x_1", "<b>"]
VALUE, RESPONSE = "=µV $a$", "+y"
COVARIATES = ["=$x$ <i>", "_noise/2"]
FACTOR_COLUMNS = {"id": "id", "time": "time", "value": VALUE, "group": "group"}
SHORT = {"chains": 2, "draws": 25, "warmup": 100}


def curves():
    table, _ = bmgffm.simulate((12, 12), 2, (1, 0), points=12, snr=20, mean_gap=2, seed=1)
    table["group"] = table["group"].map(dict(zip(["g0", "g1"], GROUPS, strict=True)))
    table["id"] = "@" + table["id"]
    return table.rename(columns={"value": VALUE})


def regression(effect=2.0):
    rng, time = np.random.default_rng(2), np.linspace(0, 1, 10)
    x = rng.normal(size=(2, 24, 1)) + rng.normal(size=(2, 24, 1)) * np.cos(4 * time)
    y = np.sin(3 * time) + effect * x[0] + 0.3 * rng.normal(size=(24, 10))
    columns = {RESPONSE: y.ravel(), **dict(zip(COVARIATES, x.reshape(2, -1), strict=True))}
    return pd.DataFrame({"id": np.repeat(np.arange(24), 10), "time": np.tile(time, 24), **columns})


def fit_factors(**options):
    return bmgffm.fit_factors(curves(), **FACTOR_COLUMNS, **SHORT, **options)


def fit_noise():
    """One group, and no factors."""
    noise = np.random.default_rng(3).normal(size=(30, 12))
    return bmgffm.fit_factors({"all": noise}, grid=np.arange(12), **SHORT)


def fit_selection(effect=2.0, **options):
    return bmgffm.select_covariates(regression(effect), response=RESPONSE, **SHORT, **options)


def fit_subjects(**options):
    """A selection with three curves from each subject."""
    table = regression()
    table["subject"], table["day"] = divmod(table.pop("id"), 3)
    ids = ["subject", "day"]
    return bmgffm.select_covariates(table, id=ids, response=RESPONSE, **SHORT, **options)


def fit_rhythm():
    """A selection with a covariate on the log scale, and errors that oscillate."""
    rng, (curve, time) = np.random.default_rng(4), np.indices((12, 24)).reshape(2, -1)
    x, phase = rng.normal(size=curve.size), rng.uniform(0, 7, 12)[curve]
    y = rng.normal(2 * x + np.sin(2 * time + phase), 0.2)
    table = pd.DataFrame({"id": curve, "time": time, "y": y, "x": np.exp(2 * x)})
    return bmgffm.select_covariates(table, **SHORT)


def spiked():
    """Curves with a spike at one time, whose height follows a covariate."""
    rng, (curve, time) = np.random.default_rng(5), np.indices((16, 32)).reshape(2, -1)
    x = rng.normal(size=16)[curve]
    value = rng.normal((8 + 2 * x) * (time == 12), 0.2)
    return pd.DataFrame({"id": curve, "time": time, "value": value, "x": x})


def fit_penalized(effect=2.0):
    sizes = {"x_sizes": [4, 5], "time_sizes": [4, 5]}
    return bmgffm.select_penalized(regression(effect), response=RESPONSE, **sizes)


FITS = {
    "factors": fit_factors,
    "noise": fit_noise,
    "selection": fit_selection,
    "subjects": fit_subjects,
    "drift": lambda: fit_subjects(errors="drifting"),
    "rhythm": fit_rhythm,
    "spiked-factors": lambda: bmgffm.fit_factors(spiked(), n_basis=12, **SHORT),
    "spiked-selection": lambda: bmgffm.select_covariates(spiked(), response="value", **SHORT),
    "penalized": fit_penalized,
}

if __name__ == "__main__":
    for name in sys.argv[1:]:
        if not (path := HERE / f"{name}-v{FORMAT}.nc").exists():
            print(FITS[name]().save(path))
