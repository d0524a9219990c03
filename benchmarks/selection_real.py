"""The selectors on the paper's two data sets, with pseudo-covariates: findings, error and speed.

    python -m benchmarks.selection_real FOLDER findings
    python -m benchmarks.selection_real FOLDER speed --rscript Rscript

FOLDER holds bike_saturdays.csv and calcium.csv. Run it on one core, as with `taskset -c 0`.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bmgffm
from benchmarks.selection_peer import Grpreg, PeerSelection
from benchmarks.timing import timed
from bmgffm.covariates.pseudo import add_pseudo_covariates
from bmgffm.selection import BASIS_SIZES


def bike(folder: Path, seed: int) -> pd.DataFrame:
    table = pd.read_csv(folder / "bike_saturdays.csv").rename(columns={"hour": "time"})
    table["y"] = np.log1p(table.pop("casual"))
    return add_pseudo_covariates(table, 16, seed=seed)


def calcium(folder: Path, seed: int) -> pd.DataFrame:
    table = pd.read_csv(folder / "calcium.csv").drop(columns="bmi.mean")
    table = table.rename(columns={"age": "time", "calabs": "y"})
    return add_pseudo_covariates(table, 15, seed=seed)


def five_fold(table: pd.DataFrame, fit: Callable[..., Any], seed: int) -> str:
    """The squared error and the bands' coverage on held-out curves."""
    curves = np.random.default_rng(seed).permutation(table["id"].unique())
    folds = [table["id"].isin(curves[k::5]) for k in range(5)]
    bands = pd.concat([fit(table[~out]).predict(table[out]) for out in folds]).sort_index()
    error = np.mean((bands["estimate"] - table["y"]) ** 2)
    return (
        f"error {error:.4f}, cover {table['y'].between(bands['lower'], bands['upper']).mean():.1%}"
    )


def findings(folder: Path, seed: int) -> None:
    for read in (calcium, bike):
        table = read(folder, seed)
        bayesian = partial(bmgffm.select_covariates, seed=seed)
        print(bayesian(table), bmgffm.select_penalized(table, seed=seed), sep="\n")
        print("Five-fold, Bayesian:", five_fold(table, bayesian, seed))
        print("Five-fold, MCP:", five_fold(table, bmgffm.select_penalized, seed), flush=True)


def speed(folder: Path, seed: int, grpreg: Grpreg) -> None:
    table = bike(folder, seed)
    cold, warm = (timed(bmgffm.select_covariates, table, draws=1, warmup=0)[1] for _ in range(2))
    print(f"Imports and compilation: {cold - warm:.1f} s")
    bayesian, peers = [], {"scad": [], "mcp": []}
    for turn, size in enumerate(BASIS_SIZES):  # in turns, since a machine's speed drifts
        fit, seconds = timed(bmgffm.select_covariates, table, seed=seed + turn)
        bayesian.append(seconds)
        print(f"Bayesian: {seconds:.1f} s, {fit.selected}. {fit.verdict}", flush=True)
        for penalty, parts in peers.items():
            parts.append(PeerSelection(grpreg, table, penalty, list(product([size], BASIS_SIZES))))
    own = peer = 0.0
    for penalty, parts in peers.items():
        fit, seconds = timed(bmgffm.select_penalized, table, penalty=penalty)
        theirs, best = sum(x.seconds for x in parts), min(parts, key=lambda x: x.ebic)
        own, peer = own + seconds, peer + theirs
        print(f"{penalty}: {seconds:.1f} s, {fit.selected}")
        print(f"grpreg {penalty}: {theirs:.0f} s, {best.selected}")
    print(f"grpreg / select_penalized: {peer / own:.0f}")
    print(f"grpreg / median select_covariates: {peer / np.median(bayesian):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("what", choices=["findings", "speed"])
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--cache", type=Path, help="a folder that keeps grpreg's answers and times")
    options = parser.parse_args()
    if options.what == "findings":
        findings(options.folder, options.seed)
    else:
        speed(options.folder, options.seed, Grpreg(options.rscript, options.cache))


if __name__ == "__main__":
    main()
