"""The floor under ν, and the note on constant curves."""

import numpy as np
import pytest

from bmgffm.quiet import flat_note, least_dof

NOISE = np.random.default_rng(0).standard_normal((100, 64))


def test_ordinary_and_outsized_curves_need_no_floor():
    assert least_dof(NOISE) == least_dof(NOISE * np.r_[[100] * 5, [1] * 95][:, None]) == 3


@pytest.mark.parametrize("flat", [5, 30, 60, 95])
def test_flat_curves_cannot_hold_all_the_weight(flat):
    """Were they fitted exactly, each would weigh (ν + p) / ν; the weights must average 1."""
    dof = least_dof(NOISE * (np.arange(100) >= flat)[:, None])
    assert flat / 100 * (dof + 64) / dof < 1
    assert dof > 3


@pytest.mark.parametrize("curves", [[], [np.ones(2)], [np.arange(9.0)] * 3])
def test_curves_with_no_noise_to_compare_get_no_floor(curves):
    assert least_dof(curves) == 3


def test_only_constant_curves_of_some_length_are_named():
    values = np.r_[np.zeros(4), np.arange(5), np.full(6, 2.0)]
    (note,) = flat_note(["short", "rising", "dead"], values, np.array([4, 5, 6]))
    assert "constant: 'dead'." in note
    assert flat_note(["rising"], np.arange(5.0), np.array([5])) == []
