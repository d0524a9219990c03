"""Clocks for the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any


def timed(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    """The result, and the CPU seconds of all threads."""
    start = time.process_time()
    return call(*arguments, **options), time.process_time() - start


def waited(call: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """Seconds on the wall clock."""
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


def python(*arguments: str) -> str:
    """What a new Python process prints."""
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
