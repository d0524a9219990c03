"""Integrates out the smooth errors that curves share: a drift along them, then their subject's.

Each curve's likelihood of its shared scores has an `information` Φ'Σ⁻¹Φ and, for columns A, a
`linear` term Φ'Σ⁻¹A. Integrating the scores out takes P'P from A'Σ⁻¹A.
"""

from typing import NamedTuple

from jax import Array
from jax.ops import segment_sum

from bmgffm.inference.selection.chain import Chain, factor_chain
from bmgffm.inference.selection.layout import Packed

__all__ = ["Pooling", "pooling"]


class Pooling(NamedTuple):
    """All that gives P."""

    carrier: Array  # (curve, function, function): from `Whitening`'s H_i B_i to `linear`
    drift: Chain | None
    overlap: Array | None  # (curve, function, function): the drift's P for A = Φ
    subjects: Chain | None = None  # with the drift integrated out

    def by_subject(self, linear: Array, data: Packed) -> Array:
        """The subjects' linear term. It takes a drift that starts afresh with each subject."""
        if self.drift and self.overlap is not None:
            linear -= self.overlap.mT @ self.drift.forward(linear)
        return segment_sum(linear, data.subject, data.subject_curves.size)

    def pool(self, linear: Array, data: Packed) -> list[Array]:
        """P (curve or subject, function, column): the drift's part, then the subjects'."""
        parts = [self.drift.forward(linear)] if self.drift else []
        if self.subjects:
            parts.append(self.subjects.forward(self.by_subject(linear, data)))
        return parts


def pooling(
    carrier: Array, information: Array, subjects: Array | None, drift: Array | None, data: Packed
) -> Pooling:
    """`subjects` and `drift` are Ω⁻¹ and Λ⁻¹, where the model has them."""
    chain = None if drift is None else factor_chain(drift, information, data.link)
    shared = Pooling(carrier, chain, chain.forward(information) if chain else None)
    if subjects is None:
        return shared
    link = 0.0 * data.subject_curves if data.subject_link is None else data.subject_link
    total = shared.by_subject(information, data)
    return shared._replace(subjects=factor_chain(subjects, total, link))
