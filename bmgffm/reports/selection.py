"""What a report says of either covariate selector."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bmgffm.postprocess.selection import ENOUGH
from bmgffm.reports.content import Block, Caution, Picture, Section, Summary, Table, in_words
from bmgffm.results.penalized import PenalizedSelection
from bmgffm.results.selection import Selection
from bmgffm.results.training import Selector, fitted_rows

__all__ = ["figures", "methods", "predictive_check", "settings", "summary"]

SHOWN = 10  # rows of a table, unless more are selected
MOST_EFFECTS = 6
UNDECIDED = (0.2, 0.8)


def summary(selection: Selector) -> Summary:
    rows, columns, chosen = selection.rows, selection.columns, selection.selected
    described = (
        f"{np.unique(rows.curve[rows.answered]).size:,} curves with {rows.answered.sum():,} "
        f"responses, and {len(columns.covariates):,} candidate covariates."
    )
    lead = f"No covariate was selected: none clearly helps to predict {columns.response}."
    if chosen:
        verb = "helps" if len(chosen) == 1 else "help"
        lead = (
            f"Selected: {in_words(chosen)}, which {verb} to predict {columns.response} beyond its "
            f"mean curve over {columns.time}."
        )
    details = _inclusion(selection) if isinstance(selection, Selection) else _sizes(selection)
    findings = [lead, *details, *selection.notes]
    return Summary(f"Covariates of {columns.response} over {columns.time}", described, findings)


def predictive_check(selection: Selector) -> Picture:
    rows = fitted_rows(selection)
    inside = rows["observed"].between(rows["lower"], rows["upper"]).mean()
    return Picture(
        f"Errors of prediction from covariates alone, on the training curves. The 95% band holds "
        f"{inside:.1%} of their responses. The outer lines should follow the edges of the 80% "
        "band, and the middle one stay near zero. If not, transform the response, or look for a "
        "missing covariate.",
        selection.plot_residuals,
    )


def figures(selection: Selector) -> list[Section]:
    if isinstance(selection, Selection):
        choice = Picture("The probability that each covariate matters.", selection.plot_inclusion)
        band = ", with pointwise 95% bands"
    else:
        choice = Picture("Effects enter as the penalty weakens, to the right.", selection.plot_path)
        band = ""
    effects: list[Block] = []
    for name in selection.selected[:MOST_EFFECTS]:
        effects += [
            Picture(
                f"The effect of {name}, relative to the mean curve. Dots are the data; do not read "
                "the hatched parts, which the data hardly reach.",
                partial(selection.plot_effect, name),
            ),
            Picture(f"Slices of that surface{band}.", partial(selection.plot_slices, name)),
        ]
    if rest := selection.selected[MOST_EFFECTS:]:
        effects.append(f"For {in_words(rest)}, call plot_effect(name).")
    caption = "Some training curves, predicted from their covariates alone, with 95% bands."
    return [
        Section("Selection and effects", [choice, *effects]),
        Section("Predictions", [Picture(caption, selection.plot_predictions)]),
    ]


def settings(selection: Selector) -> dict[str, Any]:
    return vars(selection.columns) | selection.settings


def methods(selection: Selector) -> str:
    options = selection.settings
    effects = "linear effect" if options["linear"] else "smooth surface over its value and time"
    model = (
        "The response was modelled as a smooth mean curve plus, for each covariate, a "
        f"{effects}{' that varies over time' if options['linear'] else ''}. "
    )
    if (logged := selection.covariates().query("log").index).size:
        model += f"These were on a log scale, chosen by the data: {', '.join(map(str, logged))}. "
    if isinstance(selection, PenalizedSelection):
        basis = selection.best.fit.basis
        return model + (
            f"Covariates were selected by the group {options['penalty'].upper()} penalty, "
            "following Ghosal and Maity (Variable selection in nonparametric functional concurrent "
            "regression). The extended BIC chose the penalty level and the basis sizes "
            f"({basis.x_size} for a covariate and {basis.time_size} for time). Prediction bands "
            "are split-conformal, with whole curves held out."
        )
    design = selection.design
    errors = ("correlated" if design.correlated else "independent") + " within a curve"
    errors += ", with an autoregression from a pilot fit as one choice" * (
        design.rhythm is not None
    )
    errors += ". A subject’s curves shared a smooth error" * design.subjects
    errors += ". A smooth error drifted from curve to curve" * (design.drift > 0)
    errors += ". Successive subjects’ errors were correlated" * (design.subject_drift > 0)
    if (windows := selection.design.surfaces.windows).size:
        centres = in_words([f"{centre:.4g}" for centre in windows[:, 0]])
        model += f"A scan of a pilot fit added brief effects around {centres}. "
    if selection.design.mean_detail:
        model += "Beyond its smoothest part, the mean curve was free at each time. "
    return model + (
        "Each covariate had a spike-and-slab prior, in a Bayesian analogue of Ghosal and Maity's "
        "selector (Variable selection in nonparametric functional concurrent regression). Errors "
        f"were t-distributed and {errors}. Covariates with a "
        f"posterior probability over {ENOUGH} were selected, with the likeliest standing for a set "
        "of near-duplicates. Effects and predictions are averages over all models."
    )


def _inclusion(selection: Selection) -> list[Block]:
    table = selection.inclusion().sort_values("included", ascending=False, kind="stable")
    shown = table.head(max(SHOWN, len(selection.selected)))[["included", "nonlinear"]]
    part = f", for the {len(shown)} likeliest" if len(shown) < len(table) else ""
    blocks: list[Block] = [Table(f"Posterior probabilities{part}", shown.map("{:.2f}".format))]
    twins = selection.near_duplicates().query("either > 0.5 and both < 0.5").head(SHOWN)
    blocks += [
        Caution(
            f"{pair.first} and {pair.second} are nearly the same covariate (correlation "
            f"{pair.correlation:.2f}), so each can stand in for the other. Report them together: "
            f"the probability that at least one matters is {pair.either:.2f}."
        )
        for pair in twins.itertuples()
    ]
    undecided = table.index[table["included"].between(*UNDECIDED)]
    if names := [x for x in undecided if x not in {*twins["first"], *twins["second"]}]:
        blocks.append(
            Caution(
                f"The data do not settle {in_words(names)}. Quote the probability, not a yes or a "
                "no; more curves would help."
            )
        )
    return blocks


def _sizes(selection: PenalizedSelection) -> list[Block]:
    path, search = selection.path(), selection.search()
    sizes = path["size"].isel(level=selection.best.best).to_series()
    table = pd.DataFrame(
        {
            "root mean square effect": sizes.map("{:.3g}".format),
            "selected with": [
                f"{sum(name in one for one in search['selected'])} of {len(search)} bases"
                for name in sizes.index
            ],
        }
    )
    shown = sizes.nlargest(max(SHOWN, len(selection.selected))).index
    return [
        Table("Effects at the chosen penalty level", table.loc[shown]),
        Caution(
            "This selector gives no probabilities, and takes the points of a curve as independent, "
            "so it can select too much. Check it with pseudo_check or select_covariates."
        ),
    ]
