"""Frozen configs whose fields describe themselves, so that flags, help and records derive from them."""

import dataclasses
import functools
import inspect
import math
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jgraphatk.errors import InputError
from jgraphatk.settings.methods import NONE, Method, Table, defaults_of, is_import_path
from jgraphatk.settings.own import Own, configured, is_pair, load
from jgraphatk.text import did_you_mean

_CHAINED = "defense"  # The one field whose methods can be joined.
_CHAIN = Method("jgraphatk.defenses:chain", "joins defences")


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

    def allows(self, number: float) -> bool:
        """Whether a number is finite and within the limits."""
        return math.isfinite(number) and self.low <= number <= self.high


def setting(default: Any, help: str, group: str, **details: Any) -> Any:
    """Declares a field. A method's own setting has the default None here and its real one in the table."""
    return dataclasses.field(default=default, metadata={"setting": Setting(help, group, **details)})


def method_setting(methods: Table, help: str, group: str, **details: Any) -> Any:
    """Declares a field that names a method. The table's first entry is the default."""
    return setting(next(iter(methods)), help, group, methods=methods, **details)


def attack_setting(default: Any, help: str, group: str, when: Callable = Setting.when, **details: Any) -> Any:
    """Declares a field that `attack="none"` has no use for."""
    details["when"] = lambda values: values["attack"] != NONE and when(values)
    return setting(default, help, group, **details)


