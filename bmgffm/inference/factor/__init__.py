"""The Gibbs kernel of the factor model."""

from bmgffm.inference.factor.state import FactorData, FactorState, factor_data, initial_state
from bmgffm.inference.factor.sweep import FACTOR_KERNEL, factor_step

__all__ = [
    "FACTOR_KERNEL",
    "FactorData",
    "FactorState",
    "factor_data",
    "factor_step",
    "initial_state",
]
