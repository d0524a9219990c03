"""Selection and prediction on the simulated scenarios, beside grpreg's group MCP.

python -m benchmarks.selection_accuracy --rscript Rscript --first-seed 1000
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import bmgffm
from benchmarks.concurrent_scenarios import SCENARIOS, simulate
from benchmarks.selection_peer import Grpreg, PeerSelection

PEER_SIZES = [(4, 4), (5, 5), (7, 7)]
OWN_SIZES = [4, 7]  # for `select_penalized`, in both directions
PEER_OPTIONS = "gmax = 8"  # its path ends once nine covariates are in; there are three true ones


def measure(name: str, seed: int, grpreg: Grpreg, **sampling: int | None) -> dict[str, float]:
    """The methods on one data set. Errors are against the true mean of new curves."""
    table, truth = simulate(name, seed)
    new, new_truth = simulate(name, seed, held_out=True)
    active, inactive = set(truth["active"]), SCENARIOS[name].covariates - len(truth["active"])

    def scores(method: str, selected: list[str], estimate: np.ndarray) -> dict[str, float]:
        return {
            f"{method} TP%": 100 * len(active & {*selected}) / len(active) if active else np.nan,
            f"{method} FP%": 100 * len({*selected} - active) / inactive,
            f"{method} error": np.mean((estimate - new_truth["mean"]) ** 2),
        }

    fit = bmgffm.select_covariates(table, seed=seed, progress=False, **sampling)
    bands = fit.predict(new)
    peer = PeerSelection(grpreg, table, "mcp", PEER_SIZES, PEER_OPTIONS)
    own = bmgffm.select_penalized(table, seed=seed, x_sizes=OWN_SIZES, time_sizes=OWN_SIZES)
    own_bands = own.predict(new)
    return {
        **scores("Bayes", fit.selected, bands["estimate"].to_numpy()),
        "Bayes cover%": 100 * new["y"].between(bands["lower"], bands["upper"]).mean(),
        **scores("MCP", peer.selected, peer.predict(new)),
        **scores("own", own.selected, own_bands["estimate"].to_numpy()),
        "own cover%": 100 * new["y"].between(own_bands["lower"], own_bands["upper"]).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--sets", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--chains", type=int, default=4)
    parser.add_argument("--draws", type=int)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--cache", type=Path, help="a folder that keeps grpreg's answers")
    options = parser.parse_args()
    grpreg = Grpreg(options.rscript, options.cache)
    for name in options.scenarios:
        results = pd.DataFrame(
            measure(name, seed, grpreg, chains=options.chains, draws=options.draws)
            for seed in range(options.first_seed, options.first_seed + options.sets)
        )
        errors = results.filter(like="error")
        summary = results.mean()
        summary[errors.columns] = errors.median()
        summary["ratio of medians"] = summary["Bayes error"] / summary["MCP error"]
        summary["ratio of means"] = errors["Bayes error"].mean() / errors["MCP error"].mean()
        print(summary.to_frame(name).T.round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
