"""The trigger generator that GTA, UGBA and DPGBA share: from a host's features to its trigger."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks.backdoor.rows import FeatureRange, largest, present, realistic
from jgraphatk.attacks.node_backdoor.interface import INNER_PAIRS, SIZE, Attacker, Nodes, is_unbounded, wired
from jgraphatk.graph import Budget, GraphArrays, GraphLike, Injection, for_scoring
from jgraphatk.keys import bulk_key
from jgraphatk.sparse import Operator
from jgraphatk.sparse.norms import TINY, quotient, root, row_lengths
from jgraphatk.sparse.products import dense_rows

WIDTH = 64


class Affine(NamedTuple):
    """x ↦ x W + b."""

    kernel: Float[Array, "inputs outputs"]
    bias: Float[Array, "outputs"]

    @classmethod
    def init(cls, key: PRNGKeyArray, inputs: int, outputs: int) -> Affine:
        kernel = jax.nn.initializers.glorot_uniform()(bulk_key(key), (inputs, outputs), jnp.float32)
        return cls(kernel, jnp.zeros(outputs, jnp.float32))

    def __call__(self, inputs: Operator | Array | Triggers) -> Array:
        return inputs @ self.kernel + self.bias[None]


class Triggers(NamedTuple):
    """The triggers of some hosts. Unbounded rows are codes @ head, which training never multiplies out.

    Attributes:
      codes: the generator's hidden layer, with a last column of ones.
      head: its last layer, for each node of a trigger.
      cut: the rows themselves, where the budget has changed them.
      links: the weights of the `INNER_PAIRS`.
    """

    codes: Float[Array, "hosts width"]
    head: Float[Array, "3 width d"]
    cut: Float[Array, "3 hosts d"] | None
    links: Float[Array, "hosts 3"]

    def rows(self) -> Float[Array, "3*hosts d"]:
        """The new nodes' features."""
        return _by_host(self.codes @ self.head if self.cut is None else self.cut)

    def __matmul__(self, matrix: Float[Array, "d outputs"]) -> Float[Array, "3*hosts outputs"]:
        return _by_host(self.codes @ (self.head @ matrix) if self.cut is None else self.cut @ matrix)

    def cosines(self, features: Operator, hosts: Nodes) -> Float[Array, "hosts 4"]:
        """Across each trigger's edge to its host, and then across its `INNER_PAIRS`."""
        pairs = [(node, node) for node in range(SIZE)] + INNER_PAIRS.tolist()
        if self.cut is None:
            dots = [((self.codes @ (self.head[u] @ self.head[v].T)) * self.codes).sum(1) for u, v in pairs]
            outer = ((features @ self.head[0].T)[hosts] * self.codes).sum(1)
        else:
            dots = [(self.cut[u] * self.cut[v]).sum(1) for u, v in pairs]
            outer = (dense_rows(features, hosts) * self.cut[0]).sum(1)
        lengths = root(jnp.stack(dots[:SIZE], 1), TINY)
        inner = quotient(jnp.stack(dots[SIZE:], 1), lengths[:, INNER_PAIRS].prod(2))
        return jnp.column_stack([quotient(outer, row_lengths(features)[hosts] * lengths[:, 0]), inner])


@jax.tree_util.register_static
class _Static(Budget):
    """A budget that is no leaf of a pytree."""


class Generator(NamedTuple):
    """One hidden layer, and linear heads for a trigger's features and edges. Its leaves are its weights."""

    hidden: Affine
    head: Float[Array, "3 width d"]
    links: Affine
    budget: Budget

    @classmethod
    def init(cls, key: PRNGKeyArray, attacker: Attacker) -> Generator:
        keys, width = jax.random.split(key, 3), attacker.graph.num_features
        head = Affine.init(keys[1], SIZE * (WIDTH + 1), width).kernel.reshape(SIZE, -1, width)
        hidden, links = Affine.init(keys[0], width, WIDTH), Affine.init(keys[2], WIDTH, len(INNER_PAIRS))
        return cls(hidden, head.at[:, -1].set(0), links, _Static(**vars(attacker.budget)))

    def __call__(self, features: Operator, hosts: Nodes) -> Triggers:
        """The hosts' triggers, cut to the budget. The backward pass treats a cut as smooth."""
        hidden, budget = jax.nn.relu(self.hidden(features)[hosts]), self.budget
        codes, links = jnp.pad(hidden, ((0, 0), (0, 1)), constant_values=1), present(self.links(hidden))
        if is_unbounded(budget):
            return Triggers(codes, self.head, None, links)
        each, width = budget.features_per_node, features.shape[1]
        logits = (codes @ self.head).reshape(-1, width)
        kept = each == width or largest(jax.lax.stop_gradient(logits), jnp.int32(each), each)
        cut = realistic(
            logits, FeatureRange(*map(jnp.asarray, (budget.low, budget.high, budget.binary))), kept
        )
        return Triggers(codes, self.head, cut.reshape(SIZE, -1, width), links)

    @property
    def trigger(self) -> Partial:
        """The `trigger` of a `NodeBackdoor`."""
        return Partial(_trigger, self)


def _trigger(generator: Generator, graph: GraphLike, hosts: Nodes) -> Injection:
    return _generate(generator, for_scoring(graph), hosts)


@jax.jit
def _generate(generator: Generator, graph: GraphArrays, hosts: Nodes) -> Injection:
    triggers = generator(graph.features, hosts)
    return wired(graph.num_nodes, hosts, triggers.rows(), triggers.links)


def _by_host(parts: Float[Array, "3 hosts width"]) -> Float[Array, "3*hosts width"]:
    return parts.swapaxes(0, 1).reshape(-1, parts.shape[2])
