"""From a value or a list of values per setting to every config that they describe."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, TypeVar

from jgraphatk.errors import InputError
from jgraphatk.settings.config import Config

ConfigType = TypeVar("ConfigType", bound=Config)

MAX_GRID_POINTS = 20_000


def grid(config_type: type[ConfigType], **axes: Any) -> list[ConfigType]:
    """Every combination of the settings' values, each once. A list, tuple or range is an axis.

    A setting is left out of the combinations on which it has no effect, so
    `grid(BackdoorConfig, attack=["homophily", "none"], p_floor=[0.1, 0.5])` has three configs. One that has
    no effect on any is an error.
    """
    choices = {name: list(v) if isinstance(v, list | tuple | range) else [v] for name, v in axes.items()}
    for name, values in choices.items():
        if name not in config_type.settings():
            raise InputError(f"{name} is not a setting; choose from {', '.join(config_type.settings())}")
        if not values:
            raise InputError(f"--{name} is an empty list; give it a value or leave it out")
        for value in values:
            config_type.check_value(name, value)
    if (size := math.prod(map(len, choices.values()))) > MAX_GRID_POINTS:
        raise InputError(
            f"the grid has {size:,} points and the limit is {MAX_GRID_POINTS:,}; run it in parts"
        )

    points = [
        _effective(config_type, dict(zip(choices, values, strict=True)))
        for values in itertools.product(*choices.values())
    ]
    if unused := [name for name in choices if not any(name in point for point in points)]:
        raise config_type.no_effect(unused[0])
    configs = (config_type(**point) for point in points)
    return list({frozenset(config.resolved().items()): config for config in configs}.values())


def _effective(config_type: type[Config], point: Mapping[str, Any]) -> Mapping[str, Any]:
    """The point without the settings that have no effect. Dropping one can leave another without any."""
    applicable = config_type.applicable(point)
    kept = {name: value for name, value in point.items() if name in applicable}
    return point if len(kept) == len(point) else _effective(config_type, kept)
