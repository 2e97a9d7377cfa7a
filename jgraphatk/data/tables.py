"""Text tables: pandas parses them, and a fault is traced back to its line."""

from __future__ import annotations

import csv
import dataclasses
import io
import itertools
import mmap
import re
import warnings
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import pandas as pd

from jgraphatk.data import layout
from jgraphatk.data.files import is_compressed, open_file, reading, text_parts
from jgraphatk.data.layout import Row, plain
from jgraphatk.errors import InputError
from jgraphatk.text import listing

_BYTES_IN_CACHE = 1 << 16


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """A text table whose layout is known. Columns and rows are counted from 0, blank rows not at all.

    Attributes:
      start: the first few million characters of the file, with comments blanked.
      comment: what a comment line looks like.
      sample: the first rows of data.
      names: the header's cells, or None without one.
      maybe_header: the first row of `sample` could as well be a header.
    """

    path: Path
    start: str
    comment: re.Pattern[str]
    separator: str
    sample: list[Row]
    names: list[str] | None
    maybe_header: bool = False
    notes: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.sample[0].cells)

    def with_header(self) -> Table:
        """The table with its first row taken as the header."""
        if len(self.sample) < 2:
            raise InputError(f"{self.path} has a header and no rows of data; save or download it again")
        return dataclasses.replace(
            self, sample=self.sample[1:], names=self.sample[0].cells, maybe_header=False
        )

    def title(self, column: int) -> str:
        """A column as messages name it."""
        return repr(self.names[column]) if self.names and self.names[column] else str(column + 1)

    def named(self, pattern: str) -> list[int]:
        """The columns whose plain name matches a regular expression."""
        return [index for index, name in enumerate(self.names or ()) if re.fullmatch(pattern, plain(name))]

    def matching(self, wanted: str) -> list[int]:
        """The columns of that name, at best exactly; or else the one at that position, counted from 1."""
        exact = [index for index, name in enumerate(self.names or ()) if name == wanted]
        position = [int(wanted) - 1] if wanted.isdecimal() and 1 <= int(wanted) <= self.width else []
        return exact or self.named(re.escape(plain(wanted))) or position

    def column(self, wanted: str, flag: str) -> int:
        """The column that a flag names."""
        if len(found := self.matching(wanted)) != 1:
            raise InputError(
                f"`{flag}={wanted}`: {self.path} has {len(found) or 'no'} such columns; give {self.choices()}"
            )
        return found[0]

    def choices(self) -> str:
        """The ways to name a column, for a message."""
        listed = f"one of {listing([repr(name) for name in self.names])}, or " if self.names else ""
        return f"{listed}a position from 1 to {self.width}"

    def read(self, as_text: Collection[int] = ()) -> pd.DataFrame:
        """The rows of data. Empty cells are NaN, and columns other than `as_text` get the type that fits."""
        # Given a path, pandas parses on several cores.
        as_it_is = self._needs_no_tidying()
        try:
            with (
                reading(self.path),
                warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
            ):
                frame = pd.read_csv(
                    self.path.absolute() if as_it_is else _Reader(self._parts()),
                    skiprows=self.sample[0].line - 1 if as_it_is else 0,
                    sep=r"\s+" if self.separator == layout.SPACES else self.separator,
                    header=None,
                    dtype=dict.fromkeys(as_text, object) or None,
                    keep_default_na=False,
                    na_values=[""],
                    skipinitialspace=True,
                    compression=None,
                )
        except pd.errors.ParserError as error:
            self._refuse_ragged_rows()
            raise InputError(
                f"{self.path} cannot be parsed ({str(error).strip()}); check its quotes"
            ) from error
        if frame[0].hasnans:
            frame = frame.dropna(how="all").reset_index(drop=True)
        if frame.iloc[:, -1].hasnans:  # pandas fills up short rows.
            self._refuse_ragged_rows()
        if self.names and self.names[0] and frame[0].dtype.kind == "O":
            repeated = frame[frame[0].to_numpy() == self.names[0]]
            for row in repeated.index[repeated[1] == self.names[1]]:
                raise InputError(f"{self.place(row)}: the header is repeated; remove the line")
        return frame

    def holds(self, is_found: Callable[[bytes], bool]) -> bool:
        """Whether a test passes on some run of lines, comments aside."""
        with reading(self.path), open_file(self.path, "rb") as file:
            while lines := file.read(_BYTES_IN_CACHE) + file.readline():
                if is_found(lines):
                    text = lines.decode("utf-8-sig", "replace").replace("\r", "\n")
                    if is_found(layout.tidied(text, self.comment).encode()):
                        return True
        return False

    def place(self, row: int, column: int | None = None) -> str:
        """The file, line and column of a cell, for a message."""
        try:
            where = f"line {next(itertools.islice(self._rows(), row, None)).line}"
        except (csv.Error, StopIteration):  # A stray quote has joined many lines.
            where = f"row {row + 1}"
        return f"{self.path}, {where}" + ("" if column is None else f", column {self.title(column)}")

    def _needs_no_tidying(self) -> bool:
        """Whether pandas can skip to the data, and will find nothing but data from there on."""
        if is_compressed(self.path):
            return False
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            above = b"".join(content.readline() for _ in range(self.sample[0].line - 1))
            simple = b'"' not in above and b"\r" not in above.replace(b"\r\n", b"")
            return simple and all(content.find(mark) < 0 for mark in (b"#", b"%", b"{", b"\0"))

    def _parts(self) -> Iterator[str]:
        """The text from the first row of data on."""
        yield self.start[self.sample[0].offset :]
        for part in itertools.islice(text_parts(self.path), 1, None):
            yield layout.tidied(part, self.comment)

    def _rows(self) -> Iterator[Row]:
        return layout.rows_of(self._parts(), self.separator, self.sample[0].line)

    def _refuse_ragged_rows(self) -> None:
        row = self.sample[0]
        try:
            for row in self._rows():
                _check_width(self.path, row, self.width)
        except csv.Error as error:
            raise InputError(
                f"{self.path}: a quote after line {row.line} is never closed; remove it"
            ) from error


