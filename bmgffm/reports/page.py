"""The report's frame and the notebook display, which both models share."""

import warnings
from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from bmgffm.reports import factors, sampling, selection
from bmgffm.reports.content import Block, Picture, Section, Table
from bmgffm.results.base import Result, SampledResult
from bmgffm.results.factor import FactorFit
from bmgffm.storage import versions

__all__ = ["display", "report"]

# The browser draws the text, so that it can be searched, and in scripts that matplotlib lacks.
STYLE = ["default", {"svg.fonttype": "none", "svg.hashsalt": "bmgffm", "savefig.dpi": 150}]


def display(result: Result) -> str:
    """The verdict and the findings, as a piece of HTML."""
    return _render("summary.html", result=result, summary=_model(result).summary(result))


def report(result: Result) -> str:
    """A whole page that needs no script and no other file."""
    model, software = _model(result), versions()
    checks, settings, methods = [], model.settings(result), model.methods(result)
    if isinstance(result, SampledResult):
        checks = sampling.checks(result)
        settings |= sampling.settings(result)
        methods += f" {sampling.methods(result)}"
    record: list[Block] = [
        _pairs("Settings", {name: _setting(x) for name, x in settings.items()}),
        _pairs("Versions that wrote this report", software),
    ]
    sections = [
        *checks,
        Section("Predictive check", [model.predictive_check(result)]),
        *model.figures(result),
        Section("Settings and versions", record),
        Section("Methods", [f"{methods} The software was bmgffm {software['bmgffm']}."]),
    ]
    return _render("report.html", result=result, summary=model.summary(result), sections=sections)


def _model(result: Result) -> Any:
    return factors if isinstance(result, FactorFit) else selection


def _setting(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _pairs(caption: str, values: dict[str, str]) -> Table:
    return Table(caption, pd.DataFrame({"": values}))


def _image(picture: Picture) -> str:
    """The picture as the address of an SVG image. The user's style and figures are left alone."""
    from matplotlib import style  # slow to import, and the display needs none

    from bmgffm.plots.canvas import off_screen

    file = BytesIO()
    with style.context(STYLE), off_screen(), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        np.ravel(picture.draw())[0].figure.savefig(file, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(file.getvalue()).decode()}"


def _render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


_TEMPLATES = Environment(
    loader=PackageLoader("bmgffm.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(image=_image, kind=lambda block: type(block).__name__)
