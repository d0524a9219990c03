"""The command line: `bmgffm demo`, `bmgffm factors FILE` and `bmgffm select FILE`."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

import bmgffm
from bmgffm.errors import DataError

__all__ = ["main"]

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    try:
        result = command(**{name: x for name, x in options.items() if x is not None})
    except DataError as error:
        print(f"bmgffm: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    print(result)
    return 0 if result.converged else NOT_CONVERGED


def _demo(**options: Any) -> Any:
    print(bmgffm.datasets.GROWTH_CREDIT, end="\n\n")
    table = bmgffm.datasets.growth()
    return _factors(data=table, id="child", time="age", value="height", group="sex", **options)


def _factors(**options: Any) -> Any:
    return bmgffm.fit_factors(**options)


def _select(penalty: str | None = None, pseudo: int | None = None, **options: Any) -> Any:
    if penalty:
        if unused := {"chains", "draws", "warmup", "max_sweeps", "errors"} & {*options}:
            raise DataError(f"--{min(unused).replace('_', '-')} does not go with --penalty.")
        options["penalty"] = penalty
    if pseudo is not None:
        return bmgffm.pseudo_check(count=pseudo, **options)
    return bmgffm.select_penalized(**options) if penalty else bmgffm.select_covariates(**options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bmgffm",
        description="Bayesian analysis of curves.",
        epilog=f"Exit codes: 0 done, {BAD_INPUT} bad input, {NOT_CONVERGED} not converged.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    sampling = argparse.ArgumentParser(add_help=False)
    sampling.add_argument("--seed", type=int, help="the same seed gives the same draws (0)")
    sampling.add_argument("--chains", type=int, help="number of chains (4)")
    sampling.add_argument("--draws", type=int, help="draws a chain (as many as it takes)")
    sampling.add_argument("--warmup", type=int, help="warm-up sweeps a chain")
    sampling.add_argument(
        "--progress", action=argparse.BooleanOptionalAction, help="show a bar (in a terminal)"
    )

    table = argparse.ArgumentParser(add_help=False)
    table.add_argument("data", metavar="FILE", help="a table, one row a point")
    table.add_argument("--id", nargs="+", help="the column or columns that name a curve")
    table.add_argument("--time", help="the column of times")

    demo = commands.add_parser("demo", parents=[sampling], help="fit the Berkeley growth curves")
    demo.set_defaults(command=_demo)

    factors = commands.add_parser(
        "factors", parents=[table, sampling], help="find shared and group-specific patterns"
    )
    factors.add_argument("--value", help="the column of values")
    factors.add_argument("--group", help="the column of groups (one group)")
    factors.add_argument(
        "--replicates", action="store_true", help="repeated times are repeated measurements"
    )
    factors.add_argument("--max-sweeps", type=int, help="the cap on a chain's sampling")
    factors.set_defaults(command=_factors)

    select = commands.add_parser(
        "select", parents=[table, sampling], help="find which covariates explain a response"
    )
    switch = argparse.BooleanOptionalAction
    select.add_argument("--response", help="the column of responses")
    select.add_argument("--covariates", nargs="+", help="the candidates (other numeric columns)")
    select.add_argument(
        "--penalty", choices=["lasso", "scad", "mcp"], help="use the penalised selector (Bayesian)"
    )
    select.add_argument("--linear", action="store_true", help="allow linear effects only")
    select.add_argument("--errors", choices=["correlated", "independent"], help="(correlated)")
    select.add_argument("--denoise", action=switch, help="denoise covariates (judged for each)")
    select.add_argument("--pseudo", type=int, metavar="N", help="check with N pseudo-covariates")
    select.add_argument("--max-sweeps", type=int, help="the cap on a chain's sampling")
    select.set_defaults(command=_select)
    return parser
