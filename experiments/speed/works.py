"""The pieces of work that several cases share, each beside its peers."""

from typing import Any

from experiments.speed.case import Work, Yardstick, peer, work
from jgraphatk.settings.classifiers import CLASSIFIERS
from jgraphatk.settings.links import AUTOENCODERS, DECODERS, ENCODERS
from jgraphatk.settings.methods import Table

LABELS = {"tuned": "tuned PyTorch", "gathered": "tuned, gathered pairs", "stock": "stock PyG"}


def documented_name(table: Table, name: str) -> str:
    """What a method of the command line is called in the Python API."""
    return table[name].path.rpartition(":")[2]


def epoch(graph: str, model: str, encoder: str = "gcn", decoder: str = "dot", seeds: int = 1) -> Work:
    """Our epoch of a classifier or an autoencoder."""
    if model in CLASSIFIERS:
        return work("ours:node_epoch", graph, model=documented_name(CLASSIFIERS, model), seeds=seeds)
    parts = {"model": (AUTOENCODERS, model), "encoder": (ENCODERS, encoder), "decoder": (DECODERS, decoder)}
    names = {part: documented_name(*entry) for part, entry in parts.items()}
    return work("ours:link_epoch", graph, seeds=seeds, **names)


def epoch_peers(graph: str, model: str, encoder: str = "gcn", **goals: float | None) -> list[Yardstick]:
    """That epoch in PyTorch, in each style that has the model. Given `goals`, only in those styles."""
    is_classifier = model in CLASSIFIERS
    layer = model if is_classifier else encoder
    function, settings = ("node_epoch", {}) if is_classifier else ("link_epoch", {"model": model})
    exists = {
        "tuned": layer == "gcn",
        "gathered": layer == "gcn" and not is_classifier,
        "stock": layer in ("gcn", "gat", "sage"),
    }
    return [
        peer(
            LABELS[style], work(f"peers.epochs:{function}", graph, style=style, layer=layer, **settings), goal
        )
        for style, goal in (goals or dict.fromkeys(LABELS)).items()
        if exists[style]
    ]


def command(name: str, graph: str, **settings: Any) -> Work:
    return work("commands:jgraphatk", graph, command=name, **settings)


def pipeline_peer(graph: str, style: str, goal: float | None = None, **size: int) -> Yardstick:
    """The `backdoor` command in PyTorch."""
    return peer(LABELS[style], work("commands:torch_pipeline", graph, style=style, **size), goal)


def selection_peer(graph: str, goal: float | None = None) -> Yardstick:
    return peer(LABELS["tuned"], work("peers.selection:exact_selection", graph), goal)


def on_baseline(ours: Work, goal: float | None = None) -> Yardstick:
    """The same work, done by the checkout that `--baseline` names."""
    return peer("jgraphatk {baseline}", ours._replace(on_baseline=True), goal)
