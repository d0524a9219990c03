"""Real data that comes with the package."""

from importlib.resources import files

import numpy as np
import pandas as pd

__all__ = ["BIKE_CREDIT", "GROWTH_CREDIT", "bike", "growth"]

BIKE_CREDIT = "Capital Bikeshare (Fanaee-T and Gama, 2014), from the ISLP package (BSD)."
GROWTH_CREDIT = "Berkeley Growth Study (Tuddenham and Snyder, 1954), from the fdars package (MIT)."


def bike() -> pd.DataFrame:
    """Hourly bike rentals by casual users in Washington, D.C., on the 53 Saturdays of 2011.

    Columns: day (of the year), hour, log_casual, which is log(1 + rentals), and the weather on the
    source's scales from 0 to 1: temperature, feels_like, humidity and wind_speed.

    From the Capital Bikeshare data (Fanaee-T and Gama, 2014), as the ISLP package holds it.
    """
    table = _read("bike.csv")
    table.insert(2, "log_casual", np.log1p(table.pop("casual")))
    return table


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
