"""What a report says of a factor fit."""

from collections.abc import Hashable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bmgffm.reports.content import Block, Caution, Picture, Section, Summary, Table, in_words
from bmgffm.results import factor_summary as words
from bmgffm.results.factor import FactorFit

__all__ = ["figures", "methods", "pairs", "predictive_check", "settings", "summary"]

MOST_CONTRASTS = 4
MOST_MODES = 2
MOST_WINDOWS = 4
MOST_PATTERNS = 8


def summary(fit: FactorFit) -> Summary:
    data, columns, posterior = fit.data, fit.columns, fit._posterior
    sizes = [f"{n:,} {group}" for group, n in zip(data.groups, data.sizes, strict=True)]
    described = (
        f"{len(data.ids):,} curves{f' ({in_words(sizes)})' if len(sizes) > 1 else ''} with "
        f"{data.values.size:,} points, at {columns.time} {data.times[0]:.4g} to "
        f"{data.times[-1]:.4g}{data.time_unit and f' ({data.time_unit})'}."
    )
    findings: list[Block] = [*_shares(fit), _patterns(fit), words.counts_in_words(posterior)]
    if len(data.groups) == 2:
        findings.append(_difference(fit, *data.groups))
    findings += map(Caution, words.notes_on(posterior, fit.outliers(), fit.weakly_split))
    return Summary(f"Factors of {columns.value} over {columns.time}", described, findings)


def predictive_check(fit: FactorFit) -> Picture:
    return Picture(
        "Percentiles of the data (lines) and of data sets drawn from the fit (bands). If a line "
        "leaves its band for long, the model misses the data's spread or skew there: try "
        "transformed values, such as logarithms, or a larger n_basis.",
        fit.plot_predictive,
    )


def figures(fit: FactorFit) -> list[Section]:
    curves: list[Block] = [
        Picture("The observed curves, with each group's fitted mean in black.", fit.plot_data),
        Picture("Mean curves with pointwise 95% bands.", fit.plot_means),
        *(
            Picture(_difference(fit, a, b), partial(fit.plot_contrast, a, b))
            for a, b in pairs(fit)[:MOST_CONTRASTS]
        ),
    ]
    if len(pairs(fit)) > MOST_CONTRASTS:
        curves.append("For the other pairs of groups, call plot_contrast(a, b).")
    curves += [
        Picture("Variance curves without white noise, with 95% bands.", fit.plot_variances),
        Picture("Some fitted curves with 95% bands, over their observed points.", fit.plot_curves),
    ]

    shares = fit.components()["share"].to_series()
    structure: list[Block] = [
        Picture("Where the variance comes from.", fit.plot_variance_shares),
        Picture("The posterior over the numbers of factors.", fit.plot_configurations),
    ]
    if len(shares):
        caption = "The leading patterns, with pointwise 95% bands. Shared ones are black."
        structure.append(Picture(caption, fit.plot_components))
    structure += [
        Picture(f"The pattern “{name}” as a change to the mean.", partial(fit.plot_mode, name))
        for name in shares.nlargest(MOST_MODES).index
    ]
    structure.append(Picture("Covariance between times, without white noise.", fit.plot_covariance))
    if fit.configurations().drop(columns="probability").iloc[0].any():
        caption = "Each curve's scores on the aligned factors of the likeliest configuration."
        structure.append(Picture(caption, fit.plot_scores))
    return [Section("Curves", curves), Section("Patterns", structure)]


def pairs(fit: FactorFit) -> list[tuple[Hashable, Hashable]]:
    return list(combinations(fit.data.groups, 2))


def settings(fit: FactorFit) -> dict[str, Any]:
    columns, prior = fit.columns, fit.prior
    return {
        "id": list(columns.id),
        "time": columns.time,
        "value": columns.value,
        "group": columns.group,
        "replicates": columns.replicates,
        "n_basis": fit.space.size,
        "smooth": prior.smooth,
        "background": prior.background,
        "robust": prior.robust,
        "spike": prior.cusp.spike,
    }


