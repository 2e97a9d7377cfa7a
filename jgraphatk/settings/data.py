"""Which graph to read."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jgraphatk.settings.config import Config, setting

SYNTHETIC = "synthetic"
NAMED_GRAPHS = ("cora", "citeseer", "pubmed", "cora_ml", "cs", "physics")
RANDOM_SPLIT = "random"  # In place of a split's file: ignore any split that came with the graph.
NO_IDS = "none"  # In place of a column of ids: row i is node i.

CHECKSUMS = Path(__file__).parents[1] / "data" / "named" / "checksums.txt"


def is_synthetic(dataset: str) -> bool:
    """Whether a name asks for the generated graph, at its default size or as in `synthetic:100000`."""
    return dataset.lower().partition(":")[0] == SYNTHETIC


def is_file(dataset: str) -> bool:
    """Whether a name stands for a file. Our names come first; a file called cora is `./cora`."""
    return not is_synthetic(dataset) and dataset.lower() not in NAMED_GRAPHS


def folder_files(folder: Path) -> list[Path]:
    """The tables of an OGB data set, given its folder or the raw folder in that. A file has none."""
    root = folder.resolve().parent if folder.resolve().name == "raw" else folder
    return sorted([*root.glob("raw/*.csv*"), *root.glob("split/*/*.csv*"), *root.glob("split/*/*.pt")])


def _from_file(values: Mapping[str, Any]) -> bool:
    return is_file(values["dataset"])


def _with_node_table(values: Mapping[str, Any]) -> bool:
    return any(values[name] not in (None, RANDOM_SPLIT) for name in ("features", "labels", "node_split"))


def _own_data(default: str | None, help: str, **details: Any) -> Any:
    return setting(default, help, "data", **details)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataConfig(Config):
    """The arguments of `data.load`. A column is given by its name, or by its position counted from 1."""

    dataset: str = setting(
        SYNTHETIC, f"{SYNTHETIC}[:NODES], {', '.join(NAMED_GRAPHS)}, a graph's file, or an OGB folder", "data"
    )
    largest_component: bool = setting(False, "keep only the largest connected component", "data")

    features: str | None = _own_data(None, "node features: a table, JSON, or a file of arrays")
    labels: str | None = _own_data(None, "node classes: a table, JSON, or a file of arrays")
    scale_features: str = _own_data(
        "auto",
        "whether to standardise columns of quantities; auto: in tables, and in arrays that are out of scale",
        choices=("auto", "yes", "no"),
        when=lambda values: _from_file(values) or values["features"] is not None,
    )
    id_column: str | None = _own_data(
        None, f"the node tables' column of ids; {NO_IDS}: row i is node i", when=_with_node_table
    )
    label_column: str | None = _own_data(
        None, "the column of classes", when=lambda values: _from_file(values) or _with_node_table(values)
    )
    source_column: str | None = _own_data(None, "the edge list's column of first ends", when=_from_file)
    target_column: str | None = _own_data(None, "the edge list's column of second ends", when=_from_file)
    header: str = _own_data(
        "auto",
        "whether the edge list's first row names the columns",
        choices=("auto", "yes", "no"),
        when=_from_file,
    )
    bipartite: str = _own_data(
        "auto",
        "whether links only join two kinds of node; columns: one kind per column of the edge list",
        choices=("auto", "columns", "no"),
        when=_from_file,
    )
    node_split: str | None = _own_data(
        None,
        f"train, val and test nodes: a table, JSON or npz; or {RANDOM_SPLIT}",
        when=lambda values: values["predicts"] != "links",
    )
    edge_split: str | None = _own_data(
        None,
        f"a table of edges with train, val or test; or {RANDOM_SPLIT}",
        when=lambda values: values["predicts"] != "nodes",
    )

    def source_files(self) -> list[Path]:
        """The files whose content, with these settings, decides the graph. They may not exist.

        A named graph's files must match our list of checksums, so that list stands for them, downloaded
        or not.
        """
        own = [self.dataset if is_file(self.dataset) else None, self.features, self.labels]
        own += [name for name in (self.node_split, self.edge_split) if name != RANDOM_SPLIT]
        named = [CHECKSUMS] if self.dataset.lower() in NAMED_GRAPHS else []
        paths = [Path(name).expanduser() for name in own if name is not None]
        return named + paths + [file for path in paths for file in folder_files(path)]
