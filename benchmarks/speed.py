"""The factor model's speed, as ratios to the plain Gibbs baseline and others from the same run.

    python -m benchmarks.speed [PART ...] [--data FOLDER]

FOLDER holds the EEG data, for `channels` and the end of `wait`. Run it on an idle Linux machine.
"""

import argparse
import os
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from threadpoolctl import threadpool_limits

import bmgffm
from benchmarks.factor_peers import baseline
from benchmarks.factor_real import read
from benchmarks.factor_scenarios import SCENARIOS, simulate
from benchmarks.timing import python, timed, waited
from bmgffm.inference import driver
from bmgffm.postprocess.alignment import align

SEEDS = range(3000, 3005)
fit_groups = partial(bmgffm.fit_factors, group="group")

COLD = "import bmgffm; bmgffm.fit_factors(bmgffm.simulate(seed=3000)[0], group='group')"
CORES = """
import os, sys, time
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import bmgffm
fit = bmgffm.fit_factors(bmgffm.simulate(seed=3000)[0], group="group", draws=1)
start = time.perf_counter()
fit.sample_more(2000)
print(time.perf_counter() - start)
"""
MEMORY = """
import re, pathlib, bmgffm
def gigabytes(field):
    status = pathlib.Path("/proc/self/status").read_text()
    return int(re.search(field + r":\\s*(\\d+)", status)[1]) / 1e6
table = bmgffm.simulate((50_000, 50_000), points=256, seed=3000)[0]
pathlib.Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
before = gigabytes("VmRSS")
fit = bmgffm.fit_factors(table, group="group")
str(fit)
print(f"{gigabytes('VmHWM') - before:.2f} GB beyond the input. {fit.verdict}")
"""


def least_ess(*curves: np.ndarray) -> float:
    """The least bulk ESS over arrays (chain, draw, group, time)."""
    return min(array_stats.ess(x, chain_axis=0, draw_axis=1).min() for x in curves)


def efficiency_on(name: str, seed: int) -> dict:
    """Least ESS a CPU second, warm-up included, of one long chain each."""
    table, _ = simulate(name, seed)
    chain, theirs = timed(baseline, table, thin=1)
    variances = np.sum((chain["basis"] @ chain["loadings"]) ** 2, axis=-1)
    means = chain["mean"] @ chain["basis"].T
    plain = least_ess(means[None], (variances[:, :1] + variances[:, 1:])[None])

    fit_groups(table, chains=1, warmup=0, draws=1)  # compile
    fit, ours = timed(fit_groups, table, chains=1, draws=4000)
    posterior = fit.idata.posterior
    ess = least_ess(posterior["group_mean"].to_numpy(), posterior["group_variance"].to_numpy())
    return {
        "scenario": name,
        "baseline ESS/s": plain / theirs,
        "ESS/s": ess / ours,
        "ratio": (ess / ours) / (plain / theirs),
        # Both warm-ups left out, at each sampler's average cost of a sweep.
        "ratio, sampling only": (ess / (ours * 4000 / fit.run.sweeps)) / (plain / (theirs / 2)),
        "ms a sweep": 1000 * ours / fit.run.sweeps,
        "baseline ms a sweep": theirs / 8,
    }


def efficiency(options: argparse.Namespace) -> None:
    rows = [efficiency_on(name, s) for name in ("mixed", "clean", "erp_sized") for s in SEEDS]
    print(pd.DataFrame(rows).groupby("scenario").agg(["median", "min"]).T.round(2))


def wait(options: argparse.Namespace) -> None:
    cases = {"mixed": [simulate("mixed", seed)[0] for seed in SEEDS]}
    cases |= {"EEG": [read(options.data, "PZ")]} if options.data else {}
    for name, tables in cases.items():
        plain = waited(baseline, tables[0], 20_000)
        fit_groups(tables[0], warmup=0, draws=1)
        ours = np.array([waited(fit_groups, table) for table in tables])
        print(f"{name}: 20,000 baseline sweeps {plain:.1f} s, default fits {ours.round(1)} s")
        print(f"  median ratio {np.median(ours) / plain:.2f}", flush=True)
        if name == "mixed":
            cold = waited(python, "-c", COLD)
            print(f"  from a new process {cold:.1f} s, ratio {cold / plain:.2f}")


