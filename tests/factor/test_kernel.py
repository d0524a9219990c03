"""The Gibbs kernel against the NumPyro model."""

from functools import partial

import jax
import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpyro.infer import MCMC, NUTS, DiscreteHMCGibbs

from bmgffm.inference.factor import initial_state
from tests.factor.joint import UNOPTIMISED, Problem, geweke, stack, sweep

LIMIT = 4.0  # for the largest of about a hundred z-scores


@pytest.mark.parametrize(
    "problem",
    [Problem(), Problem(published=True), Problem("gaps"), Problem("irregular")],
    ids=["default", "published", "gaps", "irregular"],
)
def test_sweeps_keep_the_joint_distribution(problem):
    scores = geweke(problem)
    assert (scores.abs() < LIMIT).all(), scores.head()


def test_the_joint_distribution_test_sees_a_miscounted_curve():
    def miscount(data):
        return data._replace(cells=data.cells._replace(curves=data.cells.curves + 1))

    assert geweke(Problem(), sweeps=4, tamper=miscount).abs().max() > 2 * LIMIT


def test_the_kernel_agrees_with_numpyros_own_sampler():
    problem = Problem(sizes=(6, 6))
    view, draw = problem.view, partial(problem.draw, problem.view)
    quickly = partial(jax.jit, compiler_options=UNOPTIMISED)
    rng = np.random.default_rng(1)
    coefficients = rng.normal([0.5, -1.0, 1.5, 1.0], [0.7, 0.5, 0.2, 0.1], (12, 4))
    values = rng.normal(coefficients @ view[0][0].T, 0.6)

    def identified(sites):
        named = problem.statistics(view, draw(jax.random.key(0), sites | {"values": values}))
        names = ("counts", "variances", "mean", "residual", "fit")  # NUTS hardly mixes α
        return jax.numpy.concatenate([named[name] for name in names])

    @jax.jit  # or NumPyro's start compiles a thousand operations one by one
    def nuts():
        kernel = DiscreteHMCGibbs(NUTS(problem.model, max_tree_depth=7))
        mcmc = MCMC(kernel, num_warmup=200, num_samples=2000, progress_bar=False)
        mcmc.run(jax.random.key(2), view, values)
        return mcmc.get_samples()

    with jax.enable_x64(True):
        data = problem.data(values)
        states = [initial_state(data, np.random.default_rng(0), 0)]
        for seed in range(1300):
            states.append(sweep(seed, states[-1], data, 5))
        chains = nuts(), quickly(jax.vmap(problem.to_sites))(stack(states[101:]))
        theirs, ours = (np.asarray(quickly(jax.vmap(identified))(x)).T[:, None] for x in chains)

    error = np.hypot(array_stats.mcse(theirs), array_stats.mcse(ours))
    vagueness = error / ours.std(axis=(1, 2))
    assert np.median(vagueness) < 0.15 and vagueness.max() < 0.35  # or the comparison is empty
    assert (np.abs(theirs.mean(axis=(1, 2)) - ours.mean(axis=(1, 2))) < LIMIT * error).all()
