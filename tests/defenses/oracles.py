"""The detectors in dense NumPy, in double precision and straight from their definitions."""

import itertools
from statistics import NormalDist

import numpy as np


def dense(operator):
    """An operator's entries as an array."""
    rows, columns, values = map(np.asarray, operator.entries())
    array = np.zeros(operator.shape)
    np.add.at(array, (rows, columns), values)
    return array


def unit(vectors):
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-300)


def homophily(adjacency, x):
    return (unit(x) * unit(adjacency / np.sqrt(adjacency.sum(0).clip(1)) @ x)).sum(1)


def linear_codes(matrix):
    width = np.clip(matrix.shape[1] // 2, 1, 32)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis)).Q
    return matrix @ basis


def bridge(adjacency, codes):
    neighbours, z = [np.flatnonzero(row) for row in adjacency], unit(codes - codes.mean(0))

    def message(u, t, hops):
        others = [adjacency[w, u] * message(w, u, hops - 1) for w in neighbours[u] if hops and w != t]
        return unit(z[u] + sum(others))

    def score(t):
        pairs = list(itertools.combinations([(adjacency[u, t], message(u, t, 2)) for u in neighbours[t]], 2))
        cosines, weights = [a @ b for (_, a), (_, b) in pairs], [v * w for (v, _), (w, _) in pairs]
        return 1 - np.average(cosines, weights=weights) if pairs else np.nan

    return np.array([score(t) for t in range(len(z))])


def standardized(scores):
    median, tail = np.nanquantile(scores, [0.5, 0.9])
    return np.nan_to_num((scores - median) / max((tail - median) / NormalDist().inv_cdf(0.9), 0.01))


def standard_scores(adjacency, x):
    held, degrees, lengths = x != 0, adjacency.sum(1), np.linalg.norm(x, axis=1)
    counts, rarity = np.where(held.any(1), held.sum(1), np.nan), np.log1p(len(x) / held.sum(0).clip(1))
    h = np.where((degrees > 0) & held.any(1), homophily(adjacency, x), np.nan)
    lost = np.sqrt((1 - np.square(linear_codes(unit(x))).sum(1)).clip(0))
    scores = {
        "feature_count": np.sqrt(held.sum(1)),
        "feature_rarity": held @ rarity / counts,
        "degree": np.log1p(degrees),
        "homophily": abs(h - np.nanmedian(h)),
        "bridge": bridge(adjacency, linear_codes(unit(x * rarity))),
        "reconstruction": np.where(lengths > 0, lost * lengths / np.median(lengths[lengths > 0]), np.nan),
    }
    return {name: standardized(each) for name, each in scores.items()}
