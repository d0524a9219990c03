"""Nested dataclasses and named tuples as a JSON outline and plain arrays, and back.

The outline is JSON's own scalars and lists, and for all else `{"type": ..., ...}`. Records are
stored by field name, so a field may be added if it has a default. Decoding builds only this
package's own records, and runs nothing that a file supplies.
"""

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from importlib import import_module
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

__all__ = ["decode", "encode"]

PACKAGE = "bmgffm"
MOVED = {  # records that earlier formats name otherwise
    "bmgffm.inference.selection.subjects.SubjectErrors": (
        "bmgffm.inference.selection.shared.SharedErrors"
    ),
}


def encode(value: Any) -> tuple[Any, dict[str, NDArray[Any]]]:
    """The outline of `value`, and its numeric arrays.

    An array is named by its path and dtype. Those of one field in a list's items are joined end to
    end, because netCDF is slow with thousands of variables.
    """
    encoder = _Encoder()
    outline = encoder.visit(value, "")
    return outline, {
        name: parts[0] if len(parts) == 1 else np.concatenate([part.ravel() for part in parts])
        for name, parts in encoder.arrays.items()
    }


def decode(outline: Any, arrays: Mapping[str, NDArray[Any]]) -> Any:
    """The value that `encode` took apart."""
    match outline:
        case None | bool() | int() | float() | str():
            return outline
        case list():
            return [decode(item, arrays) for item in outline]
        case {"type": "tuple", "items": items}:
            return tuple(decode(items, arrays))
        case {"type": "dict", "items": items}:
            return dict(decode(items, arrays))
        case {"type": "record", "class": name, "fields": parts}:
            return _record(name)(**{field: decode(x, arrays) for field, x in parts.items()})
        case {"type": "array", "name": name, "start": start, "shape": shape}:
            return arrays[name].ravel()[start : start + prod(shape)].reshape(shape)
        case {"type": "listed", "dtype": dtype, "shape": shape, "items": items}:
            return np.fromiter(decode(items, arrays), object).astype(dtype).reshape(shape)
        case {"type": "scalar", "array": array}:
            return decode(array, arrays)[()]
        case {"type": "index", "name": name, "items": items}:
            return pd.Index(decode(items, arrays), name=decode(name, arrays), tupleize_cols=False)
        case {"type": "timestamp", "text": text, "zone": zone}:
            return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)
        case {"type": "timedelta", "text": text}:
            return pd.Timedelta(text)
        case {"type": "date", "text": text}:
            return datetime.date.fromisoformat(text)
    raise ValueError(f"it holds something unknown, {str(outline)[:60]}")


class _Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, list[NDArray[Any]]] = defaultdict(list)
        self.sizes: Counter[str] = Counter()

    def visit(self, value: Any, path: str, *, label: bool = False) -> Any:
        """The outline of `value`. A `label` of a type that has no outline becomes its text."""
        match value:
            case np.generic():
                return {"type": "scalar", "array": self._array(np.asarray(value), path)}
            case None | bool() | int() | float() | str():
                return value
            case np.ndarray():
                return self._array(value, path)
            case _ if _is_record(type(value)):
                names = [f.name for f in fields(value)] if is_dataclass(value) else value._fields
                parts = {name: self.visit(getattr(value, name), f"{path}{name}.") for name in names}
                kind = f"{type(value).__module__}.{type(value).__name__}"
                return {"type": "record", "class": kind, "fields": parts}
            case list():
                return [self.visit(item, path, label=label) for item in value]
            case tuple():
                return {"type": "tuple", "items": self.visit(list(value), path, label=label)}
            case dict():
                items = [self.visit([key, x], f"{path}{key}.") for key, x in value.items()]
                return {"type": "dict", "items": items}
            case pd.Index():
                name, items = self.visit([value.name, value.tolist()], path, label=True)
                return {"type": "index", "name": name, "items": items}
            case datetime.datetime():
                zone = getattr(value.tzinfo, "key", None)
                return {"type": "timestamp", "text": value.isoformat(), "zone": zone}
            case datetime.timedelta():
                return {"type": "timedelta", "text": str(pd.Timedelta(value))}
            case datetime.date():
                return {"type": "date", "text": value.isoformat()}
            case _ if label:
                return str(value)
        raise TypeError(f"Cannot store a {type(value).__name__}, at {path.rstrip('.')!r}.")

    def _array(self, array: NDArray[Any], path: str) -> dict[str, Any]:
        if array.dtype.kind not in "fiub" or not array.size:
            items = self.visit(array.ravel().tolist(), path, label=True)
            return {
                "type": "listed",
                "dtype": array.dtype.str,
                "shape": array.shape,
                "items": items,
            }
        name = re.sub(r"[^\w.]|^\W", "_", f"{path}{array.dtype}", flags=re.ASCII)
        start = self.sizes[name]
        self.arrays[name].append(array)
        self.sizes[name] += array.size
        return {"type": "array", "name": name, "start": start, "shape": array.shape}


def _is_record(kind: Any) -> bool:
    plain = isinstance(kind, type) and (is_dataclass(kind) or hasattr(kind, "_fields"))
    return plain and kind.__module__.startswith(f"{PACKAGE}.")


def _record(name: str) -> Any:
    module, _, short = MOVED.get(name, name).rpartition(".")
    kind = getattr(import_module(module), short) if module.startswith(f"{PACKAGE}.") else None
    if not _is_record(kind):
        raise ValueError(f"{name!r} is not a record of {PACKAGE}")
    return kind
