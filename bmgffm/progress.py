"""The progress bar of every fitting call."""

import sys
from typing import Any

from tqdm.std import tqdm

__all__ = ["progress_bar"]


def progress_bar(shown: bool | None, **options: Any) -> tqdm:
    """A bar that leaves no trace. Unless `shown` is given, it shows in terminals and notebooks."""
    if shown is None and "ipykernel" in sys.modules:
        shown = True
    return tqdm(leave=False, disable=None if shown is None else not shown, **options)
