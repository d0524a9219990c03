"""The stored cases of R's grpreg, and how they were made (with grpreg 3.5.0):

python -m tests.selection.grpreg_cases Rscript
"""

import sys
from pathlib import Path

import numpy as np

from bmgffm.covariates.tensor import TensorBasis

FILE = Path(__file__).with_name("grpreg_cases.npz")
CASES = {"tensor": (4, False), "linear": (1, True)}
PENALTIES = ("lasso", "scad", "mcp")
STORED = slice(1, 60, 3)  # of the 100 levels


def terms(case, z, time):
    """The features and the time basis of a case."""
    x_size, linear = CASES[case]
    bounds = np.quantile(z, [0, 1], axis=1).T
    basis = TensorBasis(x_size, 4, np.array([0.0, 1.0]), bounds, np.full(len(z), linear))
    return basis.all_features(z), basis.time(time)


def main(rscript):
    from benchmarks.selection_peer import Grpreg

    rng, grpreg = np.random.default_rng(0), Grpreg(rscript)
    z, time = rng.uniform(-2, 2, (4, 300)), rng.uniform(size=300)
    z[3] = 0.6 * z[0] + 0.8 * z[3]
    y = np.sin(4 * time) + z[0] * time + 0.5 * z[1] ** 2 + 0.5 * rng.normal(size=300)
    stored = {"z": z, "time": time, "y": y}
    for case in CASES:
        for penalty in PENALTIES:
            path = grpreg.path(*terms(case, z, time), y, penalty, "eps = 1e-10, max.iter = 1e7")
            for name in ("level", "df", "ebic", "beta"):
                stored[f"{case} {penalty} {name}"] = path[name][STORED]
    np.savez_compressed(FILE, **stored)


if __name__ == "__main__":
    main(sys.argv[1])
