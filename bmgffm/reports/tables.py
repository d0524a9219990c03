"""A result as long tables, and as CSV that a spreadsheet opens safely."""

import csv
from typing import Any

import pandas as pd
import xarray as xr

from bmgffm.reports.factors import pairs
from bmgffm.results.base import Result, SampledResult
from bmgffm.results.factor import FactorFit
from bmgffm.results.selection import Selection
from bmgffm.results.training import Selector, fitted_rows

__all__ = ["NAMES", "tables", "to_csv"]

# Every table of every kind of result, so that the command line can look for them before it fits.
NAMES = (
    "components",
    "configurations",
    "contrasts",
    "diagnostics",
    "effects",
    "inclusion",
    "loadings",
    "means",
    "outliers",
    "path",
    "predictions",
    "pseudo",
    "scores",
    "search",
    "selected",
    "variance_shares",
    "variances",
    "verdict",
)
BAND = ["estimate", "lower", "upper"]
FORMULA_STARTS = ("=", "+", "-", "@")


def tables(result: Result) -> dict[str, pd.DataFrame]:
    """The tables of `result`. One kind of result always has the same names, if some are empty."""
    found = {"verdict": pd.DataFrame({"converged": [result.converged], "verdict": result.verdict})}
    if isinstance(result, FactorFit):
        found |= _factor_tables(result)
    if isinstance(result, Selector):
        found |= _selection_tables(result)
    if isinstance(result, SampledResult):
        found["diagnostics"] = result.diagnostics().reset_index(names="quantity")
    return found


def to_csv(table: pd.DataFrame) -> bytes:
    """UTF-8 with the mark that Excel needs. Text that would start a formula gets an apostrophe."""
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_as_text)
    text = safe.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    return text.encode("utf-8-sig")


def _as_text(cell: Any) -> Any:
    return (
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS) else cell
    )


def _factor_tables(fit: FactorFit) -> dict[str, pd.DataFrame]:
    columns = [*BAND, "pointwise_lower", "pointwise_upper", "differs"]
    contrasts = [_long(fit.contrast(a, b)[columns]).assign(a=a, b=b) for a, b in pairs(fit)]
    return {
        "variance_shares": _long(fit.variance_shares()),
        "configurations": fit.configurations(),
        "means": _long(fit.means()),
        "variances": _long(fit.variances()),
        "contrasts": _stack(contrasts, ["a", "b", "time", *columns]),
        "components": _long(fit.components()),
        "loadings": _long(fit.loadings()),
        "scores": _long(fit.scores()).dropna(subset="estimate", ignore_index=True),
        "outliers": fit.outliers().reset_index(),
    }


def _selection_tables(selection: Selector) -> dict[str, pd.DataFrame]:
    chosen = selection.selected
    if isinstance(selection, Selection):
        own, band = {"inclusion": selection.inclusion().reset_index()}, BAND
    else:
        search = selection.search()
        search["selected"] = [", ".join(map(str, names)) for names in search["selected"]]
        own, band = {"path": _long(selection.path()), "search": search}, BAND[:1]
    effects = [_long(selection.effect(name)).assign(covariate=name) for name in chosen]
    covariates = selection.covariates()
    return {
        "selected": covariates.assign(selected=covariates.index.isin(chosen)).reset_index(),
        **own,
        "effects": _stack(effects, ["covariate", "x", "time", "support", *band]),
        "predictions": fitted_rows(selection),
    }


def _long(values: xr.Dataset) -> pd.DataFrame:
    """One row an entry, with the labels first."""
    dims = max((x.dims for x in values.values()), key=len)
    table = values.to_dataframe(dims).reset_index()
    return table[[*table.columns.drop(list(values)), *values]]


def _stack(parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    return pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)
