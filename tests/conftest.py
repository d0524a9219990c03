import os
import signal
import tempfile

# The tests run in parallel, and BLAS's own threads would fight them for the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Compiling is most of the suite's time, so all its processes share the code and compile it quickly.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    COMPILED = tempfile.TemporaryDirectory()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = COMPILED.name
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=1 --xla_cpu_opt_preset=CPU_OPT_PRESET_FAST_COMPILE",
)

# A process started in the background ignores interrupts, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The slowest files first and the quickest last, so that both workers finish together."""
    items.sort(key=lambda x: (x.path.name != "test_kernel.py", x.path.parent.name == "reading"))
