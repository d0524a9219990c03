"""Rough noise that is correlated over short lags, written as an autoregression.

Noise at times s and t has correlation share·exp(−|s − t| / REACH): an Ornstein-Uhlenbeck process
plus white noise. Each row is conditioned on the few rows before it in its curve (Vecchia, 1988).
"""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpy.typing import NDArray
from numpyro.distributions import constraints

__all__ = ["LAGS", "SHARE", "SerialNormal", "apply_filter", "filters"]

LAGS = 4
REACH = 0.1  # of the range of times

# The choices of share. The first is white noise, and they crowd together towards none of it.
SHARE = np.r_[np.arange(0, 0.8, 0.08), 0.8, 0.87, 0.92, 0.955, 0.98, 0.993, 0.998]


def filters(curve: NDArray[np.intp], time: NDArray[np.float64]) -> NDArray[np.float32]:
    """For each choice, the weights (lag, row) that turn unit-variance noise into iid normals.

    Rows are sorted by curve and time. The weights come from a Kalman filter that starts `LAGS`
    rows back, and lag 0 is the row itself.
    """
    gaps = np.where(np.diff(curve) == 0, np.diff(time) / np.ptp(time), np.inf)
    decays = np.concatenate([np.zeros(LAGS), np.exp(-gaps / REACH)])
    result = np.empty((SHARE.size, LAGS + 1, time.size), np.float32)
    for choice, share in enumerate(SHARE):
        weights, variance = np.zeros((LAGS + 1, time.size)), np.full(time.size, share)
        for lag in range(LAGS, 0, -1):
            gain = variance / (variance + 1 - share)
            decay = decays[LAGS - lag :][: time.size]
            weights *= (1 - gain) * decay
            weights[lag] = -gain * decay
            variance = share + decay**2 * (variance * (1 - gain) - share)
        weights[0] = 1.0
        result[choice] = weights / np.sqrt(variance + 1 - share)
    return result


def apply_filter(weights: Any, x: Any, before: Any = None) -> Any:
    """Σ_lag weights[..., lag, row] · x[..., row − lag]. `before` holds the rows ahead of `x`."""
    xp = x.__array_namespace__()  # NumPy or JAX
    lags, rows = weights.shape[-2] - 1, x.shape[-1]
    before = xp.zeros((*x.shape[:-1], lags)) if before is None else before
    padded = xp.concatenate([before, x], axis=-1)
    return sum(weights[..., k, :] * padded[..., lags - k :][..., :rows] for k in range(lags + 1))


class SerialNormal(dist.Distribution):
    """A vector x for which `apply_filter(weights, x − loc)` is standard normal."""

    arg_constraints: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "loc": constraints.real_vector,
        "weights": constraints.real_matrix,
    }
    support = constraints.real_vector

    def __init__(self, loc: Any, weights: Any, *, validate_args: bool | None = None) -> None:
        self.loc, self.weights = loc, weights
        super().__init__((), jnp.shape(loc), validate_args=validate_args)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        def next_row(recent: jax.Array, row: tuple[jax.Array, jax.Array]) -> tuple[Any, Any]:
            weights, normal = row
            value = (normal - jnp.tensordot(weights[1:], recent, 1)) / weights[0]
            return jnp.concatenate([value[None], recent[:-1]]), value

        normals = jax.random.normal(key, self.event_shape + sample_shape)
        before = jnp.zeros((len(self.weights) - 1, *sample_shape))
        noise = jax.lax.scan(next_row, before, (self.weights.T, normals))
        return self.loc + jnp.moveaxis(noise[1], 0, -1)

    def log_prob(self, value: Any, intermediates: Any = None) -> jax.Array:
        normals = apply_filter(self.weights, value - self.loc)
        return jnp.sum(dist.Normal().log_prob(normals) + jnp.log(self.weights[0]), axis=-1)
