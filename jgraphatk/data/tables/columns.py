"""A table's columns as features, or as places in a split."""

import re

import numpy as np
import pandas as pd
import scipy.sparse as sp
from jaxtyping import Float, Int

from jgraphatk.data.files import check_limit
from jgraphatk.data.tables.layout import is_number
from jgraphatk.data.tables.table import Table
from jgraphatk.data.values import are_vectors, indicated
from jgraphatk.errors import InputError
from jgraphatk.graph.graph import NO_PART, TEST, TRAIN, VAL
from jgraphatk.text import listing

SPLIT_NAMES = "split|subset"

_PARTS = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST, "": NO_PART}
_PARTS |= dict.fromkeys(("val", "valid", "validation", "dev"), VAL)
_TRUTH = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_DECIMAL_COMMA = r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?"
_THOUSANDS = r"[-+]?[1-9]\d{0,2}([,.'\s]\d{3})+([,.]\d+)?"


def read_parts(table: Table, frame: pd.DataFrame, column: int, flag: str) -> Int[np.ndarray, "rows"]:
    """TRAIN, VAL or TEST for each row. An empty cell is NO_PART, which only a node may have."""
    positions, words = pd.factorize(frame[column].astype(object).fillna(""))
    parts = [_PARTS.get(str(word).strip().lower()) for word in words]
    for index, part in enumerate(parts):
        if part is None or flag == "edge_split" and part == NO_PART:
            place = table.place(int(np.argmax(positions == index)), column)
            raise InputError(
                f"{place}: {str(words[index])[:40]!r} is no part of a split; use train, val or test, "
                f"or ignore the column with `{flag}=random`"
            )
    return np.array(parts, np.int8)[positions]


def read_features(
    table: Table, frame: pd.DataFrame, columns: list[int]
) -> tuple[sp.csr_array, list[str], list[str]]:
    """The numbers in some columns, a name for each, and notes. A cell may hold a list; text is left out."""
    blocks, with_commas = {}, []
    for column in columns:
        cells = frame[column]
        if cells.dtype.kind in "biuf":
            if cells.count():
                blocks[column] = cells.to_numpy(float, na_value=np.nan)[:, None]
            continue
        texts = cells.fillna("").map(str).astype(object).str.strip().str.replace("−", "-")
        if _has_decimal_commas(table, texts, column):
            texts = texts.str.replace(",", ".")
            with_commas.append(column)
        if (block := _parsed(table, texts, column)) is not None:
            blocks[column] = block
    used = [table.title(column) for column in blocks]
    if not blocks:
        raise InputError(f"{table.path} has no numbers besides ids and labels; leave out `features`")
    for column, block in blocks.items():
        _check_values(table, column, block, beside_commas=bool(with_commas) and column not in with_commas)
    check_limit(table.path, sum(block.shape[1] for block in blocks.values()), "feature columns")
    text = [table.title(column) for column in columns if column not in blocks and frame[column].count()]
    notes = [f"features from columns {listing(used)}"]
    notes += [f"columns of text left out of the features: {listing(text)}"] * bool(text)
    notes += ["commas in numbers read as decimal points"] * bool(with_commas)
    notes += ["lists read as indices of the features that are 1"] * any(map(sp.issparse, blocks.values()))
    names = [
        title + f"[{index}]" * (block.shape[1] > 1)
        for title, block in zip(used, blocks.values(), strict=True)
        for index in range(block.shape[1])
    ]
    return sp.hstack(list(map(sp.csc_array, blocks.values()))).tocsr(), names, notes


def _has_decimal_commas(table: Table, texts: pd.Series, column: int) -> bool:
    """Whether commas are decimal marks. Marks between thousands are refused, as they cannot be told apart."""
    marked = texts[~texts.str.fullmatch(r"[-+]?\d*\.?\d*")]
    is_decimal, is_grouped = marked.str.fullmatch(_DECIMAL_COMMA), marked.str.fullmatch(_THOUSANDS)
    if is_decimal.all() and not is_grouped.all():
        return bool(marked.str.contains(",").any())
    if is_grouped.any() and (is_decimal | is_grouped).all():
        row = is_grouped.idxmax()
        raise InputError(
            f"{table.place(row, column)}: {texts[row]!r} may have a mark between thousands; write numbers "
            "with a decimal point and no other mark"
        )
    return False


def _parsed(table: Table, texts: pd.Series, column: int) -> np.ndarray | sp.sparray | None:
    """A column of text as numbers; None if no cell is a number or a list of them."""
    cells = [text for text in texts[: len(table.sample)] if text]
    lists = [text for text in cells if _items(text) != [text] and all(map(is_number, _items(text)))]
    if 4 * len(lists) > len(cells):
        return _lists(table, texts, column)
    words = texts.str.lower()
    values = pd.to_numeric(words.map(_TRUTH).fillna(words), errors="coerce")
    if not values.count():
        return None
    for row, text in texts[values.isna()].items():
        raise InputError(
            f"{table.place(row, column)}: {text[:40]!r} is not a number; correct it, or remove the column"
        )
    return values.to_numpy(float)[:, None]


def _lists(table: Table, texts: pd.Series, column: int) -> Float[np.ndarray, "rows width"] | sp.sparray:
    """Vectors, or the indices of the features that are 1."""
    rows = []
    for row, text in enumerate(texts):
        try:
            rows.append(np.array(_items(text), float))
        except ValueError as error:
            raise InputError(f"{table.place(row, column)}: this is no list of numbers; mend it") from error
    for row in (row for row, numbers in enumerate(rows) if len(numbers) != len(rows[0])):
        if not are_vectors(rows):
            return indicated(rows, str(table.path))
        raise InputError(
            f"{table.place(row, column)}: the cell is not {len(rows[0]):,} numbers, as the first row's is; "
            "correct it"
        )
    return np.stack(rows)


def _items(text: str) -> list[str]:
    return re.sub(r"[,;]", " ", text.strip("[](){}")).split()


def _check_values(table: Table, column: int, block: np.ndarray, beside_commas: bool) -> None:
    if sp.issparse(block):
        return
    for row, index in np.argwhere(~(np.abs(block) <= np.finfo(np.float32).max))[:1]:
        value = "empty or NaN" if np.isnan(block[row, index]) else block[row, index]
        raise InputError(
            f"{table.place(row, column)}: the feature is {value}; give it a finite float32 value"
        )
    for row, index in np.argwhere(block % 1)[:1] if beside_commas else ():
        raise InputError(
            f"{table.place(row, column)}: {block[row, index]} has a point where other columns have decimal "
            "commas; write all numbers one way"
        )
