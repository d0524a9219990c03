"""A thin adapter that lets `numpyro.infer.MCMC` drive this package's kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer.mcmc import MCMCKernel

from bmgffm.inference.driver import Kernel
from bmgffm.inference.random import SPLITMIX

__all__ = ["GibbsKernel", "GibbsState"]


class GibbsState(NamedTuple):
    """What `MCMC` carries between sweeps. `z` is the kernel's record of `state`."""

    z: dict[str, Array]
    state: Any
    sweeps: Array
    warmup: Array
    rng_key: Array


class GibbsKernel(MCMCKernel):
    """A `Kernel` with its data and starting rule, as `bmgffm.inference.sample` takes them.

    Run it inside `with jax.enable_x64(True)`, with `chain_method="sequential"`.
    """

    def __init__(
        self, kernel: Kernel, data: Any, start: Callable[[np.random.Generator, int], Any]
    ) -> None:
        self.kernel, self.data, self.start = kernel, data, start

    @property
    def sample_field(self) -> str:
        return "z"

    def init(self, rng_key: Array, num_warmup: int, *_: Any, **__: Any) -> GibbsState:
        if jnp.result_type(float) != jnp.float64:
            raise RuntimeError("This kernel needs float64: run it in `with jax.enable_x64(True):`.")
        rng = np.random.default_rng(np.asarray(jax.random.key_data(rng_key)))
        state = jax.device_put(self.start(rng, int(rng.integers(1 << 16))))
        record = self.kernel.record(state, self.data)
        return GibbsState(record, state, jnp.asarray(0), jnp.asarray(max(num_warmup, 1)), rng_key)

    def sample(self, state: GibbsState, *_: Any, **__: Any) -> GibbsState:
        step_key, next_key = jax.random.split(state.rng_key)
        step_key = jax.random.wrap_key_data(jax.random.key_data(step_key), impl=SPLITMIX)
        sweeps = state.sweeps + 1
        data = jax.tree.map(jnp.asarray, self.data)
        inner = self.kernel.step(step_key, state.state, data, jnp.minimum(1, sweeps / state.warmup))
        return GibbsState(self.kernel.record(inner, data), inner, sweeps, state.warmup, next_key)
