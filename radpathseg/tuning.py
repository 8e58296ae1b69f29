"""Threads and memory in our own processes. A program that imports us decides for itself."""

import atexit
import ctypes
import gc
import os
import platform
import sys

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD = -1, -2, -3
OBJECTS_PER_COLLECTION = 50_000
SPINS_BEFORE_SLEEP = 4000


def tune_process() -> None:
    """Call it before torch is imported."""
    # GNU OpenMP's threads wait for each other by spinning. If another program holds a core, a
    # long spin keeps the awaited thread off the core that is left, at every layer.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPINS_BEFORE_SLEEP))
    # Searching torch's objects for cycles, during its import and at exit, is a third of a command.
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    atexit.register(_skip_last_collection)
    # glibc unmaps each freed block of a few megabytes, and the next layer pays to fault it in.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 512 << 20)
        mallopt(M_TOP_PAD, 16 << 20)


def _skip_last_collection() -> None:
    # Triton, which torch's optimisers import, lists as leaks whatever is not collected.
    if "triton" not in sys.modules:
        gc.freeze()
