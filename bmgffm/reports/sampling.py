"""What a report says of a sampler: convergence, cross-validation and its settings."""

from typing import Any

import pandas as pd

from bmgffm.errors import DataError, listing
from bmgffm.postprocess.diagnostics import LEAST_ESS, MOST_DISAGREEMENT, MOST_RHAT
from bmgffm.reports.content import Block, Caution, Picture, Section, Table
from bmgffm.results.base import SampledResult

__all__ = ["checks", "methods", "settings"]

RULE = (
    f"rank-normalised R-hat of at most {MOST_RHAT} and a bulk effective sample size (ESS) of at "
    f"least {LEAST_ESS} for every monitored continuous quantity, and chains that agree on each "
    f"discrete one to within {MOST_DISAGREEMENT} in probability"
)


def checks(result: SampledResult) -> list[Section]:
    return [Section("Convergence", _convergence(result)), Section("Cross-validation", _loo(result))]


def settings(result: SampledResult) -> dict[str, Any]:
    run = result.run
    return {
        "seed": run.plan.seed,
        "chains": run.plan.chains,
        "warmup": run.plan.warmup,
        "draws": run.plan.draws,
        "max_sweeps": run.plan.most,
        "sweeps run in each chain": run.sweeps,
        "draws kept from each chain": run.kept.size,
    }


def methods(result: SampledResult) -> str:
    run = result.run
    return (
        f"The posterior was sampled by a collapsed Gibbs sampler: {run.plan.chains} chains of "
        f"{run.sweeps:,} sweeps from seed {run.plan.seed}, of which {run.kept.size:,} a chain were "
        f"kept, after the first {run.kept[0] - 1:,}. Convergence required {RULE}, and "
        f"{'was' if result.converged else 'was NOT'} reached. Intervals are 95% credible intervals."
    )


def _convergence(result: SampledResult) -> list[Block]:
    table = result.diagnostics()
    by_variable = table.groupby(table.index.str.partition("[").get_level_values(0), sort=False)
    worst = pd.DataFrame(
        {
            "entries": by_variable.size().map("{:,}".format),
            "largest R-hat": by_variable["r_hat"].max().map("{:.3f}".format),
            "least bulk ESS": by_variable["ess_bulk"].min().map("{:,.0f}".format),
            "least tail ESS": by_variable["ess_tail"].min().map("{:,.0f}".format),
        }
    ).rename(index=dict((name, f"{name} (discrete)") for name in result._COUNTS))
    blocks: list[Block] = [f"Convergence takes {RULE}."]
    if result.problems:
        blocks.append(
            Caution(
                f"Not met: {'; '.join(result.problems)}. Call sample_more(), or fit again with "
                "draws left out and a larger max_sweeps."
            )
        )
    return [
        *blocks,
        Table("ArviZ's diagnostics: the worst entry of each quantity", worst),
        Picture(
            "Traces of each quantity's slowest entry, one colour a chain. They should overlap.",
            result.plot_trace,
        ),
        Picture("Their ranks. Each chain's bars should stay near its dashes.", result.plot_rank),
    ]


def _loo(result: SampledResult) -> list[Block]:
    try:
        loo = result.loo()
    except DataError as error:
        return [Caution(str(error))]
    k = loo.pareto_k.to_series()
    bad = k[~(k <= loo.good_k)].sort_values(ascending=False)
    blocks: list[Block] = [
        f"Leaving out one curve at a time (ArviZ's PSIS-LOO), the expected log predictive density "
        f"is {loo.elpd:,.1f} with standard error {loo.se:,.1f}, and the effective number of "
        f"parameters is {loo.p:,.1f}. Between fits to the same curves, a higher density is better."
    ]
    if len(bad):
        blocks.append(
            Caution(
                f"Pareto k is over {loo.good_k:.2f} for {len(bad):,} of {len(k):,} curves "
                f"({listing(bad.index, 4)}), so this density may be too high. It is common when "
                "curves have many points. Look at these curves for errors, and compare fits on "
                "held-out curves instead."
            )
        )
    else:
        blocks.append(f"Every curve's Pareto k is under {loo.good_k:.2f}, so that is reliable.")
    return [*blocks, Picture("Each curve's Pareto k.", result.plot_pareto_k)]
