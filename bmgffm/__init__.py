"""Bayesian analysis of curves: multi-group functional factors and covariate selection."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bmgffm.errors import DataError

if TYPE_CHECKING:
    from bmgffm.factors import fit_factors as fit_factors

# Where each public name lives. They load on first use, since JAX and ArviZ are slow to import.
_HOMES = {
    "fit_factors": "factors",
}
_SUBPACKAGES = ("datasets", "inference", "models", "postprocess")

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
