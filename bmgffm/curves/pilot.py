"""A first estimate of a group's mean, which says how rough its prior must let it be.

With few curves and a detailed mean, a free roughness prior collapses: the mean goes straight, and a
factor with like scores in every curve takes its place. So the prior's scale has a floor.
"""

import numpy as np
from numpy.typing import NDArray

__all__ = ["least_bend"]

Array = NDArray[np.float64]

STIFFNESSES = np.logspace(5, -4, 28)  # of the penalty, against the points of one spline
RIDGE = 1e-9  # for a group that is seen at one time
# At the floor, the first estimate costs (curves / FEW_CURVES)^1.5 in log prior. A looser prior gave
# no better means of real ERPs; a tighter one let them shrink.
FEW_CURVES = 16


def least_bend(
    design: Array, penalty: Array, row: NDArray[np.intp], values: Array, curves: int
) -> float:
    """The floor for a group of `curves`, from its `values` and the `row` of `design` for each.

    The first estimate is a penalised spline through the average at each time, with the stiffness
    of greatest restricted likelihood. It keeps all that a factor could take from the mean.
    """
    counts, totals = np.bincount(row), np.bincount(row, values)
    gram = (design.T * counts) @ design + RIDGE * np.eye(len(penalty))
    stiffness = STIFFNESSES * values.size / len(penalty)
    precisions = gram + stiffness[:, None, None] * penalty
    means = np.linalg.solve(precisions, totals @ design)
    roughness = np.abs(np.sum(means @ penalty * means, -1))
    misfit = (totals / counts - means @ design.T) ** 2 @ counts + stiffness * roughness
    deviance = (
        max(len(design) - 2, 0) * np.log(misfit + RIDGE)
        + np.linalg.slogdet(precisions)[1]
        - (len(penalty) - 2) * np.log(stiffness)
    )
    return float(np.sqrt(roughness[deviance.argmin()] / (2 * (curves / FEW_CURVES) ** 1.5)))
