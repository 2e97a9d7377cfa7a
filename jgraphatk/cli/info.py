"""The command `info`."""

import json
from collections.abc import Sequence
from typing import Any

from jgraphatk import data
from jgraphatk.cli.main import with_flags
from jgraphatk.cli.tables import align
from jgraphatk.settings import DataConfig
from jgraphatk.settings.run import InfoConfig


def info(configs: Sequence[DataConfig], options: InfoConfig) -> None:
    """Prints what was read from each graph."""
    for position, config in enumerate(configs):
        graph = data.load(data_dir=options.data_dir, **vars(config))
        facts = {"dataset": config.dataset} | data.summarize(graph)
        if options.json:
            print(json.dumps(facts))
        else:
            known = {name: value for name, value in facts.items() if value is not None}
            rows = [[name.replace("_", " "), _in_words(value)] for name, value in known.items()]
            print("\n" * bool(position) + align(rows, left=2))


def _in_words(value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.4g}"
        case dict():
            return _in_words([f"{name}: {_in_words(item)}" for name, item in value.items()])
        case list() | tuple():
            return "; ".join(map(_in_words, value)) or "–"
    return with_flags(str(value))
