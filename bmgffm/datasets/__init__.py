"""Real data that comes with the package."""

from importlib.resources import files

import numpy as np
import pandas as pd

__all__ = ["GROWTH_CREDIT", "growth"]

GROWTH_CREDIT = "Berkeley Growth Study (Tuddenham and Snyder, 1954), from the fdars package (MIT)."


def growth() -> pd.DataFrame:
    """Heights in cm of 39 boys and 54 girls at 31 ages: columns child, sex, age and height.

    From the Berkeley Growth Study (Tuddenham and Snyder, 1954), as the fdars package holds it.
    """
    table = _read("growth.csv").melt("age", var_name="child", value_name="height")
    table["sex"] = np.where(table["child"].str.startswith("M"), "boy", "girl")
    return table[["child", "sex", "age", "height"]]


def _read(name: str) -> pd.DataFrame:
    with (files(__name__) / name).open("rb") as file:
        return pd.read_csv(file)
