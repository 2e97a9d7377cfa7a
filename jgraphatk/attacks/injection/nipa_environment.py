"""The environment of NIPA's agent: its states, its moves and its reward."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgraphatk.attacks.injection.features import column_moment
from jgraphatk.attacks.injection.targets import read_margins
from jgraphatk.attacks.losses import cross_entropy, node_harm
from jgraphatk.attacks.problem import Problem
from jgraphatk.attacks.projections import top_k_mask
from jgraphatk.graph import Injection, inject
from jgraphatk.training.margins import tanh_margin

CANDIDATES = 64  # The real nodes, drawn afresh for each move, among which the second action chooses.


class State(NamedTuple):
    """A state: the links made so far, in order, and the fake nodes' labels."""

    fakes: Int[Array, "edges"]
    reals: Int[Array, "edges"]
    is_made: Bool[Array, "edges"]
    labels: Int[Array, "m"]

    def degrees(self) -> Int[Array, "m"]:
        """Each fake node's links so far."""
        return jnp.zeros_like(self.labels).at[self.fakes].add(self.is_made)

    def is_open(self, problem: Problem, fake: Array, nodes: Int[Array, "few"]) -> Bool[Array, "few"]:
        """Whether the fake node may link to each of the nodes, and has not done so yet."""
        is_same = (self.is_made & (self.fakes == fake))[None] & (self.reals[None] == nodes[:, None])
        return problem.can_link(fake, nodes) & ~is_same.any(1)

    def after(self, problem: Problem, turn: Array, move: Int[Array, "3"]) -> State:
        """The state after a move (fake node, neighbour, label). The link is made only if it is open."""
        fake, real, label = move
        is_made = self.is_made.at[turn].set(self.is_open(problem, fake, real[None])[0])
        fakes, reals = self.fakes.at[turn].set(fake), self.reals.at[turn].set(real)
        return State(fakes, reals, is_made, self.labels.at[fake].set(label))


class Environment(struct.PyTreeNode):
    """The attack as an episode of Δ_S moves, with the fake nodes' features and first labels fixed."""

    problem: Problem
    features: Float[Array, "m d"]
    start: State
    traits: Float[Array, "n 3"]  # Whether a node is a target, its margin, and 1/√d̃.
    first_harm: Float[Array, ""] | float = 0.0

    @classmethod
    def new(cls, key: PRNGKeyArray, problem: Problem) -> Environment:
        """Rows are the column means plus N(0, 1) noise, with their k largest entries; labels are random."""
        feature_key, label_key = jax.random.split(key)
        budget, graph = problem.budget, problem.graph
        draws = jax.random.normal(feature_key, (budget.nodes, problem.num_features))
        draws += column_moment(graph.features, 1)[None]
        values = jnp.ones_like(draws) if budget.binary else draws.clip(budget.low, budget.high)
        rows = values * top_k_mask(draws if budget.low >= 0 else abs(draws), budget.features_per_node)
        slots = jnp.zeros(budget.edges, int)
        labels = jax.random.randint(label_key, (budget.nodes,), 0, problem.num_classes)
        margins = read_margins(problem, jax.nn.softmax(problem.victim(graph))).margin
        traits = jnp.stack([problem.is_target, margins, jax.lax.rsqrt(graph.adjacency.row_sums() + 1)], 1)
        env = cls(problem, rows, State(slots, slots, slots.astype(bool), labels), traits)
        return env.replace(first_harm=env.harm(env.start))

    def injection(self, state: State) -> Injection:
        """The fake nodes and their links in a state."""
        edges = jnp.stack([state.reals, self.problem.num_nodes + state.fakes], 1)
        return Injection(self.features, edges, state.is_made.astype(jnp.float32), state.labels)

    def harm(self, state: State) -> Float[Array, ""]:
        """A smooth count of the targets that the linear model Â²XW loses, before plus after retraining.

        One gradient step on the fake nodes' cross-entropy, from W = W₁W₂, stands in for retraining. Its
        length minimises a quadratic bound on the loss, in which the real training nodes resist the change.
        """
        problem, graph = self.problem, inject(self.problem.graph, self.injection(state))
        adjacency, weights = graph.adjacency.normalized(), jnp.matmul(*problem.surrogate_weights())

        def logits(weights: Array) -> Array:
            return adjacency @ (adjacency @ (graph.features @ weights))

        n, (before, pull_back) = problem.num_nodes, jax.vjp(logits, weights)
        [slope] = pull_back(jax.grad(lambda z: cross_entropy(z[n:], state.labels).sum())(before))
        change = logits(slope)
        is_fitted = jnp.pad(problem.is_train, (0, len(self.features)), constant_values=True)
        length = 2 * (slope**2).sum() / (change**2).sum(where=is_fitted[:, None]).clip(min=1e-30)
        after = before - length * change
        return jnp.stack([node_harm(problem, z, tanh_margin) for z in (before, after)]).sum() / 2

    def candidates(self, key: PRNGKeyArray, *batch: int) -> Int[Array, "*batch candidates"]:
        """Real nodes at random, half of them from the targets."""
        is_target = self.problem.is_target
        chances = is_target / is_target.sum().clip(min=1) + 1 / len(is_target)
        return jax.random.choice(key, len(is_target), (*batch, CANDIDATES), p=chances)
