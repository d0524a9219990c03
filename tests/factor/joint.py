"""Small problems drawn from the NumPyro model, and the bridge between its sites and the kernel."""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from operator import itemgetter
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpyro import handlers

from bmgffm import bases
from bmgffm.curves.records import Curves
from bmgffm.curves.space import Space
from bmgffm.inference.driver import COMPILER_OPTIONS
from bmgffm.inference.factor import cells, factor_data, factor_step, initial_state
from bmgffm.inference.random import SPLITMIX
from bmgffm.models.cusp import CuspPrior
from bmgffm.models.factor import factor_model, factor_prior, loading_decay, signal_covariance


@dataclass(frozen=True)
class Problem:
    """`layout` is "dense", "gaps" or "irregular". The prior is narrowed to keep moments finite."""

    layout: str = "dense"
    published: bool = False
    sizes: tuple = (9, 3)

    @cached_property
    def space(self):
        return Space(0.0, 1.0, 0.0, 1.0, bases.even_knots(0, 1, 4), smooth=not self.published)

    @cached_property
    def prior(self):
        default = not self.published
        return factor_prior(self.space, background=default, robust=default, mean_sd=1.0)._replace(
            cusp=CuspPrior(0.0 if default else 0.02, 5.0, 2.0),
            residual_loc=np.array([-1.0, -2.0, 0.0, 0.0]),
            residual_scale=np.array([0.5, 1.0, 1.5, 1.5]),
            bend_scale=0.3,
            artefact_chance=0.15 * default,
            artefact_size=2.0,
            spreads=np.array([1.0, 1.5]),
            least_bends=np.array([2.0, 0.3]) * default,
            least_dof=5.0,
        )

    @cached_property
    def group(self):
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def points(self):
        """Each curve's times, and which are observed."""
        rng, shape = np.random.default_rng(0), (self.group.size, 7)
        times, seen = np.broadcast_to(np.linspace(0, 1, 7), shape), np.ones(shape, bool)
        if self.layout == "gaps":
            seen[[0, 0, 1, 2, 2, 4, 9, 10], [0, 1, 3, 5, 6, 2, 0, 4]] = False
        if self.layout == "irregular":
            times = np.sort(rng.random(shape).round(1), axis=1)  # with repeats
            seen = np.arange(7) < rng.permutation(np.resize(np.arange(1, 8), shape[0]))[:, None]
        return times, seen

    @cached_property
    def view(self):
        """The design and the mask. As arguments, they let all layouts share compiled code."""
        times, seen = self.points
        return self.space.design(times.ravel()).reshape(*times.shape, -1), seen

    def model(self, view, values=None):
        factor_model(self.prior, view[0], self.group, values, observed=view[1])

    def draw(self, view, key, given):
        """Every site, with those in `given` fixed."""
        model = handlers.seed(handlers.condition(self.model, given), key)
        trace = handlers.trace(model).get_trace(view)
        return {name: site["value"] for name, site in trace.items() if site["type"] != "plate"}

    def curves(self, values):
        times, seen = self.points
        distinct, index = np.unique(times[seen], return_inverse=True)
        ids, groups = pd.RangeIndex(self.group.size), pd.RangeIndex(len(self.sizes))
        starts = np.r_[0, np.cumsum(seen.sum(1))]
        return Curves(ids, groups, self.group, distinct, starts, index, values[seen], {})

    def data(self, values):
        with patch.object(cells, "LEAST_MEMBERS", 16):  # little padding makes sweeps quick
            return factor_data(self.curves(values), self.space, self.prior)

    def to_state(self, sites, template):
        return template._replace(
            loadings=sites["loadings"],
            gamma=jnp.abs(sites["gamma"]),
            signs=2 * (sites["signs"] ^ (sites["gamma"] < 0)[..., None]).astype(float) - 1,
            active=sites["labels"] > jnp.arange(sites["labels"].shape[-1]),
            log_rest=jnp.log1p(-sites["sticks"]),
            concentration=sites["concentration"][:, 0],
            **{name: sites[name] for name in SAME},
        )

    def to_sites(self, state):
        unit = jnp.where(state.active, 1.0, np.sqrt(self.prior.cusp.spike) or 1.0)
        spread = jnp.where(state.gamma > 0, state.gamma, 1.0)[..., None]
        return {
            "slab": state.gamma / unit,
            "xi": state.loadings / (spread * loading_decay(state.smoothness, self.prior)),
            "signs": (state.signs > 0).astype(int),
            "sticks": -jnp.expm1(state.log_rest),
            "concentration": state.concentration[:, None],
            **{name: getattr(state, name) for name in SAME},
        }

    def statistics(self, view, sites):
        """Functions of the parameters, and of their fit to the data, that a fault would shift."""
        design, seen = view[0] * view[1][..., None], view[1]
        active = sites["labels"] > jnp.arange(sites["labels"].shape[-1])
        signal = signal_covariance(sites["loadings"], sites["residual"], self.prior)
        covariance = design @ signal[self.group] @ design.mT
        covariance += jnp.exp(sites["residual"][self.group, :1, None]) * jnp.eye(7)
        errors = seen * sites["values"] - (design @ sites["mean"][self.group, :, None])[..., 0]
        distance = jnp.sum(errors * jnp.linalg.solve(covariance, errors[..., None])[..., 0], -1)
        cross = sites["loadings"] @ sites["loadings"].mT
        return {
            "counts": active.sum(-1),
            "counts together": active[0].sum() * active[-1].sum(),
            "first active": active[:, 0],
            "labels": sites["labels"].mean(-1),
            "sticks": sites["sticks"][:, ::3].ravel(),
            "concentration": sites["concentration"].ravel(),
            "gamma": jnp.abs(sites["gamma"]).sum(-1),
            "log gamma": jnp.where(active, jnp.log(jnp.abs(sites["gamma"])), 0).sum(-1),
            "spikes": jnp.abs(sites["gamma"] * ~active).sum(-1),
            "xi": jnp.sum(active[..., None] * sites["xi"] ** 2, (1, 2)),
            "signs": jnp.sum(active[..., None] * sites["xi"] * (2 * sites["signs"] - 1), (1, 2)),
            "angle": jnp.tanh(cross[:, 0, 1] ** 2),
            "variances": jnp.log(jnp.diagonal(signal, axis1=1, axis2=2) + 0.01).ravel(),
            "smoothness": jnp.r_[sites["smoothness"], (sites["smoothness"] - 1) ** 2],
            "residual": jnp.r_[sites["residual"].ravel(), sites["residual"].ravel() ** 2],
            "mean": jnp.log1p(sites["mean"] ** 2).ravel(),
            "bend": jnp.log(sites["bend"]),
            "tail": sites["tail"],
            "fit": jnp.log1p(distance) @ np.eye(len(self.sizes))[self.group],
        }


