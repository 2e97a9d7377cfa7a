"""Users' node ids: int64 where all are whole numbers, and text otherwise."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Int

from jgraphatk.errors import InputError
from jgraphatk.graph.labels import spelling

_WHOLE = re.compile(r"(0|-?[1-9]\d{0,17})(\.0*)?", re.ASCII)  # 007 is a name, and stays one.
_WHOLE_BY_NUMPY = re.compile(r"-?\d\.\d{18}e\+(0\d|1[0-4])")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")
_DIGITS = re.compile(r"-?[0-9][0-9.]*")
_NO_ID = {"", "nan", "NaN", "N/A", "#N/A"}
_STRAY_WORDS = 3
_UNJOINED_SHARE = 0.2  # Of ids unmatched on both sides at once, above which two files do not belong together.


def number_ids(*columns: np.ndarray) -> tuple[np.ndarray, Int[np.ndarray, "rows columns"]]:
    """The sorted distinct ids in some columns of one length, and each id's position among them."""
    top: Any = max(column.max(initial=0) for column in columns) if columns[0].dtype != object else np.inf
    if top < min(8 * len(columns[0]), 2**31) and min(column.min() for column in columns) >= 0:
        # Numbers that lie this close need no hashing.
        present, cells = np.zeros(top + 1, bool), np.stack(columns, dtype=np.int32)
        for column in columns:
            present[column] = True
        positions = cells if present.all() else (present.cumsum(dtype=np.int32) - 1)[cells]
        return np.flatnonzero(present), positions.T
    encoded = pa.chunked_array(columns).dictionary_encode().combine_chunks()
    order = pc.sort_indices(encoded.dictionary)
    positions = np.argsort(order).astype(np.int32)[encoded.indices].reshape(len(columns), -1)
    return encoded.dictionary.take(order).to_numpy(zero_copy_only=False, writable=True), positions.T


def parse_ids(texts: Sequence[str], place: Callable[[int], str]) -> np.ndarray:
    """Ids from their text. `place` says where the text of an index stands."""
    names = [unicodedata.normalize("NFC", text.strip().replace("\xa0", " ")) for text in texts]
    if all(map(_WHOLE_BY_NUMPY.fullmatch, names)) and is_whole(values := np.array(names, float)):
        return values.astype(np.int64)
    if all(map(_WHOLE.fullmatch, names)):
        return np.array([name.partition(".")[0] for name in names], np.int64)
    words = [index for index, name in enumerate(names) if not _DIGITS.fullmatch(name)]
    for index in words:
        name = names[index]
        if name in _NO_ID or name[0] == "#" and name[-1] in "!?":
            raise InputError(
                f"{place(index)}: the node id is {name or 'empty'}; fill it in or remove the row"
            )
        if "\n" in name:
            raise InputError(f"{place(index)}: a quote is not closed on its line; remove it")
        if _ROUNDED.fullmatch(name):
            raise InputError(f"{place(index)}: a spreadsheet has rounded the id to {name}; save ids as text")
    if 0 < len(words) <= _STRAY_WORDS and 2 * len(words) < len(names):
        raise InputError(
            f"{place(words[0])}: {names[words[0]][:40]!r} stands among ids that are numbers; correct or "
            "remove the row"
        )
    return np.array(names, object)


def alike(*groups: np.ndarray) -> list[np.ndarray]:
    """Groups of ids in one type: text, unless all are numbers."""
    if all(ids.dtype.kind in "iu" for ids in groups):
        return list(groups)
    return [ids if ids.dtype == object else ids.astype(str).astype(object) for ids in groups]


def locate(ids: np.ndarray, among: np.ndarray) -> Int[np.ndarray, "ids"]:
    """The position of each id among distinct ones, or −1."""
    if ids is among:
        return np.arange(len(ids))
    ids, among = alike(ids, among)
    return pd.Index(among, among.dtype).get_indexer(pd.Index(ids, ids.dtype))


def join_fault(ids: np.ndarray, nodes: np.ndarray) -> str | None:
    """Why a file's distinct ids cannot mean the graph's nodes, or None if they can.

    A file may list only some of the nodes, or list more. Where it does both, the two may not belong together.
    """
    ids, nodes = alike(ids, nodes)
    unknown, unlisted = ids[locate(ids, nodes) < 0], nodes[locate(nodes, ids) < 0]
    if not (len(unknown) and len(unlisted)):
        return None
    if min(len(unknown), len(unlisted)) > _UNJOINED_SHARE * min(len(ids), len(nodes)):
        return (
            f"only {len(ids) - len(unknown):,} of its {len(ids):,} ids are nodes of the graph "
            f"(it has {str(unknown[0])!r}, the graph has {str(unlisted[0])!r})"
        )
    if ids.dtype != object:
        shifted = any((locate(nodes + shift, ids) >= 0).all() for shift in (-1, 1))
        return f"its ids start at {ids.min()} and the graph's at {nodes.min()}" if shifted else None
    spellings = {_loosely(name): name for name in unlisted}
    for name in unknown:
        if _loosely(name) in spellings:
            return f"it has the id {name!r} where the graph has {spellings[_loosely(name)]!r}"
    return None


def similar_ids(ids: np.ndarray) -> list[str]:
    """A note if two ids of text differ so little that they may be one node."""
    if ids.dtype != object:
        return []
    spellings = pd.Index(spelling("\n".join(ids)).replace(".\n", "\n").split("\n"), object)
    if spellings.is_unique:
        return []
    first, second = ids[spellings == spellings[spellings.duplicated().argmax()]][:2]
    return [f"ids that are spelt almost alike, such as {first!r} and {second!r}, are different nodes"]


def _loosely(name: str) -> str:
    letters = unicodedata.normalize("NFD", spelling(name))
    return "".join(letter for letter in letters if not unicodedata.combining(letter)).lstrip("0")


def is_whole(values: np.ndarray) -> bool:
    """Whether an array holds only whole numbers that are exact."""
    if values.dtype.kind != "f":
        return values.dtype.kind in "iu" and values.max(initial=0) < 2**63
    return bool(((values == np.floor(values)) & (np.abs(values) < 2**53)).all())
