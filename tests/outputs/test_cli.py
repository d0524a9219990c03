import os
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

import bmgffm
from bmgffm import cli
from bmgffm.reports.folder import Folder
from bmgffm.results.base import Result
from tests.outputs.saved import make

SAVED = ["report", str(make.HERE / "penalized-v1.nc"), "--no-cache"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make.regression().to_csv("table.csv", index=False)


@pytest.fixture
def quick_reports(monkeypatch):
    monkeypatch.setattr(Result, "report", lambda _, path: path.write_text("a report"))


def select(*options, table="table.csv"):
    return cli.main(["select", table, "--response=+y", "--penalty=mcp", "--no-cache", *options])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_out_receives_the_fit_the_report_and_the_tables(tmp_path, capsys):
    assert select("--out=new/out") == 0
    fit, files = bmgffm.load("new/out/fit.nc"), contents(tmp_path / "new/out")
    assert set(files) == {"fit.nc", "report.html", *(f"{name}.csv" for name in fit.tables())}
    assert capsys.readouterr().out == f"{fit}\n"
    table = pd.read_csv("new/out/selected.csv")
    assert list(table["covariate"][table["selected"]]) == [f"'{make.COVARIATES[0]}"]


def test_results_are_replaced_only_when_asked(tmp_path, capsys, quick_reports):
    (out := tmp_path / "out").mkdir()
    (out / "notes.txt").write_text("mine")
    assert cli.main([*SAVED, "--out=out"]) == 0
    before = contents(out)
    assert select("--out=out", table="never-read.csv") == cli.BAD_INPUT
    assert "--overwrite" in capsys.readouterr().err and contents(out) == before
    assert select("--out=out", "--overwrite", "--linear") == 0
    assert bmgffm.load(out / "fit.nc").settings["linear"] and contents(out)["notes.txt"] == b"mine"


def test_the_input_is_never_replaced(capsys):
    os.rename("table.csv", "effects.csv")
    assert select("--out=.", "--overwrite", table="effects.csv") == cli.BAD_INPUT
    assert "could replace 'effects.csv'" in capsys.readouterr().err


def test_two_runs_into_one_folder_keep_both_results(tmp_path, penalized, nothing, quick_reports):
    first, second = (Folder(tmp_path / "out", overwrite=False) for _ in range(2))
    folders = first.write(penalized), second.write(nothing)
    assert [bmgffm.load(x / "fit.nc").selected for x in folders] == [penalized.selected, []]


@pytest.mark.parametrize(
    ("options", "code", "why"),
    [
        (["--time=tme"], cli.BAD_INPUT, "no column 'tme'"),
        (["--draws=5"], cli.BAD_INPUT, "--draws does not go with --penalty"),
        (["--out=table.csv"], cli.BAD_INPUT, "is a file"),
        (["--out=table.csv/out"], cli.NOT_WRITTEN, "Could not write"),
    ],
)
def test_a_failure_is_one_line_and_an_exit_code(options, code, why, capsys):
    assert select(*options) == code
    out, err = capsys.readouterr()
    assert why in err and err.count("\n") == 1 and not out


def test_a_failed_write_still_prints_the_findings(monkeypatch, capsys):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert cli.main([*SAVED, "--out=out"]) == cli.NOT_WRITTEN
    out, err = capsys.readouterr()
    assert "Selected:" in out and "No space left" in err and not os.listdir("out")


def test_an_interrupt_keeps_the_draws_in_out_or_in_the_checkpoint(
    factors, monkeypatch, capsys, quick_reports
):
    partial = replace(factors, run=replace(factors.run, stop="interrupt"))
    monkeypatch.setattr("bmgffm.factors.fit_factors", lambda *_, **__: partial)
    demo = ["demo", "--no-cache", "--out=out"]
    assert cli.main([*demo, "--checkpoint=run.nc"]) == cli.INTERRUPTED
    assert "The same command goes on" in capsys.readouterr().err and not os.listdir("out")
    assert cli.main(demo) == cli.INTERRUPTED
    assert "interrupted" in bmgffm.load("out/fit.nc").verdict


def python(code, pytestconfig, **variables):
    env = {name: x for name, x in os.environ.items() if not name.startswith("JAX_")}
    env |= {"PYTHONPATH": str(pytestconfig.rootpath), **variables}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_help_imports_no_heavy_library(pytestconfig):
    code = (
        "import atexit, sys, bmgffm.cli\n"
        "atexit.register(lambda: print({'jax', 'matplotlib', 'pandas'} & set(sys.modules)))\n"
        "bmgffm.cli.main(['factors', '--help'])"
    )
    shown = python(code, pytestconfig)
    assert "--out DIR" in shown and "Exit codes" in shown and shown.endswith("set()\n")


def test_only_the_command_line_keeps_compiled_code(tmp_path, pytestconfig):
    code = (
        "import jax, pathlib, bmgffm.cli, bmgffm.factors\n"
        "def kept():\n"
        "    jax.jit(lambda x: x * 2)(1.0)\n"
        "    print('kept', any(pathlib.Path().rglob('jit_*')))\n"
        f"bmgffm.cli.main({SAVED}); kept()\n"
        f"bmgffm.cli.main({SAVED[:-1]}); kept()"
    )
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path))
    shown = python(code, pytestconfig, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0", **homes)
    assert [x for x in shown.splitlines() if x.startswith("kept")] == ["kept False", "kept True"]
