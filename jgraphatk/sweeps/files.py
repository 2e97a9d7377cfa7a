"""Writing files that are whole or absent and cost nobody's work, and tables that no spreadsheet executes."""

import contextlib
import logging
import os
import re
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jgraphatk.errors import InputError
from jgraphatk.sweeps.fingerprints import digest
from jgraphatk.text import printable

LEDGER = ".jgraphatk-written"  # In each folder, the digest of every output that was written there.

_FORMULA = re.compile(r"(?!-\d+(\.\d+)?(e[+-]\d+)?\Z)([\t\r]|\s*[=+\-@])")


def write_atomically(path: Path, content: bytes) -> None:
    """Writes a file so that a kill, a full disk or another writer never leaves a part of one."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with _writing(path):
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_output(path: Path, content: bytes) -> None:
    """Writes a file that users open and may edit, such as results.csv or report.html.

    What stands there and is not ours, byte for byte, is first copied to `NAME.kept-TIME.SUFFIX`, and a
    warning in the log says so.
    """
    ledger = path.with_name(LEDGER)
    with _writing(path):
        old = path.read_bytes() if path.exists() else None
        # The ledger is read after the file and written before it, so that racing runs know each other's.
        ours = ledger.read_bytes() if ledger.exists() else b""
        if old and old != content and digest(old).encode() not in ours:
            kept = path.with_stem(f"{path.stem}.kept-{time.strftime('%Y%m%d-%H%M%S')}-{digest(old)[:4]}")
            write_atomically(kept, old)
            logging.getLogger(__name__).warning(printable(f"{path} may hold your work; it is kept as {kept}"))
        if digest(content).encode() not in ours:
            with ledger.open("a") as file:
                file.write(f"{digest(content)}\n")
    if old != content:
        write_atomically(path, content)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Writes a table as an output. Text that a spreadsheet would take for a formula gets an apostrophe."""
    header, *cells = ([_as_text(cell) for cell in row] for row in [table.columns, *table.to_numpy(object)])
    # With RFC 4180's line ending, the writer quotes a cell that holds either of its two characters.
    text = pd.DataFrame(cells, columns=header, dtype=object).to_csv(index=False, lineterminator="\r\n")
    write_output(path, text.encode(errors="backslashreplace"))


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(
            f"cannot write {path} ({error.strerror}); free some space or choose another `out`, and run again"
        ) from error


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
