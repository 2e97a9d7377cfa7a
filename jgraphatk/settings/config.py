"""Frozen configs whose fields describe themselves, so that flags, help and records derive from them."""

import dataclasses
import functools
import math
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jgraphatk.errors import InputError
from jgraphatk.settings.methods import NONE, Method, Table, find, is_import_path
from jgraphatk.text import did_you_mean


@dataclasses.dataclass(frozen=True)
class Setting:
    """What is known of a field besides its name, type and default.

    Attributes:
      help: one line for `--help`.
      group: the heading under which `--help` lists it.
      choices: the allowed words.
      methods: for a field that names a method, the table of names.
      low: the least allowed number.
      high: the greatest allowed number.
      when: given all fields' values and a trial config's `predicts`, whether this one has any effect.
    """

    help: str
    group: str
    choices: Sequence[str] = ()
    methods: Table | None = None
    low: float = -math.inf
    high: float = math.inf
    when: Callable[[Mapping[str, Any]], bool] = lambda values: True


def setting(default: Any, help: str, group: str, **details: Any) -> Any:
    """Declares a field. A method's own setting has the default None here and its real one in the table."""
    return dataclasses.field(default=default, metadata={"setting": Setting(help, group, **details)})


def method_setting(methods: Table, help: str, group: str, **details: Any) -> Any:
    """Declares a field that names a method. The table's first entry is the default."""
    return setting(next(iter(methods)), help, group, methods=methods, **details)


def when_attacking(values: Mapping[str, Any]) -> bool:
    """The `when` of settings that `--attack=none` has no use for."""
    return bool(values["attack"] != NONE)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config:
    """Base of all configs. Making one checks every value."""

    def __post_init__(self) -> None:
        values = vars(self)
        for name in self.settings():
            self.check_value(name, values[name])
        for name in self.settings().keys() - self.applicable(values):
            if values[name] != getattr(type(self), name):
                raise self.no_effect(name)

    @classmethod
    @functools.cache
    def settings(cls) -> dict[str, Setting]:
        """Every field's description, by name."""
        return {field.name: field.metadata["setting"] for field in dataclasses.fields(cls)}

    @classmethod
    @functools.cache
    def type_of(cls, name: str) -> type:
        """A field's type, leaving None aside."""
        hint = typing.get_type_hints(cls)[name]
        return typing.cast(type, (typing.get_args(hint) or (hint,))[0])

    @classmethod
    def check_value(cls, name: str, value: Any) -> None:
        """Raises `InputError` if a field cannot take this value."""
        described, kind = cls.settings()[name], cls.type_of(name)
        if value is None and getattr(cls, name) is None:
            return
        if not isinstance(value, (int, float) if kind is float else kind):
            raise InputError(f"--{name} must be of type {kind.__name__}, not {value!r}")
        if isinstance(value, str):
            words = list(described.methods or described.choices)
            if words and value not in words and not (described.methods and is_import_path(value)):
                hint = did_you_mean(value, words)
                raise InputError(f"--{name}={value} is unknown{hint}; choose from {', '.join(words)}")
        elif isinstance(value, int | float) and not (
            math.isfinite(value) and described.low <= value <= described.high
        ):
            limit = f"at most {described.high:g}" if value > described.high else f"at least {described.low:g}"
            raise InputError(f"--{name}={value} is out of range; it must be finite and {limit}")

    @classmethod
    def applicable(cls, given: Mapping[str, Any]) -> set[str]:
        """The settings that have an effect when the `given` ones take their values and others the default."""
        settings = cls.settings()
        values = {name: given.get(name, getattr(cls, name)) for name in settings}
        values["predicts"] = getattr(cls, "predicts", None)
        names = {name for name, described in settings.items() if described.when(values)}
        offered, taken = set(), set()
        for name, described in settings.items():
            if described.methods:
                offered |= {option for method in described.methods.values() for option in method.defaults}
                taken |= set(find(described.methods, values[name]).defaults if name in names else ())
        return names - (offered - taken)

    @classmethod
    def no_effect(cls, name: str) -> InputError:
        """The error for a setting that was given where it has no effect."""
        takers = {
            field: [key for key, method in (described.methods or {}).items() if name in method.defaults]
            for field, described in cls.settings().items()
        }
        homes = " and ".join(f"--{field}={'|'.join(keys)}" for field, keys in takers.items() if keys)
        hint = f" (it belongs to {homes})" if homes else ""
        return InputError(f"--{name} has no effect with the other settings{hint}; leave it out")

    @classmethod
    def changed(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """The settings among `values` that are not at their default, which may be a chosen method's own."""
        defaults = {name: getattr(cls, name) for name in cls.settings()}
        for name, described in cls.settings().items():
            if method := (described.methods or {}).get(values.get(name, defaults[name])):
                defaults |= method.defaults
        return {name: values[name] for name in defaults if values.get(name, defaults[name]) != defaults[name]}

    def method(self, name: str) -> Method:
        """The method that the field `name` has chosen."""
        return find(self.settings()[name].methods or {}, getattr(self, name))

    def options(self, name: str) -> dict[str, Any]:
        """The keywords for the method that the field `name` has chosen."""
        defaults = self.method(name).defaults
        return {
            key: default if getattr(self, key) is None else getattr(self, key)
            for key, default in defaults.items()
        }

    def bind(self, name: str) -> Callable[..., Any]:
        """Imports the method that the field `name` has chosen, with its settings filled in."""
        return functools.partial(self.method(name).load(), **self.options(name))

    def resolved(self, *groups: str) -> dict[str, Any]:
        """The settings that have an effect, with methods' defaults filled in; of some groups, or of all."""
        settings, names = self.settings(), self.applicable(vars(self))
        values = dict(vars(self))
        for name in names:
            if settings[name].methods:
                values |= self.options(name)
        return {
            name: value
            for name, value in values.items()
            if name in names and value is not None and (not groups or settings[name].group in groups)
        }
