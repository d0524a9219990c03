"""Factorisations and solves of stacks of small matrices, as both kernels need them.

Before version 0.12.2, JAX hands a large stack to its thread pool and blocks until that is done.
Chains run on the same pool, so once every thread blocks they wait for ever. Here such a stack is
cut into pieces that are too small to be handed on.

Version 0.12.2 has a LAPACK of its own in place of SciPy's, and it factors small matrices slowly.
There two nested loops are several times faster, as long as the stack fits the processor's cache.
"""

from collections.abc import Callable
from functools import partial
from math import ceil, prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

__all__ = [
    "cholesky",
    "eigh",
    "inverse",
    "inverse_lower",
    "log_det",
    "solve_lower",
    "solve_upper",
    "triangle",
]

RECENT_JAX = jax.__version_info__ >= (0, 12, 2)
LOOPED_SIZE, LOOPED_STACK = 48, 1 << 20  # the most rows of a matrix, and numbers in a stack
HANDED_ON = 200_000  # operations: `kMinWorkPerTask` in jaxlib's lapack_kernels.cc


def cholesky(matrices: Array) -> Array:
    """The lower factor, from the lower triangle."""
    factor = partial(lax.linalg.cholesky, symmetrize_input=False)
    if RECENT_JAX and matrices.shape[-1] <= LOOPED_SIZE and matrices.size <= LOOPED_STACK:
        return lax.platform_dependent(matrices, cpu=_looped_cholesky, default=factor)
    return _in_pieces(factor, matrices.shape[-1] ** 3 / 3, matrices)


def log_det(root: Array) -> Array:
    """Of the matrices with these Cholesky factors."""
    return 2 * jnp.log(jnp.diagonal(root, axis1=-2, axis2=-1)).sum(-1)


def solve_lower(root: Array, right: ArrayLike, *, transpose: bool = False) -> Array:
    solve = partial(lax.linalg.triangular_solve, left_side=True, lower=True, transpose_a=transpose)
    right = jnp.asarray(right)
    return _in_pieces(solve, root.shape[-1] ** 2 * right.shape[-1], root, right)


def solve_upper(root: Array, right: ArrayLike) -> Array:
    """Solve with the transpose of a lower triangle."""
    return solve_lower(root, right, transpose=True)


def inverse_lower(root: Array) -> Array:
    return solve_lower(root, jnp.broadcast_to(jnp.eye(root.shape[-1]), root.shape))


def inverse(matrices: Array) -> Array:
    """Of positive definite matrices."""
    half = inverse_lower(cholesky(matrices))
    return half.mT @ half


def triangle(rows: Array) -> Array:
    """R of the QR factorisation."""
    work = 2 * rows.shape[-2] * rows.shape[-1] ** 2
    return _in_pieces(partial(jnp.linalg.qr, mode="r"), work, rows)


def eigh(matrices: Array) -> tuple[Array, Array]:
    return _in_pieces(jnp.linalg.eigh, HANDED_ON, matrices)


@jax.jit
def _looped_cholesky(matrices: Array) -> Array:
    """It fills the transposed factor row by row, so that each step reads adjacent numbers."""
    size = matrices.shape[-1]

    def finish(j: Array, upper: Array) -> Array:
        def subtract(k: Array, row: Array) -> Array:
            return row - upper[..., k, :] * upper[..., k, j, None]

        row = lax.fori_loop(0, j, subtract, upper[..., j, :])
        row = jnp.where(np.arange(size) >= j, row * lax.rsqrt(row[..., j, None]), 0.0)
        return lax.dynamic_update_index_in_dim(upper, row, j, -2)

    return lax.fori_loop(0, size, finish, matrices.mT).mT


def _in_pieces(routine: Callable[..., Any], work: float, *stacks: Array) -> Any:
    """`routine(*stacks)`, which takes `work` operations for each matrix."""
    batch, most = stacks[0].shape[:-2], ceil(HANDED_ON / max(work, 1))
    count = prod(batch)
    if count <= most or RECENT_JAX:
        return routine(*stacks)
    size = next(size for size in range(most, 0, -1) if count % size == 0)

    def by_piece(*stacks: Array) -> Any:
        pieces = [x.reshape(-1, size, *x.shape[-2:]) for x in stacks]
        results = lax.map(lambda piece: routine(*piece), pieces)
        return jax.tree.map(lambda x: x.reshape(*batch, *x.shape[2:]), results)

    return lax.platform_dependent(*stacks, cpu=by_piece, default=routine)
