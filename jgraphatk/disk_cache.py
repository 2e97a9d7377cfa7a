"""Upkeep of JAX's cache of compiled programs on disk, without importing JAX.

JAX never rewrites an entry that exists, so a truncated one would warn and be compiled in every run. Its own
`jax_compilation_cache_max_size` lists the whole folder under a lock for each new entry, and fails on any
entry that was written without that option.
"""

import contextlib
import os
import re
import warnings
from pathlib import Path
from typing import Any

MOST_BYTES = 2**30

_UNREADABLE = r"Error reading persistent compilation cache entry for '([\w.-]+)'"


def trim(folder: Path) -> None:
    """Deletes the entries that were used longest ago until the rest fit in `MOST_BYTES`."""
    with contextlib.suppress(OSError):  # Another run may be at it too.
        entries, room = {path: path.stat() for path in folder.glob("*-cache")}, MOST_BYTES
        for path in sorted(entries, key=lambda path: -max(entries[path].st_atime, entries[path].st_mtime)):
            if (room := room - entries[path].st_size) < 0:
                path.unlink()


def replace_damaged_entries() -> None:
    """Turns JAX's warning of an unreadable entry into its deletion, so that JAX goes on to write it anew."""
    show = warnings.showwarning

    def delete_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        folder, found = os.environ.get("JAX_COMPILATION_CACHE_DIR"), re.match(_UNREADABLE, str(message))
        if folder and found:
            with contextlib.suppress(OSError):
                # The warning names only the function, so its entries for other shapes go too.
                for path in Path(folder).glob(f"{found[1]}-*-cache"):
                    path.unlink()
                return
        show(message, *details, **more)

    warnings.filterwarnings("always", _UNREADABLE)
    warnings.showwarning = delete_or_show
