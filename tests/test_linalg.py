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


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 7, 7), (4, 48, 48)])
def test_the_looped_factor_reads_one_triangle_and_flags_indefinite_matrices(shape, monkeypatch):
    monkeypatch.setattr(linalg, "RECENT_JAX", True)
    root = np.tril(np.random.default_rng(0).uniform(0.1, 0.2, shape)) + np.eye(shape[-1])
    lower = np.tril(root @ root.mT)
    with jax.enable_x64(True):
        found = np.asarray(linalg.cholesky(lower))
        lower[..., -1, -1] = -1
        assert np.isnan(linalg.log_det(linalg.cholesky(lower))).all()
    np.testing.assert_allclose(found, root, atol=1e-12)
