"""One sweep of the selection sampler, its starting point, and what is kept of each draw."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bmgffm.covariates.surfaces import COLUMNS
from bmgffm.inference.driver import Kernel
from bmgffm.inference.selection.errors import Errors, own_errors, update_errors, whitening
from bmgffm.inference.selection.layout import Packed
from bmgffm.inference.selection.moves import Effects, residual_of, update_pair, update_singles
from bmgffm.inference.selection.shared import SharedErrors, update_shared
from bmgffm.models.concurrent import SHARES, SIZES

__all__ = ["KERNEL", "State", "record", "start", "step"]


class State(NamedTuple):
    """All that a sweep needs from the last one."""

    effects: Effects
    errors: Errors
    subjects: SharedErrors | None = None
    drift: SharedErrors | None = None


def start(data: Packed, rng: np.random.Generator, chain: int) -> State:
    """No covariates, a rough mean curve, and errors of a random size near the response's own."""
    blocks = len(data.features)
    basis = np.concatenate(list(data.mean_basis), axis=1)
    slab = np.zeros(blocks, int)
    slab[0] = (SIZES - 3) * SHARES
    coefficients = np.zeros((blocks, COLUMNS))
    ridge = np.diag(data.slab_sd[0, slab[0]] ** -2)
    coefficients[0] = np.linalg.solve(basis @ basis.T + ridge, basis @ data.response)
    smooth, white = rng.uniform(0.1, 0.7, 2)
    state = State(
        Effects(np.arange(blocks) == 0, slab, coefficients, np.ones(blocks)),  # type: ignore[arg-type]
        Errors(
            precision=np.diag(data.error_scale**-4 / smooth),  # type: ignore[arg-type]
            mixing=data.error_scale**-2,
            noise=np.full(data.bin_rows.size, white),  # type: ignore[arg-type]
            serial=np.int64(0),  # type: ignore[arg-type]
            dof=data.dofs[-1],
            spread=np.ones(data.curve_rows.size),  # type: ignore[arg-type]
        ),
    )

    def shared(rows: Any) -> SharedErrors:
        return SharedErrors(np.zeros((rows.size, data.error_scale.size)), *state.errors[:2])  # type: ignore[arg-type]

    return state._replace(
        subjects=None if data.subject is None else shared(data.subject_curves),
        drift=None if data.link is None else shared(data.link),
    )


def step(key: Array, state: State, data: Packed, warmth: Array) -> State:
    """Update the curves' own errors, each block alone, a pair of blocks, then the shared errors.

    The blocks' moves integrate out the shared errors' scores, so those are drawn last.
    """
    errors_key, singles_key, pair_key, subjects_key, drift_key = jax.random.split(key, 5)
    effects, errors, subjects, drift = state
    residual = residual_of(effects, data)
    scores, precision, _ = subjects or (None, None, None)
    own = own_errors(residual, scores, drift.scores if drift else None, data)
    errors = update_errors(errors_key, errors, own, data)
    white = whitening(errors, data, precision, drift.precision if drift else None)
    effects, residual = update_singles(singles_key, effects, residual, white, data, warmth < 1)
    effects, residual = update_pair(pair_key, effects, residual, white, data)
    if shared := white.pooling:
        linear = shared.carrier @ white.smooth(residual, data)
        if subjects and shared.subjects:
            own, real = shared.by_subject(linear, data), data.subject_curves > 0
            subjects = update_shared(
                subjects_key, subjects, own, shared.subjects, real, data.error_scale
            )
        if drift and shared.drift:
            if subjects:
                linear -= shared.drift.information @ subjects.scores[data.subject, :, None]
            real = data.curve_rows > 0
            drift = update_shared(drift_key, drift, linear, shared.drift, real, data.error_scale)
    return State(effects, errors, subjects, drift)


def record(state: State, data: Packed) -> dict[str, Array]:
    """The model's parameters, without the curves' own errors. Covariates keep their padding."""
    effects, errors, subjects, drift = state
    kept = {
        "included": effects.included[1:].astype(jnp.int8),
        "slab": effects.slab[1:].astype(jnp.int16),
        "coefficients": effects.coefficients[1:].astype(jnp.float32),
        "mean_coefficients": effects.coefficients[0],
        "precision": errors.precision,
        "noise": errors.noise,
        "serial": errors.serial,
        "dof": errors.dof,
    }
    if subjects:
        kept["subject_scores"] = subjects.scores.astype(jnp.float32)
        kept["subject_precision"] = subjects.precision
    if drift:
        kept["drift_scores"] = drift.scores.astype(jnp.float32)
        kept["drift_precision"] = drift.precision
    return kept


KERNEL = Kernel(step, record)
