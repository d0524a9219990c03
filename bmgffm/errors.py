"""The error for bad input, and the small checks that raise it."""

from collections.abc import Iterable
from numbers import Integral

__all__ = ["DataError", "as_names", "check_count", "check_probability", "listing"]


class DataError(ValueError):
    """The data or an argument cannot be used. The message names the cause."""


def as_names(names: str | Iterable[str]) -> list[str]:
    """An argument that may be one name or several."""
    return [names] if isinstance(names, str) else list(names)


def check_count(name: str, value: object, least: int, most: int | None = None) -> None:
    """Require a whole number from `least` to `most`."""
    whole = int(value) if isinstance(value, Integral) and not isinstance(value, bool) else None
    if whole is None or whole < least or (most is not None and whole > most):
        allowed = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise DataError(f"{name} must be a whole number {allowed}, not {value!r}.")


def check_probability(name: str, value: float) -> None:
    """Require a number strictly between 0 and 1."""
    if not 0 < value < 1:
        raise DataError(f"{name} must lie between 0 and 1, not {value!r}.")


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    names = [repr(str(item)) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
