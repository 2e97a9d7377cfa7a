"""Users' own models, attacks and defences as the values of settings, with settings of their own."""

import contextlib
import dataclasses
import functools
import inspect
import json
from collections.abc import Mapping
from typing import Any

from jgraphatk.errors import InputError
from jgraphatk.settings.methods import Method, is_import_path

OUTPUTS_NAMES = "outputs num_outputs num_classes out_features out_channels out_dim output_size"
# A trial fills these in, so they are no settings.
_SUPPLIED = set(
    f"{OUTPUTS_NAMES} self key rng rngs params graph problem attacker inputs parent name train training "
    "is_training deterministic use_running_average".split()
)
_ANY_KEYWORD = inspect.Parameter("keyword", inspect.Parameter.KEYWORD_ONLY, default=None)
_NUMBER = (int, float), "a number"
_KINDS: dict[str, tuple[Any, str]] = {
    "bool": (bool, "true or false"),
    "int": _NUMBER,
    "float": _NUMBER,
    "str": (str, "a word"),
}


class Own(str):
    """A user's method. As text it is the name that rows show, `module:Name`, so it stands wherever ours do.

    Attributes:
      links: the object or import path; for a chain of defences, each link, which may be a name of ours.
      settings: the keywords that go to each link that takes them.
      source: what tells it from another of its name: its objects' ids or, in a sweep, their fingerprint.
    """

    links: tuple[Any, ...]
    settings: Mapping[str, Any]
    source: Any

    def __new__(cls, name: str, **attributes: Any) -> "Own":
        own = super().__new__(cls, name)
        vars(own).update(attributes)
        return own

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Own) and (self.source, self.settings) != (other.source, other.settings):
            return False
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @classmethod
    def of(cls, links: tuple[Any, ...]) -> "Own":
        """The method that is made of these links, without settings."""
        name = "+".join(link if isinstance(link, str) else ":".join(_name(link)) for link in links)
        ids = tuple(id(link) for link in links if not isinstance(link, str))
        return cls(name, links=links, settings={}, source=ids)

    def replace_with(self, **changes: Any) -> "Own":
        """A copy with other attributes."""
        return Own(self, **vars(self) | changes)

    def with_settings(self, field: str, given: Mapping[str, Any]) -> "Own":
        """A copy with more settings, each given as `name` or `field.name` and read as its parameter asks."""
        settings, offered = dict(self.settings), self.parameters()
        for keyword, value in given.items():
            name = keyword.removeprefix(f"{field}.")
            settings[name] = as_argument(f"{field}.{name}", value, offered.get(name, _ANY_KEYWORD))
        return self.replace_with(settings=settings)

    def takes(self, field: str, keyword: str) -> bool:
        """Whether `name` or `field.name` is a setting of it. Only the latter reaches `**kwargs`."""
        name = keyword.removeprefix(f"{field}.")
        return name in self.parameters() or name != keyword and any(map(_has_keywords, self._objects()))

    def parameters(self) -> dict[str, inspect.Parameter]:
        """The settings that its signatures offer. This imports it."""
        return _parameters(self._objects())

    def _objects(self) -> tuple[Any, ...]:
        return tuple(load(link) for link in self.links if not isinstance(link, str) or is_import_path(link))


def load(link: Any) -> Any:
    """The object that a user's link is or names."""
    return Method(link, "your own").load() if isinstance(link, str) else link


def is_pytorch(value: Any) -> bool:
    """Whether a value is a PyTorch module or the class of one, without importing PyTorch."""
    return hasattr(value, "load_state_dict")


def has_weights(value: Any) -> bool:
    """Whether a value is a trained model: a PyTorch module or a `Classifier`."""
    return not isinstance(value, type) and (is_pytorch(value) or _is_classifier(value))


def is_pair(value: Any) -> bool:
    """Whether a value is `(init, apply)`, and not two models: no model is made from a key and a graph."""
    if not (isinstance(value, tuple) and len(value) == 2 and all(map(callable, value))):
        return False
    if isinstance(value[0], type) or dataclasses.is_dataclass(value[0]):
        return False
    given = inspect.signature(value[0]).parameters.values()
    return sum(p.default is p.empty and p.name not in OUTPUTS_NAMES.split() for p in given) >= 2


