"""A run's progress on disk, so that the same call goes on after a kill."""

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import NDArray

from bmgffm import storage
from bmgffm.errors import DataError
from bmgffm.storage.atomic import FilePath, check_target

if TYPE_CHECKING:
    from bmgffm.inference.driver import Run

__all__ = ["Checkpoint"]

SECONDS = 30.0  # between writes: about the most work that a kill loses
SAME_DATA = 1e-9  # another processor rounds the prepared data differently


class Checkpoint:
    """The file `path`, for the run that begins as `first` on `data`."""

    def __init__(self, path: FilePath, first: "Run", data: Any) -> None:
        self.path, self.first = check_target(path), first
        self.sketch = _sketch((data, first.states))
        self.written = time.monotonic()

    @property
    def due(self) -> bool:
        return time.monotonic() - self.written >= SECONDS

    def resume(self) -> "Run":
        """The run so far. A file that belongs to another run is an error, and is left alone."""
        if not self.path.exists():
            self.write(self.first)  # an unwritable folder fails now, before any work
            return self.first
        sketch, run = storage.read(self.path, "checkpoint")
        remedy = "Repeat the first call exactly, or delete the file to start again."
        for name, asked in asdict(self.first.plan).items():
            if (held := getattr(run.plan, name)) != asked:
                option = "max_sweeps" if name == "most" else name
                raise DataError(
                    f"The checkpoint {str(self.path)!r} has {option}={held}, not {asked}. {remedy}"
                )
        same_shape = sketch.shape == self.sketch.shape
        if not same_shape or (abs(sketch - self.sketch) > SAME_DATA * sketch[:, :1]).any():
            raise DataError(
                f"The checkpoint {str(self.path)!r} is of other data or another model. {remedy}"
            )
        return run

    def write(self, run: "Run") -> None:
        storage.write(self.path, "checkpoint", (self.sketch, run), {})
        self.written = time.monotonic()


def _sketch(tree: Any) -> NDArray[np.float64]:
    """Each array's norm and one random projection, which any change to it moves."""
    rng = np.random.default_rng(0)
    leaves = (np.ravel(leaf).astype(float) for leaf in jax.tree.leaves(tree))
    finite = (np.nan_to_num(x, nan=0.5, posinf=1.5, neginf=-1.5) for x in leaves)
    return np.array([[np.linalg.norm(x), x @ rng.standard_normal(x.size)] for x in finite])
