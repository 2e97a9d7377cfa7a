"""How much harm a victim's logits show. Attacks maximise it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgraphatk.attacks.injection.interface import Problem

Loss = Callable[[Float[Array, "n classes"], Int[Array, "n"]], Float[Array, "n"]]  # High where wrong.


def margin(scores: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    """κ = s_y − max_{c≠y} s_c, which is positive where the label wins."""
    own = jax.nn.one_hot(labels, scores.shape[-1], dtype=bool)
    return jnp.where(own, scores, 0).sum(-1) - jnp.where(own, -jnp.inf, scores).max(-1)


def cross_entropy(logits: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    """−log softmax(z)_y. It is unbounded, so it keeps paying for nodes that are wrong already."""
    return -(jax.nn.one_hot(labels, logits.shape[-1]) * jax.nn.log_softmax(logits)).sum(-1)


def tanh_margin(logits: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    """tanh(−κ) (Geisler et al. 2021), a smooth count of errors."""
    return jnp.tanh(-margin(logits, labels))


def probability_margin(logits: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    """max_{c≠y} p_c − p_y."""
    return -margin(jax.nn.softmax(logits), labels)


LOSSES: dict[str, Loss] = {loss.__name__: loss for loss in (tanh_margin, cross_entropy, probability_margin)}


def node_harm(
    problem: Problem, logits: Float[Array, "... classes"], labels: Int[Array, "..."], loss: Loss
) -> Float[Array, "..."]:
    """The loss for each node's own label or, in a targeted attack, minus that for the wanted class."""
    if problem.target_class is None:
        return loss(logits, labels)
    return -loss(logits, jnp.full_like(labels, problem.target_class))


def harm(problem: Problem, logits: Float[Array, "n+m classes"], loss: Loss) -> Float[Array, ""]:
    """The targets' summed harm per injected edge.

    A mean over the targets would shrink as the graph grows, and the homophily term, which is a mean over
    the fake nodes, would drown it.
    """
    per_node = node_harm(problem, logits[: problem.num_nodes], problem.labels, loss)
    return jnp.where(problem.is_target, per_node, 0).sum() / problem.budget.edges
