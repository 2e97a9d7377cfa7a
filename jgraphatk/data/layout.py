"""How a text table is laid out: its separator, and which of its lines are comments, titles or a header."""

import collections
import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from jgraphatk.errors import InputError

SPACES = " "  # Any run of spaces and tabs.
SEPARATORS = ("\t", ";", ",", "|", SPACES)  # An earlier one may have a later one inside its cells.

_SAMPLE_ROWS, _MOST_TITLE_ROWS = 100, 10
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)*|\.\d+)([eE][-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_COLUMN_WORDS = re.compile(
    r"((node|vertex|id|index|name|source|src|from|head|start|target|tgt|dst|dest|destination|to|tail|end|user|item"
    r"|label|class|weight|features?|split) ?)+( ?[12ab])?"
)


class Row(NamedTuple):
    """A row that is not blank: its line counted from 1, where it starts in the text, and its cells."""

    line: int
    offset: int
    cells: list[str]


def plain(name: str) -> str:
    """A column's name without letter case and punctuation: "Node_ID" gives "node id"."""
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def rows_of(text: str, separator: str, start: int = 0) -> Iterator[Row]:
    """The rows from an offset on, lazily. It is slow, and serves to sample a table and to locate a fault."""
    offsets: list[int] = []

    def lines() -> Iterator[str]:
        for match in re.compile(r"[^\n]*\n?").finditer(text, start):
            offsets.append(match.start())
            yield (
                match[0].replace("\t", " ").strip() if separator == SPACES else match[0].strip(" \n")
            ) + "\n"

    line = text.count("\n", 0, start) + 1
    for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
        if any(cells := [cell.strip() for cell in cells]):
            yield Row(line, offsets[0], cells)
        line += len(offsets)
        offsets.clear()


def without_comments(text: str) -> tuple[str, dict[int, str]]:
    """The text with lines that start with # or % left blank, and those lines by the offset of their end.

    Where other cells start with the mark too, as hashtags do, a comment needs a space after it.
    """
    sample = text[:100_000]
    marks = [mark for mark in "#%" if mark in text]
    marks = [
        mark + r"(?=\s)" * bool(re.search(rf"^{mark}?[^\s#%]+[\t;,| ]{mark}\w", sample, re.M))
        for mark in marks
    ]
    if not marks:
        return text, {}
    # One search over the whole text costs about as much as parsing it, so it ends at the last mark.
    end = text.find("\n", max(map(text.rfind, "#%"))) % (len(text) + 1)
    comments, dropped = {}, 0

    def blank(match: re.Match[str]) -> str:
        nonlocal dropped
        dropped += len(match[0])
        comments[match.end() - dropped] = match[1]
        return ""

    return re.sub(rf'^ *"?(?:{"|".join(marks)})(.*)', blank, text[:end], flags=re.M) + text[end:], comments


def find_separator(path: Path, text: str) -> tuple[str, list[Row]]:
    """The first separator that divides most of the first rows, and those rows."""
    for separator in SEPARATORS:
        try:
            sample = list(itertools.islice(rows_of(text, separator), _SAMPLE_ROWS))
        except csv.Error:  # A cell of over 131,072 characters: this is not the separator.
            continue
        if not sample:
            raise InputError(f"{path} has no rows of data; save or download it again")
        # A quote inside a cell means that the cell was cut in the wrong place.
        divided = [
            row for row in sample if len(row.cells) > 1 and not any(c.count('"') % 2 for c in row.cells)
        ]
        if 2 * len(divided) > len(sample):
            return separator, sample
    raise InputError(
        f"{path} needs two or more columns; separate them with commas, semicolons, tabs or spaces"
    )


def usual_width(sample: list[Row]) -> int:
    """The most common number of cells."""
    return collections.Counter(len(row.cells) for row in sample if len(row.cells) > 1).most_common(1)[0][0]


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
        return len(cells) != width or not any(cells[1:])

    return sum(1 for _ in itertools.takewhile(is_title, (row.cells for row in sample[:_MOST_TITLE_ROWS])))


def names_columns(cells: list[str], below: list[Row]) -> bool:
    """Whether a row starts with words that name columns, such as "source, target", and no id is like them."""
    named = [cell for cell in cells[:2] if _COLUMN_WORDS.fullmatch(plain(cell))]
    shapes = {_shape(cell) for row in below for cell in row.cells[:2] if row.cells != cells}
    if len(cells) < 2 or any(_shape(cell) in shapes for cell in named):
        return False
    return len(named) == 2 or plain(cells[0]) in ("id", "node", "node id", "nodeid")


def is_header(cells: list[str], below: list[Row], text: str) -> bool | None:
    """Whether the first row of the table proper names its columns; None if it could as well be data."""
    if not below:
        return names_columns(cells, below)
    if names_columns(cells, below) or not cells[0]:  # pandas and R leave the corner empty.
        return True

    def column(index: int) -> list[str]:
        return [row.cells[index] for row in below if index < len(row.cells) and row.cells[index]]

    def is_like_data(index: int) -> bool:
        cell = cells[index]
        if is_number(cell) or _shape(cell) in set(map(_shape, column(index))):
            return True
        found = re.compile(re.escape(cell) + r'(?![^\s;,|"])').finditer(text, below[0].offset)
        return bool(cell) and any(text[match.start() - 1] in '\n\t ;,|"' for match in found)

    def heads_numbers(index: int) -> bool:
        values = column(index)
        return bool(cells[index] and values) and not is_number(cells[index]) and all(map(is_number, values))

    if is_like_data(0):
        return False
    counted = len(cells) > 3 and cells[1:4] == ["0", "1", "2"]  # The names that pandas gives.
    if counted or any(map(heads_numbers, range(len(cells)))):
        return True
    return False if any(map(is_like_data, range(1, len(cells)))) else None


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)
