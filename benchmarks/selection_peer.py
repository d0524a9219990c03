"""R's grpreg on the designs of `select_penalized`: the peer of the selection benchmarks and tests.

It needs an `Rscript` with grpreg, such as conda-forge's r-grpreg.
"""

from __future__ import annotations

import hashlib
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bmgffm.covariates.preparation import prepare
from bmgffm.covariates.rows import read_new, read_training
from bmgffm.covariates.tensor import TensorBasis
from bmgffm.selection import KEPT_VARIANCE

Array = NDArray[np.float64]

PENALTIES = {"lasso": "grLasso", "scad": "grSCAD", "mcp": "grMCP"}
SERVER = (
    'input <- file("stdin", "r"); while (length(folder <- readLines(input, 1))) '
    '{ setwd(folder); source("fit.R"); setwd(".."); writeLines("done"); flush(stdout()) }'
)
SCRIPT = """
group <- scan("group", quiet = TRUE); y <- scan("y", quiet = TRUE)
X <- matrix(readBin("X", "double", length(y) * length(group)), length(y))
library(grpreg)
spent <- system.time(gcFirst = FALSE, {{
  fit <- grpreg(X, y, group, penalty = "{penalty}"{options})
  ebic <- suppressWarnings(select(fit, "EBIC"))$IC
}})
writeBin(c(rbind(spent[[1]] + spent[[2]], fit$lambda, fit$df, ebic, fit$beta)), "path")
"""


class Grpreg:
    """One R session with grpreg, and a folder that keeps its answers, if any."""

    def __init__(self, rscript: str = "Rscript", cache: Path | None = None) -> None:
        self.cache = cache
        self.session = subprocess.Popen(
            [rscript, "-e", SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def path(
        self, features: Array, time: Array, y: Array, penalty: str, options: str = ""
    ) -> dict[str, Array]:
        """grpreg's path. `seconds` is the CPU time of its two calls, without any file handling."""
        columns, group = design(features, time)
        script = SCRIPT.format(penalty=PENALTIES[penalty], options=options and f", {options}")
        key = hashlib.sha256(script.encode() + columns.round(6).tobytes() + y.tobytes()).hexdigest()
        if self.cache and (self.cache / key).exists():
            answer = (self.cache / key).read_bytes()
        else:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                columns.tofile(folder / "X")
                np.savetxt(folder / "y", y)
                np.savetxt(folder / "group", group, "%d")
                (folder / "fit.R").write_text(script)
                print(folder, file=self.session.stdin, flush=True)
                self.session.stdout.readline()
                answer = (folder / "path").read_bytes()
            if self.cache:
                self.cache.mkdir(parents=True, exist_ok=True)
                (self.cache / key).write_bytes(answer)
        table = np.frombuffer(answer).reshape(-1, 5 + group.size)
        names = ["seconds", "level", "df", "ebic"]
        return {**dict(zip(names, table.T, strict=False)), "beta": table[:, 4:], "group": group}


def design(features: Array, time: Array) -> tuple[Array, NDArray[np.intp]]:
    """The columns (column, row) without the intercept, and their groups; 0 is the mean curve."""
    products = (features[:, :, None] * time).reshape(-1, time.shape[1])
    sizes = [len(time) - 1, *[features.shape[1] * len(time)] * len(features)]
    return np.vstack([time[1:], products]), np.arange(len(sizes)).repeat(sizes)


class PeerSelection:
    """The published selector run by grpreg, on this package's preparation of a table.

    A covariate's knots span its whole range, where `select_penalized` leaves out the outer 1%.
    """

    def __init__(
        self,
        grpreg: Grpreg,
        table: pd.DataFrame,
        penalty: str,
        sizes: list[tuple[int, int]],
        options: str = "",
    ) -> None:
        self.columns, rows, _ = read_training(table, "id", "time", "y", None)
        self.preparation, _ = prepare(rows, self.columns, None, KEPT_VARIANCE)
        z = self.preparation.apply(rows).values
        span, bounds = np.quantile(rows.time, [0, 1]), np.quantile(z, [0, 1], axis=1).T
        self.seconds, self.ebic = 0.0, np.inf
        for pair in sizes:
            basis = TensorBasis(*pair, span, bounds, self.preparation.binary)
            terms = basis.all_features(z), basis.time(rows.time)
            path = grpreg.path(*terms, rows.response, penalty, options)
            self.seconds += path["seconds"][0]
            best = np.argmin(np.where(path["df"] <= rows.time.size / 2, path["ebic"], np.inf))
            if path["ebic"][best] < self.ebic:
                self.ebic, self.basis, self.beta = path["ebic"][best], basis, path["beta"][best]
                groups = np.unique(path["group"][self.beta[1:] != 0])
                self.selected = [self.columns.covariates[j - 1] for j in groups if j]

    def predict(self, table: pd.DataFrame) -> Array:
        """The fitted regression function in each row."""
        rows, _ = read_new(table, self.columns, None)
        features = self.basis.all_features(self.preparation.apply(rows).values)
        return self.beta[0] + self.beta[1:] @ design(features, self.basis.time(rows.time))[0]
