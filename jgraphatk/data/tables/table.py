"""Tables: pandas parses them, and a fault is traced back to its line."""

from __future__ import annotations

import csv
import dataclasses
import functools
import io
import itertools
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int

from jgraphatk.data.files import parsing, suffix_of, text_parts
from jgraphatk.data.ids import is_whole, number_ids, parse_ids
from jgraphatk.data.tables import layout
from jgraphatk.data.tables.layout import Row
from jgraphatk.errors import InputError
from jgraphatk.text import listing, plain_name


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """A table whose layout is known. Columns and rows are counted from 0, blank rows not at all.

    Attributes:
      sample: the first rows of data.
      names: the header's cells, or None without one.
      parts: gives the text, with comments blanked, so that a large one need not be held.
      maybe_header: the first row of `sample` could as well be a header.
      comment: the text of the first comment.
      typed: the rows of a file that is no text.
    """

    path: Path
    sample: list[Row]
    names: list[str] | None
    parts: Callable[[], Iterable[str]] = tuple
    separator: str = ","
    maybe_header: bool = False
    notes: Sequence[str] = ()
    comment: str = ""
    typed: pd.DataFrame | None = None

    replace = dataclasses.replace

    @property
    def width(self) -> int:
        return len(self.sample[0].cells)

    def with_header(self) -> Table:
        """The table with its first row taken as the header."""
        if len(self.sample) < 2:
            raise InputError(f"{self.path} has a header and no rows of data; save or download it again")
        return self.replace(sample=self.sample[1:], names=self.sample[0].cells, maybe_header=False)

    def title(self, column: int) -> str:
        """A column as messages name it."""
        return repr(self.names[column]) if self.names and self.names[column] else str(column + 1)

    def named(self, pattern: str) -> list[int]:
        """The columns whose plain name matches a regular expression."""
        return [at for at, name in enumerate(self.names or ()) if re.fullmatch(pattern, plain_name(name))]

    def matching(self, wanted: str) -> list[int]:
        """The columns of that name, at best exactly; or else the one at that position, counted from 1."""
        exact = [index for index, name in enumerate(self.names or ()) if name == wanted]
        position = [int(wanted) - 1] if wanted.isdecimal() and 1 <= int(wanted) <= self.width else []
        return exact or self.named(re.escape(plain_name(wanted))) or position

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
        if self.typed is not None:
            return self.typed
        # Given a path, pandas parses on several cores. The text is the file's if nothing has shortened it.
        above = next(iter(self.parts()))[: self.sample[0].offset]
        as_it_is = self._survey[0] == self.path.stat().st_size and '"' not in above
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(
                    self.path.absolute() if as_it_is else io.BytesIO(b"".join(map(str.encode, self._text()))),
                    skiprows=self.sample[0].line - 1 if as_it_is else 0,
                    sep=r"\s+" if self.separator == layout.SPACES else self.separator,
                    header=None,
                    dtype=dict.fromkeys(as_text, str) or None,
                    keep_default_na=False,
                    na_values=[""],
                    skipinitialspace=True,
                )
        except pd.errors.ParserError as error:
            self._refuse_ragged_rows()
            raise InputError(f"{self.path} cannot be parsed; check its quotes") from error
        if frame[0].hasnans:
            frame = frame.dropna(how="all").reset_index(drop=True)
        if frame.iloc[:, -1].hasnans:  # pandas fills up short rows.
            self._refuse_ragged_rows()
        if self.names and self.names[0] and frame[0].dtype.kind == "O":
            repeated = frame[frame[0] == self.names[0]]
            for row in repeated.index[(repeated == self.names).all(axis=1)]:
                raise InputError(f"{self.place(row)}: the header is repeated; remove the line")
        return frame

    def read_with_ids(
        self, columns: Sequence[int], as_text: Sequence[int] = ()
    ) -> tuple[pd.DataFrame, np.ndarray, Int[np.ndarray, "rows columns"]]:
        """The rows, the sorted distinct ids in some columns, and each cell's position among them."""
        cells = " ".join(row.cells[column] for row in self.sample for column in columns)
        # Letting pandas parse numbers is several times faster, but would lose the form of ids such as 007.
        if not re.search(r"[^\d .-]", cells) and not self._survey[1]:
            frame = self.read(as_text)
            if all(is_whole(frame[column].to_numpy()) for column in columns):
                return frame, *number_ids(*(frame[column].to_numpy(np.int64) for column in columns))
        frame = self.read([*columns, *as_text])
        groups, distinct = pd.concat([frame[column] for column in columns]).factorize(use_na_sentinel=False)

        def place(index: int) -> str:
            column, row = divmod(int(np.argmax(groups == index)), len(frame))
            return self.place(row, columns[column])

        ids, merged = number_ids(
            parse_ids([str(name) for name in distinct.to_numpy(object, na_value="")], place)
        )
        return frame, ids, merged[:, 0][groups].reshape(len(columns), -1).T

    def place(self, row: int, column: int | None = None) -> str:
        """The file, line and column of a cell, for a message."""
        try:
            where = f"line {next(itertools.islice(self._rows(), row, None)).line}"
        except (csv.Error, StopIteration):  # A stray quote has joined many lines, or there is no text.
            where = f"row {row + 1}"
        return f"{self.path}, {where}" + ("" if column is None else f", column {self.title(column)}")

    @functools.cached_property
    def _survey(self) -> tuple[int, int]:
        """The length of the text, and how many of its parts have names that look like numbers."""
        return tuple(np.sum([(0, 0), *((len(part), _has_numeric_names(part)) for part in self.parts())], 0))

    def _text(self) -> Iterator[str]:
        """The parts from the first row of data on."""
        return (part if index else part[self.sample[0].offset :] for index, part in enumerate(self.parts()))

    def _rows(self) -> Iterator[Row]:
        return layout.rows_of(self._text(), self.separator, self.sample[0].line)

    def _refuse_ragged_rows(self) -> None:
        row = self.sample[0]
        try:
            for row in self._rows():
                _check_width(self.path, row, self.width)
        except csv.Error as error:
            raise InputError(f"{self.path}: a quote after line {row.line} is open; close it") from error


