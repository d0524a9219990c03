"""Stacks of matrices give the same results whole or in pieces, from many threads at once."""

from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

from bmgffm.inference import linalg


@pytest.mark.parametrize("batch", [(), (13,), (2, 9)])
def test_large_stacks_agree_with_numpy(batch):
    rows = np.random.default_rng(0).standard_normal((*batch, 70, 50))
    cross = rows.mT @ rows

    @jax.jit
    def routines(rows, cross):
        root = linalg.cholesky(cross)
        inverse = linalg.solve_upper(root, linalg.solve_lower(root, rows.mT))
        return root, inverse, abs(linalg.triangle(rows)), linalg.eigh(cross)[0]

    def call(_):
        with jax.enable_x64(True):
            return jax.device_get(routines(rows, cross))

    with ThreadPoolExecutor(8) as threads:
        *_, found = threads.map(call, range(64))
    root = np.linalg.cholesky(cross)
    expected = root, np.linalg.solve(cross, rows.mT), abs(root.mT), np.linalg.eigvalsh(cross)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
