"""The commands that look at a graph: `info` and `detect`."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jgraphatk import data, defenses
from jgraphatk.cli.main import with_flags
from jgraphatk.cli.tables import align
from jgraphatk.errors import InputError
from jgraphatk.settings import DataConfig
from jgraphatk.settings.run import InfoConfig, InputConfig, OutputConfig
from jgraphatk.sweeps.files import write_csv
from jgraphatk.text import printable

SUSPECTS_SHOWN = 10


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


def detect(config: DataConfig, source: InputConfig, output: OutputConfig) -> None:
    """Writes every node's score, and prints the most suspect."""
    path = Path(output.out).expanduser() / "suspects.csv"
    if path.exists() and any(file.exists() and file.samefile(path) for file in config.source_files()):
        raise InputError(f"{path} is an input, and the scores would take its place; choose another `out`")
    graph = data.load(data_dir=source.data_dir, **vars(config))
    if graph.notes:
        print(printable(with_flags(f"{config.dataset}: {'; '.join(graph.notes)}")), file=sys.stderr)
    suspects = defenses.rank_suspects(graph)
    write_csv(path, suspects)
    top = suspects.nlargest(SUSPECTS_SHOWN, "score")
    rows = [[str(row.node), f"{row.score:.2f}", row.reason] for row in top.itertuples()]
    print(f"{align([['node', 'score', 'reason'], *rows], left=3)}\n\nAll {len(suspects):,} nodes: {path}")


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
