"""RSP and the spectra against brute force."""

from itertools import permutations, product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ortho_group

from bmgffm.postprocess import align, signed_permutations, spectrum, varimax
from bmgffm.postprocess.spectra import quadrature_root

seeded = settings(derandomize=True, max_examples=25, deadline=None, database=None)


@seeded
@given(st.integers(0, 999), st.integers(1, 4))
def test_no_signs_and_permutation_come_closer(seed, factors):
    draw, reference = np.random.default_rng(seed).standard_normal((2, 6, factors))
    best = min(
        np.sum((draw[:, order] * signs - reference) ** 2)
        for order in map(list, permutations(range(factors)))
        for signs in product([-1, 1], repeat=factors)
    )
    found = draw @ signed_permutations(draw[None], reference)[0]
    assert np.isclose(np.sum((found - reference) ** 2), best)


def test_no_rotation_has_a_higher_varimax_criterion():
    draw = np.random.default_rng(0).standard_normal((1, 12, 2))
    angles = np.linspace(0, np.pi / 2, 2000)
    turns = np.array([[np.cos(angles), -np.sin(angles)], [np.sin(angles), np.cos(angles)]]).T
    best = np.var((draw @ turns) ** 2, axis=1).sum(-1).max()
    assert np.isclose(np.var((draw @ varimax(draw)) ** 2, axis=1).sum(), best)


@seeded
@given(st.integers(0, 999), st.integers(2, 5))
def test_alignment_undoes_any_rotation(seed, factors):
    rng = np.random.default_rng(seed)
    truth = np.kron(np.diag(np.arange(factors, 0, -1) + 2.0), np.ones((4, 1)))
    noisy = truth + 0.05 * rng.standard_normal((30, *truth.shape))
    draws = noisy @ ortho_group.rvs(factors, 30, random_state=rng)
    aligned = draws @ align(draws)
    assert np.allclose(aligned @ aligned.mT, draws @ draws.mT)
    assert np.abs(aligned - truth).max() < 0.3


def test_the_spectrum_is_orthonormal_on_an_uneven_grid():
    times = np.linspace(0, 1, 400) ** 3
    design = np.sqrt(2) * np.sin(np.pi * np.outer(times, [1, 2, 3]))
    loadings = ortho_group.rvs(2, 5, random_state=0) @ np.array([[0, -2.0, 0], [1, 0, 0]])
    covariance = np.mean(loadings.mT @ loadings, axis=0)
    found = spectrum(covariance, loadings, quadrature_root(design, times), design, 0.01)
    assert np.allclose(found.values, [4, 1], atol=1e-3)
    assert np.allclose(np.abs(found.functions), [[0, 1, 0], [1, 0, 0]], atol=1e-3)
    assert np.allclose(found.function_draws, found.functions)
    assert np.allclose(found.value_draws, found.values)