def size(options: argparse.Namespace) -> None:
    seconds = {}
    for name in ("mixed", "large"):
        tables = [simulate(name, seed)[0] for seed in SEEDS]
        fit_groups(tables[0], warmup=0, draws=1)
        seconds[name] = np.array([timed(fit_groups, table)[1] for table in tables])
        print(f"Default fits of {name}: {seconds[name].round(1)} CPU s", flush=True)
    print(f"large / mixed: {np.median(seconds['large']) / np.median(seconds['mixed']):.2f}")
    print("100,000 curves of 256 points:", python("-c", MEMORY), end="")


def sweeps(options: argparse.Namespace) -> None:
    mixed = simulate("mixed", SEEDS[0])[0]
    many = SCENARIOS["sparse"] | {"sizes": (3000, 3000)}
    tables = {
        "mixed": (mixed, 500),
        "mixed, 3% missing": (mixed.sample(frac=0.97, random_state=0), 500),
        "sparse": (simulate("sparse", SEEDS[0])[0], 100),
        "sparse, ten times over": (bmgffm.simulate(**many, seed=SEEDS[0])[0], 25),
    }
    fits = [(fit_groups(x, chains=1, warmup=100, draws=1), count) for x, count in tables.values()]
    turns = [  # since a machine's speed drifts
        [1000 * timed(fit.sample_more, count)[1] / count for fit, count in fits] for _ in range(4)
    ]
    for name, times in zip(tables, np.median(turns, axis=0), strict=True):
        print(f"A sweep of {name}: {times:.2f} ms")


def rsp(options: argparse.Namespace) -> None:
    rng = np.random.default_rng(0)
    turns = np.linalg.qr(rng.standard_normal((1000, 6, 6)))[0]
    draws = (rng.standard_normal((30, 6)) + 0.2 * rng.standard_normal((1000, 30, 6))) @ turns
    ours, plain = timed(align, draws)[1], timed(baseline, simulate("mixed", SEEDS[0])[0])[1]
    print(f"RSP of 1,000 draws of 30 x 6: {ours:.2f} s, {ours / plain:.3f} of 8,000 plain sweeps")


def cores(options: argparse.Namespace) -> None:
    one, two = (float(python("-c", CORES, count)) for count in "12")
    print(f"8,000 sweeps: {one:.1f} s on one core, {two:.1f} s on two, ratio {one / two:.2f}")


def channels(options: argparse.Namespace) -> None:
    if not options.data:
        return print("channels needs --data")
    table = pd.read_csv(options.data / "eeg_alcohol_114x64_allchannels.csv.gz")
    call = partial(bmgffm.fit_channels, table, id="subject", time="time_ms", group="group")
    compiled, began = driver._sweeps._cache_size(), time.perf_counter()
    fits, seconds = timed(call, draws=250)
    wall, compiled = time.perf_counter() - began, driver._sweeps._cache_size() - compiled
    print(f"{len(fits.fits)} channels, {len(fits.errors)} failed: a wait of {wall:.0f} s")
    print(
        f"  {seconds / wall:.2f} cores busy, {compiled} compiled, table {waited(fits.table):.0f} s"
    )


def start(options: argparse.Namespace) -> None:
    calls = [("-c", "import xarray"), ("-c", "import bmgffm"), ("-m", "bmgffm", "--help")]
    for call in calls:
        print(f"python {' '.join(call)}: {min(waited(python, *call) for _ in range(3)):.2f} s")


if __name__ == "__main__":
    every = channels, efficiency, wait, size, sweeps, rsp, cores, start
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    with threadpool_limits(1, "blas"):  # the baseline is fastest so
        for name in options.parts or parts:
            parts[name](options)
