"""Names for methods, without importing them."""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import Any

from jgraphatk.errors import SettingError

NONE = "none"


@dataclasses.dataclass(frozen=True)
class Method:
    """One line of a table of methods.

    Attributes:
      path: `module:function`, imported only when the method runs.
      summary: a few words for `--help`.
      defaults: the settings that the function takes as keywords, with their default values.
      implies: other settings of the trial whose default it changes.
      adapts: for an attack, whether it is optimised against the victim that it is given.
    """

    path: str
    summary: str
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    implies: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    adapts: bool = True

    def load(self) -> Any:
        """Imports the method."""
        try:
            return pkgutil.resolve_name(self.path)
        except (ImportError, AttributeError, ValueError) as error:
            raise SettingError(
                f"cannot import {self.path} ({error}); check the name and PYTHONPATH"
            ) from error


Table = Mapping[str, Method]


def is_import_path(name: str) -> bool:
    """Whether a name is a user's `package.module:Name` rather than one of ours."""
    return ":" in name


def defaults_of(table: Table, name: str) -> dict[str, Any]:
    """The settings of a method of ours, or of a chain's links. One on whose default they differ has None."""
    defaults: dict[str, Any] = {}
    for link in filter(table.__contains__, name.split("+")):
        own = table[link].defaults.items()
        defaults |= {key: value if defaults.get(key, value) == value else None for key, value in own}
    return defaults
