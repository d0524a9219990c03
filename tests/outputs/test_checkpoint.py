import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from bmgffm import DataError, storage
from bmgffm.inference import checkpoint, driver
from tests.outputs.walk import PLAN, walk


def assert_same_run(a, b):
    assert (a.sweeps, a.thin, a.stop) == (b.sweeps, b.thin, b.stop)
    np.testing.assert_array_equal(a.kept, b.kept)
    np.testing.assert_array_equal(a.draws["x"], b.draws["x"])


def held(path):
    return storage.read(path, "checkpoint")[1]


def fail_after(monkeypatch, sweep, error):
    """Raise `error` in the first chunk that starts after `sweep`. Returns each chunk's start."""
    real, starts = driver._Runner._chunk, []

    def chunk(self, run, *rest):
        starts.append(run.sweeps)
        if run.sweeps > sweep:
            raise error
        return real(self, run, *rest)

    monkeypatch.setattr(driver._Runner, "_chunk", chunk)
    return starts


def test_a_killed_process_resumes_to_the_same_draws(tmp_path, monkeypatch, pytestconfig):
    path, unbroken = tmp_path / "run.nc", walk()
    command = [sys.executable, "-m", "tests.outputs.walk", path]
    assert subprocess.run(command, cwd=pytestconfig.rootpath).returncode == -signal.SIGKILL
    reached = held(path).sweeps
    assert PLAN.warmup + PLAN.least < reached < unbroken.sweeps and unbroken.thin > 1

    starts = fail_after(monkeypatch, np.inf, None)
    assert_same_run(walk(path), unbroken)
    assert min(starts) == reached


@pytest.mark.parametrize(("draws", "sweep"), [(400, 0), (400, 200), (None, 600), (None, 2500)])
def test_a_crash_at_any_point_resumes_to_the_same_draws(draws, sweep, tmp_path, monkeypatch):
    path, plan = tmp_path / "run.nc", replace(PLAN, draws=draws)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "SECONDS", 0)
        fail_after(patch, sweep, MemoryError)
        with pytest.raises(MemoryError):
            walk(path, plan)
    assert held(path).sweeps > sweep
    assert_same_run(walk(path, plan), walk(plan=plan))


def test_an_interrupt_is_kept_at_once(tmp_path, monkeypatch):
    path = tmp_path / "run.nc"
    with monkeypatch.context() as patch:
        fail_after(patch, 150, KeyboardInterrupt)
        partial = walk(path)
    assert partial.stop == "interrupt" and held(path).sweeps == partial.sweeps
    assert_same_run(walk(path), walk())


def test_a_finished_run_is_not_sampled_again(tmp_path, monkeypatch):
    def settled(draws):
        return draws["x"].shape[1] > 500

    first = walk(tmp_path / "run.nc", settled=settled)
    fail_after(monkeypatch, -1, AssertionError)
    assert first.stop == "settled"
    assert_same_run(walk(tmp_path / "run.nc", settled=settled), first)


@pytest.mark.parametrize(
    ("change", "why"),
    [({"plan": replace(PLAN, seed=6)}, "has seed=5, not 6"), ({"step": 1.000001}, "other data")],
)
def test_another_runs_checkpoint_is_refused_and_kept(change, why, tmp_path):
    path = tmp_path / "run.nc"
    walk(path, settled=lambda _: True)
    before = path.read_bytes()
    with pytest.raises(DataError, match=why):
        walk(path, **change)
    assert path.read_bytes() == before


def test_an_unrelated_file_is_not_overwritten(tmp_path):
    (path := tmp_path / "data.csv").write_text("id,time,value\n")
    with pytest.raises(DataError, match="not a checkpoint"):
        walk(path)
    assert path.read_text() == "id,time,value\n"
