"""Whether the Bayesian selector's probabilities and bands are right on data from its own prior.

    python -m benchmarks.selection_calibration --sets 400

Each data set draws everything from the default NumPyro model, on one fixed design. Half of its
curves are fitted, and the other half are predicted.
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pandas as pd
from numpyro.infer import Predictive

from benchmarks.concurrent_scenarios import simulate
from bmgffm.covariates.preparation import prepare
from bmgffm.covariates.rows import read_training
from bmgffm.inference.driver import Plan, sample
from bmgffm.inference.selection import KERNEL, pack, start
from bmgffm.models.concurrent import concurrent_model
from bmgffm.models.concurrent_design import learn_design
from bmgffm.postprocess.selection import indicators
from bmgffm.postprocess.selection_prediction import predict

CURVES, COVARIATES = 40, ["x1", "x2", "x4", "x8"]
BINS = [0, 0.1, 0.3, 0.7, 0.9, 1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()

    table, _ = simulate("collinear", options.seed, curves=CURVES)
    columns, rows, _ = read_training(table, "id", "time", "y", COVARIATES)
    preparation, _ = prepare(rows, columns, None)
    design = learn_design(rows, preparation, linear=False, correlated=True)
    design = replace(design, origin=0.0, unit=1.0)
    prior, prepared, new = design.prior(), preparation.apply(rows), rows.curve >= CURVES // 2
    with jax.enable_x64(True):
        draw = Predictive(concurrent_model, num_samples=options.sets)
        truth = jax.device_get(
            draw(jax.random.key(options.seed), design.data(rows), prior, observed=False)
        )

    probabilities, covered = [], []
    for k, response in enumerate(truth["response"]):
        data = pack(design.data(replace(rows, response=np.where(new, np.nan, response))), prior)
        plan = Plan(seed=k, chains=1, warmup=50, draws=100)
        run = sample(KERNEL, data, partial(start, data), plan, settled=bool, progress=False)
        included = indicators(run.draws, COVARIATES, design)["included"]
        probabilities.append(included.mean(["chain", "draw"]))
        estimate, reach = predict(run.draws, design, rows, prepared, 0.95, True)
        covered.append(np.mean(np.abs(response - estimate)[new] <= reach[new]))

    pairs = pd.DataFrame({"stated": np.ravel(probabilities), "true": truth["included"].ravel()})
    groups = pairs.groupby(pd.cut(pairs["stated"], BINS, include_lowest=True), observed=True)
    summary = groups.mean().assign(count=groups.size(), se=groups["true"].sem())
    print(summary.round(3).to_string())
    gap = np.average(np.abs(summary["stated"] - summary["true"]), weights=summary["count"])
    print(f"mean calibration error {gap:.3f}")
    print(f"95% bands cover {np.mean(covered):.1%} ± {pd.Series(covered).sem():.1%}")


if __name__ == "__main__":
    main()
