"""From tens of millions of ids to row numbers, in about the time that parsing them takes."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Int

_SORTED_AT_ONCE, _FOUND_AT_ONCE = 1 << 21, 1 << 15  # Small arrays reuse memory; fresh memory is slow.
_GOLDEN = 0x9E3779B97F4A7C15  # 2⁶⁴ / φ, the multiplier of Fibonacci hashing.


def number_ids(*columns: np.ndarray) -> tuple[np.ndarray, Int[np.ndarray, "rows columns"]]:
    """The sorted distinct ids in some columns of one length, and each id's position among them."""
    if columns[0].dtype == object:
        distinct, positions = group_texts(*columns)
        order = sorted(range(len(distinct)), key=distinct.item)
        return distinct[order], np.argsort(order).astype(np.int32)[positions]
    whole = [column if column.dtype.kind == "i" else column.astype(np.int64) for column in columns]
    distinct = _distinct(whole)
    if not len(distinct) or (distinct[0] == 0 and distinct[-1] == len(distinct) - 1):
        return distinct, np.stack(whole, dtype=np.int32).T
    find = _finder(distinct, np.arange(len(distinct), dtype=np.int32))
    positions = np.empty((len(whole[0]), len(whole)), np.int32)
    for start in range(0, len(positions), _FOUND_AT_ONCE):
        rows = slice(start, start + _FOUND_AT_ONCE)
        for index, column in enumerate(whole):
            positions[rows, index] = find(column[rows].astype(np.int64, copy=False))
    return distinct, positions


def group_texts(*columns: np.ndarray) -> tuple[np.ndarray, Int[np.ndarray, "rows columns"]]:
    """The distinct strings of some columns, in the order of first use, and each one's position among them.

    Strings are told apart by their 64-bit hashes, as comparing them would take longer than parsing did. The
    chance that two of a million ids collide is 3 in 10⁸.
    """
    hashes, groups = number_ids(
        *(np.fromiter(map(hash, column), np.int64, len(column)) for column in columns)
    )
    first_use = np.full(len(hashes), groups.size)
    np.minimum.at(first_use, groups.ravel(), np.arange(groups.size))
    order = np.argsort(first_use)
    distinct = np.empty(len(hashes), object)
    rows, places = np.divmod(first_use[order], len(columns))
    for index, column in enumerate(columns):
        distinct[places == index] = column[rows[places == index]]
    return distinct, np.argsort(order).astype(np.int32)[groups]


def _distinct(columns: list[np.ndarray]) -> np.ndarray:
    low = min(column.min(initial=0) for column in columns)
    top = max(column.max(initial=0) for column in columns)
    if low == 0 and top < 8 * len(columns[0]):
        present = np.zeros(int(top) + 1, bool)
        for column in columns:
            for part in np.array_split(column, len(column) // _FOUND_AT_ONCE + 1):
                present[part.astype(np.intp)] = True
        return np.flatnonzero(present)
    distinct = np.empty(0, np.int64)
    for column in columns:
        while len(column):
            size = max(_SORTED_AT_ONCE, len(distinct))
            ordered, column = np.concatenate([distinct, column[:size]]), column[size:]
            ordered.sort()
            distinct = np.append(ordered[:1], ordered[1:].compress(ordered[1:] != ordered[:-1]))
    return distinct


def _finder(
    keys: np.ndarray, values: np.ndarray, multiplier: int = _GOLDEN
) -> Callable[[np.ndarray], np.ndarray]:
    """A function from any of some distinct integers to their values.

    It is a hash table in which keys that collide move on to a smaller one. As it is only asked for keys that
    it has, it compares none, which makes it several times faster than `pandas.factorize`.
    """
    bits = len(keys).bit_length() + 2

    def slots(some: np.ndarray) -> np.ndarray:
        return (some.view(np.uint64) * np.uint64(multiplier) >> np.uint64(64 - bits)).view(np.int64)

    if int(keys[-1]) - int(keys[0]) < 1 << bits:  # Close keys need no hash.
        table = np.empty(1 << bits, np.int32)
        table[keys - keys[0]] = values
        return lambda some: table.take(some - keys[0])
    table, own = np.empty(1 << bits, np.int32), slots(keys)
    table[own] = values
    table[own[table[own] != values]] = -1
    collided = table[own] < 0
    find_rest = (
        _finder(keys[collided], values[collided], multiplier * _GOLDEN % 2**64) if collided.any() else None
    )

    def find(some: np.ndarray) -> np.ndarray:
        found = table.take(slots(some))
        if find_rest and len(rest := np.flatnonzero(found < 0)):
            found[rest] = find_rest(some[rest])
        return found

    return find
