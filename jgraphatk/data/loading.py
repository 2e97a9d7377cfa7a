"""The one function that turns a name into a graph."""

from pathlib import Path
from typing import Any

from jgraphatk.data.catalogue import CATALOGUE, load_named
from jgraphatk.data.synthetic import synthetic
from jgraphatk.errors import InputError
from jgraphatk.graph import Graph, largest_component
from jgraphatk.settings import DataConfig


def load(
    dataset: str | Path = DataConfig.dataset, *, data_dir: str | Path | None = None, **settings: Any
) -> Graph:
    """Reads a graph. `settings` are the other fields of `DataConfig`."""
    config = DataConfig(dataset=str(dataset), **settings)
    name = config.dataset.lower()
    if name != "synthetic" and name not in CATALOGUE:
        raise InputError(f"--dataset={dataset} is unknown; choose from synthetic, {', '.join(CATALOGUE)}")
    graph = synthetic() if name == "synthetic" else load_named(name, data_dir)
    return largest_component(graph) if config.largest_component else graph
