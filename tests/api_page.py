"""The names that docs/api.md lists."""

import pkgutil
import re
from pathlib import Path
from typing import Any, NamedTuple


class Name(NamedTuple):
    name: str
    found: Any
    arguments: list[str]
    on_host: bool


def _names():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
    _, *sections = re.split(r"^## `(.*)`$", page, flags=re.MULTILINE)
    for package, section in zip(sections[::2], sections[1::2], strict=True):
        for first, second in re.findall(r"^\| (`.*?) \| (.*) \|$", section, re.MULTILINE):
            for name, arguments in re.findall(r"`([\w.]+)(?:\((.*?)\))?`", first):
                found = pkgutil.resolve_name(f"{package}.{name}" if "." in name else f"{package}:{name}")
                on_host = second.startswith("*Host.*") or "*Host*, all of it" in section
                yield Name(name, found, re.findall(r"\w+", arguments), on_host)


NAMES = list(_names())
