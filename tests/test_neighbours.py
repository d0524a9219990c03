"""The test for a drift along the curves, and the runs that follow from it."""

import numpy as np
import pytest

from bmgffm.postprocess.neighbours import LINKS, drift_gains, runs_of_like_curves
from tests.selection.test_drift import drifting


@pytest.mark.parametrize("link", [0.6, 0.85])
def test_the_link_is_recovered(link):
    gains = drift_gains(drifting(np.random.default_rng(0), link, 400, 6), np.zeros(400, int))
    assert LINKS[gains.argmax()] == pytest.approx(link, abs=0.05)


def test_independent_curves_seldom_get_runs_even_with_wild_ones_and_unlike_groups():
    rng = np.random.default_rng(0)
    studies = ([rng.standard_t(2, (40, 6)), 1 + rng.standard_t(2, (30, 6))] for _ in range(200))
    assert sum(bool(runs_of_like_curves(groups)) for groups in studies) <= 5


def test_each_group_gets_as_many_runs_and_a_quicker_drift_gets_more():
    rng, counts = np.random.default_rng(0), []
    for link in (0.95, 0.5):
        runs = runs_of_like_curves([drifting(rng, link, size, 3) for size in (300, 200)])
        assert all((np.diff(run) >= 0).all() and run[-1] == runs[0][-1] for run in runs)
        counts.append(runs[0][-1] + 1)
    assert counts[0] == 8 and counts[1] > 12


@pytest.mark.parametrize("groups", [[np.zeros((30, 5))], [np.ones((1, 2)), np.zeros((1, 2))]])
def test_identical_and_lone_curves_get_no_runs(groups):
    assert runs_of_like_curves(groups) == []
