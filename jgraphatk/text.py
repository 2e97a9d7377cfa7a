"""Users' text, made fit for a message, a terminal or a page."""

import difflib
import re
import unicodedata
from collections.abc import Sequence


def printable(text: object) -> str:
    """One line, with control characters, direction marks and lone surrogates shown as their code points."""
    composed = unicodedata.normalize("NFC", str(text))
    return "".join(char if char.isprintable() else code_point(char) for char in composed)


def code_point(char: str) -> str:
    """Stands in for a character that cannot be shown."""
    return f"(U+{ord(char):04X})"


def shorten(text: str, length: int) -> str:
    """At most `length` characters, cut in the middle, since paths differ at their end."""
    return text if len(text) <= length else f"{text[: length // 3]}…{text[length // 3 + 1 - length :]}"


def listing(items: list[str], most: int = 8) -> str:
    """A list for a message, cut short if it is long."""
    return ", ".join(items if len(items) <= most else [*items[: most - 2], "...", items[-1]])


def plain_name(name: str) -> str:
    """A column's or an array's name without letter case and punctuation: "Node_ID" gives "node id"."""
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


def did_you_mean(word: str, choices: Sequence[str]) -> str:
    """A hint in brackets if one of the choices is close to the word, and otherwise nothing."""
    close = difflib.get_close_matches(word.lower(), choices, 1)
    return f" (did you mean {close[0]}?)" if close else ""