SAME = ("labels", "smoothness", "mean", "bend", "residual", "tail")
UNOPTIMISED = {"xla_backend_optimization_level": 0}  # for code that runs only briefly


@cache
def batched(method, axes):
    return jax.jit(jax.vmap(method, axes), compiler_options=UNOPTIMISED)


@partial(jax.jit, compiler_options=COMPILER_OPTIONS)
def _sweeps(seed, state, data, count):
    key = jax.random.key(seed, impl=SPLITMIX)
    return jax.lax.fori_loop(
        0, count, lambda i, s: factor_step(jax.random.fold_in(key, i), s, data), state
    )


def sweep(seed, state, data, count):
    return jax.device_get(_sweeps(seed, state, data, count))


def stack(trees):
    return jax.tree.map(lambda *x: np.stack(x), *trees)


@cache
def _any_layout(published, sizes):
    return Problem(published=published, sizes=sizes)


def geweke(problem, replicates=800, rounds=2, sweeps=8, tamper=lambda data: data):
    """z-scores of how far each statistic drifts under alternate sweeps and fresh data.

    Every replicate starts at an exact draw from the joint distribution, so a correct kernel keeps
    it there, and the replicates are independent.
    """
    with jax.enable_x64(True):
        like = _any_layout(problem.published, problem.sizes)
        draw = partial(batched(like.draw, (None, 0, 0)), problem.view)
        measure = partial(batched(like.statistics, (None, 0)), problem.view)
        keys = jax.random.split(jax.random.key(0), (rounds + 1, replicates))
        sites = draw(keys[0], {})
        before = measure(sites)
        for round_ in range(rounds):
            values = np.asarray(sites["values"])
            template = initial_state(problem.data(values[0]), np.random.default_rng(0), 0)
            starts = jax.device_get(batched(like.to_state, (0, None))(sites, template))
            ends = [
                sweep(
                    round_ * replicates + i,
                    jax.tree.map(itemgetter(i), starts),
                    tamper(problem.data(values[i])),
                    sweeps,
                )
                for i in range(replicates)
            ]
            sites = draw(keys[round_ + 1], batched(like.to_sites, 0)(stack(ends)))
        after = measure(sites | {"values": values})
    scores = {}
    for name in before:
        drift = np.asarray(after[name], float) - np.asarray(before[name], float)
        for i, column in enumerate(drift.reshape(replicates, -1).T):
            if column.any():
                scores[f"{name} {i}"] = column.mean() / column.std() * np.sqrt(replicates)
    return pd.Series(scores).sort_values(key=abs, ascending=False, na_position="first")
