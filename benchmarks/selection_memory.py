"""Peak memory of both selectors with 200 covariates on 20,000 rows.

python -m benchmarks.selection_memory
"""

from __future__ import annotations

import resource
import time
from dataclasses import replace

import bmgffm
from benchmarks.concurrent_scenarios import SCENARIOS, simulate


def main() -> None:
    SCENARIOS["wide"] = replace(SCENARIOS["A"], curves=500, covariates=200, visits=(40, 40))
    table, _ = simulate("wide", 1000)
    calls = {
        "select_penalized": lambda: bmgffm.select_penalized(table, x_sizes=10, time_sizes=10),
        "select_covariates": lambda: bmgffm.select_covariates(table),
    }
    for name, call in calls.items():
        began = time.process_time()
        fit = call()
        fit.predict(table)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts in kB
        print(f"{name}: {fit.selected}. {fit.verdict}")
        print(
            f"{time.process_time() - began:.0f} CPU seconds, peak so far {peak:.2f} GB", flush=True
        )


if __name__ == "__main__":
    main()
