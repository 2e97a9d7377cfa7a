"""From a value or a list of values per setting to every config that they describe."""

import itertools
import math
from collections.abc import Mapping
from typing import Any, TypeVar

from jgraphatk.errors import InputError
from jgraphatk.settings.config import Config
from jgraphatk.settings.own import is_pair

ConfigType = TypeVar("ConfigType", bound=Config)

MAX_GRID_POINTS = 20_000


def grid(config_type: type[ConfigType], **axes: Any) -> list[ConfigType]:
    """Makes a config for every combination of the settings' values, each once.

    A setting is left out of the combinations on which it has no effect.

    Args:
      config_type: `BackdoorConfig` or `InjectConfig`.
      **axes: a value for each setting, or a list, tuple or range of values. A method may be your own
        function or module, and a parameter of its signature is then a setting too.

    Returns:
      The configs. The last axis varies fastest.

    Raises:
      InputError: for a bad value, and for a setting that is unknown or has no effect on any config.

    Example:
      >>> from jgraphatk.settings import BackdoorConfig
      >>> configs = grid(BackdoorConfig, attack=["homophily", "none"], p_floor=[0.1, 0.5])
      >>> [(config.attack, config.p_floor) for config in configs]
      [('homophily', 0.1), ('homophily', 0.5), ('none', None)]
    """
    choices = {}
    for name, given in axes.items():
        is_model = name in ("model", "encoder") and is_pair(given)
        values = given if isinstance(given, list | tuple | range) and not is_model else [given]
        if not values:
            raise InputError(f"`{name}` is an empty list; give it a value or leave it out")
        choices[name] = [config_type.check_value(name, value) for value in values]
    if (size := math.prod(map(len, choices.values()))) > MAX_GRID_POINTS:
        raise InputError(
            f"the grid has {size:,} points and the limit is {MAX_GRID_POINTS:,}; run it in parts"
        )

    combinations = itertools.product(*choices.values())
    points = [effective(config_type, dict(zip(choices, values, strict=True))) for values in combinations]
    if unused := [name for name in choices if not any(name in point for point in points)]:
        raise config_type.no_effect(unused[0], points)
    configs = (config_type(**point) for point in points)
    return list({frozenset(config.resolved().items()): config for config in configs}.values())


def effective(config_type: type[Config], point: Mapping[str, Any]) -> Mapping[str, Any]:
    """The point without the settings that have no effect. Dropping one can leave another without any."""
    applicable = config_type.applicable(point)
    kept = {name: value for name, value in point.items() if name in applicable}
    return point if len(kept) == len(point) else effective(config_type, kept)
