"""What attacks maximise: the harm that a victim's logits show, and the fake nodes' homophily."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.graph import GraphArrays
from jgraphatk.sparse import mix_rows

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


def node_harm(problem: Problem, logits: Float[Array, "n+m classes"], loss: Loss) -> Float[Array, "n"]:
    """Each target's loss for its own label or, in a targeted attack, minus that for the target class."""
    logits, labels, wanted = logits[: len(problem.labels)], problem.labels, problem.target_class
    harms = loss(logits, labels) if wanted is None else -loss(logits, jnp.full_like(labels, wanted))
    return jnp.where(problem.is_target, harms, 0)


def harm(problem: Problem, logits: Float[Array, "n+m classes"], loss: Loss) -> Float[Array, ""]:
    """The targets' summed harm per injected edge.

    A mean over the targets would shrink as the graph grows, and the homophily term, which is a mean over
    the fake nodes, would drown it.
    """
    return node_harm(problem, logits, loss).sum() / problem.budget.edges


def homophily(graph: GraphArrays, mask: Mask, features: Float[Array, "m d"], weight: float) -> Array:
    """λ·h_u for each fake node u, with h_u = cos(x_u, Σ_j S_uj x_j / √(d_u d_j)) (IMGIA, Eq. 8-9).

    It is differentiable in the links S and the features. The degrees d count the fake links.
    """
    if not isinstance(weight, jax.Array) and not weight:
        return jnp.zeros(len(features))
    links = mask.operator
    _, reals, weights = links.entries()
    # A node whose only link is fractional counts as having one, which is exact at every 0/1 mask.
    degrees = (graph.adjacency.row_sums() + links.T.row_sums()).clip(min=1)
    around = mix_rows(links.with_values(weights * jax.lax.rsqrt(degrees)[reals]), graph.features)
    squares = (features**2).sum(1) * (around**2).sum(1) + 1e-12  # A zero row needs a finite gradient.
    return weight * ((features * around).sum(1) * jax.lax.rsqrt(squares))
