"""Writing a file so that it is either whole and new, or untouched."""

import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from bmgffm.errors import DataError

__all__ = ["FilePath", "check_target", "write_atomically"]

FilePath = str | os.PathLike[str]


def check_target(path: FilePath) -> Path:
    """The real path of a file to be written, if its folder exists."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise DataError(f"Cannot write {str(path)!r}: there is no folder {str(target.parent)!r}.")
    if target.exists() and not target.is_file():
        raise DataError(f"Cannot write {str(path)!r}: it is a folder or a device, not a file.")
    return target


def write_atomically(path: FilePath, content: bytes | memoryview) -> Path:
    """Write beside `path`, flush to the disk, then rename. Returns the real path."""
    target = check_target(path)
    with TemporaryDirectory(prefix=".bmgffm-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    return target
