"""The floor under a GAE epoch: its products and pair scores, each timed alone, and nothing else."""

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from experiments.speed.timing import Timing, per_call
from jgraphatk import data
from jgraphatk.graph import split_links
from jgraphatk.models.autoencoder import EMBEDDING_WIDTH
from jgraphatk.settings.links import ENCODER_DEFAULTS
from jgraphatk.training.link_pairs import link_data


def gae_epoch(file: str, effort: float) -> Timing:
    """The sum over the kernels of the forward and backward pass. Transposes are made beforehand."""
    key = jax.random.key(0)
    inputs = link_data(split_links(key, data.load(file)))
    features, adjacency = inputs.graph.features, inputs.graph.adjacency
    (nodes, columns), width = features.shape, ENCODER_DEFAULTS["hidden"]
    first, second = jnp.ones((columns, width)), jnp.ones((width, EMBEDDING_WIDTH))
    hidden, embeddings = jnp.ones((nodes, width)), jnp.ones((nodes, EMBEDDING_WIDTH))
    pair_sets = inputs.positives, inputs.negatives(key).pairs
    products = [
        (features, first),
        (features.T, hidden),
        *[(adjacency, hidden), (adjacency, embeddings)] * 2,
        (hidden, second),
        (hidden.T, embeddings),
        (embeddings, second.T),
        *[(side, embeddings) for pairs in pair_sets for side in (pairs, pairs.T)],
    ]

    def seconds(kernel: Callable[..., Any], *operands: Any) -> float:
        return per_call(lambda: jax.block_until_ready(kernel(*operands)), effort / 5).seconds

    multiply, score = jax.jit(operator.matmul), jax.jit(lambda pairs, z: pairs.pair_scores(z, z))
    return Timing(
        sum(seconds(multiply, *operands) for operands in products)
        + sum(seconds(score, pairs, embeddings) for pairs in (*pair_sets, inputs.val_pairs))
    )
