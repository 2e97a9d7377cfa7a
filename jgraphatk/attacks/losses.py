"""What attacks maximise: the harm that a victim's logits show."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jgraphatk.attacks.problem import Problem
from jgraphatk.training.margins import margin, tanh_margin

Loss = Callable[[Float[Array, "n classes"], Int[Array, "n"]], Float[Array, "n"]]  # High where wrong.


def cross_entropy(logits: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    """−log softmax(z)_y. It is unbounded, so it keeps paying for nodes that are wrong already."""
    return -(jax.nn.one_hot(labels, logits.shape[-1]) * jax.nn.log_softmax(logits)).sum(-1)


def probability_margin(logits: Float[Array, "... classes"], labels: Int[Array, "..."]) -> Float[Array, "..."]:
    """max_{c≠y} p_c − p_y."""
    return -margin(jax.nn.softmax(logits), labels)


LOSSES: dict[str, Loss] = {loss.__name__: loss for loss in (tanh_margin, cross_entropy, probability_margin)}


def node_harm(problem: Problem, logits: Float[Array, "n+m classes"], loss: Loss) -> Float[Array, "n"]:
    """Each target's loss for its own label or, in a targeted attack, minus that for the target class."""
    logits, labels, wanted = logits[: len(problem.labels)], problem.labels, problem.target_class
    harms = loss(logits, labels) if wanted is None else -loss(logits, jnp.full_like(labels, wanted))
    return jnp.where(problem.is_target, harms, 0)


def harm(problem: Problem, logits: Float[Array, "n+m classes"], loss: Loss) -> Float[Array, ""]:
    """The targets' summed harm per edge of the budget.

    A mean over the targets would shrink as the graph grows, and the homophily term, which is a mean over
    the fake nodes, would drown it.
    """
    return node_harm(problem, logits, loss).sum() / (problem.budget.edges + problem.budget.edge_flips)


def is_won(problem: Problem, logits: Float[Array, "n+m classes"]) -> Bool[Array, "n"]:
    """Whether each real node is wrong by the attacker's labels or is in the target class, if there is one."""
    classes, wanted = logits[: len(problem.labels)].argmax(1), problem.target_class
    return classes != problem.labels if wanted is None else classes == wanted


@jax.jit
def success_rate(problem: Problem, logits: Float[Array, "n+m classes"]) -> Float[Array, ""]:
    """The share of the targets that are won."""
    return is_won(problem, logits).mean(where=problem.is_target)
