import os
import signal

# The tests run in parallel, and BLAS's own threads would fight them for the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# A process started in the background ignores interrupts, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)
