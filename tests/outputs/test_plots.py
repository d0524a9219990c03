import inspect
from dataclasses import replace
from io import StringIO
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.axes import Axes

from bmgffm import DataError, plots
from bmgffm.plots.quantiles import over_time
from bmgffm.results import plotting
from tests.outputs.saved.make import COVARIATES, GROUPS, VALUE

pytestmark = pytest.mark.filterwarnings("error")


def names(*mixins):
    return [name for mixin in mixins for name in vars(mixin) if name.startswith("plot_")]


FACTOR = names(plotting.FactorPlots, plotting.ChainPlots)
CASES = [
    *(("factors", name) for name in FACTOR),
    *(("selection", name) for name in names(plotting.EffectPlots, plotting.SelectionPlots)),
    *(("penalized", name) for name in names(plotting.EffectPlots, plotting.PathPlots)),
]


def drawn_text(axes):
    """The text that the figure shows, as a browser would read it."""
    file = StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        np.ravel(axes)[0].figure.savefig(file, format="svg")
    return [x.text for x in ElementTree.fromstring(file.getvalue()).findall(".//{*}text")]


def test_every_plot_is_a_method_with_its_own_help(factors):
    assert {name for _, name in CASES} == set(plots.__all__)
    assert list(inspect.signature(factors.plot_means).parameters) == ["prob", "ax"]
    assert factors.plot_means.__doc__ == plots.plot_means.__doc__


@pytest.mark.parametrize(("result", "name"), CASES, indirect=["result"])
def test_a_plot_draws_on_the_axes_that_it_is_given(result, name):
    made = getattr(result, name)()
    figure, given = pyplot.subplots(np.size(made))
    figures = pyplot.get_fignums()
    returned = getattr(result, name)(ax=given)
    assert list(np.ravel(returned)) == list(np.ravel(given)) and type(returned) is type(made)
    assert all(ax.has_data() for ax in np.ravel(given))
    assert pyplot.get_fignums() == figures

    notices = [
        np.ravel(made)[0].figure.get_suptitle(),
        *(x.get_text() for x in figure.axes[0].texts),
    ]
    assert sum("NOT CONVERGED" in notice for notice in notices) == (0 if result.converged else 2)


def test_labels_appear_as_typed(factors, selection):
    assert {*GROUPS, f"mean {VALUE}"} <= {*drawn_text(factors.plot_means())}
    assert {*COVARIATES} <= {*drawn_text(selection.plot_inclusion())}
    awkward = pd.Index(["_hidden", r"$\alpha$ \$"], name="group")
    fit = replace(factors, data=replace(factors.data, groups=awkward))
    assert {*awkward} <= {*drawn_text(fit.plot_variance_shares())}


def test_a_time_axis_of_dates_gives_its_unit(factors):
    fit = replace(factors, columns=replace(factors.columns, time_unit="days since 2024-01-01"))
    assert fit.plot_means().get_xlabel() == "time (days since 2024-01-01)"


def test_means_and_their_bands_are_the_results(factors):
    ax, means = factors.plot_means(prob=0.5), factors.means(prob=0.5).isel(group=1)
    np.testing.assert_allclose(ax.lines[1].get_xydata().T, [means["time"], means["estimate"]])
    outline = ax.collections[1].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(outline), np.unique([means["lower"], means["upper"]]))


def test_a_contrast_marks_where_the_groups_differ(factors):
    contrast, ax = factors.contrast(*GROUPS[::-1]), factors.plot_contrast(*GROUPS[::-1])
    np.testing.assert_allclose(ax.lines[0].get_ydata(), contrast["estimate"])
    np.testing.assert_array_equal(ax.lines[-1].get_ydata() == 0, contrast["differs"])


def test_a_mode_moves_the_mean_by_standard_deviations(factors):
    up, mean, down = (x.get_ydata() for x in factors.plot_mode("shared 1", GROUPS[1], sds=3).lines)
    np.testing.assert_allclose(mean, factors.means()["estimate"][1])
    np.testing.assert_allclose(up - mean, mean - down)
    variance = factors.components()["eigenvalue"].sel(component="shared 1")
    np.testing.assert_allclose(np.trapezoid((up - mean) ** 2, factors.times), 9 * variance)


def test_configuration_bars_add_up_to_one(factors):
    bars = factors.plot_configurations(most=1).patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(1)


def test_a_stuck_chain_shows_in_its_ranks(factors):
    draws = dict(factors.run.draws)
    draws["mean"] = draws["mean"] + np.array([0, 99])[:, None, None, None] * (np.arange(12) == 0)
    stuck = replace(factors, run=replace(factors.run, draws=draws))
    (ax,) = stuck.plot_rank([stuck.diagnostics().index[-1]])
    low, high = (x.get_data().values - x.get_data().baseline for x in ax.patches)
    assert low[:10].all() and high[10:].all()
    assert not low[10:].any() and not high[:10].any()


def test_a_surface_is_the_effect_and_veils_what_the_data_miss(selection):
    effect, ax = selection.effect(COVARIATES[0]), selection.plot_effect()
    mesh, veil = ax.collections
    np.testing.assert_allclose(mesh.get_array(), effect["estimate"])
    points = np.stack(np.meshgrid(effect["time"], effect["x"]), axis=-1).reshape(-1, 2)
    veiled = veil.get_paths()[0].contains_points(points).reshape(effect["support"].shape)
    assert veiled.any()
    np.testing.assert_array_equal(veiled, ~effect["support"])


def test_quantiles_are_taken_time_by_time():
    time = np.repeat([0.0, 1.0, 5.0], 101)
    centres, quantiles = over_time(time, 1000 * time + np.tile(np.arange(101), 3))
    np.testing.assert_allclose(centres, [0, 1, 5])
    np.testing.assert_allclose(quantiles, np.add.outer([10, 50, 90], [0, 1000, 5000]))


@pytest.mark.parametrize(
    ("result", "name", "message"),
    [
        ("noise", "plot_loadings", "no factors"),
        ("noise", "plot_scores", "no factors"),
        ("nothing", "plot_effect", "No covariate"),
        ("nothing", "plot_slices", "No covariate"),
    ],
    indirect=["result"],
)
def test_an_empty_plot_says_why(result, name, message):
    (ax,) = np.ravel(getattr(result, name)())
    assert isinstance(ax, Axes) and message in ax.texts[0].get_text()


@pytest.mark.parametrize(
    ("result", "call", "why"),
    [
        ("factors", lambda fit: fit.plot_data(ax=pyplot.gca()), "needs 2 axes, but ax holds 1"),
        ("factors", lambda fit: fit.plot_mode("first"), "no component 'first'.*'shared 1'"),
        ("factors", lambda fit: fit.plot_covariance("own"), "part must be one of"),
        ("factors", lambda fit: fit.plot_trace(["sigma"]), "rows of diagnostics"),
        ("factors", lambda fit: fit.plot_curves(["nobody"]), "no curve 'nobody'"),
        ("noise", lambda fit: fit.plot_contrast(), "needs two groups"),
        ("penalized", lambda fit: fit.plot_effect("z"), "not a covariate"),
        ("penalized", lambda fit: fit.plot_predictions([99]), "no curve '99'"),
    ],
    indirect=["result"],
)
def test_bad_arguments_are_named(result, call, why):
    with pytest.raises(DataError, match=why):
        call(result)
