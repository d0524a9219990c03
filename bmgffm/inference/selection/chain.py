"""Rows of scores that form a stationary autoregression, in which a link of 0 starts afresh."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from bmgffm.inference.linalg import cholesky, inverse_lower

__all__ = ["Chain", "factor_chain", "given_neighbours"]


class Chain(NamedTuple):
    """The scores' posterior precision is block tridiagonal. This holds its Cholesky factor L."""

    link: Array  # (row,) the correlation with the row before
    information: Array  # (row, function, function): of the likelihood
    inverse: Array  # (row, function, function): of L's diagonal blocks
    carry: Array  # (row, function, function): what a row of L⁻¹x takes from the one before

    def forward(self, x: Array) -> Array:
        """L⁻¹x, for x (row, function, column)."""
        return _recur(self.carry, self.inverse @ x)

    def backward(self, x: Array) -> Array:
        """L⁻ᵀx."""
        return self.inverse.mT @ _recur(jnp.roll(self.carry.mT, -1, 0), x, reverse=True)


def factor_chain(precision: Array, information: Array, link: Array) -> Chain:
    """For rows whose own prior precision is `precision`."""
    weight, ties = _tridiagonal(link)
    diagonal = weight[:, None, None] * precision + information

    def next_row(before: Array, own: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        block, tie = own
        below = tie * precision @ before.T
        inverse = inverse_lower(cholesky(block - below @ below.T))
        return inverse, (inverse, below)

    inverse, below = lax.scan(next_row, jnp.zeros_like(precision), (diagonal, ties))[1]
    return Chain(link, information, inverse, inverse @ below)


def given_neighbours(scores: Array, link: Array) -> tuple[Array, Array]:
    """The prior mean of each row given the others, and the share of its covariance that is left."""
    weight, tie = (x[:, None] for x in _tridiagonal(link))
    return (tie * jnp.roll(scores, 1, 0) + jnp.roll(tie * scores, -1, 0)) / weight, 1 / weight


def _tridiagonal(link: Array) -> tuple[Array, Array]:
    """The inverse of the rows' correlation: its diagonal, and minus the one below."""
    tie = link / (1 - link**2)
    return 1 + link * tie + jnp.roll(link * tie, -1), tie


def _recur(carry: Array, x: Array, *, reverse: bool = False) -> Array:
    """y_i = x_i + carry_i·y_(i − 1), or with y_(i + 1) in `reverse`."""

    def advance(before: Array, own: tuple[Array, Array]) -> tuple[Array, Array]:
        value = own[1] + own[0] @ before
        return value, value

    return lax.scan(advance, jnp.zeros_like(x[0]), (carry, x), reverse=reverse)[1]
