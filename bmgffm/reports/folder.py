"""The folder of the command line's `--out`: the saved fit, the report and the CSV tables."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp

from bmgffm.errors import DataError, listing
from bmgffm.reports.tables import NAMES, to_csv
from bmgffm.results.base import Result
from bmgffm.results.pseudo import PseudoCheck
from bmgffm.storage.atomic import FilePath, write_atomically

__all__ = ["Folder"]

FIT, REPORT = "fit.nc", "report.html"
FILES = (FIT, REPORT, *(f"{name}.csv" for name in NAMES))


class Folder:
    """Checks `path` at once, so that no long fit ends with nowhere to go.

    Results that are there already are refused, unless `overwrite`. Files in `keep` always are.
    """

    def __init__(self, path: FilePath, *, overwrite: bool, keep: Iterable[FilePath] = ()) -> None:
        self.path, self.overwrite = Path(path).expanduser(), overwrite
        targets = {(self.path / name).resolve() for name in FILES}
        if clash := [file for file in keep if Path(file).expanduser().resolve() in targets]:
            raise DataError(f"The results could replace {listing(clash)}. Choose another --out.")
        if self.path.exists() and not self.path.is_dir():
            raise DataError(f"--out must be a folder, but {str(path)!r} is a file.")
        if held := self._in_the_way():
            raise DataError(
                f"{str(path)!r} holds results already ({listing(held, 3)}). Choose another --out, "
                "or pass --overwrite to replace them."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=self.path).close()

    def write(self, result: Result | PseudoCheck) -> Path:
        """Write the fit first, then the rest. Returns the folder.

        If another run has filled it meanwhile, this one goes into a new folder within it.
        """
        folder = Path(mkdtemp(prefix="run-", dir=self.path)) if self._in_the_way() else self.path
        if isinstance(result, PseudoCheck):
            tables = {"pseudo": result.frequency.rename_axis("covariate").reset_index()}
        else:
            result.save(folder / FIT)
            result.report(folder / REPORT)
            tables = result.tables()
        for name, table in tables.items():
            write_atomically(folder / f"{name}.csv", to_csv(table))
        return folder

    def _in_the_way(self) -> list[str]:
        return [] if self.overwrite else [name for name in FILES if (self.path / name).exists()]
