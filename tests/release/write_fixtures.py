"""Wrote the files in 0.1.0/, when run in that empty folder with version 0.1.0. They are never rewritten."""

import functools
from pathlib import Path

import jax
import numpy as np

from jgraphatk import data, models
from jgraphatk.graph import make_graph, split_links, split_nodes
from jgraphatk.models.custom import own_network
from jgraphatk.models.weights import save_weights
from jgraphatk.settings import BackdoorConfig, InjectConfig, Schedule
from jgraphatk.sweeps import grid, sweep
from jgraphatk.training import fit_links, fit_nodes

CLASSES = ("law", "art", "maths")
PAIRS = np.array([[0, 1], [2, 39], [7, 20], [11, 12]])
TINY = {"dataset": "graph.npz", "max_epochs": 40, "hidden": 8, "learning_rate": 0.05}


def init(key, graph, outputs):
    return {"kernel": jax.random.normal(key, (graph.features.shape[1], outputs))}


def apply(params, graph):
    return graph.adjacency.normalized() @ (graph.features @ params["kernel"])


def classifiers():
    names = ("gcn", "sage", "gat", "RobustGcn", "Rgat", "GnnGuard")
    ours = {name: getattr(models, name)(3, hidden=4) for name in names}
    return ours | {"Sgc": models.Sgc(3), "own": own_network((init, apply), 3)}


def link_predictors():
    gcn, sage = (functools.partial(kind, hidden=4) for kind in (models.gcn_encoder, models.sage_encoder))
    return {"gae": models.gae(gcn, width=4), "arvga": models.arvga(sage, models.MlpDecoder(), width=4)}


def main():
    drawn = data.synthetic(nodes=40, mean_degree=5.0, features=12, classes=3, words_per_node=3)
    features = drawn.features.toarray() * np.random.default_rng(0).integers(1, 4, (40, 12))
    names = [f"né {node}" for node in range(40)]
    graph = make_graph(drawn.edges, features, drawn.labels, node_ids=names, class_names=CLASSES)
    data.save_graph("graph.npz", graph)
    expected = {"edges": graph.edges, "features": features, "labels": graph.labels}

    key, schedule = jax.random.key(0), Schedule(5, 0, 0.05)
    Path("weights").mkdir()
    for name, model in classifiers().items():
        trained = fit_nodes(key, model, graph, split_nodes(key, graph), schedule)
        save_weights(f"weights/{name}.msgpack", trained.variables)
        expected[name] = trained.logits(graph)
    for name, model in link_predictors().items():
        trained = fit_links(key, model, split_links(key, graph), schedule)
        save_weights(f"weights/{name}.msgpack", trained.variables)
        expected[name] = trained.score(graph, PAIRS)
    np.savez_compressed("expected.npz", **expected)

    injections = grid(InjectConfig, attack="random", fake_nodes=2, defense=["none", "jaccard"], **TINY)
    backdoor = BackdoorConfig(poison_rate=0.03, **TINY)
    too_small = InjectConfig(attack="random", node_ratio=0.001, **TINY)
    sweep([injections[0], too_small], out="results", seeds=1, save_graphs=True)
    sweep([*injections, backdoor], out="results", seeds=2)


if __name__ == "__main__":
    main()
