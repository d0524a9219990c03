"""The peers that the factor model is compared with, and the measures of comparison."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from benchmarks import plain_gibbs


def as_arrays(table: pd.DataFrame) -> tuple[list[np.ndarray], np.ndarray]:
    """Each group's (curves, points) array, and the grid, from columns id, group, time and value."""
    wide = table.pivot(index=["group", "id"], columns="time", values="value")
    return [own.to_numpy() for _, own in wide.groupby("group")], wide.columns.to_numpy(float)


def baseline(table: pd.DataFrame, sweeps: int = 8000, thin: int = 5, seed: int = 0) -> dict:
    """One chain of the plain Gibbs sampler, half of it warm-up."""
    groups, grid = as_arrays(table)
    n_basis = min(30, grid.size // 2)
    half = sweeps // 2
    return plain_gibbs.sample(
        groups, grid, n_basis=n_basis, warmup=half, draws=half, thin=thin, seed=seed
    )


@dataclass(frozen=True)
class Gaussians:
    """An equal mixture of Gaussian curves on a grid, for each group."""

    means: np.ndarray  # (draw, group, point)
    signals: np.ndarray  # (draw, group, point, point)
    noises: np.ndarray  # (draw, group)

    def log_density(self, group: int, curves: np.ndarray) -> np.ndarray:
        terms = []
        for mean, signal, noise in self._draws(group):
            root = np.linalg.cholesky(signal + noise * np.eye(mean.size))
            white = np.linalg.solve(root, (curves - mean).T)
            constant = np.log(root.diagonal()).sum() + mean.size * np.log(2 * np.pi) / 2
            terms.append(-np.sum(white**2, axis=0) / 2 - constant)
        return logsumexp(terms, axis=0) - np.log(len(terms))

    def complete(self, group: int, curve: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """The expected curve, given its points `seen`."""
        completions = []
        for mean, signal, noise in self._draws(group):
            covariance = signal[np.ix_(seen, seen)] + noise * np.eye(seen.size)
            completions.append(
                mean + signal[:, seen] @ np.linalg.solve(covariance, (curve - mean)[seen])
            )
        return np.mean(completions, axis=0)

    def _draws(self, group: int) -> zip:
        return zip(self.means[:, group], self.signals[:, group], self.noises[:, group], strict=True)


def from_baseline(chain: dict, draws: int = 40) -> Gaussians:
    some = slice(None, None, len(chain["mean"]) // draws)
    loadings = chain["basis"] @ chain["loadings"][some]
    blocks = loadings @ loadings.mT
    means = chain["mean"][some] @ chain["basis"].T
    return Gaussians(means, blocks[:, :1] + blocks[:, 1:], chain["noise_var"][some])


def pca(groups: list[np.ndarray], *, pooled: bool, explained: float = 0.99) -> Gaussians:
    """Probabilistic PCA about the group means, with components for `explained` of the variance."""
    means = np.array([own.mean(axis=0) for own in groups])
    centred = [own - mean for own, mean in zip(groups, means, strict=True)]
    signals, noises = [], []
    for rows in [np.vstack(centred)] * len(groups) if pooled else centred:
        values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
        values, vectors = values[::-1], vectors[:, ::-1]
        rank = np.searchsorted(np.cumsum(values) / values.sum(), explained) + 1
        rank = min(rank, np.linalg.matrix_rank(rows) - 1)
        noises.append(values[rank:].mean())
        signals.append((vectors[:, :rank] * (values[:rank] - noises[-1])) @ vectors[:, :rank].T)
    return Gaussians(means[None], np.array([signals]), np.array([noises]))
