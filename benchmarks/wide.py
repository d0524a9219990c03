"""CPU seconds of the public calls on small and large inputs.

    python -m benchmarks.wide [CASE ...]

Each fit is one chain of 100 + 200 sweeps, with its compilation. The other calls each get a freshly
loaded fit, whose draws are repeated to the 2,000 of a typical default fit.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import bmgffm
from benchmarks import concurrent_scenarios
from benchmarks.timing import timed

FACTORS = {
    "small": dict(),
    "10 groups": dict(sizes=(50,) * 10, specific=1),
    "2,000 points": dict(points=2000),
    "10,000 curves": dict(sizes=(5000, 5000)),
    "50,000 sparse curves": dict(sizes=(25_000, 25_000), shared=2, specific=1, visits=(4, 10)),
}
COVARIATES = {"20 covariates": 20, "500 covariates": 500}
SHORT = {"chains": 1, "warmup": 100, "draws": 200}  # the sparse case takes 20 minutes even so


def lengthened(fit):
    draws = {name: np.concatenate([x] * 10, axis=1) for name, x in fit.run.draws.items()}
    return replace(fit, run=replace(fit.run, draws=draws, kept=np.arange(2000), stop="settled"))


def time_calls(fit, calls: dict, folder: Path) -> dict[str, float]:
    path, seconds = timed(lengthened(fit).save, folder / "fit.nc")
    times = {"save": seconds, "load": timed(bmgffm.load, path)[1]}
    calls |= {"print": str, "tables": lambda f: f.tables()}
    calls["report"] = lambda f: f.report(folder / "report.html")
    return times | {name: timed(call, bmgffm.load(path))[1] for name, call in calls.items()}


def factors(name: str, folder: Path) -> dict[str, float]:
    table = bmgffm.simulate(**FACTORS[name], seed=5000)[0]
    fit, seconds = timed(bmgffm.fit_factors, table, group="group", **SHORT)
    plain = ["components", "covariance", "curves", "diagnostics", "loadings", "means", "scores"]
    calls = {call: lambda f, call=call: getattr(f, call)() for call in plain}
    calls["contrast"] = lambda f: f.contrast("g0", "g1")
    calls["predict, same times"] = lambda f: f.predict(table)
    calls["predict, own times"] = lambda f: f.predict(table.sample(frac=0.25, random_state=0))
    calls["classify"] = lambda f: f.classify(table)
    return {"fit": seconds} | time_calls(fit, calls, folder)


def covariates(name: str, folder: Path) -> dict[str, float]:
    scenarios = concurrent_scenarios.SCENARIOS
    scenarios[name] = replace(scenarios["A"], covariates=COVARIATES[name])
    table = concurrent_scenarios.simulate(name, 5000)[0]
    fit, seconds = timed(bmgffm.select_covariates, table, **SHORT)
    calls = {"effect": lambda f: f.effect("x1"), "predict, same times": lambda f: f.predict(table)}
    times = {"fit": seconds, "select_penalized": timed(bmgffm.select_penalized, table)[1]}
    return times | time_calls(fit, calls, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*FACTORS, *COVARIATES])
    for case in parser.parse_args().cases:
        with TemporaryDirectory() as folder:
            found = (factors if case in FACTORS else covariates)(case, Path(folder))
        print(case, *(f"{k} {x:.1f}" for k, x in found.items()), sep="; ", flush=True)
