"""How a text table is laid out: its separator, and which of its lines are comments, titles or a header."""

import csv
import itertools
import re
import statistics
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from jgraphatk.errors import InputError
from jgraphatk.graph.labels import NO_LABEL
from jgraphatk.text import plain_name

SPACES = " "  # Any run of spaces and tabs.
SEPARATORS = ("\t", ";", ",", "|", SPACES)  # An earlier one may have a later one inside its cells.

_NO_SEPARATOR = "\x1f"  # Divides no row, so the table has one column.
_SAMPLE_ROWS, _MOST_TITLE_ROWS = 100, 10
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)*|\.\d+)([eE][-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_COLUMN_WORDS = re.compile(
    r"((node|vertex|id|index|name|source|src|from|head|start|target|tgt|dst|dest|destination|to|tail|end|user|item"
    r"|label|class|weight|features?|split) ?)+( ?[12ab])?"
)


class Row(NamedTuple):
    """A row that is not blank: its line from 1, its offset in its part of the text, and its cells."""

    line: int
    offset: int
    cells: list[str]


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with a decimal point or comma."""
    return bool(_NUMBER.fullmatch(cell))


def rows_of(parts: Iterable[str], separator: str, line: int = 1) -> Iterator[Row]:
    """The rows of a text that starts at some line. It is slow, and serves to sample and to locate faults."""
    offsets: list[int] = []

    def lines() -> Iterator[str]:
        for match in (match for part in parts for match in re.finditer(r".+\n?|\n", part)):
            offsets.append(match.start())
            yield (match[0].replace("\t", " ") if separator == SPACES else match[0]).strip(" \n") + "\n"

    for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
        if any(cells := [cell.strip() for cell in cells]):
            yield Row(line, offsets[0], cells)
        line += len(offsets)
        offsets.clear()


def comment_pattern(start: str) -> re.Pattern[str]:
    """What a comment line looks like in a file that starts so: # or %, and then its text as a group.

    Where other cells start with the mark too, as hashtags do, a comment needs a space after it. A
    spreadsheet's #REF! or #N/A is a broken cell.
    """
    in_cells = {mark: re.search(rf"^{mark}?[^\s#%]+[\t;,| ]{mark}\w", start[:100_000], re.M) for mark in "#%"}
    marks = "|".join(mark + r"(?=\s)" if found else mark for mark, found in in_cells.items())
    return re.compile(rf'^ *"?(?:{marks})(?![A-Z/0]+[!?]|N/A)(.*)', re.M)


def tidied(text: str, comment: re.Pattern[str]) -> str:
    """Whole lines with comments left blank, and without the attributes that NetworkX appends."""
    # Looking for a character takes a hundredth of the time of looking for a pattern.
    text = comment.sub("", text) if "#" in text or "%" in text else text
    return re.sub(r" \{.*\}$", " {}", text, flags=re.M) if "{" in text else text


def find_separator(path: Path, text: str) -> tuple[str, list[Row], int]:
    """The first separator that divides most of the first rows, those rows, and their usual width."""
    for separator in (*SEPARATORS, _NO_SEPARATOR):
        try:
            sample = list(itertools.islice(rows_of([text], separator), _SAMPLE_ROWS))
        except csv.Error:  # A cell of over 131,072 characters: this is not the separator.
            continue
        if not sample:
            raise InputError(f"{path} has no rows of data; save or download it again")
        # A quote inside a cell means that the cell was cut in the wrong place.
        widths = [len(row.cells) for row in sample if not any(cell.count('"') % 2 for cell in row.cells)]
        widths = [width for width in widths if width > 1 or separator == _NO_SEPARATOR]
        if 2 * len(widths) > len(sample):
            return separator, sample, statistics.mode(widths)
    raise InputError(f"{path} cannot be divided into cells; check its quotes and its separators")


def count_title_rows(sample: list[Row], width: int) -> int:
    """How many rows stand above the table proper."""
    for index, row in enumerate(sample[:_MOST_TITLE_ROWS]):
        if names_columns(row.cells, sample[index + 1 :]):
            if not any(is_number(above.cells[0]) for above in sample[:index]):
                return index
            break

    def is_title(cells: list[str]) -> bool:
        if all(map(is_number, filter(None, cells))):
            return len(cells) == 2 != width and cells[1] == str(width - 1)  # Word2vec's "nodes columns".
        return len(cells) != width or width > 1 and not any(cells[1:])

    return sum(1 for _ in itertools.takewhile(is_title, (row.cells for row in sample[:_MOST_TITLE_ROWS])))


def names_columns(cells: list[str], below: list[Row]) -> bool:
    """Whether a row starts with words that name columns, such as "source, target", and no id is like them."""
    named = [cell for cell in cells[:2] if _COLUMN_WORDS.fullmatch(plain_name(cell))]
    shapes = {_shape(cell) for row in below for cell in row.cells[:2] if row.cells != cells}
    if len(cells) < 2 or any(_shape(cell) in shapes for cell in named):
        return False
    return len(named) == 2 or plain_name(cells[0]) in ("id", "node", "node id", "nodeid", "name")


def is_header(cells: list[str], below: list[Row], text: str) -> bool | None:
    """Whether the first row of the table proper names its columns; None if it could as well be data."""
    if len(cells) < 2:
        is_word = not is_number(cells[0]) and cells[0].lower() not in NO_LABEL
        is_name = _COLUMN_WORDS.fullmatch(plain_name(cells[0]))
        return bool(is_name) or is_word and all(is_number(row.cells[0]) for row in below)
    if not below or names_columns(cells, below):
        return names_columns(cells, below)

    def column(index: int) -> list[str]:
        return [row.cells[index] for row in below if index < len(row.cells) and row.cells[index]]

    def is_like_data(index: int) -> bool:
        cell = cells[index]
        if is_number(cell) or _shape(cell) in set(map(_shape, column(index))):
            return True
        found = re.compile(re.escape(cell) + r'(?![^\s;,|"])').finditer(text, below[0].offset)
        return bool(cell) and any(text[match.start() - 1] in '\n\t ;,|"' for match in found)

    def heads(index: int, is_kind: Callable[[str], bool]) -> bool:
        values = column(index)
        return bool(cells[index] and values) and all(map(is_kind, values)) and not is_like_data(index)

    if is_like_data(0):
        return False
    if cells[1:3] == ["0", "1"] and cells[1:] == [str(index) for index in range(len(cells) - 1)]:
        return True  # The names that pandas gives.
    if is_number(cells[1]) and (not cells[0] or all(map(is_number, column(0)))):
        return cells == ["", "0"]  # Anything else is a row of data with a broken id.
    # pandas and R leave the corner empty.
    if not cells[0] or any(heads(index, is_number) for index in range(len(cells))):
        return True
    if any(map(is_like_data, range(1, len(cells)))):
        return False
    if all(heads(index, lambda value: "0" in _shape(value)) for index in (0, 1)):  # Above ids such as P53.
        return True
    first, second = map(plain_name, cells[:2])
    return True if first[:-1] == second[:-1] != "" and first[-1] + second[-1] in ("12", "ab") else None


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell.casefold())
