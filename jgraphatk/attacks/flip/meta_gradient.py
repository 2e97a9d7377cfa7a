"""The gradient of a trained linear GCN's loss in every pair's weight, as a sum of thin products."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.attacks.flip.interface import mean_harm
from jgraphatk.attacks.losses import cross_entropy
from jgraphatk.attacks.problem import Problem
from jgraphatk.graph import GraphArrays
from jgraphatk.sparse import Entries
from jgraphatk.sparse.norms import flat_entries

HIDDEN, EPOCHS, OPTIMIZER = 16, 100, optax.sgd(0.1, momentum=0.9)


class MetaGradient(NamedTuple):
    """The gradient of the attacker's loss in each pair's weight, as H + Hᵀ with H = S wideᵀ + left rightᵀ.

    S is sparse. It has two columns for each training node: the node itself, and its row of Â.
    """

    sparse: Entries
    wide: Float[Array, "n 2*train"]
    left: Float[Array, "n rank"]
    right: Float[Array, "n rank"]


def first_weights(key: PRNGKeyArray, problem: Problem) -> list[Array]:
    """W₁ and W₂, uniform within ±1/√(their number of outputs)."""
    shapes = (problem.num_features, HIDDEN), (HIDDEN, problem.num_classes)
    keys = jax.random.split(key)
    return [
        jax.random.uniform(k, shape, minval=-1) / shape[1] ** 0.5
        for k, shape in zip(keys, shapes, strict=True)
    ]


def _trained(key: PRNGKeyArray, problem: Problem, labels: Array, rows: Float[Array, "train d"]) -> Array:
    """W₁W₂ after training on these rows of Â²X.

    Every gradient of W₁ is a mix of the rows, so training follows the mix, and needs their Gram matrix alone.
    """
    first, second = first_weights(key, problem)
    start, wanted = rows @ first, jax.nn.one_hot(labels, problem.num_classes)
    gram = rows @ rows.T if len(rows) < 2 * rows.shape[1] else None

    def epoch(carry: tuple, _: None) -> tuple[tuple, None]:
        (mix, second), state = carry
        hidden = start + (rows @ (rows.T @ mix) if gram is None else gram @ mix)
        errors = (jax.nn.softmax(hidden @ second) - wanted) / len(rows)
        updates, state = OPTIMIZER.update((errors @ second.T, hidden.T @ errors), state)
        return (optax.apply_updates((mix, second), updates), state), None

    weights = jnp.zeros_like(start), second
    ((mix, second), _), _ = jax.lax.scan(epoch, (weights, OPTIMIZER.init(weights)), length=EPOCHS)
    return (first + rows.T @ mix) @ second


def meta_gradient(
    key: PRNGKeyArray, problem: Problem, graph: GraphArrays, train: Int[Array, "train"]
) -> tuple[Float[Array, ""], MetaGradient]:
    """The attacker's loss after training on a graph, and its gradient in the weight of every pair.

    Â enters the loss through two chains Z → ÂZ → Â²Z. One starts from the training nodes' indicators and
    gives the rows of Â²X that training reads; the other starts from XW and gives the logits. With Z̄ the
    gradient at a chain's end, it adds (ÂZ̄) Zᵀ + Z̄ (ÂZ)ᵀ to the gradient in Â.
    """
    n, features, degrees = graph.num_nodes, graph.features, graph.adjacency.row_sums() + 1
    normalized = graph.adjacency.normalized()
    rows, columns, values = flat_entries(normalized)
    normalized = normalized.with_values(values)

    def chain(start: Array) -> tuple[Array, Array, Array]:
        return start, (middle := normalized @ start), normalized @ middle

    picks = chain(jax.nn.one_hot(train, n, axis=0))
    fit = functools.partial(_trained, key, problem, problem.labels[train])
    weights, pull_back = jax.vjp(fit, (features.T @ picks[2]).T)
    logits = chain(features @ weights)
    loss, slopes = jax.value_and_grad(lambda z: mean_harm(problem, z, cross_entropy))(logits[2])
    logit_slopes = chain(slopes)
    pick_slopes = chain(features @ pull_back(features.T @ logit_slopes[2])[0].T)

    # A flip also changes its two ends' degrees, which scale their rows and columns of Â.
    chains = (picks, pick_slopes), (logits, logit_slopes)
    scaling = sum((z[0] * s[2] + 2 * z[1] * s[1] + z[2] * s[0]).sum(1) for z, s in chains)
    scale, count = jax.lax.rsqrt(degrees), len(train)

    def side_by_side(*parts: Array) -> Array:
        return jnp.concatenate(parts, 1) * scale[:, None]

    place = jnp.zeros(n, jnp.int32).at[train].set(jnp.arange(count, dtype=jnp.int32))
    neighbors = rows, count + place[columns], values * problem.is_train[columns] * scale[rows]
    sparse = map(jnp.concatenate, zip((train, place[train], scale[train]), neighbors, strict=True))
    left = jnp.c_[side_by_side(*logits[:2]), -scaling / (2 * degrees)]
    right = jnp.c_[side_by_side(*logit_slopes[1::-1]), jnp.ones(n)]
    return loss, MetaGradient(Entries(*sparse), side_by_side(*pick_slopes[1::-1]), left, right)
