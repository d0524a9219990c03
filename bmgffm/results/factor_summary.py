"""A factor fit in words."""

from textwrap import fill

import numpy as np
import pandas as pd
import xarray as xr

from bmgffm.curves.reading import Columns
from bmgffm.errors import listing
from bmgffm.postprocess.sandwich import LEAST_SUBJECTS
from bmgffm.quiet import flat_note
from bmgffm.results.factor_posterior import FactorPosterior

__all__ = ["counts_in_words", "describe", "interval", "notes_on", "shape_in_words"]

HEAVY_TAILS = 10  # ν up to which the curves' sizes differ enough to mention, as at its floor


def describe(
    posterior: FactorPosterior,
    columns: Columns,
    verdict: str,
    components: xr.Dataset,
    outliers: pd.DataFrame,
    weakly_split: bool,
) -> str:
    """The data, the verdict, the findings with the steadiest first, and what to beware of."""
    curves = posterior.curves
    sizes = ", ".join(f"{n} {group}" for group, n in zip(curves.groups, curves.sizes, strict=True))
    heading = f"{len(curves.ids):,} curves of {columns.value} over {columns.time}"
    heading += f" ({curves.time_unit})" if curves.time_unit else ""
    paragraphs = [
        fill(heading + (f": {sizes}." if len(curves.groups) > 1 else "."), 100),
        fill(verdict, 100),
        "Where each group's variance comes from (95% intervals):\n" + _shares(posterior),
        _components(components, columns),
        fill(counts_in_words(posterior), 100),
        *(fill(note, 100) for note in notes_on(posterior, outliers, weakly_split)),
    ]
    return "\n\n".join(paragraphs)


def interval(estimate: float, lower: float, upper: float) -> str:
    return f"{estimate:.0%} ({100 * lower:.0f}-{100 * upper:.0f})"


def _shares(posterior: FactorPosterior) -> str:
    shares = posterior.share_bands(0.95)
    cells = np.vectorize(interval)(shares.estimate, shares.lower, shares.upper)
    rows = [f"  {group}" for group in posterior.curves.groups]
    return pd.DataFrame(cells, rows, shares.part.to_numpy()).to_string(col_space=14)


def _components(components: xr.Dataset, columns: Columns) -> str:
    if not components.sizes["component"]:
        return "No pattern holds 1% of the variance."
    lines = ["Patterns that hold at least 1% of the variance:"]
    width = max(map(len, components.component.to_numpy()))
    for name in components.component.to_numpy():
        one = components.sel(component=name)
        share = interval(float(one.share), float(one.share_lower), float(one.share_upper))
        lines.append(f"  {name:<{width}}  {share:>12}  {shape_in_words(one, columns)}")
    return "\n".join(lines)


def shape_in_words(component: xr.Dataset, columns: Columns) -> str:
    shape, times = component.estimate.to_numpy(), component.time.to_numpy()
    peak, trough = times[shape.argmax()], times[shape.argmin()]
    if shape.min() < -0.25 * shape.max():
        return f"sets {columns.time} {peak:.4g} against {columns.time} {trough:.4g}"
    return f"moves the whole curve one way, most at {columns.time} {peak:.4g}"


def counts_in_words(posterior: FactorPosterior) -> str:
    rows, probabilities = posterior.draws.configurations()
    (shared, *specific), groups = rows[0], posterior.curves.groups
    own = [f"{n} specific to {group}" for n, group in zip(specific, groups, strict=True)]
    counts = ", ".join([f"{shared} shared", *own]) if len(groups) > 1 else f"{shared}"
    text = f"The likeliest number of factors is {counts} (probability {probabilities[0]:.2f})."
    if probabilities[0] < 0.5:
        text += " The count is uncertain, as it is when there are many weak directions; rely on the"
        text += " shares and patterns above."
    return text


def notes_on(posterior: FactorPosterior, outliers: pd.DataFrame, weakly_split: bool) -> list[str]:
    notes = _on_subjects(posterior)
    if weakly_split:
        notes.append(
            "The split into shared and specific is weakly identified: the data fix each group's "
            "total covariance better than its parts. Quote the intervals, not the estimates."
        )
    if len(outliers):
        fate = "are down-weighted" if posterior.prior.robust else "may bend the fit"
        notes.append(f"Outlying curves, which {fate}: {listing(outliers.index)}.")
        notes[-1] += " Check them for errors of measurement."
    if np.median(posterior.draws.dof) <= max(HEAVY_TAILS, posterior.prior.least_dof):
        notes.append(
            "Some curves vary much more than others. Variances describe a curve of typical size."
        )
    if posterior.skewed:
        notes.append(
            "The curves are skewed: the large ones lie to one side. The means allow for that, but "
            "the rest of the fit is led by the smaller curves. Positive values may fit better as "
            "logarithms."
        )
    if posterior.space.details:
        notes.append(
            f"The means have detail finer than the {posterior.space.size} splines, which comes "
            "from plain averages. Differences between curves that are as fine count as noise."
        )
    curves = posterior.curves
    notes += flat_note(curves.ids, curves.values, curves.lengths)
    for group, (first, last) in posterior.short_ranges.items():
        notes.append(
            f"Group {curves.groups[group]} was seen only from {first:.4g} to {last:.4g}. Its "
            "shares refer to that range; elsewhere, do not rely on its curves or patterns."
        )
    if len(curves.groups) > 1 and (lone := curves.groups[curves.sizes == 1]).size:
        notes.append(
            f"A group of one curve cannot show what it shares, which blurs the split for all: "
            f"{listing(lone)}. Leave it out, or join it to another."
        )
    if unusable := posterior.curves.unusable:
        notes.append(f"Not used: {', '.join(f'{n:,} {why}' for why, n in unusable.items())}.")
    return notes


def _on_subjects(posterior: FactorPosterior) -> list[str]:
    if not posterior.owners:
        return []
    if posterior.subjects is None:
        return [
            "Curves whose ids are neighbours are alike, as successive days or one subject's trials "
            "are. Intervals allow for that roughly, by runs of curves, and the probabilities of "
            "the numbers of factors do not. If there are subjects, name their column first in id."
        ]
    note, enough = posterior.subjects.note, np.isfinite(posterior.freedom.to_numpy())
    if enough.any():
        note += " Intervals allow for that, but the probabilities of the numbers of factors do not."
    if (few := posterior.curves.groups[~enough]).size:
        note += (
            f" Fewer than {LEAST_SUBJECTS} subjects cannot show how subjects differ, so the results"
            f" for {listing(few)} hold for those subjects alone."
        )
    return [note]
