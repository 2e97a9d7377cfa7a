"""The victim as a function of the fake nodes' features alone, for attacks that choose links first."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.models import gcn
from jgraphatk.training import Classifier

Response = Callable[[Float[Array, "m d"]], Float[Array, "n+m classes"]]


def response(problem: Problem, mask: Mask) -> Response:
    """The victim's logits when fake nodes with the given features are joined by `mask`.

    Make it outside the loop that calls it. For a two-layer GCN the clean part of the work is then done
    once, and a call computes only the hidden rows of the fake nodes and their neighbours.
    """
    victim = problem.victim
    if isinstance(victim, Classifier) and mask.candidates is not None:
        hidden = getattr(victim.model, "hidden", 0)
        if victim.model == gcn(problem.num_classes, hidden=hidden, layers=2):
            return _gcn_response(problem, victim, mask)
    return lambda features: victim(mask.attach(problem.graph, features))


def _gcn_response(problem: Problem, victim: Classifier, mask: Mask) -> Response:
    first, second = (victim.variables["params"][f"layer_{index}"] for index in range(2))
    n, m = problem.num_nodes, len(mask.weights)
    graph = mask.attach(problem.graph, jnp.zeros((m, problem.num_features)))
    adjacency = graph.adjacency.normalized()
    blank = adjacency @ (graph.features @ first["kernel"]) + first["bias"][None]
    messages = jax.nn.relu(blank) @ second["kernel"]

    # Â's columns for the fake nodes, as a list of entries, and the rows in which they lie.
    fakes, reals, weights = mask.operator.entries()
    senders = jnp.concatenate([fakes, jnp.arange(m)])
    receivers = jnp.concatenate([reals, n + jnp.arange(m)])
    scale = jax.lax.rsqrt(graph.adjacency.row_sums() + 1)
    shares = jnp.pad(weights, (0, m), constant_values=1) * scale[n + senders] * scale[receivers]
    rows, places = jnp.unique(receivers, return_inverse=True, size=len(receivers), fill_value=n + m)
    blank_rows = blank.at[rows].get(mode="clip")

    def logits(features: Array) -> Array:
        received = shares[:, None] * (features @ first["kernel"])[senders]
        changed = jax.nn.relu(blank_rows.at[places].add(received)) @ second["kernel"]
        return adjacency @ messages.at[rows].set(changed, mode="drop") + second["bias"][None]

    return logits
