import csv
import html
import io
import os
import re
import shutil
from base64 import b64decode
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from playwright.sync_api import sync_playwright

from bmgffm.reports.tables import NAMES, to_csv
from tests.outputs.saved.make import COVARIATES, GROUPS, VALUE

pytestmark = pytest.mark.filterwarnings("error")

KINDS = ["factors", "noise", "selection", "penalized", "nothing"]
CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The path of a result's report, which is written once."""
    folder = tmp_path_factory.mktemp("reports")

    def path_of(result):
        path = folder / f"{id(result)}.html"
        return path if path.exists() else result.report(path)

    return path_of


def words(page):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL))


@pytest.mark.parametrize("result", KINDS, indirect=True)
def test_a_report_runs_from_the_verdict_to_the_methods(result, report):
    page = report(result).read_text("utf-8")
    text, headings = words(page), re.findall(r"<h2[^>]*>(.*)</h2>", page)
    assert text.index(result.verdict) < text.index(headings[0], text.index(result.verdict))
    sampler = ["Convergence", "Cross-validation"] if hasattr(result, "run") else []
    assert headings[: len(sampler) + 1] == [*sampler, "Predictive check"]
    assert headings[-2:] == ["Settings and versions", "Methods"]
    assert re.search(r"seed\s+0", text) and re.search(rf"numpy\s+{np.__version__}", text)
    assert ("was NOT reached" in text) == (not result.converged)
    assert not re.search(r"\bnan\b", text)


@pytest.mark.parametrize("result", KINDS, indirect=True)
def test_both_displays_give_the_verdict(result):
    shown = result._repr_html_()
    assert result.verdict in words(shown) and "<img" not in shown
    assert result.verdict in " ".join(repr(result).split())


def test_the_findings_are_the_fits(factors, selection, nothing):
    text = words(factors._repr_html_())
    share = factors.variance_shares().sel(group=GROUPS[0], part="shared")
    low, high = (f"{100 * share[x].item():.0f}" for x in ("lower", "upper"))
    assert re.search(rf"\$x_1\s+{share['estimate'].item():.0%} \({low}-{high}\)", text)
    contrast = factors.contrast(*GROUPS)
    start = contrast["window_start"][0].item()
    side = "higher" if contrast["estimate"].sel(time=start) > 0 else "lower"
    assert f"{side} at time {start:.4g}" in text

    assert f"Selected: {COVARIATES[0]}," in words(selection._repr_html_())
    assert "No covariate was selected" in words(nothing._repr_html_())


def test_the_checks_are_arvizs(factors, report):
    text = words(report(factors).read_text("utf-8"))
    assert f"{factors.diagnostics()['r_hat'].max():.3f}" in text
    assert f"is {factors.loo().elpd:,.1f} with standard error" in text


def test_a_report_of_a_few_draws_leaves_the_users_state_alone(noise, tmp_path):
    run = noise.run
    few = replace(run, draws={k: x[:1, :2] for k, x in run.draws.items()}, kept=run.kept[:2])
    data = replace(noise.data, groups=pd.Index(["日本"], name="group"))
    fit = replace(noise, data=data, run=replace(few, plan=replace(run.plan, chains=1)))
    with matplotlib.rc_context({"text.usetex": True}):
        before = matplotlib.rcParams.copy()
        text = words(fit.report(tmp_path / "report.html").read_text("utf-8"))
        assert matplotlib.rcParams == before and not pyplot.get_fignums()
    assert "only 2 draws" in text and "LOO needs 50 draws" in text


@pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="needs Chromium on PATH")
def test_a_browser_opens_reports_with_no_errors_or_requests(factors, selection, report):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        for result, labels in [(factors, [*GROUPS, VALUE]), (selection, COVARIATES)]:
            page, requests, errors = browser.new_page(offline=True), [], []
            page.on("request", lambda x, requests=requests: requests.append(x.url))
            page.on("console", lambda x, errors=errors: errors.append(x.text))
            page.on("pageerror", lambda x, errors=errors: errors.append(x.message))
            page.goto(report(result).as_uri())

            assert [url for url in requests if not url.startswith("data:")] == [page.url]
            assert errors == []
            images = page.eval_on_selector_all(
                "img", "all => all.map(x => [x.naturalWidth, x.src])"
            )
            assert len(images) >= 8 and all(width > 100 for width, _ in images)
            assert page.locator("b, i, script").count() == 0
            drawn = html.unescape("".join(b64decode(x.split(",")[1]).decode() for _, x in images))
            assert all(x in page.inner_text("body") and f">{x}<" in drawn for x in labels)
        browser.close()


@pytest.mark.parametrize("result", KINDS, indirect=True)
def test_no_cell_of_any_table_starts_a_formula(result):
    tables = result.tables()
    assert {"verdict"} < set(tables) <= set(NAMES)
    for table in tables.values():
        text = io.StringIO(to_csv(table).decode("utf-8-sig"))
        rows = list(csv.reader(text))
        assert len(rows) == len(table) + 1
        for cell in (cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))):
            assert float(cell) <= 0


def test_labels_get_an_apostrophe_and_numbers_do_not():
    labels = ["=1+1", "+a", "-b", "@c", "\t=d", "a;=e"]
    table = pd.DataFrame({"=h": labels, "kind": pd.Categorical(labels), "x": -1.5})
    read = pd.read_csv(io.BytesIO(to_csv(table)))
    expected = ["'=1+1", "'+a", "'-b", "'@c", "'\t=d", "a;=e"]
    assert read.to_dict("list") == {"'=h": expected, "kind": expected, "x": [-1.5] * 6}
    assert b'"a;=e"' in to_csv(table)
