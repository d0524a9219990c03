"""The chain driver: runs any kernel's chains in parallel threads, in compiled chunks."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from bmgffm.errors import check_count
from bmgffm.inference.checkpoint import Checkpoint
from bmgffm.inference.random import SPLITMIX
from bmgffm.inference.threads import one_blas_thread
from bmgffm.progress import progress_bar
from bmgffm.storage.atomic import FilePath

__all__ = ["HALT", "Draws", "Kernel", "Plan", "Run", "extend", "sample"]

Draws = dict[str, NDArray[Any]]  # each (chain, draw, ...)

CHUNK_DRAWS = 100  # the most draws of one compiled call
CHUNK_SECONDS = 0.4  # how long an interrupt or the progress bar may wait
MOST_KEPT = 1000  # draws a chain; a longer open-ended run is thinned
GROWTH = 0.2  # of an open-ended run, between checks

# Only the main thread sees an interrupt. Setting this event passes it to a run in another thread.
HALT: ContextVar[Event | None] = ContextVar("halt", default=None)

# The preset stops XLA from recomputing shared terms in every loop that uses them. Older versions
# can also use their simpler code generator, which compiles in half the time.
COMPILER_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE",
    **({"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}),
}


class Kernel(NamedTuple):
    """A sampler as pure functions. Equal kernels share compiled code, so define them once.

    `step(key, state, data, warmth)` returns the next state. `warmth` is the finished fraction of
    the warm-up, and at 1 the step must be exact. `record(state, data)` returns what to keep.
    Records named in `ragged` are (block, row, entry), and rows that are always zero are cut off.
    """

    step: Callable[[Array, Any, Any, Array], Any]
    record: Callable[[Any, Any], dict[str, Array]]
    ragged: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """How long to sample.

    Without `draws`, from `least` sweeps a chain up to `most`, and at least `step` between checks.
    """

    seed: int = 0
    chains: int = 4
    warmup: int = 300
    draws: int | None = None
    least: int = 400
    most: int = 20_000
    step: int = 200

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0)
        check_count("chains", self.chains, 1, 256)
        check_count("max_sweeps", self.most, 1)
        check_count("step", self.step, 1)
        check_count("warmup", self.warmup, 0)
        if self.draws is not None:
            check_count("draws", self.draws, 1)


@dataclass(frozen=True)
class Run:
    """The draws so far, and all that is needed to go on.

    `sweeps` counts each chain's sweeps, warm-up included. `kept` numbers the sweeps in `draws`.
    """

    plan: Plan
    states: list[Any]
    draws: Draws
    kept: NDArray[np.int64]
    sweeps: int = 0
    thin: int = 1
    stop: Literal["draws", "settled", "cap", "interrupt"] = "draws"


@one_blas_thread()
def sample(
    kernel: Kernel,
    data: Any,
    start: Callable[[np.random.Generator, int], Any],
    plan: Plan,
    *,
    settled: Callable[[Draws], bool],
    progress: bool | None = None,
    checkpoint: FilePath | None = None,
) -> Run:
    """Warm up and sample, in float64. The same plan gives the same draws.

    Parameters
    ----------
    kernel, data
        The sampler, and the tree of arrays that it conditions on.
    start
        Gives a chain's first state, from a generator of its own and the chain's number. The
        state's dtypes must be those that `kernel.step` returns, or it compiles twice.
    plan
        The seed and lengths.
    settled
        Without `plan.draws`, sampling goes on until this accepts the draws. As such a run grows,
        its first eighth counts as warm-up.
    progress
        Whether to show a bar. By default, in terminals and notebooks.
    checkpoint
        A file that holds the run so far. The same call goes on from it, to the same draws.

    Returns
    -------
    Run
        After an interrupt, with the draws so far. An interrupt during warm-up is raised again.
    """
    states = [start(np.random.default_rng([plan.seed, c]), c) for c in range(plan.chains)]
    run = Run(plan, states, {}, np.empty(0, int))
    store = None if checkpoint is None else Checkpoint(checkpoint, run, data)
    with _Runner(kernel, data, store.resume() if store else run, progress, store) as runner:
        target = plan.warmup + (plan.draws or min(plan.least, plan.most))
        runner.advance(target)
        while plan.draws is None:
            run, length = runner.gather(), target - plan.warmup
            if run.sweeps == target:  # a resumed run skips the checks that it is past
                done = settled(run.draws)
                if done or length >= plan.most:
                    runner.run = replace(run, stop="settled" if done else "cap")
                    break
            target = plan.warmup + min(length + max(int(length * GROWTH), plan.step), plan.most)
            runner.advance(target, discard=max(plan.warmup, target // 8))
    return runner.run


@one_blas_thread()
def extend(kernel: Kernel, data: Any, run: Run, draws: int, *, progress: bool | None = None) -> Run:
    """Add `draws` draws to each chain: those that an unbroken run would have made."""
    check_count("draws", draws, 1)
    with _Runner(kernel, data, replace(run, stop="draws"), progress) as runner:
        runner.advance((run.sweeps // run.thin + draws) * run.thin)
    return runner.run


class _Runner:
    """Advances all chains in step, so that `run` is whole whenever an interrupt comes."""

    def __init__(
        self,
        kernel: Kernel,
        data: Any,
        run: Run,
        progress: bool | None,
        store: Checkpoint | None = None,
    ) -> None:
        self.kernel, self.run, self.store = kernel, run, store
        self.device = jax.default_device.value  # which new threads do not inherit
        with jax.enable_x64(True):
            self.data = jax.device_put(data)
        self.pending: list[tuple[Run, Draws, NDArray[np.int64]]] = []
        self.chunk = 2  # sweeps; adapts to the time that they take
        self.threads = ThreadPoolExecutor(run.plan.chains)
        self.bar = progress_bar(progress, desc="Sampling", unit="sweep")

    def __enter__(self) -> "_Runner":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        self.bar.close()
        self.threads.shutdown(cancel_futures=True)
        if self.store and self.pending and kind is KeyboardInterrupt:
            self.store.write(self.gather())
        self.gather()
        if kind is KeyboardInterrupt and self.run.kept.size:
            self.run = replace(self.run, stop="interrupt")
            return True
        return False

    def advance(self, target: int, discard: int | None = None) -> None:
        """Run to sweep `target`. With `discard`, keep few enough draws, all after that sweep."""
        run = self.run
        if discard is not None:
            thin = run.thin
            while (target - discard) // thin > MOST_KEPT:
                thin *= 2
            keep = (run.kept > discard) & (run.kept % thin == 0)
            draws = {name: x[:, keep] for name, x in run.draws.items()}
            draws |= {name: _trim(draws[name]) for name in self.kernel.ragged}
            self.run = run = replace(run, draws=draws, kept=run.kept[keep], thin=thin)
        self.bar.total = target
        while run.sweeps < target:
            if (halt := HALT.get()) and halt.is_set():
                raise KeyboardInterrupt
            began = time.perf_counter()
            last = min(target, run.sweeps + min(self.chunk, CHUNK_DRAWS * run.thin))
            states, records = zip(
                *self.threads.map(partial(self._chunk, run, last), range(run.plan.chains)),
                strict=True,
            )
            kept = np.arange(run.sweeps // run.thin + 1, last // run.thin + 1) * run.thin
            rows = np.flatnonzero(kept > run.plan.warmup)
            draws = {name: np.stack([r[name][rows] for r in records]) for name in records[0]}
            draws |= {name: _trim(draws[name]) for name in self.kernel.ragged}
            speed = (last - run.sweeps) / (time.perf_counter() - began)
            self.chunk = max(2, int(speed * CHUNK_SECONDS))
            run = replace(run, states=list(states), sweeps=last)
            self.pending.append((run, draws, kept[rows]))
            self.bar.update(last - self.bar.n)
            if self.store and (last == target or self.store.due):
                self.store.write(self.gather())

    def gather(self) -> Run:
        """Join the finished chunks onto `run`."""
        if self.pending:
            runs, parts, kept = zip(*self.pending, strict=True)
            parts = (self.run.draws, *parts) if self.run.draws else parts
            by_name = {name: [part[name] for part in parts] for name in parts[0]}
            by_name |= {name: _widen(by_name[name]) for name in self.kernel.ragged}
            draws = {name: np.concatenate(x, axis=1) for name, x in by_name.items()}
            joined = replace(runs[-1], draws=draws, kept=np.concatenate([self.run.kept, *kept]))
            self.run, self.pending = joined, []
        return self.run

    def _chunk(self, run: Run, last: int, chain: int) -> tuple[Any, Draws]:
        seed = np.random.SeedSequence(run.plan.seed, spawn_key=(chain,)).generate_state(2)
        counts = np.array([run.sweeps, last, run.thin, run.plan.warmup])
        with jax.enable_x64(True), jax.default_device(self.device):
            return jax.device_get(_sweeps(self.kernel, seed, run.states[chain], self.data, counts))


@partial(jax.jit, static_argnums=0, compiler_options=COMPILER_OPTIONS)
def _sweeps(
    kernel: Kernel, seed: Array, state: Any, data: Any, counts: Array
) -> tuple[Any, dict[str, Array]]:
    """Run from one sweep number to another. Keys follow the number, so chunking changes nothing."""
    first, last, thin, warmup = counts
    key = jax.random.wrap_key_data(seed, impl=SPLITMIX)

    def sweep(done: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state, records = carry
        warmth = jnp.minimum(1.0, (done + 1) / jnp.maximum(warmup, 1))
        state = kernel.step(jax.random.fold_in(key, done), state, data, warmth)
        row = done // thin - first // thin  # the last sweep to write a row is the one kept
        fresh = kernel.record(state, data)
        return state, {name: records[name].at[row].set(x) for name, x in fresh.items()}

    shapes = jax.eval_shape(kernel.record, state, data)
    empty = {name: jnp.zeros((CHUNK_DRAWS + 1, *x.shape), x.dtype) for name, x in shapes.items()}
    return lax.fori_loop(first, last, sweep, (state, empty))


def _trim(draws: NDArray[Any]) -> NDArray[Any]:
    used = np.flatnonzero(draws.any(axis=(0, 1, 2, 4)))
    return draws[..., : used.max(initial=0) + 1, :].copy()


def _widen(parts: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """Give all parts as many rows as the widest, by putting back zeros that `_trim` cut."""
    rows = max(x.shape[3] for x in parts)
    return [np.pad(x, [(0, 0)] * 3 + [(0, rows - x.shape[3]), (0, 0)]) for x in parts]
