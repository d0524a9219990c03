"""The factor model's speed beside the plain Gibbs baseline, in CPU time.

python -m benchmarks.factor_speed
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import bmgffm
from benchmarks.factor_peers import baseline
from benchmarks.factor_scenarios import SCENARIOS, simulate
from bmgffm.postprocess.alignment import align

SEEDS = range(3000, 3005)


def timed(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return call(*arguments, **options), time.process_time() - start


def least_ess(*curves: np.ndarray) -> float:
    """The least bulk ESS over arrays (chain, draw, group, time)."""
    return min(array_stats.ess(x, chain_axis=0, draw_axis=1).min() for x in curves)


def efficiency(name: str, seed: int) -> dict:
    """Least ESS a CPU second, warm-up included, of one long chain each."""
    table, _ = simulate(name, seed)
    chain, theirs = timed(baseline, table, thin=1)
    variances = np.sum((chain["basis"] @ chain["loadings"]) ** 2, axis=-1)
    means = chain["mean"] @ chain["basis"].T
    plain = least_ess(means[None], (variances[:, :1] + variances[:, 1:])[None])

    bmgffm.fit_factors(table, group="group", chains=1, warmup=0, draws=1)  # compile
    fit, ours = timed(bmgffm.fit_factors, table, group="group", chains=1, draws=4000)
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


def sweep_cost(table: pd.DataFrame) -> float:
    """Milliseconds that one more sweep costs."""
    fit = bmgffm.fit_factors(table, group="group", chains=1, draws=1)
    return 1000 * (timed(fit.sample_more, 600)[1] - timed(fit.sample_more, 100)[1]) / 500


def main() -> None:
    table, _ = simulate("mixed", SEEDS[0])
    print(
        f"First fit, with compilation: {timed(bmgffm.fit_factors, table, group='group')[1]:.1f} s"
    )
    waits = [timed(bmgffm.fit_factors, simulate("mixed", s)[0], group="group")[1] for s in SEEDS]
    print(f"Converged fits of mixed: {np.round(waits, 1)} s")
    print(f"One baseline chain of 20,000 sweeps: {timed(baseline, table, 20_000)[1]:.1f} s")

    rows = [efficiency(name, seed) for name in ("mixed", "clean", "erp_sized") for seed in SEEDS]
    print(pd.DataFrame(rows).groupby("scenario").agg(["median", "min"]).T.round(2))

    gappy = table.sample(frac=0.97, random_state=0)
    many, _ = bmgffm.simulate(**SCENARIOS["sparse"] | {"sizes": (3000, 3000)}, seed=SEEDS[0])
    tables = {"mixed": table, "mixed, 3% missing": gappy, "large": simulate("large", SEEDS[0])[0]}
    tables |= {"sparse": simulate("sparse", SEEDS[0])[0], "sparse, ten times over": many}
    for name, data in tables.items():
        print(f"A sweep of {name}: {sweep_cost(data):.2f} ms", flush=True)

    rng = np.random.default_rng(0)
    turns = np.linalg.qr(rng.standard_normal((1000, 6, 6)))[0]
    draws = (rng.standard_normal((30, 6)) + 0.2 * rng.standard_normal((1000, 30, 6))) @ turns
    print(f"RSP of 1,000 draws of 30 x 6: {timed(align, draws)[1]:.2f} s")


if __name__ == "__main__":
    main()