def open_table(path: Path, sheet_name: str, header: str = "auto") -> Table:
    """Finds a table's layout.

    Args:
      sheet_name: which sheet to read of a workbook that has several.
      header: "yes" or "no" says whether the first row below any titles names the columns.
    """
    if suffix_of(path) == ".parquet":
        return _open_parquet(path)
    sheet = [_sheet_as_text(path, sheet_name)] if suffix_of(path) == ".xlsx" else []
    raw = next(iter(sheet or text_parts(path)), "")
    comment = layout.comment_pattern(raw)
    start = layout.tidied(raw, comment)

    def parts() -> Iterator[str]:
        return (layout.tidied(part, comment) for part in sheet or text_parts(path))

    separator, sample, width = layout.find_separator(path, start)
    titles = min(layout.count_title_rows(sample, width), len(sample) - 1)
    first, *below = sample[titles:]
    remark = found[1] if (found := comment.search(raw[:100_000])) else ""
    notes = ["comment lines skipped"] * bool(found)
    notes += [f"line {row.line} skipped as a title" for row in sample[:titles]]

    headed = layout.is_header(first.cells, below, start) if header == "auto" else header == "yes"
    if headed and len(first.cells) == width - 1 and not any(row.cells[-1] for row in below):
        first = first._replace(cells=[*first.cells, ""])  # Only the rows of data end in a separator.
    for row in first, *below:
        _check_width(path, row, width)
    table = Table(path, [first, *below], None, parts, separator, headed is None, notes, remark)
    if headed:
        return table.with_header()
    if titles and len(above := sample[titles - 1].cells) == width - 1 > 1 and all(above):
        return table.replace(names=["", *above], notes=notes[:-1])  # As R writes it.
    # NumPy and SNAP write the header as a comment.
    above_data = comment.match(raw.split("\n", first.line)[first.line - 2]) if first.line > 1 else None
    commented = next(layout.rows_of([above_data[1]], separator), None) if above_data else None
    if commented and len(commented.cells) == width and layout.names_columns(commented.cells, table.sample):
        return table.replace(names=commented.cells, maybe_header=False)
    return table


def _sheet_as_text(path: Path, wanted: str) -> str:
    """A sheet may have titles and blank rows, like any text table."""
    with parsing(path, "an Excel workbook"):
        book = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    sheets = {plain_name(name): sheet for name, sheet in book.items() if sheet.size}
    if len(sheets) != 1 and wanted not in sheets:
        raise InputError(f"{path} has {len(sheets)} sheets with data; name the one to read {wanted!r}")
    sheet = sheets.get(wanted, next(iter(sheets.values())))
    return sheet.loc[:, (sheet != "").any()].to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def _open_parquet(path: Path) -> Table:
    with parsing(path, "a Parquet table with rows"):
        frame = pd.read_parquet(path)
        frame = frame.reset_index(drop=frame.index.name is None and isinstance(frame.index, pd.RangeIndex))
        names, frame.columns = list(map(str, frame)), range(frame.shape[1])
        for column in frame.select_dtypes(exclude=["number", "bool", "string"]):
            cells = frame[column].astype(object)
            frame[column] = cells.map(lambda cell: str(np.asarray(cell).tolist()), na_action="ignore")
        cells = frame.iloc[[0, *range(1, min(len(frame), 100))]].astype(object).fillna("").map(str)
    return Table(path, [Row(0, 0, row) for row in cells.to_numpy().tolist()], names, typed=frame)


def _check_width(path: Path, row: Row, width: int) -> None:
    if len(row.cells) != width:
        raise InputError(
            f"{path}, line {row.line} has {len(row.cells)} cells where most rows have {width}; correct the "
            "line, quote any cell that holds the separator, or name lists of neighbours .adjlist"
        )


def _has_numeric_names(lines: str) -> bool:
    """Whether lines have a number such as 007 or 1.2E+15. A pattern would take longer than parsing them."""
    codes = np.frombuffer(f"  {lines}".encode(), np.uint8)
    in_number = codes - np.uint8(ord(".")) <= ord("9") - ord(".")  # A point, a slash or a digit.
    padded = np.flatnonzero(
        (codes[2:-1] == ord("0")) & ~in_number[1:-2] & (codes[3:] - np.uint8(ord("0")) < 10)
    )
    is_exponent = (codes[padded] == ord("e")) & (codes[padded + 1] == ord("-"))  # As in a weight of 1e-05.
    return not is_exponent.all() or "E" in lines and "E+" in lines
