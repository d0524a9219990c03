"""Keeping compiled samplers on disk, so that a new process starts at once."""

import os
from pathlib import Path

from jax.experimental.compilation_cache import compilation_cache
from platformdirs import user_cache_path

__all__ = ["cache_compiled_code"]


def cache_compiled_code(folder: str | os.PathLike[str] | None = None) -> Path:
    """Turn on JAX's persistent compilation cache, as the command line does.

    It is a setting of the whole process, so the library never turns it on unasked. JAX runs what it
    finds there: use a folder that only you can write to. It may be deleted at any time.

    Parameters
    ----------
    folder
        By default `$JAX_COMPILATION_CACHE_DIR`, or else `bmgffm` in the user's cache folder.

    Returns
    -------
    pathlib.Path
        The folder.

    Examples
    --------
    >>> folder = bmgffm.cache_compiled_code()
    """
    chosen = folder or os.environ.get("JAX_COMPILATION_CACHE_DIR") or user_cache_path("bmgffm")
    path = Path(chosen).expanduser().absolute()
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    compilation_cache.set_cache_dir(str(path))
    compilation_cache.reset_cache()  # or JAX keeps to what it decided at its first compilation
    return path
