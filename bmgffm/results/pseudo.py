"""The result of `pseudo_check`."""

from dataclasses import dataclass

import pandas as pd

__all__ = ["PseudoCheck"]


@dataclass(frozen=True, repr=False, eq=False)
class PseudoCheck:
    """What a selector chose when pseudo-covariates stood beside the real ones.

    Attributes
    ----------
    selections
        Whether each covariate (column) was selected in each repeat (row).
    pseudo
        The names of the pseudo-covariates.
    converged
        Whether every fit converged.
    """

    selections: pd.DataFrame
    pseudo: list[str]
    converged: bool

    @property
    def frequency(self) -> pd.Series:
        """The share of repeats in which each covariate was selected."""
        return self.selections.mean().rename("selected")

    @property
    def selected(self) -> list[str]:
        """The real covariates that were selected in most repeats."""
        real = self.frequency.drop(self.pseudo)
        return list(real.index[real > 0.5])

    @property
    def false_positive_rate(self) -> float:
        """How often a pseudo-covariate was selected. It should be near zero."""
        return float(self.frequency[self.pseudo].mean())

    def __repr__(self) -> str:
        lines = [
            f"Share of {len(self.selections)} fits that selected each covariate:",
            self.frequency.drop(self.pseudo).to_string(float_format="{:.2f}".format),
            f"{len(self.pseudo)} pseudo-covariates: {self.false_positive_rate:.1%} selected",
        ]
        return "\n".join(lines if self.converged else [*lines, "Some fits did NOT CONVERGE."])