def methods(fit: FactorFit) -> str:
    prior, several = fit.prior, len(fit.data.groups) > 1
    factors = (
        "factors shared by all groups, factors specific to its group" if several else "factors"
    )
    additions = {
        "a prior that favours smooth loadings": prior.smooth,
        "a stationary background process": prior.background,
        "a scale for each curve, which makes the curves t-distributed": prior.robust,
        "an allowance for a large artefact in rare curves": prior.artefact_chance > 0,
    }
    added = [name for name, on in additions.items() if on]
    sandwich = bool(np.isfinite(fit._posterior.freedom).any())
    clusters = "subjects’ repeated curves" if fit._posterior.subjects else "runs of like curves"
    return (
        f"Each curve was modelled as {'its group’s' if several else 'a'} smooth mean plus "
        f"{factors} and white noise, on {fit.space.size} B-splines, following Dai, Gottard, "
        "Guindani and Vannucci (2026, arXiv 2604.00961). The factors were counted under the "
        "parameter-expanded cumulative shrinkage prior of Kowal and Canale (arXiv 2108.02151). "
        + (f"Beyond the published model, the fit had {in_words(added)}. " if added else "")
        + "The means’ detail beyond the splines was estimated by averages, and subtracted first. "
        * bool(fit.space.details)
        + f"Intervals allow for {clusters} by a cluster-robust sandwich. " * sandwich
        + "Patterns are eigenfunctions of each block's posterior mean covariance. Loadings and "
        "scores are those of the likeliest configuration, aligned by rotation, sign and "
        "permutation."
    )


def _shares(fit: FactorFit) -> list[Block]:
    shares, groups = fit.variance_shares(), fit.data.groups
    if len(groups) == 1:
        shares = shares.drop_sel(part="specific")
    cells = np.vectorize(words.interval)(shares.estimate, shares.lower, shares.upper)
    table = pd.DataFrame(cells, groups.rename(fit.columns.group), shares["part"].to_numpy())

    def across_groups(part: str) -> str:
        own = shares["estimate"].sel(part=part).to_numpy()
        low, high = f"{own.min():.0%}", f"{own.max():.0%}"
        return low if low == high else f"{low} to {high}"

    lead = f"Factors explain {across_groups('shared')} of how the curves vary."
    if len(groups) > 1:
        lead = (
            f"Patterns that all groups share explain {across_groups('shared')} of how a group's "
            f"curves vary, and patterns of the group's own explain {across_groups('specific')}."
        )
    rest = " The rest is background, which is smooth but has no fixed shape, and white noise."
    return [lead + rest, Table("Shares of the variance (95% intervals)", table)]


def _patterns(fit: FactorFit) -> Block:
    components = fit.components()
    shares = components["share"].to_series()
    if shares.empty:
        return "No pattern holds 1% of the variance."
    rows = {}
    for name in shares.index[shares.rank(ascending=False) <= MOST_PATTERNS]:
        one = components.sel(component=name)
        limits = (one[key].item() for key in ("share", "share_lower", "share_upper"))
        rows[name] = words.interval(*limits), words.shape_in_words(one, fit.columns)
    which = f"The {len(rows)} largest of {len(shares)} p" if len(rows) < len(shares) else "P"
    table = pd.DataFrame.from_dict(rows, "index", columns=["share", "what it does"])
    return Table(f"{which}atterns that hold at least 1% of the variance", table)


def _difference(fit: FactorFit, a: Hashable, b: Hashable) -> str:
    contrast = fit.contrast(a, b)
    starts, ends = contrast["window_start"].to_numpy(), contrast["window_end"].to_numpy()
    if not starts.size:
        return (
            f"The means of {a} and {b} do not clearly differ anywhere: the 95% simultaneous band "
            "of their difference holds zero."
        )
    higher = contrast["estimate"].sel(time=starts).to_numpy() > 0
    sides = []
    for side, at in [("higher", higher), ("lower", ~higher)]:
        spans = [
            f"{start:.4g}" if start == end else f"{start:.4g} to {end:.4g}"
            for start, end in zip(starts[at], ends[at], strict=True)
        ]
        if len(spans) > MOST_WINDOWS:
            extent = f"{fit.columns.time} {starts[at][0]:.4g} to {ends[at][-1]:.4g}"
            sides.append(f"{side} in {len(spans)} windows within {extent}")
        elif spans:
            sides.append(f"{side} at {fit.columns.time} {in_words(spans)}")
    return f"Against {b}, the mean of {a} is {', and '.join(sides)} (95% simultaneous band)."
