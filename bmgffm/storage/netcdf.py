"""One netCDF file: groups that ArviZ and xarray read, and one from which `load` rebuilds all."""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xarray as xr

import bmgffm
from bmgffm.errors import DataError
from bmgffm.storage.atomic import FilePath, write_atomically
from bmgffm.storage.codec import decode, encode

__all__ = ["FORMAT", "load", "read", "versions", "write"]

Content = Literal["fit", "checkpoint"]

FORMAT = 8
OWN_GROUP = "bmgffm"
ROUNDED = ("log_likelihood", "posterior_predictive")  # `load` works these out again exactly
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
LEAST_COMPRESSED = 256  # entries; a compressed variable's index takes 2 kB
COMPRESSION = {"zlib": True, "complevel": 4, "shuffle": True, "fletcher32": True}
LIBRARIES = ("jax", "numpyro", "arviz", "arviz-stats", "numpy", "scipy", "pandas", "xarray")


def load(path: FilePath) -> Any:
    """Read a fit that `save` wrote. It does all that the original did.

    Parameters
    ----------
    path
        The netCDF file. It holds no pickle, and reading it runs no code from it.

    Returns
    -------
    FactorFit, Selection or PenalizedSelection

    Raises
    ------
    DataError
        If the file is missing, cut short, of another program, or of a newer format.

    Examples
    --------
    >>> fit.save("growth.nc")
    >>> longer = bmgffm.load("growth.nc").sample_more(1000)
    """
    return read(path, "fit")


def versions() -> dict[str, str]:
    """The versions of this package, of Python, and of the libraries that shape a result."""
    ours = {"bmgffm": bmgffm.__version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in LIBRARIES}


def write(path: FilePath, content: Content, value: Any, groups: Mapping[str, xr.Dataset]) -> Path:
    """Write `value`, and `groups` for other programs. The file is built in memory first."""
    outline, arrays = encode(value)
    own = xr.Dataset(
        {name: ([f"{name}.{i}" for i in range(x.ndim)], x) for name, x in arrays.items()},
        attrs={"outline": json.dumps(outline, separators=(",", ":"))},
    )
    shown = {name: x.map(_rounded) if name in ROUNDED else x for name, x in groups.items()}
    tree = xr.DataTree.from_dict(
        {name: _storable(group) for name, group in {**shown, OWN_GROUP: own}.items()}
    )
    tree.attrs = {
        "bmgffm_format": FORMAT,
        "bmgffm_content": content,
        "versions": json.dumps(versions()),
    }
    return write_atomically(path, tree.to_netcdf(engine="h5netcdf"))


def read(path: FilePath, content: Content) -> Any:
    """The value that `write` stored. The file is closed on return."""
    source, name = Path(path).expanduser(), repr(str(path))
    try:
        with source.open("rb") as file:
            signature = file.read(len(HDF5_SIGNATURE))
    except OSError as error:
        raise DataError(f"Cannot read {name}: {error.strerror}.") from error
    if not HDF5_SIGNATURE.startswith(signature):
        raise DataError(f"{name} is not a {content} saved by bmgffm: it is not a netCDF-4 file.")
    try:
        with xr.open_dataset(source, engine="h5netcdf", decode_cf=False, phony_dims="sort") as root:
            _check_header(root.attrs, name, content)
        own = xr.load_dataset(source, engine="h5netcdf", group=OWN_GROUP, mask_and_scale=False)
        arrays = {str(key): x.to_numpy() for key, x in own.items()}
        return decode(json.loads(own.attrs["outline"]), arrays)
    except DataError:
        raise
    except Exception as error:  # damaged bytes surface as any of a dozen types
        raise DataError(
            f"{name} is damaged or cut short ({error}). Copy it again from where it was written."
        ) from error


def _check_header(attrs: Mapping[Any, Any], name: str, content: Content) -> None:
    if "bmgffm_format" not in attrs:
        raise DataError(f"{name} is not a {content} saved by bmgffm: another program wrote it.")
    if attrs["bmgffm_format"] > FORMAT:
        raise DataError(
            f"{name} has format {attrs['bmgffm_format']}, from a newer bmgffm; this one reads up "
            f"to format {FORMAT}. Upgrade bmgffm."
        )
    if attrs["bmgffm_content"] != content:
        raise DataError(f"{name} holds a {attrs['bmgffm_content']}, not a {content}.")


def _rounded(draws: xr.DataArray) -> xr.DataArray:
    """Rounded to within a millionth of each entry's range, which halves the compressed size."""
    values = draws.to_numpy()  # (chain, draw, ...)
    reach = np.ptp(values, axis=(0, 1))
    step = 2.0 ** (np.frexp(reach)[1] - 20)
    return draws.copy(data=np.where(reach > 0, np.round(values / step) * step, values))


def _storable(group: xr.Dataset) -> xr.Dataset:
    """A compressed copy whose labels are text, since netCDF holds no other objects."""
    variables = {}
    for name, x in group.variables.items():
        encoding: dict[str, Any] = dict(COMPRESSION) if x.size >= LEAST_COMPRESSED else {}
        values = np.asarray(x.data)
        if values.dtype.kind not in "fiub":
            values, encoding["dtype"] = values.astype(str), "S1"
        variables[name] = xr.Variable(x.dims, values, x.attrs, encoding)
    return xr.Dataset(variables, attrs=group.attrs).set_coords(list(group.coords))
