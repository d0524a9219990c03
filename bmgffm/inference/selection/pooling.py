"""Integrates out the smooth errors that curves share: a drift along them, then their subject's.

Each curve's likelihood of its shared scores has an `information` Φ'Σ⁻¹Φ and, for columns A, a
`linear` term Φ'Σ⁻¹A. Integrating the scores out takes P'P from A'Σ⁻¹A.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.ops import segment_sum

from bmgffm.inference.linalg import cholesky, inverse_lower
from bmgffm.inference.selection.layout import Packed

__all__ = ["Pooling", "pooling", "tridiagonal"]


class Chain(NamedTuple):
    """The drift's posterior precision is block tridiagonal. This is its Cholesky factor L."""

    inverse: Array  # (curve, function, function): of L's diagonal blocks
    carry: Array  # (curve, function, function): what a row of L⁻¹x takes from the one before

    def forward(self, x: Array) -> Array:
        """L⁻¹x, for x (curve, function, column)."""
        return _recur(self.carry, self.inverse @ x)

    def backward(self, x: Array) -> Array:
        """L⁻ᵀx."""
        return self.inverse.mT @ _recur(jnp.roll(self.carry.mT, -1, 0), x, reverse=True)


class SubjectPool(NamedTuple):
    """The subjects' scores, with any drift integrated out. Their precision is `root`·`root`'."""

    root: Array  # (subject, function, function)
    inverse: Array  # of `root`
    information: Array
    overlap: Array | None  # (curve, function, function): the drift's P for A = Φ


class Pooling(NamedTuple):
    """All that gives P."""

    carrier: Array  # (curve, function, function): from `Whitening`'s H_i B_i to `linear`
    information: Array  # (curve, function, function)
    drift: Chain | None
    subjects: SubjectPool | None

    def pool(self, linear: Array, data: Packed) -> list[Array]:
        """P (curve or subject, function, column): the drift's part, then the subjects'."""
        parts = [self.drift.forward(linear)] if self.drift else []
        if pool := self.subjects:
            if pool.overlap is not None:
                linear -= pool.overlap.mT @ parts[0]
            parts.append(pool.inverse @ segment_sum(linear, data.subject, len(pool.root)))
        return parts


def pooling(
    carrier: Array, information: Array, subjects: Array | None, drift: Array | None, data: Packed
) -> Pooling:
    """`subjects` and `drift` are Ω⁻¹ and Λ⁻¹, where the model has them."""
    chain = None if drift is None else _chain(drift, information, data.link)
    if subjects is None:
        return Pooling(carrier, information, chain, None)
    overlap = chain.forward(information) if chain else None
    left = information if overlap is None else information - overlap.mT @ overlap
    total = segment_sum(left, data.subject, data.subject_curves.size)
    root = cholesky(subjects + total)
    pool = SubjectPool(root, inverse_lower(root), total, overlap)
    return Pooling(carrier, information, chain, pool)


def tridiagonal(link: Array) -> tuple[Array, Array]:
    """The drift's inverse correlation along the curves: its diagonal, and minus the one below."""
    tie = link / (1 - link**2)
    return 1 + link * tie + jnp.roll(link * tie, -1), tie


def _chain(precision: Array, information: Array, link: Array) -> Chain:
    weight, ties = tridiagonal(link)
    diagonal = weight[:, None, None] * precision + information

    def next_curve(before: Array, own: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        block, tie = own
        below = tie * precision @ before.T
        inverse = inverse_lower(cholesky(block - below @ below.T))
        return inverse, (inverse, below)

    inverse, below = lax.scan(next_curve, jnp.zeros_like(precision), (diagonal, ties))[1]
    return Chain(inverse, inverse @ below)


def _recur(carry: Array, x: Array, *, reverse: bool = False) -> Array:
    """y_i = x_i + carry_i·y_(i − 1), or with y_(i + 1) in `reverse`."""

    def advance(before: Array, own: tuple[Array, Array]) -> tuple[Array, Array]:
        value = own[1] + own[0] @ before
        return value, value

    return lax.scan(advance, jnp.zeros_like(x[0]), (carry, x), reverse=reverse)[1]
