"""The chain driver and the verdict, on kernels whose output is known."""

import _thread
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from numpyro.infer import MCMC
from threadpoolctl import threadpool_info, threadpool_limits

from bmgffm import DataError
from bmgffm.inference import Kernel, Plan, driver, extend, sample
from bmgffm.inference.numpyro_kernel import GibbsKernel
from bmgffm.postprocess import diagnose, problems


def count(key, state, data, warmth):
    return {"sweep": state["sweep"] + data, "noise": jax.random.normal(key), "warmth": warmth}


COUNTER = Kernel(count, lambda state, data: state)


def start(rng, chain):
    return {"sweep": np.array(0), "noise": np.array(0.0), "warmth": np.array(0.0)}


def run(settled=lambda draws: True, progress=None, **plan):
    return sample(COUNTER, np.array(1), start, Plan(**plan), settled=settled, progress=progress)


def test_keeps_every_sweep_after_the_warm_up_in_float64():
    result = run(chains=3, warmup=7, draws=250)
    assert (result.draws["sweep"] == np.arange(8, 258)).all()
    assert (result.draws["warmth"] == 1).all()
    assert result.draws["noise"].dtype == np.float64
    assert jnp.zeros(1).dtype == jnp.float32


def test_draws_follow_the_seed_and_the_chain_but_not_the_chunks(monkeypatch):
    first = run(draws=300).draws["noise"]
    monkeypatch.setattr(driver, "CHUNK_SECONDS", 0)
    assert (extend(COUNTER, np.array(1), run(draws=123), 177).draws["noise"] == first).all()
    assert np.unique([first, run(draws=300, seed=1).draws["noise"]]).size == 2 * first.size


def test_an_open_run_stops_when_settled_or_at_its_cap():
    settled = run(lambda draws: draws["sweep"].max() > 1000)
    assert (settled.stop, settled.sweeps) == ("settled", 1100)
    capped = run(lambda draws: False, most=9000)
    assert (capped.stop, capped.sweeps) == ("cap", 9300)
    assert (capped.draws["sweep"] == capped.kept).all()
    assert set(np.diff(capped.kept)) == {capped.thin}
    assert capped.kept.size <= driver.MOST_KEPT
    assert capped.kept[0] > capped.sweeps / 8


def test_ragged_records_lose_only_their_zeros(monkeypatch):
    def record(state, data):
        return {"rows": (np.arange(9) == state["sweep"] // 50)[None, :, None] * 1.0}

    monkeypatch.setattr(driver, "CHUNK_SECONDS", 0)
    kernel, plan = Kernel(count, record, ragged=("rows",)), Plan(chains=1, warmup=0, draws=160)
    rows = sample(kernel, np.array(1), start, plan, settled=bool).draws["rows"]
    assert (rows[0, :, 0, :, 0] == np.eye(4)[np.arange(1, 161) // 50]).all()


def test_blas_has_one_thread_only_while_chains_run():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def settled(draws):
        run(draws=1)  # another run ends meanwhile
        return threads() == {1}

    with threadpool_limits(2, "blas"):
        assert run(settled, most=500).stop == "settled"
        assert threads() == {2}


def test_an_interrupt_keeps_the_draws_so_far():
    timer = threading.Timer(0.05, _thread.interrupt_main)

    def interrupt_soon(draws):
        if timer.ident is None:
            timer.start()
        return False

    result = run(interrupt_soon, least=20_000, most=10**9)
    assert result.stop == "interrupt"
    assert result.kept.size > 100
    assert (result.draws["sweep"] == result.kept).all()


def test_the_bar_shows_only_when_wanted(capsys):
    run(draws=5)
    assert not capsys.readouterr().err
    run(draws=5, progress=True)
    assert "Sampling" in capsys.readouterr().err


@pytest.mark.parametrize("bad", [{"chains": 0}, {"draws": 1.5}, {"warmup": -1}, {"seed": "a"}])
def test_bad_plans_are_named(bad):
    with pytest.raises(DataError, match=next(iter(bad))):
        Plan(**bad)


def test_numpyro_drives_a_kernel():
    mcmc = MCMC(GibbsKernel(COUNTER, 1, start), num_warmup=5, num_samples=20, progress_bar=False)
    with pytest.raises(RuntimeError, match="float64"):
        mcmc.run(jax.random.key(0))
    with jax.enable_x64(True):
        mcmc.run(jax.random.key(0))
        draws = jax.device_get(mcmc.get_samples())
    assert (draws["sweep"] == np.arange(6, 26)).all()
    assert np.unique(draws["noise"]).size == 20


def test_the_verdict_names_what_has_not_mixed():
    noise = np.random.default_rng(0).standard_normal((4, 500))
    chain = np.arange(4)[:, None]
    variables = {
        "good": noise,
        "flat": 0 * noise,
        "apart": noise + chain,
        "count": chain // 3 + 0 * noise,
    }
    draws = xr.Dataset({name: (("chain", "draw"), x) for name, x in variables.items()})
    assert not list(problems(draws[["good", "flat"]]))
    assert diagnose(draws).r_hat["flat"] == 1
    assert all("apart" in problem for problem in list(problems(draws[["apart"]])))
    assert "ESS of good" in next(problems(draws[["good"]].isel(draw=slice(50))))
    assert list(problems(draws[["count"]], counts=["count"])) == [
        "the chains disagree on count, by 0.75 in probability"
    ]
