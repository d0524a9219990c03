"""The density of a curve whose scale is integrated out, as both kernels need it."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln
from jax.typing import ArrayLike

__all__ = ["log_student"]


def log_student(distance: Array, dof: ArrayLike, points: Array) -> Array:
    """The multivariate t log density at a squared Mahalanobis distance, but for its determinant."""
    constant = gammaln((dof + points) / 2) - gammaln(dof / 2) - points / 2 * jnp.log(jnp.pi * dof)
    return constant - (dof + points) / 2 * jnp.log1p(distance / dof)
