"""Sizes that data sets share, so that they share compiled code, and even samples of long arrays."""

import numpy as np
from numpy.typing import NDArray

__all__ = ["evenly", "round_up"]


def round_up(count: int, steps: int) -> int:
    """The next of `steps` sizes in each doubling: with two, 1, 2, 3, 4, 6, 8, 12 and so on."""
    unit = max(1, 2 ** int(np.log2(count)) // steps)
    return int(-(-count // unit) * unit)


def evenly(count: int, most: int) -> NDArray[np.intp]:
    """At most `most` positions among `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(most, count)).round().astype(np.intp)
