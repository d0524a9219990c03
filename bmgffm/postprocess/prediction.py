"""What the draws say about single curves: densities, latent curves, scores and replicates."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from bmgffm.curves.patterns import Pattern, alike
from bmgffm.curves.reading import Curves
from bmgffm.postprocess.factor_draws import FactorDraws

__all__ = ["Conditioner", "Influence", "replicate"]

Array = NDArray[np.float64]
BATCH_NUMBERS = 1 << 18  # about the most in one temporary array, which then stays in cache


class _Batch(NamedTuple):
    """Curves of one group in patterns of one shape, whitened under each draw."""

    group: int
    curves: NDArray[np.intp]  # (pattern, member)
    points: int
    design: Array  # (pattern, 1, row, basis)
    whitener: Array  # (pattern, sample, row, row)
    residual: Array  # (pattern, sample, member, row)
    distance: Array  # (pattern, sample, member): squared Mahalanobis
    log_det: Array  # (pattern, sample, 1)


class Influence(NamedTuple):
    """How curves y, of design B and typical covariance V, bear on β: averages over the draws."""

    distance: Array  # (curve,): squared Mahalanobis
    weight: Array  # (curve,): 1 / c_i
    score: Array  # (curve, basis): B'V⁻¹(y − Bβ)
    information: Array  # (group, basis, basis): the sum of B'V⁻¹B


class Conditioner:
    """Conditions each draw on observed curves, a bounded batch at a time."""

    def __init__(self, draws: FactorDraws) -> None:
        self.draws = draws
        roots = (draws.root(group) for group in range(draws.noise.shape[1]))
        self.covariances = [np.moveaxis(root.mT @ root, 0, -1).copy() for root in roots]

    def log_density(self, patterns: Iterable[Pattern], count: int) -> Array:
        """Each curve's log density with its scores and scale integrated out: (sample, curve)."""
        result = np.empty((len(self.draws), count))
        dof = self.draws.dof[:, None]
        for batch in self._batches(patterns):
            points = batch.points
            if np.isinf(dof).all():
                fit = -(batch.distance + points * np.log(2 * np.pi)) / 2
            else:
                fit = (
                    gammaln((dof + points) / 2)
                    - gammaln(dof / 2)
                    - points / 2 * np.log(np.pi * dof)
                )
                fit = fit - (dof + points) / 2 * np.log1p(batch.distance / dof)
            result[:, batch.curves] = (fit - batch.log_det / 2).swapaxes(0, 1)
        return result

    def influence(self, patterns: Iterable[Pattern], count: int) -> Influence:
        _, groups, size = self.draws.mean.shape
        distance, weight = np.empty((2, count))
        score, information = np.empty((count, size)), np.zeros((groups, size, size))
        inverse_dof = 1 / self.draws.dof[:, None]
        for batch in self._batches(patterns):
            weights = (1 + batch.points * inverse_dof) / (1 + batch.distance * inverse_dof)
            distance[batch.curves] = batch.distance.mean(axis=1)
            weight[batch.curves] = weights.mean(axis=1)
            design = batch.design[:, 0]
            score[batch.curves] = (batch.residual @ batch.whitener).mean(axis=1) @ design
            precision = (batch.whitener.mT @ batch.whitener).mean(axis=1)
            each = np.tensordot(design, precision @ design, ((0, 1), (0, 1)))
            information[batch.group] += batch.curves.shape[1] * each
        return Influence(distance, weight, score, information)

    def curves(self, patterns: Iterable[Pattern], count: int, design: Array) -> tuple[Array, Array]:
        """The posterior mean and variance of the noise-free curves at the rows of `design`."""
        crosses = [np.tensordot(x, design, (1, 1)).swapaxes(0, 1).copy() for x in self.covariances]
        variances = [np.sum(cross * design.T, axis=1) for cross in crosses]
        means = list(np.moveaxis(self.draws.mean @ design.T, 1, 0))
        return self._moments(patterns, count, means, crosses, variances)

    def scores(
        self, patterns: Iterable[Pattern], count: int, loadings: list[Array]
    ) -> tuple[Array, Array]:
        """The same for scores on each group's `loadings` (sample, factor, basis)."""
        zeros = [np.zeros(own.shape[:2]) for own in loadings]
        crosses = [own.mT for own in loadings]
        return self._moments(patterns, count, zeros, crosses, [zero + 1 for zero in zeros])

    def _moments(
        self,
        patterns: Iterable[Pattern],
        count: int,
        means: list[Array],
        crosses: list[Array],
        variances: list[Array],
    ) -> tuple[Array, Array]:
        """Condition quantities with, by group, these means, covariances with coefficients and
        variances."""
        mean, variance = np.empty((2, count, means[0].shape[1]))
        inverse_dof, whitener = 1 / self.draws.dof[:, None], None
        for batch in self._batches(patterns, mean.shape[1]):
            group, curves, points = batch[:3]
            if batch.whitener is not whitener:  # the slices of a large pattern share theirs
                whitener = batch.whitener
                seen = whitener @ batch.design @ crosses[group]
                left = np.maximum(variances[group] - np.einsum("pskt,pskt->pst", seen, seen), 0.0)
            centres = means[group][:, None] + batch.residual @ seen
            scale = (1 + batch.distance * inverse_dof) / (1 + (points - 2) * inverse_dof)
            mean[curves] = centres.mean(axis=1)
            variance[curves] = centres.var(axis=1) + scale.mT @ left / len(self.draws)
        return mean, variance

    def _batches(self, patterns: Iterable[Pattern], width: int = 1) -> Iterator[_Batch]:
        samples, _, size = self.draws.mean.shape
        most_rows = max(1, BATCH_NUMBERS // (samples * max(size, width)))
        for same in alike(patterns, most_rows):
            groups, curves, counts, design, values, outside = map(np.array, zip(*same, strict=True))
            group, points, rows = int(groups[0]), int(counts[0]), design.shape[1]
            noise, design = self.draws.noise[:, group, None], design[:, None]
            covariance = design @ np.tensordot(design[:, 0], self.covariances[group], 1)
            covariance[:, *np.diag_indices(rows)] += noise.T
            inverse = _inverse_root(covariance)
            log_det = -2 * np.log(inverse.diagonal(0, 2, 3)).sum(-1, keepdims=True)
            log_det += (points - rows) * np.log(noise)
            fitted = (self.draws.mean[:, group] @ design[:, 0].mT)[:, :, None]
            step = max(most_rows, rows)
            for some in (slice(i, i + step) for i in range(0, curves.shape[1], step)):
                residual = (values[:, None, some] - fitted) @ inverse.mT
                distance = np.vecdot(residual, residual) + outside[:, None, some] / noise
                fit = inverse, residual, distance, log_det
                yield _Batch(group, curves[:, some], points, design, *fit)


def _inverse_root(covariance: Array) -> Array:
    """The inverse Cholesky factors (pattern, sample, row, row) of (pattern, row, row, sample).

    Working a row at a time on all samples is several times faster than LAPACK on each small matrix.
    """
    patterns, rows, _, samples = covariance.shape
    inverse = np.zeros((rows, rows, patterns * samples))
    for i, row in enumerate(np.moveaxis(covariance, 0, 2).reshape(inverse.shape)):
        known = np.einsum("jks,ks->js", inverse[:i, :i], row[:i])
        inverse[i, i] = (row[i] - np.einsum("js,js->s", known, known)) ** -0.5
        inverse[i, :i] = -inverse[i, i] * np.einsum("js,jks->ks", known, inverse[:i, :i])
    return np.moveaxis(inverse, -1, 0).copy().reshape(patterns, samples, rows, rows)


def replicate(rng: np.random.Generator, draws: FactorDraws, curves: Curves, design: Array) -> Array:
    """New curves at the points of `curves`: (sample, point). `design` is the basis at its times."""
    owner = np.repeat(np.arange(len(curves.ids)), curves.lengths)
    result = np.empty((len(draws), owner.size))
    for i, values in enumerate(result):
        draw = draws.take(slice(i, i + 1))
        dof = draw.dof[0]
        size = np.ones(len(curves.ids))
        if np.isfinite(dof):
            size = np.sqrt(dof / rng.chisquare(dof, size.size))
        coefficients = draw.mean[0, curves.group_index]
        for group in range(len(curves.groups)):
            own, root = curves.group_index == group, draw.root(group)[0]
            coefficients[own] += (
                size[own, None] * rng.standard_normal((own.sum(), len(root))) @ root
            )
        noise_sd = size * np.sqrt(draw.noise[0, curves.group_index])
        values[:] = noise_sd[owner] * rng.standard_normal(owner.size)
        if len(coefficients) * len(design) < 20 * owner.size:  # a nearly common grid
            values += (coefficients @ design.T)[owner, curves.time_index]
        else:
            values += np.vecdot(coefficients[owner], design[curves.time_index])
    return result
