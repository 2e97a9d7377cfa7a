"""From users' class names to class numbers."""

import contextlib
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from jgraphatk.errors import InputError
from jgraphatk.graph.graph import MAX_CLASSES, UNLABELLED

NO_LABEL = {"", "nan", "na", "n/a", "#n/a", "null", "?"}
_FEW_CLASSES = 20


class Classes(NamedTuple):
    """A class number per node, or −1, and each class's name."""

    labels: Int[np.ndarray, "n"]
    names: tuple[str, ...] | None


def number_classes(values: Iterable[Any], source: str = "labels") -> Classes:
    """Numbers the distinct values in sorted order, by size if all are numbers.

    None, an empty text, NaN, NA, N/A, null and ? mean no label. So does −1, unless it is one of the
    two classes −1 and 1.

    Args:
      source: where the values are from, for error messages.
    """
    texts = ["" if value is None else str(value) for value in values]
    name_of = {text: unicodedata.normalize("NFC", text.strip()) for text in set(texts)}
    name_of = {text: name for text, name in name_of.items() if name.lower() not in NO_LABEL}
    names = sorted(set(name_of.values()))
    with contextlib.suppress(ValueError):  # Some name is not a number.
        name_of = {text: f"{float(name):.15g}" for text, name in name_of.items()}
        names = sorted(set(name_of.values()), key=float)
    if "-1" in names and names != ["-1", "1"]:
        names.remove("-1")
    number = {name: index for index, name in enumerate(names)}
    labels = np.array([number.get(name_of.get(text, ""), UNLABELLED) for text in texts], np.int32)
    _check_names(names, np.bincount(labels[labels != UNLABELLED]), source)
    return Classes(labels, tuple(names))


def are_classes(values: Collection[Any]) -> bool:
    """Whether values repeat as classes do, unlike display names or a quantity."""
    return len(set(values)) < len(values) and len(set(values)) <= _most_classes(len(values))


def spelling(name: str) -> str:
    """A name without the differences that typing brings: letter case and width, apostrophes, a full stop."""
    return unicodedata.normalize("NFKC", name).casefold().replace("’", "'").rstrip(".")


def _most_classes(labelled: int) -> int:
    return min(MAX_CLASSES, max(_FEW_CLASSES, labelled // 2))


def _check_names(names: list[str], sizes: Int[np.ndarray, "classes"], source: str) -> None:
    labelled = int(sizes.sum())
    words = [index for index, name in enumerate(names) if not re.fullmatch(r"-?[0-9.]+(e.[0-9]+)?", name)]
    if len(words) == 1 < len(names) - 1 and sizes[words[0]] == 1:
        raise InputError(
            f"{source}: one {names[words[0]]!r} stands among classes that are numbers; correct it"
        )
    if len(names) > _most_classes(labelled):
        raise InputError(
            f"{source}: {len(names):,} different values for {labelled:,} nodes are not classes (the limit is "
            f"{MAX_CLASSES:,}, and half the nodes); choose another column, or group the values"
        )
    spelt: dict[str, str] = {}
    for name in names:
        if spelt.setdefault(spelling(name), name) != name:
            raise InputError(
                f"{source}: the classes {spelt[spelling(name)]!r} and {name!r} are spelt almost alike; "
                "spell each class one way"
            )
