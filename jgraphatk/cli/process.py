"""What the command sets for its whole process: the compiler, caches, the import path and Ctrl-C."""

import atexit
import gc
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import platformdirs

from jgraphatk.settings import compiler

Value = TypeVar("Value")


def prepare_process() -> None:
    """Sets up the libraries. That goes through the environment, which workers inherit and users override."""
    os.environ.setdefault("XLA_FLAGS", " ".join(f"--{k}={v}".lower() for k, v in compiler.OPTIONS.items()))
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(platformdirs.user_cache_path("jgraphatk") / "jax"))
    # A small graph's run is many short compilations, none of which JAX would keep by default.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # XLA logs a page of harmless errors about CPU features for each program that it loads from the cache.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # NumPy's few products here are tiny, and its idle threads would spin on the cores that JAX needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and tracing make millions of lasting objects, which Python would search for cycles many times.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def import_from_current_folder() -> None:
    """Lets `module:Name` find a file in the current folder, which cannot shadow an installed library."""
    sys.path.append(str(Path.cwd()))


def interruptible(work: Callable[[], Value], on_interrupt: Callable[[], None]) -> Value:
    """work(), except that Ctrl-C calls `on_interrupt` and ends the process at once.

    Python acts on a signal only in the main thread and between its own instructions, and one compiled
    training can be a single instruction that lasts for minutes. So the work runs in another thread.
    """
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(work).result()
        except KeyboardInterrupt:
            try:
                on_interrupt()
            finally:
                os._exit(130)
