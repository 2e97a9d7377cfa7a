"""The command `detect`."""

import io
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jgraphatk import data, defenses, training
from jgraphatk.cli.main import with_flags
from jgraphatk.cli.tables import align
from jgraphatk.errors import InputError
from jgraphatk.graph import UNLABELLED, Graph, node_codes, split_nodes, subgraph
from jgraphatk.models.build import node_model
from jgraphatk.settings import DataConfig
from jgraphatk.settings.detect import DetectConfig
from jgraphatk.settings.methods import NONE
from jgraphatk.settings.run import InputConfig, OutputConfig
from jgraphatk.sweeps.files import write_csv, write_output
from jgraphatk.text import printable
from jgraphatk.training.trained import was_scaled

SUSPECTS_SHOWN = 10

_LEAST_LABELS = 20
_LABELLED_SHARE = 0.1  # Of the nodes, for training and again for validation, as in a trial.


def detect(config: DetectConfig, source: InputConfig, output: OutputConfig) -> None:
    """Writes every node's score and the graph without the flagged nodes, and prints the most suspect."""
    table, cleaned = (Path(output.out).expanduser() / name for name in ("suspects.csv", "cleaned.npz"))
    earlier = config.trusted_data
    inputs = [file for each in (config, earlier) if each for file in each.source_files() if file.exists()]
    for path in table, cleaned:
        if path.exists() and any(file.samefile(path) for file in inputs):
            raise InputError(f"{path} is an input, and a result would take its place; choose another `out`")
    graph, trusted = _read(config, source), _read(earlier, source) if earlier else None
    if graph.notes:
        print(printable(with_flags(f"{config.dataset}: {'; '.join(graph.notes)}")), file=sys.stderr)
    model, basis = _model(config, graph)
    suspects = defenses.rank_suspects(graph, model, false_alarm_rate=config.false_alarm_rate, trusted=trusted)
    write_csv(table, suspects)
    data.save_graph(
        content := io.BytesIO(), _as_given(graph, suspects["row"][~suspects["flagged"]], config, source)
    )
    write_output(cleaned, content.getvalue())

    top = suspects.head(SUSPECTS_SHOWN).itertuples()
    rows = [[str(row.node), f"{row.score:.2f}", "yes" if row.flagged else "no", row.reason] for row in top]
    flagged, rate = suspects["flagged"].sum(), f"{100 * config.false_alarm_rate:g}% false alarms"
    verdict = (
        f"Flagged {flagged:,} of the {suspects['new'].sum():,} new nodes, at {rate} on the trusted graph."
        if trusted
        else f"Flagged {flagged:,} of the nodes, at {rate}. A clean graph gets as many; see --trusted."
    )
    print(align([["node", "score", "flagged", "reason"], *rows], left=4), end="\n\n")
    print(
        basis,
        verdict,
        f"All {len(suspects):,} nodes: {table}",
        f"The graph without the flagged: {cleaned}",
        sep="\n",
    )


def _read(config: DataConfig, source: InputConfig, **changes: str) -> Graph:
    settings = {name: getattr(config, name) for name in DataConfig.settings()}
    return data.load(data_dir=source.data_dir, **settings | changes)


def _as_given(graph: Graph, kept: Any, config: DataConfig, source: InputConfig) -> Graph:
    """The graph among some nodes, with the user's own features and not the scaled ones, or with none."""
    if not graph.has_features:
        return subgraph(graph, kept).replace(features=node_codes(len(kept)))
    return subgraph(_read(config, source, scale_features="no") if was_scaled(graph) else graph, kept)


def _model(config: DetectConfig, graph: Graph) -> tuple[Any, str]:
    """The user's trained model, or one that is trained on this graph's labels, or none; and that in words."""
    if config.is_trained:
        if not (classes := config.classes or graph.num_classes):
            raise InputError("the graph has no labels to tell the model's number of outputs; give `classes`")
        counted = graph.replace(labels=np.full_like(graph.labels, classes - 1))
        given = config.bind("model"), counted, config.weights
        return training.load_trained(
            *given, normalize_features=config.normalize_features
        ), "Your model was used."
    labels = graph.labels[graph.labels != UNLABELLED]
    if config.model == NONE:
        return None, "No model was used."
    if len(labels) < _LEAST_LABELS or len(np.unique(labels)) < 2:
        return (
            None,
            f"No model was used. With {_LEAST_LABELS} labels or --weights, far more fake nodes are found.",
        )
    key, share = jax.random.key(0), max(_LABELLED_SHARE * graph.num_nodes, _LEAST_LABELS) / len(labels)
    split = split_nodes(key, graph.replace(node_parts=None), min(share, 0.7), min(share, 0.25))
    model = training.fit_nodes(key, node_model(config, graph.num_classes), graph, split)
    return model, printable(f"A {config.model} was trained on {len(split.train):,} of the labels.")
