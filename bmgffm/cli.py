"""The command line: `bmgffm demo`, `factors FILE`, `select FILE` and `report FIT`."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import bmgffm
from bmgffm.errors import DataError

__all__ = ["main"]

BAD_INPUT, NOT_CONVERGED, NOT_WRITTEN, INTERRUPTED = 2, 3, 4, 130
FILE_OPTIONS = ("sheet", "decimal", "dayfirst", "encoding")
BAYESIAN_OPTIONS = {"chains", "checkpoint", "draws", "errors", "max_sweeps", "warmup"}
EXIT_CODES = (
    f"Exit codes: 0 done, {BAD_INPUT} bad input, {NOT_CONVERGED} done but not converged, "
    f"{NOT_WRITTEN} a file could not be written, {INTERRUPTED} interrupted."
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    options = {
        name: x for name, x in vars(_parser().parse_args(arguments)).items() if x is not None
    }
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _tell(message)
        try:
            return _run(**options)
        except DataError as error:
            _tell(error)
            return BAD_INPUT
        except OSError as error:
            _tell(f"Could not write: {error}")
            return NOT_WRITTEN
        except KeyboardInterrupt:
            _tell(f"Interrupted.{' The same command goes on.' if 'checkpoint' in options else ''}")
            return INTERRUPTED


def _run(
    command: Any,
    out: str | None = None,
    overwrite: bool = False,
    cache: bool = True,
    **options: Any,
) -> int:
    from bmgffm.reports.folder import Folder  # with JAX, which --help does without

    inputs = [options[name] for name in ("data", "checkpoint") if name in options]
    folder = None if out is None else Folder(out, overwrite=overwrite, keep=inputs)
    if cache:
        try:
            bmgffm.cache_compiled_code()
        except OSError as error:
            _tell(f"Compiled code is not kept ({error}). Pass --no-cache to silence this.")
    result = command(**options)
    interrupted = (
        command is not _report and hasattr(result, "run") and result.run.stop == "interrupt"
    )
    if interrupted and "checkpoint" in options:
        raise KeyboardInterrupt  # the checkpoint has the draws, and --out stays free for the end
    try:
        if folder:
            _tell(f"The results are in {folder.write(result)}")
    finally:
        encoding = sys.stdout.encoding or "utf-8"
        print(str(result).encode(encoding, "backslashreplace").decode(encoding))
    return INTERRUPTED if interrupted else 0 if result.converged else NOT_CONVERGED


def _tell(message: object) -> None:
    print(f"bmgffm: {message}", file=sys.stderr)


def _demo(**options: Any) -> Any:
    print(bmgffm.datasets.GROWTH_CREDIT, end="\n\n")
    table = bmgffm.datasets.growth()
    return bmgffm.fit_factors(table, id="child", time="age", value="height", group="sex", **options)


def _factors(**options: Any) -> Any:
    table = _take_file(options)
    return bmgffm.fit_factors(table, **options)


def _select(penalty: str | None = None, pseudo: int | None = None, **options: Any) -> Any:
    table = _take_file(options)
    if penalty:
        if unused := BAYESIAN_OPTIONS & {*options}:
            raise DataError(f"--{min(unused).replace('_', '-')} does not go with --penalty.")
        options["penalty"] = penalty
    if pseudo is not None:
        return bmgffm.pseudo_check(table, count=pseudo, **options)
    return (bmgffm.select_penalized if penalty else bmgffm.select_covariates)(table, **options)


def _report(fit: str) -> Any:
    return bmgffm.load(fit)


def _take_file(options: dict[str, Any]) -> Any:
    from bmgffm.tables import TableFile

    given = {name: options.pop(name) for name in FILE_OPTIONS if name in options}
    return TableFile(options.pop("data"), **given)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bmgffm", description="Bayesian analysis of curves.", epilog=EXIT_CODES
    )
    parser.add_argument("--version", action="version", version=f"bmgffm {bmgffm.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, command: Any, summary: str) -> argparse.ArgumentParser:
        about = f"{summary.capitalize()}. Defaults are in brackets."
        own = commands.add_parser(name, help=summary, description=about, epilog=EXIT_CODES)
        own.set_defaults(command=command)
        return own

    demo = add("demo", _demo, "fit the growth curves that come with the package")
    factors = add("factors", _factors, "find shared and group-specific patterns")
    select = add("select", _select, "find which covariates explain a response")
    report = add("report", _report, "show a saved fit, and write its report and tables")
    report.add_argument("fit", metavar="FIT", help="a file that --out or save() wrote")
    _factor_options(factors, _table_options(factors))
    _selection_options(select, _table_options(select))
    for own in (demo, factors, select, report):
        _output_options(own)
    for own in (demo, factors, select):
        _sampling_options(own)
    return parser


_SWITCH: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
_FLAG: dict[str, Any] = {"action": "store_true", "default": None}


def _table_options(parser: argparse.ArgumentParser) -> Any:
    parser.add_argument("data", metavar="FILE", help="a CSV, TSV, Excel or Parquet table")
    add = parser.add_argument_group("the table").add_argument
    add("--sheet", help="the workbook's sheet")
    add(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark (as the file shows)"
    )
    add("--dayfirst", **_SWITCH, help="01/02/2024 is in February (as the file shows)")
    add("--encoding", help="of a text file, such as cp1252 (UTF-8)")
    add("--id", nargs="+", help="the column or columns that name a curve, the subject first (id)")
    add("--time", help="the column of times (time)")
    return add


def _factor_options(parser: argparse.ArgumentParser, add: Any) -> None:
    add("--value", help="the column of values (value)")
    add("--group", help="the column of groups (one group)")
    add("--replicates", **_FLAG, help="repeated times are repeated measurements")
    add("--curves-in-columns", **_FLAG, help="each column beside the times is a curve")
    add = parser.add_argument_group("the model").add_argument
    add("--n-basis", type=int, metavar="N", help="the number of splines (from the data)")
    add("--smooth", **_SWITCH, help="favour smooth loadings (yes)")
    add("--background", **_SWITCH, help="model a stationary background (yes)")
    add("--robust", **_SWITCH, help="resist outlying curves and artefacts (yes)")
    add("--spike", type=float, help="the shrinkage prior's v0 (0 with the background)")


def _selection_options(parser: argparse.ArgumentParser, add: Any) -> None:
    add("--response", help="the column of responses (y)")
    add("--covariates", nargs="+", metavar="NAME", help="the candidates (other numeric columns)")
    add = parser.add_argument_group("the model").add_argument
    add("--penalty", choices=["lasso", "scad", "mcp"], help="select by this penalty (Bayesian)")
    add("--linear", **_FLAG, help="allow linear effects only")
    add(
        "--errors",
        choices=["correlated", "drifting", "independent"],
        help="the errors' model (correlated)",
    )
    add("--denoise", **_SWITCH, help="denoise covariates (judged for each)")
    add("--pseudo", type=int, metavar="N", help="check the selector with N pseudo-covariates")


def _output_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--out", metavar="DIR", help="write fit.nc, report.html and CSV tables here")
    add("--overwrite", **_FLAG, help="replace results that are in DIR already")
    add("--cache", **_SWITCH, help="keep compiled code for the next run (yes)")


def _sampling_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sampling").add_argument
    add("--seed", type=int, metavar="N", help="the same seed gives the same draws (0)")
    add("--chains", type=int, metavar="N", help="number of chains (4)")
    add("--draws", type=int, metavar="N", help="draws a chain (until converged)")
    add("--warmup", type=int, metavar="N", help="warm-up sweeps a chain")
    add("--max-sweeps", type=int, metavar="N", help="the cap on sampling until converged")
    add("--checkpoint", metavar="FILE", help="keep the run here, and go on from it after a kill")
    add("--progress", **_SWITCH, help="show a bar (in a terminal)")
