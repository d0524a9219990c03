"""Single updates and random draws against exact distributions."""

import jax
import numpy as np
import pytest
from scipy import integrate, stats

from bmgffm.inference.factor import cusp, initial_state
from bmgffm.inference.factor.columns import draw_xi
from bmgffm.inference.factor.likelihood import Whitened
from bmgffm.inference.random import SPLITMIX, chi_square, normals, uniforms
from bmgffm.models.cusp import CuspPrior
from tests.factor.joint import Problem

DRAWS = 20_000
PRIOR = CuspPrior(spike=0.05)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def state():
    data = Problem(published=True).data(np.zeros((12, 7)))
    labels = np.tile([2, 0, 3, 2, 2], (3, 1))
    start = initial_state(data, np.random.default_rng(0), 0)
    return start._replace(labels=labels, active=labels > np.arange(5))


def many(function):
    keys = jax.random.split(jax.random.key(0, impl=SPLITMIX), DRAWS)
    return np.asarray(jax.jit(jax.vmap(function))(keys))


def assert_mean(draws, expected):
    error = draws.std(axis=0) / np.sqrt(len(draws))
    assert (np.abs(draws.mean(axis=0) - expected) <= 4.5 * error + 1e-4).all()


def assert_distribution(draws, distribution):
    assert stats.kstest(draws, distribution.cdf).pvalue > 1e-3


def test_keys_give_independent_uniforms_and_normals():
    def draw(key):
        keys = [key, *jax.random.split(key), *(jax.random.fold_in(key, i) for i in range(2))]
        return jax.numpy.concatenate([uniforms(one, (3,))[0] for one in keys])

    draws = many(draw)
    assert_distribution(draws.ravel(), stats.uniform)
    assert np.abs(np.corrcoef(draws.T) - np.eye(15)).max() < 4.5 / np.sqrt(DRAWS)
    assert_distribution(many(lambda key: normals(key, ())[0]), stats.norm)


def test_chi_square():
    dofs = np.array([0.0, 0.5, 1.0, 7.0, 5000.0])
    draws = many(lambda key: chi_square(key, dofs))
    assert not draws[:, 0].any()
    for column, dof in zip(draws.T[1:], dofs[1:], strict=True):
        assert_distribution(column, stats.chi2(dof))


def test_signs(state):
    xi = state.loadings / state.gamma[..., None]
    assert_mean(many(lambda key: cusp.update_signs(key, state, np.ones(4)).signs), np.tanh(xi))


def test_xi_of_a_column_without_data_is_its_prior():
    white = Whitened(np.zeros((1, 1, 2, 2)), np.zeros((1, 1, 2, 1)))
    ones, signs = np.ones((1, 2)), np.array([[1.0, -1.0]])
    lane = jax.numpy.zeros(1, int)
    draws = many(lambda key: draw_xi(key, white, ones, ones, signs, np.ones((1, 1)), lane, 1))
    assert_distribution((draws - signs).ravel(), stats.norm)


def test_gamma(state):
    def chain(key):
        def step(i, s):
            return cusp.update_gamma(jax.random.fold_in(key, i), s, np.ones(4), PRIOR)

        return jax.lax.fori_loop(0, 8, step, state).gamma[0, 0]

    column, signs = state.loadings[0, 0], state.signs[0, 0]

    def density(gamma):
        return (
            stats.t.pdf(gamma, 10, scale=5**0.5)
            * stats.norm.pdf(column, gamma * signs, gamma).prod()
        )

    mean = integrate.quad(lambda g: g * density(g), 0, 30)[0] / integrate.quad(density, 0, 30)[0]
    assert_mean(many(chain), mean)


def test_labels(state):
    sticks = np.r_[-np.expm1(state.log_rest[0]), 1.0]
    weights = sticks * np.r_[1.0, np.cumprod(1 - sticks[:-1])]
    scales = np.sqrt(5 * np.where(np.arange(5) > np.arange(5)[:, None], 1.0, PRIOR.spike))
    chances = weights * stats.t.pdf(state.gamma[0, :, None], 10, scale=scales)
    labels = many(lambda key: cusp.update_labels(key, state, PRIOR).labels[0])
    assert_mean(np.eye(5)[labels], chances / chances.sum(axis=1, keepdims=True))


def test_sticks(state):
    sticks = -np.expm1(many(lambda key: cusp.update_sticks(key, state).log_rest[0]))
    for h, draws in enumerate(sticks.T):
        at, beyond = np.sum(state.labels[0] == h), np.sum(state.labels[0] > h)
        assert_distribution(draws, stats.beta(1 + at, state.concentration[0] + beyond))


def test_concentration(state):
    draws = many(lambda key: cusp.update_concentration(key, state).concentration[0])
    assert_distribution(draws, stats.gamma(2 + 4, scale=1 / (1 - state.log_rest[0].sum())))
