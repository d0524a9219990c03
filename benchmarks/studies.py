"""What the simulation studies have in common."""

import argparse
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

GRID = np.linspace(0, 1, 24)
WAVES = np.cos(np.pi * np.outer(np.arange(4), GRID)) / np.arange(1, 5)[:, None]


def rates(fit: Any, active: Collection[str]) -> dict[str, float]:
    """The shares of the true covariates, and of the others, that `fit` selects."""
    chosen = pd.Series(fit.columns.covariates).isin(fit.selected)
    true = pd.Index(fit.columns.covariates).isin(active)
    return {"found": chosen[true].mean(), "false": chosen[~true].mean()}


def main(
    description: str,
    designs: Mapping[str, Any],
    study: Callable[[Any, np.random.Generator], Iterable[dict]],
    first_seed: int,
    sets: int,
    arguments: list[str] | None = None,
) -> None:
    """Print, for each design, the means over data sets of `study`'s rows, by their `fit`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("designs", nargs="*", default=list(designs))
    parser.add_argument("--sets", type=int, default=sets)
    options = parser.parse_args(arguments)
    for name in options.designs:
        seeds = range(first_seed, first_seed + options.sets)
        rows = [row for seed in seeds for row in study(designs[name], np.random.default_rng(seed))]
        print(
            name,
            pd.DataFrame(rows).groupby("fit").mean().round(3).to_string(),
            sep="\n",
            flush=True,
        )
