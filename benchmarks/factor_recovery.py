"""How well the factor model recovers simulated truths, beside the plain Gibbs baseline.

    python -m benchmarks.factor_recovery [SCENARIO ...] [--sets 20] [--max-sweeps N]

The scenario `sparse` is compared with R's refund::fpca.sc instead; give `--rscript`.
"""

import argparse
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import bmgffm
from benchmarks.factor_peers import baseline
from benchmarks.factor_scenarios import DENSE, rv, simulate
from bmgffm.simulation import Truth

FPCA = """
files <- commandArgs(TRUE)
curves <- as.matrix(read.csv(files[1], header = FALSE))
write.table(refund::fpca.sc(Y = curves)$Yhat, files[2], row.names = FALSE, col.names = FALSE)
"""


def oracle(table: pd.DataFrame, truth: Truth) -> np.ndarray:
    """The expected curves for one who knows the true means, loadings and noise."""
    curves = []
    for (group, _), points in table.groupby(["group", "id"]):
        s = int(group[1:])
        functions = np.column_stack([truth.means[s], truth.shared, truth.specific[s]])
        seen = np.column_stack([np.interp(points["time"], truth.grid, f) for f in functions.T])
        mean, loadings = seen[:, 0], seen[:, 1:]
        precision = loadings.T @ loadings + truth.noise_sd[s] ** 2 * np.eye(loadings.shape[1])
        scores = np.linalg.solve(precision, loadings.T @ (points["value"].to_numpy() - mean))
        curves.append(functions @ np.r_[1.0, scores])
    return np.array(curves)


def fpca(table: pd.DataFrame, grid: np.ndarray, rscript: str) -> np.ndarray:
    """refund::fpca.sc by group, on times rounded to the grid."""
    nearest = np.abs(table["time"].to_numpy()[:, None] - grid).argmin(axis=1)
    wide = table.assign(point=nearest).pivot_table("value", ["group", "id"], "point")
    fitted = []
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "curves.csv"), Path(folder, "fitted.txt")
        for _, own in wide.reindex(columns=range(grid.size)).groupby("group"):
            own.to_csv(given, header=False, index=False, na_rep="NA")
            subprocess.run([rscript, "-e", FPCA, given, result], check=True, capture_output=True)
            fitted.append(np.loadtxt(result))
    return np.vstack(fitted)


def mean_rv(blocks: list[np.ndarray], truth: Truth) -> float:
    """Over the blocks that have factors."""
    pairs = zip(blocks, [truth.shared, *truth.specific], strict=True)
    values = [rv(block, true @ true.T) for block, true in pairs if true.size]
    return float(np.mean(values)) if values else np.nan


def score(name: str, seed: int, options: argparse.Namespace) -> dict:
    table, truth = simulate(name, seed)
    counts = [block.shape[1] for block in (truth.shared, *truth.specific)]
    start = time.process_time()
    fit = bmgffm.fit_factors(table, group="group", max_sweeps=options.max_sweeps)
    seconds = time.process_time() - start

    inside = (truth.grid >= fit.times[0]) & (truth.grid <= fit.times[-1])
    curves, means = fit.curves(truth.grid[inside]), fit.means(truth.grid[inside])
    covariance = fit.covariance(np.clip(truth.grid, fit.times[0], fit.times[-1]))
    true_curves, true_means = np.vstack(truth.curves)[:, inside], np.array(truth.means)[:, inside]
    least = np.mean((oracle(table, truth)[:, inside] - true_curves) ** 2)

    def excess(estimate: np.ndarray) -> float:
        return np.mean((estimate - true_curves) ** 2) / least - 1 if any(counts) else np.nan

    row = {
        "scenario": name,
        "right": fit.configurations().iloc[0, :-1].tolist() == counts,
        "RV": mean_rv([covariance.shared.to_numpy(), *covariance.specific.to_numpy()], truth),
        "excess": excess(curves.estimate.to_numpy()),
        "curve cover": float(((curves.lower < true_curves) & (curves.upper > true_curves)).mean()),
        "mean cover": float(((means.lower < true_means) & (means.upper > true_means)).mean()),
        "converged": fit.converged,
        "CPU s": seconds,
    }
    if seed - options.first_seed >= options.peer_sets:
        return row
    row["excess, peer's sets"] = row["excess"]
    if name == "sparse":
        return row | {"peer excess": excess(fpca(table, truth.grid, options.rscript)[:, inside])}
    chain = baseline(table)
    loadings = chain["loadings"] * chain["active"][:, :, None]
    blocks = chain["basis"] @ np.mean(loadings @ loadings.mT, axis=0) @ chain["basis"].T
    modal = Counter(map(tuple, chain["active"].sum(-1))).most_common(1)[0][0]
    return row | {
        "peer right": list(modal) == counts,
        "peer RV": mean_rv(list(blocks), truth),
        "peer excess": excess(chain["fitted"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=DENSE)
    parser.add_argument("--sets", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=7000)
    parser.add_argument("--peer-sets", type=int, default=20, help="how many the peer runs on")
    parser.add_argument("--max-sweeps", type=int)
    parser.add_argument("--rscript", default="Rscript")
    options = parser.parse_args()
    rows = []
    for name in options.scenarios:
        for seed in range(options.first_seed, options.first_seed + options.sets):
            rows.append(score(name, seed, options))
            print(
                seed,
                *(f"{x:.3g}" if isinstance(x, float) else x for x in rows[-1].values()),
                flush=True,
            )
    table = pd.DataFrame(rows)
    summary = table.groupby("scenario", sort=False).mean()
    summary.loc["all"] = table.drop(columns="scenario").mean()
    summary["median CPU s"] = table.groupby("scenario")["CPU s"].median()
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main()