class _TakesOwnSettings(type):
    """Checks a config's keywords, and hands those that are no fields to the user's methods that take them."""

    def __call__(cls: Any, **given: Any) -> Any:
        given = {name: cls.check_value(name, value) for name, value in given.items()}
        fields = cls.implied(given) | {name: value for name, value in given.items() if name in cls.settings()}
        if extra := given.keys() - fields.keys():
            if unused := extra - cls.applicable(given):
                raise cls.no_effect(min(unused), [given])
            for field, own in fields.items():
                if names := sorted(extra & cls._taken_by_own(field, given)):
                    fields[field] = own.with_settings(field, {name: given[name] for name in names})
        return super().__call__(**fields)

    @property
    def __signature__(cls: Any) -> inspect.Signature:
        return inspect.signature(functools.partial(cls.__init__, None))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Config(metaclass=_TakesOwnSettings):
    """Base of all configs. Making one checks every value."""

    def __post_init__(self) -> None:
        for name in sorted(self.settings().keys() - self.applicable(vars(self))):
            if getattr(self, name) != getattr(type(self), name):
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
    def check_value(cls, name: str, value: Any) -> Any:
        """The value as a field holds it. Raises `InputError` if the field cannot take it."""
        described = cls.settings().get(name)
        if not described or isinstance(value, Own) or value is None and getattr(cls, name) is None:
            return value
        if described.methods:
            links = value.split("+") if isinstance(value, str) and name == _CHAINED else [value]
            links = list(value) if isinstance(value, tuple) and value and name == _CHAINED else links
            for link in links:
                if isinstance(link, str):
                    _check_word(name, link, [] if is_import_path(link) else list(described.methods))
                elif not (callable(link) or is_pair(link) or dataclasses.is_dataclass(link)):
                    raise InputError(f"`{name}` must be a name, an import path or a callable, not {link!r}")
            is_ours = all(isinstance(link, str) and link in described.methods for link in links)
            return "+".join(links) if is_ours else Own.of(tuple(links))
        kind = cls.type_of(name)
        if not isinstance(value, (int, float) if kind is float else kind):
            raise InputError(f"`{name}` must be of type {kind.__name__}, not {value!r}")
        if isinstance(value, str):
            _check_word(name, value, described.choices)
        elif isinstance(value, int | float) and not described.allows(value):
            limit = f"at most {described.high:g}" if value > described.high else f"at least {described.low:g}"
            raise InputError(f"`{name}={value}` is out of range; it must be finite and {limit}")
        return value

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults that the methods among the `given` settings put in the place of the fields' own."""
        chosen = ((each.methods or {}).get(given.get(name, "")) for name, each in cls.settings().items())
        return {name: value for method in chosen if method for name, value in method.implies.items()}

    @classmethod
    def applicable(cls, given: Mapping[str, Any]) -> set[str]:
        """The settings that have an effect when the `given` ones take their values and others the default."""
        settings = cls.settings()
        values = {name: given.get(name, getattr(cls, name)) for name in settings}
        values["predicts"] = getattr(cls, "predicts", None)
        names = {name for name, described in settings.items() if described.when(values)}
        taken: set[str] = set()
        for name in names:
            if methods := settings[name].methods:
                taken |= defaults_of(methods, values[name]).keys() | cls._taken_by_own(name, given)
        return names - (cls.method_settings() - taken) | (taken - settings.keys())

    @classmethod
    @functools.cache
    def method_settings(cls) -> set[str]:
        """The fields that belong to some methods, and take their defaults from them."""
        tables = [described.methods or {} for described in cls.settings().values()]
        return {name for table in tables for method in table.values() for name in method.defaults}

    @classmethod
    def _taken_by_own(cls, field: str, given: Mapping[str, Any]) -> set[str]:
        """The given keywords, and settings of our methods of its kind, that the user's method takes."""
        own, settings = given.get(field), cls.settings()
        if not isinstance(own, Own):
            return set()
        ours = {name for name in cls.method_settings() if settings[name].group == settings[field].group}
        names = {name for name in ours if given.get(name) is not None} | (given.keys() - settings.keys())
        return {name for name in names if own.takes(field, name)}

    @classmethod
    def no_effect(cls, name: str, points: Sequence[Mapping[str, Any]] = ()) -> InputError:
        """The error for a keyword that has no effect with any of the `points`, or is no setting at all."""
        if name not in cls.settings():
            owns = {(field, own) for point in points for field, own in point.items() if isinstance(own, Own)}
            theirs = sorted({f"{field}.{key}" for field, own in owns for key in own.parameters()})
            close = did_you_mean(name, [*cls.settings(), *theirs, *(key.split(".")[1] for key in theirs)])
            ours = f"choose from {', '.join(cls.settings())}"
            choices = f"your methods take {', '.join(theirs) or 'none'}" if owns else ours
            return InputError(f"`{name}` is not a setting{close}; {choices}")
        takers = {
            field: [key for key, method in (described.methods or {}).items() if name in method.defaults]
            for field, described in cls.settings().items()
        }
        homes = " and ".join(f"`{field}={'|'.join(keys)}`" for field, keys in takers.items() if keys)
        hint = f" (it belongs to {homes})" if homes else ""
        return InputError(f"`{name}` has no effect with the other settings{hint}; leave it out")

    @classmethod
    def changed(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """The fields among `values` that are not at their default, which may be a chosen method's own."""
        defaults = {name: getattr(cls, name) for name in cls.settings()}
        for name, described in cls.settings().items():
            if described.methods:
                defaults |= defaults_of(described.methods, values.get(name, defaults[name]))
        defaults |= cls.implied(values)
        return {name: values[name] for name in defaults if values.get(name, defaults[name]) != defaults[name]}

    @property
    def own_methods(self) -> dict[str, Own]:
        """The fields that hold the user's code."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Own)}

    def options(self, name: str, link: str | None = None) -> dict[str, Any]:
        """The keywords for our method that the field `name` has chosen, or for one link of its chain."""
        defaults = defaults_of(self.settings()[name].methods or {}, link or getattr(self, name))
        return defaults | {key: getattr(self, key) for key in defaults if getattr(self, key) is not None}

    def bind(self, name: str) -> Any:
        """Imports the method that the field `name` has chosen, with its settings filled in."""
        chosen, table = getattr(self, name), self.settings()[name].methods or {}

        def bound(link: Any) -> Any:
            if isinstance(link, str) and link in table:
                return functools.partial(table[link].load(), **self.options(name, link))
            ours = {key: getattr(self, key) for key in self._taken_by_own(name, vars(self))}
            return configured(load(link), ours | chosen.settings)

        links = list(map(bound, chosen.links if isinstance(chosen, Own) else chosen.split("+")))
        if name != _CHAINED or len(links) == 1 and callable(links[0]):
            return links[0]
        return lambda: _CHAIN.load()(*(link() if callable(link) else link for link in links))

    def resolved(self, *groups: str) -> dict[str, Any]:
        """The settings that have an effect, with methods' defaults filled in; of some groups, or of all.

        A setting of a user's own method is named after its field, as `attack.strength` is.
        """
        settings, names = self.settings(), self.applicable(vars(self))
        values = dict(vars(self))
        resolved: dict[str, Any] = {}
        for name in names:
            if settings[name].methods:
                values |= self.options(name)
        for name, value in values.items():
            if name in names and (not groups or settings[name].group in groups):
                own = value.settings if isinstance(value, Own) else {}
                resolved |= {name: value} | {f"{name}.{key}": own[key] for key in sorted(own)}
        return {name: value for name, value in resolved.items() if value is not None}


def _check_word(name: str, word: str, choices: Sequence[str]) -> None:
    if choices and word not in choices:
        hint = did_you_mean(word, choices)
        raise InputError(f"`{name}={word}` is unknown{hint}; choose from {', '.join(choices)}")
