"""The one function that turns a name or files into a graph."""

import os
from pathlib import Path
from typing import Any

from jgraphatk.data.named.catalogue import load_named
from jgraphatk.data.named.synthetic import synthetic_named
from jgraphatk.errors import InputError
from jgraphatk.graph import Graph, largest_component
from jgraphatk.settings import DataConfig
from jgraphatk.settings.data import NAMED_GRAPHS, SYNTHETIC, is_file, is_synthetic
from jgraphatk.text import did_you_mean


def load(
    dataset: str | Path = DataConfig.dataset, *, data_dir: str | Path | None = None, **settings: Any
) -> Graph:
    """Reads a graph. Its `notes` say what was read from where, and what was changed.

    Args:
      dataset: "synthetic", a benchmark graph's name, a graph's file, or an OGB folder.
      data_dir: where the benchmark graphs' files are. They are downloaded to it when first needed.
      **settings: the other fields of `DataConfig`, such as `features`, `labels` and `scale_features`.

    Returns:
      The graph, with `dataset` as its `name`.

    Raises:
      InputError: if a file is faulty, or could be read in two ways. The message names the cure.

    Example:
      >>> graph = load("synthetic:100:classes=3")
      >>> graph.num_nodes, graph.num_classes
      (100, 3)
    """
    names = list(DataConfig.settings())
    for name in settings.keys() - names:
        raise InputError(
            f"{name} is no setting of a graph{did_you_mean(name, names)}; choose from {', '.join(names)}"
        )
    given = {"dataset": dataset} | settings
    config = DataConfig(**{name: _as_setting(name, value) for name, value in given.items()})
    graph = _built_in(config.dataset, data_dir)
    if graph is None or config.features or config.labels or config.node_split or config.edge_split:
        from jgraphatk.data.assembly import assemble  # Imports pandas, which our own graphs can do without.

        graph = assemble(config, graph)
    graph = graph.replace(name=config.dataset)
    return largest_component(graph) if config.largest_component else graph


def _as_setting(name: str, value: Any) -> Any:
    """Python callers may give paths as paths, and a column's position as a number."""
    if isinstance(value, os.PathLike):
        return os.fspath(value) if is_file(os.fspath(value)) else f"./{value}"
    return str(value) if name.endswith("_column") and isinstance(value, int) else value


def _built_in(name: str, data_dir: str | Path | None) -> Graph | None:
    if not is_file(name):
        return synthetic_named(name) if is_synthetic(name) else load_named(name.lower(), data_dir)
    if not Path(name).expanduser().exists():
        names = (SYNTHETIC, *NAMED_GRAPHS)
        hint = did_you_mean(name, names)
        raise InputError(
            f"`dataset={name}` is unknown, and there is no such file{hint}; check the path, or choose from "
            + ", ".join(names)
        )
    return None
