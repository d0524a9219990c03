"""A random walk for the driver. As a program, it is killed at its third convergence check."""

import os
import signal
import sys

import jax
import numpy as np

from bmgffm.inference import Kernel, Plan, sample

KERNEL = Kernel(
    lambda key, state, data, warmth: state + data * warmth * jax.random.normal(key),
    lambda state, data: {"x": state},
)
PLAN = Plan(seed=5, chains=2, warmup=50, least=300, most=4000)  # long enough to be thinned


def walk(checkpoint=None, plan=PLAN, step=1.0, settled=lambda draws: False):
    def start(rng, chain):
        return np.array(rng.normal())

    return sample(KERNEL, np.array(step), start, plan, settled=settled, checkpoint=checkpoint)


if __name__ == "__main__":
    checks = iter([False, False])
    walk(sys.argv[1], settled=lambda _: next(checks, True) and os.kill(os.getpid(), signal.SIGKILL))
