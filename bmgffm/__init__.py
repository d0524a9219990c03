"""Bayesian analysis of curves: multi-group functional factors and covariate selection."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bmgffm.errors import DataError

if TYPE_CHECKING:
    from bmgffm.channels import fit_channels as fit_channels
    from bmgffm.compilation import cache_compiled_code as cache_compiled_code
    from bmgffm.factors import fit_factors as fit_factors
    from bmgffm.selection import pseudo_check as pseudo_check
    from bmgffm.selection import select_covariates as select_covariates
    from bmgffm.selection import select_penalized as select_penalized
    from bmgffm.simulation import simulate as simulate
    from bmgffm.storage import load as load

__version__ = "0.1.0"

# Where each public name lives. They load on first use, since JAX and ArviZ are slow to import.
_HOMES = {
    "cache_compiled_code": "compilation",
    "fit_channels": "channels",
    "fit_factors": "factors",
    "load": "storage",
    "pseudo_check": "selection",
    "select_covariates": "selection",
    "select_penalized": "selection",
    "simulate": "simulation",
}
_SUBPACKAGES = ("datasets", "inference", "models", "plots", "postprocess")

__all__ = ["DataError"]
__all__ += [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"bmgffm.{_HOMES[name]}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"bmgffm.{name}")
    raise AttributeError(f"module 'bmgffm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
