"""Findings when each subject gives several curves, with and without the subjects in the ids.

    python -m benchmarks.factor_subjects [DESIGN ...] [--sets N]

Both groups of a data set come from one population, so any contrast or specific share is false.
"""

import argparse
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

import bmgffm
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


DESIGNS = {
    "many trials": Design(12, (20, 20), 0.5),
    "three trials": Design(20, (3, 3), 0.7),
    "uneven trials": Design(12, (2, 30), 0.3),
    "four subjects": Design(4, (25, 25), 0.3),
    "unlike trials": Design(12, (10, 10), 0.0),
    "paired": Design(24, (1, 1), 0.8, paired=True),
    "paired trials": Design(12, (10, 10), 0.5, paired=True),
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


def study(design: Design, sets: int) -> pd.DataFrame:
    known, hidden = [], []
    for seed in range(FIRST_SEED, FIRST_SEED + sets):
        table = draw(design, np.random.default_rng(seed))
        ids = ["subject", "trial", "group"]
        fit = bmgffm.fit_factors(table, id=ids, group="group", chains=2, draws=300)
        known.append(findings(fit))
        numbered = replace(fit.data, ids=pd.RangeIndex(len(table), name="id"))
        hidden.append(findings(replace(fit, data=numbered)))
    return pd.DataFrame({"known": pd.DataFrame(known).mean(), "not": pd.DataFrame(hidden).mean()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--sets", type=int, default=40)
    options = parser.parse_args()
    for name in options.designs:
        print(name, study(DESIGNS[name], options.sets).round(3), sep="\n", flush=True)
