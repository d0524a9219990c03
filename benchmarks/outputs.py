"""CPU seconds of each plot, the report, `save` and `load`, and the sizes of the files.

Usage: python -m benchmarks.outputs FIT.nc [FIT.nc ...]

Each call gets a freshly loaded fit, so that none gains from what another worked out. A plot's time
includes drawing it as a PNG. Imports are not timed.
"""

import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import bmgffm
import bmgffm.reports.page
from benchmarks.timing import timed
from bmgffm.plots.canvas import off_screen


def draw(fit, name):
    arguments = fit.data.groups[:2] if name == "plot_contrast" else []
    with off_screen():
        np.ravel(getattr(fit, name)(*arguments))[0].figure.savefig(BytesIO())


def measure(path, folder):
    fit = bmgffm.load(path)
    names = [name for name in bmgffm.plots.__all__ if hasattr(fit, name)]
    if "plot_contrast" in names and len(fit.data.groups) == 1:
        names.remove("plot_contrast")
    plots = {name: timed(draw, bmgffm.load(path), name)[1] for name in names}
    print(f"{path}: {fit.verdict}")
    for name in sorted(plots, key=plots.get, reverse=True):
        print(f"  {name:<22}{plots[name]:6.2f} s")
    for name, file in {"report": folder / "report.html", "save": folder / "fit.nc"}.items():
        spent = timed(getattr(bmgffm.load(path), name), file)[1]
        print(f"  {name:<22}{spent:6.2f} s {file.stat().st_size / 1e6:6.1f} MB")
    print(f"  {'load':<22}{timed(bmgffm.load, path)[1]:6.2f} s")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        for path in sys.argv[1:]:
            measure(path, Path(folder))
