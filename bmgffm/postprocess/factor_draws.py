"""The factor model's draws as arrays of coefficients, in standardised units."""

from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from bmgffm.inference.driver import Draws

__all__ = ["PARTS", "FactorDraws"]

Array = NDArray[np.float64]
PARTS = ("shared", "specific", "background", "noise")


@dataclass(frozen=True)
class FactorDraws:
    """Draws along the first axis, chain after chain. Block 0 is shared and block s + 1 is specific.

    Inactive columns are zero in `loadings`. With a spike they are in `spikes`, and count as
    background.
    """

    loadings: Array  # (sample, block, column, basis)
    spikes: Array  # (sample, block, column, basis)
    counts: NDArray[np.int64]  # (sample, block)
    mean: Array  # (sample, group, basis)
    noise: Array  # (sample, group): σ²
    background: Array  # (sample, group, frequency)
    dof: Array  # (sample,): ν
    waves: Array  # (2, frequency, basis), the same in every draw

    @classmethod
    def from_chains(cls, draws: Draws, waves: Array, *, spike: bool) -> "FactorDraws":
        flat = {name: x.reshape(-1, *x.shape[2:]) for name, x in draws.items()}
        counts, widest = flat["counts"], flat["counts"].max()
        columns = flat["loadings"][:, :, : None if spike else widest].astype(float)
        if counts.shape[1] == 1:  # a lone group gets an empty block of its own
            counts = np.pad(counts, ((0, 0), (0, 1)))
            columns = np.concatenate([columns, np.zeros_like(columns)], axis=1)
        active = (np.arange(columns.shape[2]) < counts[..., None])[..., None]
        loadings = (columns * active)[:, :, :widest] if spike else columns
        spikes = columns * ~active if spike else columns[:, :, :0]
        rest = (flat[name] for name in ("mean", "noise", "background", "dof"))
        return cls(loadings, spikes, counts, *rest, waves)  # type: ignore[call-arg]

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, index: NDArray[np.intp] | slice) -> "FactorDraws":
        names = (field.name for field in fields(self) if field.name != "waves")
        return replace(self, **{name: getattr(self, name)[index] for name in names})

    def thin(self, most: int) -> "FactorDraws":
        """At most `most` evenly spaced draws."""
        return self if len(self) <= most else self.take(np.arange(most) * len(self) // most)

    def configurations(self) -> tuple[NDArray[np.int64], Array]:
        """The distinct rows of `counts` and their probabilities, the likeliest first."""
        rows, tally = np.unique(self.counts, axis=0, return_counts=True)
        order = np.argsort(-tally, kind="stable")
        return rows[order], tally[order] / len(self)

    def modal(self) -> "FactorDraws":
        """The draws at the likeliest configuration."""
        return self.take(np.flatnonzero((self.counts == self.configurations()[0][0]).all(axis=1)))

    def root(self, group: int) -> Array:
        """Rows whose cross product is a group's covariance: (sample, row, basis)."""
        waves = np.sqrt(self.background[:, group, None, :, None]) * self.waves
        pieces = [x[:, block] for x in (self.loadings, self.spikes) for block in (0, group + 1)]
        return np.concatenate([*pieces, waves[:, 0], waves[:, 1]], axis=1)

    def variances(self, design: Array) -> Array:
        """The shared, specific and background variance at each row: (3, sample, group, row)."""
        factors, spikes = (_squares(x, design) for x in (self.loadings, self.spikes))
        background = self.background @ np.sum((self.waves @ design.T) ** 2, axis=0)
        background += spikes[:, :1] + spikes[:, 1:]
        return np.stack(np.broadcast_arrays(factors[:, :1], factors[:, 1:], background))

    def parts(self, quadrature: Array) -> Array:
        """The variance of each of `PARTS`, averaged over time: (sample, group, part).

        `quadrature` is a root of the basis functions' mean cross product.
        """
        return np.stack([*self.variances(quadrature).sum(-1), self.noise], axis=-1)

    def mean_covariances(self) -> tuple[Array, Array]:
        """The posterior mean covariance of each block, and of each group's background."""
        factors, spikes = (
            np.einsum("nbkr,nbkq->brq", x, x, optimize=True) / len(self)
            for x in (self.loadings, self.spikes)
        )
        spectrum = self.background.mean(axis=0)
        waves = np.einsum("sf,wfr,wfq->srq", spectrum, self.waves, self.waves, optimize=True)
        return factors, waves + spikes[0] + spikes[1:]


def _squares(columns: Array, design: Array) -> Array:
    total = np.zeros((*columns.shape[:2], len(design)))
    for column in np.moveaxis(columns, 2, 0):
        total += (column.reshape(-1, design.shape[1]) @ design.T).reshape(total.shape) ** 2
    return total