class _Reader(io.TextIOBase):
    """A file for pandas over parts of a text, so that a large one is never held whole."""

    def __init__(self, parts: Iterator[str]) -> None:
        self._parts, self._part, self._position = parts, "", 0

    def read(self, size: int | None = -1, /) -> str:
        if size is None or size < 0:
            return "".join(iter(lambda: self.read(io.DEFAULT_BUFFER_SIZE), ""))
        if self._position >= len(self._part):
            self._part, self._position = next(filter(None, self._parts), ""), 0
        self._position += size
        return self._part[self._position - size : self._position]


def open_table(path: Path, header: str = "auto") -> Table:
    """Finds a table's layout.

    Args:
      header: "yes" or "no" says whether the first row below any titles names the columns.
    """
    raw = next(text_parts(path), "")
    comment = layout.comment_pattern(raw)
    start = layout.tidied(raw, comment)
    separator, sample = layout.find_separator(path, start)
    width = layout.usual_width(sample)
    titles = min(layout.count_title_rows(sample, width), len(sample) - 1)
    first, *below = sample[titles:]
    notes = [f"{path.name}: comment lines skipped"] * bool(comment.search(raw[:100_000]))
    notes += [f"{path.name}: line {row.line} skipped as a title" for row in sample[:titles]]

    headed = layout.is_header(first.cells, below, start) if header == "auto" else header == "yes"
    if headed and len(first.cells) == width - 1 and not any(row.cells[-1] for row in below):
        first = first._replace(cells=[*first.cells, ""])  # Only the rows of data end in a separator.
    for row in first, *below:
        _check_width(path, row, width)
    table = Table(path, start, comment, separator, [first, *below], None, headed is None, tuple(notes))
    if headed:
        return table.with_header()
    if titles and len(above := sample[titles - 1].cells) == width - 1 > 1 and all(above):
        return dataclasses.replace(table, names=["", *above], notes=tuple(notes[:-1]))  # As R writes it.
    # NumPy and SNAP write the header as a comment.
    above_data = comment.match(raw.split("\n", first.line)[first.line - 2]) if first.line > 1 else None
    commented = next(layout.rows_of([above_data[1]], separator), None) if above_data else None
    if commented and len(commented.cells) == width and layout.names_columns(commented.cells, table.sample):
        return dataclasses.replace(table, names=commented.cells, maybe_header=False)
    return table


def _check_width(path: Path, row: Row, width: int) -> None:
    if len(row.cells) != width:
        raise InputError(
            f"{path}, line {row.line} has {len(row.cells)} cells where most rows have {width}; correct or "
            "remove the line, and quote any cell that holds the separator"
        )