def configured(definition: Any, settings: Mapping[str, Any]) -> Any:
    """The definition, in its own form, with those of the settings that it takes filled in."""
    offered = settings if _has_keywords(definition) else _parameters(definition)
    taken = {name: value for name, value in settings.items() if name in offered}
    if taken and _is_instance(definition):
        return dataclasses.replace(definition, **taken)
    return _filled(definition, **taken) if taken else definition


def as_argument(setting: str, value: Any, parameter: inspect.Parameter) -> Any:
    """A value for a parameter. Text is read as the parameter's annotation or default asks."""
    annotation = str(getattr(parameter.annotation, "__name__", parameter.annotation))
    kind = annotation if annotation in _KINDS else type(parameter.default).__name__
    if isinstance(value, str) and kind != "str":
        with contextlib.suppress(ValueError):
            value = json.loads(value.lower().replace("none", "null")) if value[:1] != "." else float(value)
    allowed, wanted = _KINDS.get(kind, ((str, int, float), "a number, a switch or a word"))
    if not isinstance(value, allowed) and not (value is None and parameter.default is None):
        raise InputError(f"`{setting}` takes {wanted}, not {value!r}")
    return float(value) if kind == "float" and value is not None else value


# Equal settings give the same object, and so share its compiled programs.
@functools.lru_cache(typed=True)
def _filled(definition: Any, /, **settings: Any) -> Any:
    if isinstance(definition, tuple):
        return tuple(configured(part, settings) for part in definition)
    if isinstance(definition, type) and "rngs" in _signature(definition):  # An NNX class must stay a class.
        init = functools.partialmethod(definition.__init__, **settings)  # type: ignore[misc]
        return type(definition.__name__, (definition,), {"__init__": init})
    return functools.partial(definition, **settings)


def _parameters(definition: Any) -> dict[str, inspect.Parameter]:
    if isinstance(definition, tuple):
        return {name: p for part in definition for name, p in _parameters(part).items()}
    return {
        name: p
        for name, p in _signature(definition).items()
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and name not in _SUPPLIED
    }


def _has_keywords(definition: Any) -> bool:
    """Whether it is a PyTorch class that takes `**kwargs`, which PyTorch Geometric's hand to their layers."""
    return is_pytorch(definition) and any(p.kind == p.VAR_KEYWORD for p in _signature(definition).values())


def _signature(definition: Any) -> Mapping[str, inspect.Parameter]:
    if has_weights(definition):
        return {}
    kind = type(definition) if _is_instance(definition) else definition
    function = kind.__init__ if isinstance(kind, type) else kind  # type: ignore[misc]
    return inspect.signature(function).parameters if callable(function) else {}


def _is_instance(value: Any) -> bool:
    """Whether it is a Flax module, a `Defense` or another dataclass that has been made already."""
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _is_classifier(value: Any) -> bool:
    return _is_instance(value) and {"model", "variables"} <= {
        field.name for field in dataclasses.fields(value)
    }


def _name(value: Any) -> tuple[str, str]:
    """A module, and a name such as `Net`, `Net(outputs=7)` or `(init, apply)`."""
    if isinstance(value, tuple) and value:
        return _name(value[0])[0], f"({', '.join(_name(part)[1] for part in value)})"
    if _is_classifier(value):
        return type(value).__module__, type(value).__name__
    if isinstance(value, functools.partial):
        value, given = value.func, value.keywords
    elif _is_instance(value):
        fields = [field for field in dataclasses.fields(value) if field.name not in ("parent", "name")]
        given = {f.name: getattr(value, f.name) for f in fields if getattr(value, f.name) is not f.default}
    elif value is None or isinstance(value, str | int | float):
        return "", repr(value)
    else:
        given = {}
    named = value if hasattr(value, "__name__") else type(value)
    listed = ", ".join(f"{name}={_name(item)[1]}" for name, item in given.items())
    return str(getattr(named, "__module__", "")), named.__name__ + (f"({listed})" if listed else "")
