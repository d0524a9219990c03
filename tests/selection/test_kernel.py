"""The kernel samples exactly the posterior of the NumPyro model."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpyro.infer import Predictive
from scipy.special import betaln, softmax
from scipy.stats import multivariate_normal, multivariate_t

from bmgffm.covariates.surfaces import COLUMNS, block
from bmgffm.inference.selection import State, start
from bmgffm.inference.selection.blocks import gram
from bmgffm.inference.selection.chain import given_neighbours
from bmgffm.inference.selection.errors import Errors, curve_log_likelihood, own_errors, whitening
from bmgffm.inference.selection.kernel import step
from bmgffm.inference.selection.layout import row_slots
from bmgffm.inference.selection.moves import Effects, residual_of, update_pair, update_singles
from bmgffm.inference.selection.shared import SharedErrors
from bmgffm.models.concurrent import NONLINEAR_SHARE, SHARES, concurrent_model
from bmgffm.models.rhythm import rhythm_filter
from bmgffm.models.serial import LAGS, REACH, SHARE, SerialNormal, filters
from tests.selection.problems import (
    dense_covariance,
    filter_matrix,
    pack_tightly,
    problem,
    some_errors,
)

COUNTS = [1, 3, 5, 9, 10]
SUBJECTS, LINK = np.array([0, 1, 1, 2, 2]), np.array([0, 0, 0.8, 0, 0.8])
SHARED = {"subject": SUBJECTS, "link": LINK, "subject_link": np.array([0, 0.6, 0.6])}
REPLICATES, SWEEPS = 1000, 3
LIMIT = 4.0  # standard errors
QUICK, ONCE = ({"xla_backend_optimization_level": level} for level in (1, 0))


@pytest.fixture(scope="module", autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def statistics(state, data):
    """Bounded functions of the parameters, and of them together with the response."""
    effects, errors, subjects, drift = state
    included = effects.included[1:4] * 1.0
    shared = subjects and subjects.scores, drift and drift.scores
    residual = own_errors(residual_of(effects, data), *shared, data)
    fit = curve_log_likelihood(errors, residual, data)[: len(COUNTS)]
    smooth = jnp.linalg.inv(errors.precision)
    sizes = jnp.sum(effects.coefficients[:4] ** 2, axis=1)
    positive = jnp.array(
        [*errors.noise[:2], *errors.spread[2:5], *jnp.diag(smooth)[:2], errors.mixing[0], *sizes]
    )
    if subjects:
        between, scores = jnp.diag(jnp.linalg.inv(subjects.precision))[:2], subjects.scores[:3]
        positive = jnp.array([*positive, *between, subjects.mixing[0], *scores[:, 0] ** 2])
        fit = jnp.append(fit, 20 * scores[:, 0] * effects.coefficients[0, 0])
    if drift:
        along, scores = jnp.diag(jnp.linalg.inv(drift.precision))[:2], drift.scores[: len(COUNTS)]
        positive = jnp.array([*positive, *along, drift.mixing[0], *scores[:, 0] ** 2])
        pairs = scores[1:] * scores[:-1], scores * subjects.scores[SUBJECTS]
        pairs += (subjects.scores[:2] * subjects.scores[1:3],)
        fit = jnp.concatenate([fit, *(20 * jnp.sign(x).mean(axis=1) for x in pairs)])
    return jnp.concatenate(
        [
            included,
            jnp.array([included[0] * included[1], included.sum(), included.max()]),
            included * (effects.slab[1:4] // SHARES),
            included * (effects.slab[1:4] % SHARES == 0),
            jnp.array([effects.slab[0], errors.serial, jnp.log(errors.dof)]),
            positive / (1 + positive),
            jnp.tanh(effects.coefficients[:4, 0] * data.response[0]),
            jnp.tanh(jnp.append(fit / 20, errors.noise[0] * errors.spread[4])),
        ]
    )


@pytest.fixture(scope="module", params=[{}, SHARED], ids=["own", "shared"])
def geweke(float64, request):
    """Draw everything from the model, sweep, and see whether any statistic has moved."""
    data, prior = problem(COUNTS)
    data = data._replace(**request.param)
    packed = pack_tightly(data, prior)
    draw = Predictive(concurrent_model, num_samples=REPLICATES)
    joint = jax.jit(lambda key: draw(key, data, prior, observed=False), compiler_options=ONCE)

    def replicate(packed, key, draw):
        def blocks(mean, covariates):
            joined = jnp.concatenate([jnp.asarray(mean)[None], covariates])
            return jnp.concatenate([joined, jnp.zeros_like(joined[:1])])

        effects = Effects(
            blocks(True, draw["included"] == 1),
            blocks(draw["mean_slab"], draw["slab"]),
            blocks(draw["mean_coefficients"], draw["coefficients"]),
            jnp.array([1.0, 0.3, 0.6, 0.4, 1.0]),
        )
        spread = jnp.ones(packed.curve_rows.size).at[: len(COUNTS)].set(draw["spread"])
        errors = Errors(*(draw[name] for name in Errors._fields[:-1]), spread)
        own = packed._replace(
            response=packed.response.at[row_slots(data.curve)].set(draw["response"])
        )

        def shared(kind, padding):
            scores, *rest = (draw[f"{kind}_{name}"] for name in SharedErrors._fields)
            return SharedErrors(jnp.pad(scores, [(0, padding), (0, 0)]), *rest)

        subjects = drift = None
        if data.subject is not None:
            subjects, drift = shared("subject", 1), shared("drift", 3)

        def sweep(done, state):
            return step(jax.random.fold_in(key, done), state, own, 1.0)

        first = State(effects, errors, subjects, drift)
        return statistics(lax.fori_loop(0, SWEEPS, sweep, first), own) - statistics(first, own)

    inputs = jax.random.split(jax.random.key(1), REPLICATES), joint(jax.random.key(0))
    run = jax.jit(lambda p, x: lax.map(lambda a: replicate(p, *a), x), compiler_options=QUICK)

    def scores(planted=False):
        wrong = {"excluded": np.float64(2.5)} if data.link is None else {"link": 0.9 * packed.link}
        change = np.asarray(run(packed._replace(**wrong) if planted else packed, inputs))
        change = change[:, change.any(axis=0)]
        assert change.shape[1] > 30  # the sweep moves nearly every statistic
        return change.mean(axis=0) / change.std(axis=0) * np.sqrt(REPLICATES)

    return scores


def test_sweeps_keep_the_joint_distribution(geweke):
    assert np.abs(geweke()).max() < LIMIT


def test_the_joint_distribution_test_finds_a_planted_error(geweke):
    assert np.abs(geweke(planted=True)).max() > LIMIT


def test_inclusion_equals_exact_enumeration():
    data, prior = problem(COUNTS, seed=1)
    slabs = [4 * SHARES, 4 * SHARES + 1, 6 * SHARES, 6 * SHARES + 1, 6 * SHARES + 2]
    weights = prior.slab_weights * np.isin(np.arange(NONLINEAR_SHARE.size), slabs)
    prior = prior._replace(
        slab_weights=weights / weights.sum(axis=1, keepdims=True),
        mean_weights=1.0 * (np.arange(NONLINEAR_SHARE.size) == slabs[0]),
    )
    data = data._replace(response=0.5 * data.response + 0.45 * data.features[0, 0])
    packed = pack_tightly(data, prior)
    errors = some_errors(packed)

    def prior_covariance(columns, sd):
        return columns.T * sd**2 @ columns

    base = dense_covariance(data, errors) + prior_covariance(
        data.mean_basis, prior.mean_sd[slabs[0]]
    )
    columns = [block(features, data.time_basis) for features in data.features]
    models = np.array(list(product(*[[-1, *np.flatnonzero(w)] for w in prior.slab_weights])))
    log_weights = []
    for model in models:
        (inside,) = np.nonzero(model >= 0)
        parts = (prior_covariance(columns[j], prior.slab_sd[model[j]]) for j in inside)
        log_weights.append(
            multivariate_normal(cov=sum(parts, base)).logpdf(data.response)
            + np.log(prior.slab_weights[inside, model[inside]]).sum()
            + betaln(1 + inside.size, prior.excluded + 3 - inside.size)
        )

    def summaries(model):
        inside = model >= 0
        nonlinear = inside & (NONLINEAR_SHARE[model] > 0)
        return np.column_stack([inside, nonlinear, inside[:, 0] & inside[:, 1]])

    exact = softmax(log_weights) @ summaries(models)
    assert np.all((exact[:3] > 0.1) & (exact[:3] < 0.9))

    def chain(effects, packed):
        white = whitening(errors, packed)

        def sweep(carry, keys):
            carry = update_pair(
                keys[0], *update_singles(keys[1], *carry, white, packed, False), white, packed
            )
            return carry, jnp.where(carry[0].included, carry[0].slab, -1)[1:4]

        keys = jax.random.split(jax.random.key(0), (6000, 2))
        return lax.scan(sweep, (effects, residual_of(effects, packed)), keys)[1]

    effects = start(packed, np.random.default_rng(0), 0).effects
    effects = effects._replace(slab=np.full(5, slabs[0]), attention=np.full(5, 0.4))
    sampled = summaries(np.asarray(jax.jit(chain, compiler_options=QUICK)(effects, packed)))
    np.testing.assert_allclose(sampled.mean(axis=0), exact, atol=0.025)


def test_gram_and_likelihood_equal_the_dense_formulas_across_tiles():
    data, prior = problem([1, 300, 7, 8, 290, 17])
    eight_lags = rhythm_filter(0.5 * np.cos(np.arange(8)), data.curve, np.arange(data.curve.size))
    data = data._replace(filters=np.tile(eight_lags, (SHARE.size, 1, 1)).astype(np.float32))
    packed = pack_tightly(data, prior)
    errors = some_errors(packed)
    assert packed.tiles == 11

    @jax.jit
    def compute(errors, packed):
        own = gram(jnp.array([0, 2]), packed.response, whitening(errors, packed), packed)
        return *own, curve_log_likelihood(errors, packed.response, packed)

    precision, linear, likelihood = compute(errors, packed)
    covariance = dense_covariance(data, errors)
    columns = np.vstack([data.mean_basis, block(data.features[1], data.time_basis)])
    solved = np.linalg.solve(covariance, columns.T)
    assert precision.shape == (2 * COLUMNS, 2 * COLUMNS)
    np.testing.assert_allclose(precision, columns @ solved, atol=1e-7)
    np.testing.assert_allclose(linear, data.response @ solved, atol=1e-7)
    for i in range(6):
        own = data.curve == i
        student = multivariate_t(shape=covariance[np.ix_(own, own)] / errors.spread[i], df=5)
        assert likelihood[i] == pytest.approx(student.logpdf(data.response[own]))


def correlation_along(link):
    root = np.linalg.solve(np.eye(link.size) - np.diag(link[1:], -1), np.diag(1 - link**2) ** 0.5)
    return root @ root.T


@pytest.mark.parametrize("shared", [{"subject": SUBJECTS}, {"link": np.r_[0, [0.7] * 4]}, SHARED])
def test_gram_integrates_out_the_shared_errors(shared):
    data, prior = problem(COUNTS)
    data = data._replace(**shared)
    packed = pack_tightly(data, prior)
    errors = some_errors(packed)
    covariance, precisions = dense_covariance(data, errors), [None, None]
    subject, link = data.subject, data.link
    between = correlation_along(shared.get("subject_link", np.zeros(3)))
    along = (
        None if subject is None else between[np.ix_(subject, subject)],
        None if link is None else correlation_along(link),
    )
    for k, correlation in enumerate(along):
        if correlation is not None:
            precisions[k] = some_errors(packed, seed=k + 1).precision
            smooth = data.error_basis @ np.linalg.solve(precisions[k], data.error_basis.T)
            covariance += smooth * correlation[np.ix_(data.curve, data.curve)]
    precision, linear = jax.jit(
        lambda p: gram(jnp.array([0]), p.response, whitening(errors, p, *precisions), p),
        compiler_options=QUICK,
    )(packed)
    solved = np.linalg.solve(covariance, data.mean_basis.T)
    np.testing.assert_allclose(precision, data.mean_basis @ solved, atol=1e-7)
    np.testing.assert_allclose(linear, data.response @ solved, atol=1e-7)


def test_a_drift_given_its_neighbours_equals_the_dense_formula():
    link, scores = np.array([0, 0.8, 0.6, 0, 0.5]), np.arange(10.0).reshape(5, 2)
    precision = np.linalg.inv(correlation_along(link))
    variance = 1 / np.diag(precision)[:, None]
    mean, share = given_neighbours(scores, link)
    np.testing.assert_allclose(share, variance)
    np.testing.assert_allclose(mean, scores - variance * (precision @ scores), atol=1e-12)


@pytest.mark.parametrize("choice", [0, 5, SHARE.size - 1])
def test_serial_noise_is_exact_for_short_curves(choice):
    time, curve = np.array([0.0, 0.02, 0.02, 0.1, 0.15, 0.0, 1.0]), np.repeat([0, 1], [LAGS + 1, 2])
    correlation = SHARE[choice] * np.exp(-np.abs(time - time[:, None]) / REACH)
    correlation = correlation * (curve == curve[:, None]) + (1 - SHARE[choice]) * np.eye(7)
    weights = filters(curve, time)[choice].astype(float)
    matrix = filter_matrix(weights)
    np.testing.assert_allclose(matrix @ correlation @ matrix.T, np.eye(7), atol=1e-5)
    density = SerialNormal(np.zeros(7), weights).log_prob(time)
    assert density == pytest.approx(multivariate_normal(cov=correlation).logpdf(time), abs=1e-3)
