"""The parameter-expanded cumulative shrinkage (CUSP) prior on a block of loadings.

Column l is γ_l ξ_l, scaled by a decay d over the basis functions (Kowal and Canale's prior has
d = 1). It is active if its label z_l exceeds l; otherwise its variance shrinks by the spike v0.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.typing import ArrayLike

__all__ = ["CONCENTRATION_RATE", "CONCENTRATION_SHAPE", "CuspPrior", "cusp_blocks", "log_slab"]

CONCENTRATION_SHAPE, CONCENTRATION_RATE = 2, 1.0  # α ~ Gamma


class CuspPrior(NamedTuple):
    """σ_l⁻² ~ Gamma(`shape`, `rate`), the papers' a1 and a2, and the `spike` ratio v0."""

    spike: float = 0.0
    shape: float = 5.0
    rate: float = 25.0


def cusp_blocks(prior: CuspPrior, blocks: int, columns: int, decay: Array) -> tuple[Array, Array]:
    """Sample independent blocks: loadings (block, column, basis), and which columns are active.

    σ_l is integrated out, so γ_l is Student t. The site `slab` is γ_l before the spike shrinks it.
    """
    with numpyro.plate("block", blocks, dim=-2):
        concentration = numpyro.sample(
            "concentration", dist.Gamma(CONCENTRATION_SHAPE, CONCENTRATION_RATE)
        )
        with numpyro.plate("stick", columns - 1, dim=-1):
            sticks = numpyro.sample("sticks", dist.Beta(1.0, concentration))
        left = jnp.cumprod(jnp.pad(1 - sticks, ((0, 0), (1, 0)), constant_values=1.0), axis=-1)
        weights = left * jnp.pad(sticks, ((0, 0), (0, 1)), constant_values=1.0)
        with numpyro.plate("column", columns, dim=-1):
            labels = numpyro.sample("labels", dist.Categorical(weights[:, None, :]))
            slab = numpyro.sample(
                "slab", dist.StudentT(2 * prior.shape, 0.0, jnp.sqrt(prior.rate / prior.shape))
            )
    with numpyro.plate_stack("entry", (blocks, columns, decay.size)):
        heads = numpyro.sample("signs", dist.Bernoulli(0.5))
        xi = numpyro.sample("xi", dist.Normal(2.0 * heads - 1, 1.0))
    active = labels > jnp.arange(columns)
    gamma = numpyro.deterministic("gamma", slab * jnp.where(active, 1.0, jnp.sqrt(prior.spike)))
    return numpyro.deterministic("loadings", gamma[..., None] * xi * decay), active


def log_slab(gamma: ArrayLike, prior: CuspPrior) -> Array:
    """The log density of |γ| for an active column, less its value at 0."""
    return -(prior.shape + 0.5) * jnp.log1p(jnp.square(gamma) / (2 * prior.rate))
