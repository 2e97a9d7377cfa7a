"""absl flags from the fields of configs."""

import os
import re
from collections.abc import Sequence
from typing import Any

from absl import flags

from jgraphatk.errors import InputError
from jgraphatk.settings.config import Config
from jgraphatk.settings.methods import is_import_path

_PARSERS: dict[type, flags.ArgumentParser] = {
    bool: flags.BooleanParser(),
    int: flags.IntegerParser(),
    float: flags.FloatParser(),
}
_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number"}


def parse(
    command: str, config_types: Sequence[type[Config]], arguments: Sequence[str], known_only: bool = False
) -> dict[str, str]:
    """The text of each flag that was given, in the order of the configs' fields.

    Args:
      known_only: pass over other arguments, which are otherwise an error.
    """
    values = flags.FlagValues()

    def define(name: str, is_switch: bool = False) -> None:
        parser, serializer = flags.ArgumentParser(), flags.ArgumentSerializer()  # type: ignore[var-annotated]
        values[name] = flags.Flag(parser, serializer, name, None, name, boolean=is_switch)

    def given() -> dict[str, str]:
        return {name: str(values[name].value) for name in values if values[name].present}

    for config_type in config_types:
        for name in config_type.settings():
            define(name, is_switch=config_type.type_of(name) is bool)
    try:
        _, *unknown = values([command, *arguments], known_only=True)
        if known_only:
            return given()
        if names_own_code(config_types, given()):  # Its signature decides on the other flags.
            for name in {found[1] for word in unknown if (found := re.match(r"--([\w.]+)", word))}:
                define(name)
        _, *stray = values([command, *arguments])
    except (flags.Error, ValueError) as error:
        cause = str(error).removeprefix("ERROR:: ")
        raise InputError(f"{cause} (jgraphatk {command} --helpfull lists the flags)") from error
    if stray:
        raise InputError(f"{stray[0]!r} is not a flag; write --name=value, and lists without spaces")
    return given()


def names_own_code(config_types: Sequence[type[Config]], given: dict[str, str]) -> bool:
    """Whether any method is given by its import path."""
    methods = (name for kind in config_types for name, known in kind.settings().items() if known.methods)
    return any(is_import_path(given.get(name, "")) for name in methods)


def single(config_type: type[Config], given: dict[str, str]) -> dict[str, Any]:
    """The values of a config's flags, one each."""
    return {name: _value(config_type, name, given[name]) for name in config_type.settings() if name in given}


def axes(config_type: type[Config], given: dict[str, str]) -> dict[str, list[Any]]:
    """The values of flags, as lists. Commas separate them, except in an existing path."""
    return {
        name: [_value(config_type, name, word) for word in ([text] if _is_path(text) else text.split(","))]
        for name, text in given.items()
    }


def _is_path(text: str) -> bool:
    # Unlike pathlib's, this test does not raise on a list that is too long to be a file's name.
    return os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def _value(config_type: type[Config], name: str, text: str) -> Any:
    kind = config_type.type_of(name) if name in config_type.settings() else str
    if not text:
        raise InputError(f"--{name} has an empty value; give one, or leave the flag out")
    if text.startswith("~") and os.path.expanduser(text) == text:  # noqa: PTH111
        raise InputError(f"--{name}={text} names no user's home folder; start with ~/ for yours, or with ./~")
    if kind not in _PARSERS:
        return text
    if text == "none" and getattr(config_type, name) is None:
        return None
    try:
        return _PARSERS[kind].parse(text)
    except ValueError as error:
        raise InputError(f"--{name} takes {_KIND_NAMES[kind]}, not {text!r}") from error
