"""BLAS on one thread while chains run.

The chains already fill the cores. BLAS's own threads spin beside them on matrices this small, which
makes sampling three times slower.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

import scipy.linalg  # noqa: F401  JAX calls SciPy's BLAS, which must be loaded to be limited
from threadpoolctl import threadpool_limits

__all__ = ["one_blas_thread"]

_lock, _limit = Lock(), ExitStack()
_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting is the whole process's, so the last of several users at once restores it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
