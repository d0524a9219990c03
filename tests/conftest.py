import os
import signal

# The tests run in parallel, and BLAS's own threads would fight them for the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A process started in the background ignores interrupts, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The slowest files first and the quickest last, so that both workers finish together."""
    items.sort(key=lambda x: (x.path.name != "test_kernel.py", x.path.parent.name == "reading"))
