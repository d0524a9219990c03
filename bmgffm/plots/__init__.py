"""Figures on matplotlib. Each function is also a method of the results that it takes.

Every plot takes `ax` and returns what it drew on. A plot of one panel takes one `Axes`. A plot of
several takes as many, and returns them as a flat array. Without `ax` it makes a pyplot figure.
"""

from bmgffm.plots.chains import plot_pareto_k, plot_rank, plot_trace
from bmgffm.plots.curves import (
    plot_contrast,
    plot_curves,
    plot_data,
    plot_means,
    plot_predictive,
    plot_variances,
)
from bmgffm.plots.effects import plot_effect, plot_predictions, plot_residuals, plot_slices
from bmgffm.plots.factors import (
    plot_components,
    plot_configurations,
    plot_covariance,
    plot_loadings,
    plot_mode,
    plot_scores,
    plot_variance_shares,
)
from bmgffm.plots.selection import plot_inclusion, plot_path

__all__ = [
    "plot_components",
    "plot_configurations",
    "plot_contrast",
    "plot_covariance",
    "plot_curves",
    "plot_data",
    "plot_effect",
    "plot_inclusion",
    "plot_loadings",
    "plot_means",
    "plot_mode",
    "plot_pareto_k",
    "plot_path",
    "plot_predictions",
    "plot_predictive",
    "plot_rank",
    "plot_residuals",
    "plot_scores",
    "plot_slices",
    "plot_trace",
    "plot_variance_shares",
    "plot_variances",
]
