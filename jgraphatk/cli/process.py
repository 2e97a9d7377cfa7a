"""What the command sets for its whole process: the compiler, caches and Ctrl-C."""

import atexit
import gc
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TypeVar

import platformdirs

from jgraphatk import disk_cache
from jgraphatk.settings import compiler

Value = TypeVar("Value")

TRIM_SECONDS = 60.0


def prepare_process() -> None:
    """Sets up the libraries. That goes through the environment, which workers inherit and users override."""
    os.environ.setdefault("XLA_FLAGS", " ".join(f"--{k}={v}".lower() for k, v in compiler.OPTIONS.items()))
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(_cache_folder()))
    disk_cache.replace_damaged_entries()
    # A small graph's run is many short compilations, none of which JAX would keep by default.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # XLA logs a page of harmless errors about CPU features for each program that it loads from the cache.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # NumPy's few products here are tiny, and its idle threads would spin on the cores that JAX needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and tracing make millions of lasting objects, which Python would search for cycles many times.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def trim_cache() -> None:
    """Bounds our own cache of compiled programs. A folder that the user names may serve other projects."""
    disk_cache.trim(_cache_folder())


def _cache_folder() -> Path:
    return platformdirs.user_cache_path("jgraphatk") / "jax"


def interruptible(work: Callable[[], Value], on_interrupt: Callable[[], None]) -> Value:
    """work(), except that Ctrl-C calls `on_interrupt` and ends the process at once.

    Python acts on a signal only in the main thread and between its own instructions, and one compiled
    training can be a single instruction that lasts for minutes. So the work runs in another thread,
    while this one keeps the cache within its bound.
    """
    with ThreadPoolExecutor(1) as thread:
        try:
            future = thread.submit(work)
            while not wait([future], TRIM_SECONDS).done:
                trim_cache()
            return future.result()
        except KeyboardInterrupt:
            try:
                on_interrupt()
            finally:
                os._exit(130)
