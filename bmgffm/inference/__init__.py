"""JAX kernels and the one chain driver: how the models are sampled."""

from bmgffm.inference.driver import Kernel, Plan, Run, extend, sample

__all__ = ["Kernel", "Plan", "Run", "extend", "sample"]
