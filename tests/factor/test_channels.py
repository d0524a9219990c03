"""Many channels in one call, on threads and on a Dask cluster."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import bmgffm
from bmgffm import channels
from bmgffm.inference import driver

SHORT = {"group": "group", "chains": 1, "draws": 100}
ONE, TWO = (bmgffm.simulate((60, 60), n, 0, snr=5.0, seed=n)[0] for n in (1, 2))
TABLE = ONE.rename(columns={"value": "FZ"}).assign(flat=1.0, CZ=TWO["value"], site="north")


@pytest.fixture(scope="module")
def fits():
    return bmgffm.fit_channels(TABLE, **SHORT)


def test_each_channel_gets_its_own_fit_and_a_bad_one_loses_no_other(fits):
    table = fits.table()
    assert table.index.tolist() == ["FZ", "flat", "CZ"]
    assert table["shared"].dropna().tolist() == [1, 2]
    assert "Nothing varies" in table.loc["flat", "problem"]
    assert not fits.converged
    assert "NOT CONVERGED: 'FZ', 'CZ'. FAILED: 'flat'" in str(fits)
    with pytest.raises(bmgffm.DataError, match="Nothing varies"):
        fits["flat"]

    compiled = driver._sweeps._cache_size()
    alone = bmgffm.fit_factors(TABLE, value="CZ", **SHORT)
    assert driver._sweeps._cache_size() == compiled
    assert fits["CZ"].means().equals(alone.means())


def test_every_chain_runs_on_the_device_that_the_caller_chose(fits, monkeypatch):
    seen, sweeps = set(), driver._sweeps

    def watched(*arguments):
        seen.add(jax.config.jax_default_device)
        with jax.default_device(None):  # or it compiles again
            return sweeps(*arguments)

    monkeypatch.setattr(driver, "_sweeps", watched)
    with jax.default_device(jax.devices()[0]):
        bmgffm.fit_channels(TABLE, values=["FZ"], **SHORT)
    assert seen == {jax.devices()[0]}


def test_a_dask_cluster_gives_the_same_table(fits):
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None) as client:
        spread = bmgffm.fit_channels(TABLE, executor=client.get_executor(), **SHORT)
    pd.testing.assert_frame_equal(spread.table(), fits.table())


def test_a_worker_that_fails_costs_only_its_channel(fits):
    class Flaky(ThreadPoolExecutor):
        def submit(self, call, table, **options):
            return (
                super().submit(np.empty, -1)
                if "FZ" in table
                else super().submit(fits.fits.get, "CZ")
            )

    with Flaky() as executor:
        partly = bmgffm.fit_channels(TABLE, values=["FZ", "CZ"], executor=executor, **SHORT)
    assert list(partly.fits) == ["CZ"]
    assert partly.errors["FZ"].startswith("ValueError")


def test_an_interrupt_stops_the_running_fits_and_keeps_the_finished(fits, monkeypatch):
    def fit(table, value, **options):
        if value == "CZ":
            threading.Timer(
                0.5, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]
            ).start()
            return bmgffm.fit_factors(table, value=value, **options | {"draws": 10**9})
        return fits[value]

    monkeypatch.setattr(channels, "fit_factors", fit)
    partly = bmgffm.fit_channels(TABLE, values=["FZ", "CZ"], **SHORT)
    assert (list(partly.fits), partly.errors) == (["FZ"], {"CZ": "Interrupted."})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"values": ["FZ", "Cz2"]}, "'CZ'"),
        ({"values": ["flat"]}, "No channel can be fitted"),
        ({"sed": 1}, "takes no 'sed'"),
        ({"chains": 0}, "chains"),
    ],
)
def test_bad_calls_name_their_cause(options, cause):
    with pytest.raises(bmgffm.DataError, match=cause):
        bmgffm.fit_channels(TABLE, **SHORT | options)
