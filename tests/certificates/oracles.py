"""The exact laws of the noises on tiny graphs, by enumeration."""

import itertools
from collections import Counter

import numpy as np


def outcomes(items, kept):
    """Every subset of the items with its chance, where each is kept independently."""
    for mask in itertools.product((False, True), repeat=len(items)):
        chances = np.where(mask, kept, 1 - np.asarray(kept))
        yield frozenset(itertools.compress(items, mask)), chances.prod()


def bi_smoothed(edges, num_nodes, noise):
    """The chance of each set of surviving edges."""
    law = Counter()
    for alive, chance in outcomes(range(num_nodes), 1 - noise.node_deletion):
        for kept, share in outcomes([edge for edge in edges if alive >= set(edge)], 1 - noise.edge_deletion):
            law[kept] += chance * share
    return law


def sparsely_smoothed(edges, num_nodes, noise):
    pairs = list(itertools.combinations(range(num_nodes), 2))
    kept = [1 - noise.edge_deletion if pair in edges else noise.edge_addition for pair in pairs]
    return Counter(dict(outcomes(pairs, kept)))


def worst_share(clean, attacked, share):
    """The least chance under attack of any event that has this chance on the clean graph."""
    total = 0.0
    for sample in sorted(filter(clean.get, clean), key=lambda sample: attacked[sample] / clean[sample]):
        part = np.clip(share / clean[sample], 0, 1)
        share, total = share - part * clean[sample], total + part * attacked[sample]
    return total


def gcn_logits(params, edges, features):
    looped = np.eye(len(features))
    for first, second in edges:
        looped[first, second] = looped[second, first] = 1
    normalized = looped / np.sqrt(np.outer(looped.sum(1), looped.sum(1)))
    first, second = params["layer_0"], params["layer_1"]
    hidden = np.maximum(normalized @ features @ first["kernel"] + first["bias"], 0)
    return normalized @ hidden @ second["kernel"] + second["bias"]


def vote_shares(params, law, features):
    """Each node's exact chance of each class."""
    ballots = np.eye(len(params["layer_1"]["bias"]))
    return sum(p * ballots[gcn_logits(params, edges, features).argmax(1)] for edges, p in law.items())


def random_gcn(rng, features, classes, hidden=8):
    shapes = {"layer_0": (features, hidden), "layer_1": (hidden, classes)}
    return {
        name: {"kernel": np.float32(rng.normal(size=shape)), "bias": np.float32(rng.normal(0, 0.1, shape[1]))}
        for name, shape in shapes.items()
    }
