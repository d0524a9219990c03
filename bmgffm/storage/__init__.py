"""The file format of saved fits and checkpoints: netCDF, with no pickle."""

from bmgffm.storage.atomic import write_atomically
from bmgffm.storage.netcdf import FORMAT, load, read, versions, write

__all__ = ["FORMAT", "load", "read", "versions", "write", "write_atomically"]
