"""Findings when curves are alike, because one subject gives several or because they drift.

    python -m benchmarks.factor_subjects [DESIGN ...] [--sets N]

Both groups of a data set come from one population, so any contrast or specific share is false.
Each fit is read with its subjects named, with its curves only numbered, and as independent curves.
"""

import argparse
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd

import bmgffm
from bmgffm.postprocess import neighbours
from bmgffm.results.factor import FactorFit

FIRST_SEED, NOISE = 11_000, 0.3
GRID = np.linspace(0, 1, 60)
MEAN = np.sin(6 * GRID)
WAVES = np.cos(np.pi * np.outer(np.arange(5), GRID)) / np.arange(1, 6)[:, None]
VARIANCE = np.sum(WAVES**2, axis=0)


class Design(NamedTuple):
    subjects: int  # in each group
    trials: tuple[int, int]  # the least and most of a subject in a group
    likeness: float  # the subjects' share of the variance
    paired: bool = False  # whether both groups have the same subjects


class Drift(NamedTuple):
    """Half the variance of successive curves drifts."""

    mixed: bool  # whether the groups come in random order, or one after the other
    curves: int = 200
    link: float = 0.85


DESIGNS = {
    "many trials": Design(12, (20, 20), 0.5),
    "three trials": Design(20, (3, 3), 0.7),
    "uneven trials": Design(12, (2, 30), 0.3),
    "four subjects": Design(4, (25, 25), 0.3),
    "unlike trials": Design(12, (10, 10), 0.0),
    "paired": Design(24, (1, 1), 0.8, paired=True),
    "paired trials": Design(12, (10, 10), 0.5, paired=True),
    "drift in blocks": Drift(mixed=False),
    "drift in random order": Drift(mixed=True),
}


def draw(design: Design, rng: np.random.Generator) -> pd.DataFrame:
    """A wide table. A subject's own scores differ a little between groups."""
    people = rng.standard_normal((2 * design.subjects, len(WAVES)))
    rows = {}
    for group, number in np.ndindex(2, design.subjects):
        subject = number + group * design.subjects * (not design.paired)
        own = np.sqrt(0.9) * people[subject] + np.sqrt(0.1) * rng.standard_normal(len(WAVES))
        for trial in range(rng.integers(*design.trials, endpoint=True)):
            scores = rng.normal(np.sqrt(design.likeness) * own, np.sqrt(1 - design.likeness))
            rows[subject, trial, group] = rng.normal(MEAN + scores @ WAVES, NOISE)
    table = pd.DataFrame(rows, GRID).T
    return table.rename_axis(["subject", "trial", "group"]).reset_index()


def draw_drift(design: Drift, rng: np.random.Generator) -> pd.DataFrame:
    trial = np.arange(design.curves)
    root = np.linalg.cholesky(design.link ** np.abs(trial - trial[:, None]))
    scores = rng.normal(root @ rng.standard_normal((trial.size, len(WAVES)))) / np.sqrt(2)
    group = 2 * (rng.permutation(trial) if design.mixed else trial) // trial.size
    table = pd.DataFrame(rng.normal(MEAN + scores @ WAVES, NOISE), columns=GRID)
    return table.assign(trial=trial, group=group)


def findings(fit: FactorFit) -> dict:
    means, variances, contrast = fit.means(), fit.variances(), fit.contrast(0, 1)
    specific = fit.variance_shares().sel(part="specific")
    return {
        "means' cover": float(((means.lower < MEAN) & (means.upper > MEAN)).mean()),
        "variances' cover": float(
            ((variances.lower < VARIANCE) & (variances.upper > VARIANCE)).mean()
        ),
        "contrast's width": float((contrast.upper - contrast.lower).mean()),
        "false contrast": bool(contrast.differs.any()),
        "false variance contrast": bool(fit.contrast(0, 1, of="variance").differs.any()),
        "false specific": bool((specific.lower > 0.01).any()),
    }


def study(design: Design | Drift, sets: int) -> pd.DataFrame:
    found = {"named": [], "numbered": [], "independent": []}
    for seed in range(FIRST_SEED, FIRST_SEED + sets):
        rng = np.random.default_rng(seed)
        if isinstance(design, Drift):
            table, ids = draw_drift(design, rng), "trial"
        else:
            table, ids = draw(design, rng), ["subject", "trial", "group"]
        fit = bmgffm.fit_factors(table, id=ids, group="group", chains=2, draws=300)
        found["named"].append(findings(fit))
        numbered = replace(fit.data, ids=pd.RangeIndex(len(table), name="id"))
        found["numbered"].append(findings(replace(fit, data=numbered)))
        with patch.object(neighbours, "LEAST_RUN_GAIN", np.inf):
            found["independent"].append(findings(replace(fit, data=numbered)))
    return pd.DataFrame({name: pd.DataFrame(rows).mean() for name, rows in found.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--sets", type=int, default=40)
    options = parser.parse_args()
    for name in options.designs:
        print(name, study(DESIGNS[name], options.sets).round(3), sep="\n", flush=True)
