"""The `plot_*` methods of results. Each is the function of that name in `bmgffm.plots`."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

__all__ = ["ChainPlots", "EffectPlots", "FactorPlots", "PathPlots", "SelectionPlots"]


class _Plot:
    """Binds a plotting function as a method on first use, since matplotlib is slow to import."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, result: object, owner: type | None = None) -> Callable[..., Any]:
        return getattr(import_module("bmgffm.plots"), self.name).__get__(result, owner)


class ChainPlots:
    plot_trace = _Plot()
    plot_rank = _Plot()
    plot_pareto_k = _Plot()


class FactorPlots:
    plot_data = _Plot()
    plot_means = _Plot()
    plot_variances = _Plot()
    plot_contrast = _Plot()
    plot_curves = _Plot()
    plot_predictive = _Plot()
    plot_components = _Plot()
    plot_mode = _Plot()
    plot_loadings = _Plot()
    plot_scores = _Plot()
    plot_variance_shares = _Plot()
    plot_configurations = _Plot()
    plot_covariance = _Plot()


class EffectPlots:
    plot_effect = _Plot()
    plot_slices = _Plot()
    plot_predictions = _Plot()
    plot_residuals = _Plot()


class SelectionPlots:
    plot_inclusion = _Plot()


class PathPlots:
    plot_path = _Plot()
