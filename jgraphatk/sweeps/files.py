"""Writing files that are whole or absent, and tables that a spreadsheet will not execute."""

import os
import re
import uuid
from pathlib import Path
from typing import Any

import pandas as pd

from jgraphatk.errors import InputError

_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)([\t\r]|\s*[=+\-@])")


def write_atomically(path: Path, content: bytes) -> None:
    """Writes a file so that a kill, a full disk or another writer never leaves a part of one."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot write {path} ({error.strerror}); free some space or choose another --out, and run again"
        ) from error


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Writes a table. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    cells = [[_as_text(cell) for cell in row] for row in table.to_numpy(object)]
    # With RFC 4180's line ending, the writer quotes a cell that holds either of its two characters.
    text = pd.DataFrame(cells, columns=table.columns, dtype=object).to_csv(index=False, lineterminator="\r\n")
    write_atomically(path, text.encode(errors="backslashreplace"))


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
