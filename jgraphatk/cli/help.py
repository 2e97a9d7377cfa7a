"""`--help` and `--helpfull`, from the fields of configs."""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from jgraphatk.settings.config import Config, Setting

WIDTH = 100
_COLUMN = 28
_FIRST_GROUPS = ("data", "model", "attack", "defense", "training", "run")
# Groups also say which stages a setting affects, and for that they divide the attack more finely.
_HEADINGS = dict.fromkeys(("budget", "threat", "knowledge", "goal", "activation"), "attack")
_HEADINGS |= {"protocol": "training"}
_FULL_ONLY_GROUPS = ("hardware", "hosts")


def describe_flags(config_types: Sequence[type[Config]], full: bool, defaults: Mapping[str, Any]) -> str:
    """The flags by group, each with its default, which `defaults` may replace.

    In short, a setting that belongs to methods appears only beside those methods, with their defaults, and
    one that has no effect until another is given does not appear.
    """
    groups: dict[str, list[str]] = {group: [] for group in _FIRST_GROUPS}
    for config_type in config_types:
        settings = config_type.settings()
        own = {name: getattr(config_type, name) for name in settings} | config_type.implied(defaults)
        common = config_type.applicable({}) - config_type.method_settings()
        for name, described in sorted(settings.items(), key=lambda item: not item[1].methods):
            if full or (name in common and described.group not in _FULL_ONLY_GROUPS):
                heading = _HEADINGS.get(described.group, described.group)
                lines = _flag(config_type, name, described, defaults.get(name, own[name]), full)
                groups.setdefault(heading, []).extend(lines)
    return "\n\n".join("\n".join([f"{group}:", *lines]) for group, lines in groups.items() if lines)


def entry(term: str, text: str, column: int = _COLUMN) -> str:
    """A term with its explanation in a column beside it."""
    head = f"  {term}  ".ljust(column)
    return textwrap.fill(
        text, WIDTH, initial_indent=head, subsequent_indent=" " * column, break_on_hyphens=False
    )


def _flag(
    config_type: type[Config], name: str, described: Setting, default: Any, full: bool
) -> Iterator[str]:
    is_switch = config_type.type_of(name) is bool
    term = f"--{name}" if is_switch and not default else f"--{name}={_text(default)}"
    details = ", ".join(described.choices) or (_limits(described) if full else "")
    yield entry(term, described.help + (f" [{details}]" if details else ""))

    previous = None
    for method_name, method in (described.methods or {}).items():
        own = " ".join(f"--{option}={_text(value)}" for option, value in method.defaults.items())
        shown = "as above" if own == previous and not full else own
        yield entry(f"    {method_name}", f"{method.summary} ({shown})" if own else method.summary)
        previous = own


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    return "…" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _limits(described: Setting) -> str:
    bounds = {"from": described.low, "up to": described.high}
    return " ".join(f"{word} {bound:,.10g}" for word, bound in bounds.items() if math.isfinite(bound))
