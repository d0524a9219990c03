"""The kernels on a GPU beside the CPU: whether the answers agree, and the wait for a sweep.

python -m benchmarks.devices [CASE ...]
"""

import argparse
from functools import partial

import jax
import numpy as np

import bmgffm
from benchmarks import concurrent_scenarios
from benchmarks.factor_scenarios import SCENARIOS, simulate
from benchmarks.timing import waited
from bmgffm.inference import driver
from bmgffm.inference.factor import FACTOR_KERNEL, factor_data

SEED, SWEEPS = 3000, 20
SHORT = {"chains": 1, "warmup": 50, "draws": 1}
MANY = SCENARIOS["sparse"] | {"sizes": (3000, 3000)}
fit_groups = partial(bmgffm.fit_factors, group="group", **SHORT)
FITS = {
    "mixed": lambda: fit_groups(simulate("mixed", SEED)[0]),
    "gaps": lambda: fit_groups(simulate("mixed", SEED)[0].sample(frac=0.97, random_state=0)),
    "sparse": lambda: fit_groups(simulate("sparse", SEED)[0]),
    "sparse-x10": lambda: fit_groups(bmgffm.simulate(**MANY, seed=SEED)[0]),
    "selection": lambda: bmgffm.select_covariates(
        concurrent_scenarios.simulate("A", SEED)[0], **SHORT
    ),
}


def sweeps(name: str, platforms: list[str]) -> None:
    with jax.default_device("cpu"):
        fit, draws = FITS[name](), []
    for platform in platforms:
        with jax.default_device(platform):
            draws.append(fit.sample_more(SWEEPS).run.draws)
            wait = waited(fit.sample_more, SWEEPS) / SWEEPS
        print(f"{name}, {platform}: {1000 * wait:.1f} ms a sweep", flush=True)
    for key, x in draws[0].items():
        y = draws[-1][key]
        print(f"  {key} differs by {np.abs(x - y).max() if x.shape == y.shape else np.inf:.1e}")


def answers(platforms: list[str]) -> None:
    """A default fit of `mixed`, and a default selection, on each device."""
    shares, inclusions = [], []
    for platform in platforms:
        with jax.default_device(platform):
            fit = bmgffm.fit_factors(simulate("mixed", SEED)[0], group="group")
            selection = bmgffm.select_covariates(concurrent_scenarios.simulate("A", SEED)[0])
        print(platform, fit.verdict, fit.configurations().head(1), selection.verdict, sep="\n")
        shares.append(fit.variance_shares().estimate)
        inclusions.append(selection.inclusion()["included"])
    for name, x in {"Shares": shares, "Inclusions": inclusions}.items():
        print(f"{name} differ by at most {np.ptp(x, axis=0).max():.4f}", flush=True)


def batches(platforms: list[str]) -> None:
    """Many chains of `mixed` in one vectorised program."""
    with jax.default_device("cpu"):
        fit = FITS["mixed"]()
    data = factor_data(fit.data, fit.space, fit.prior)
    run = jax.jit(jax.vmap(partial(driver._sweeps.__wrapped__, FACTOR_KERNEL), (0, 0, None, None)))
    for size in (4, 256):
        seeds = np.random.SeedSequence(0).generate_state(2 * size).reshape(size, 2)
        states = jax.tree.map(lambda x, n=size: np.stack([x] * n), fit.run.states[0])
        with jax.enable_x64(True), jax.default_device(platforms[-1]):
            arguments = jax.device_put((seeds, states, data, np.array([0, SWEEPS, 1, 0])))
            jax.block_until_ready(run(*arguments))
            wait = waited(lambda x: jax.block_until_ready(run(*x)), arguments)
        print(f"{size} chains at once: {1000 * wait / SWEEPS / size:.3f} ms a chain's sweep")


CASES = {name: partial(sweeps, name) for name in FITS} | {"answers": answers, "batches": batches}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    for case in parser.parse_args().cases:
        CASES[case](["cpu", jax.default_backend()])
