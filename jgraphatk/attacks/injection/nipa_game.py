"""The game that NIPA's agent plays: its states, its moves and its reward."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgraphatk.attacks.injection.features import column_moment, features_per_fake
from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.losses import cross_entropy, node_harm, tanh_margin
from jgraphatk.attacks.injection.projections import top_k_mask
from jgraphatk.attacks.injection.targets import contest
from jgraphatk.graph import attach_edges

CANDIDATES = 64  # The real nodes, drawn afresh for each move, among which the second action chooses.


class Board(NamedTuple):
    """A state: the links made so far, in order, and the fake nodes' labels."""

    fakes: Int[Array, "edges"]
    reals: Int[Array, "edges"]
    is_made: Bool[Array, "edges"]
    labels: Int[Array, "m"]

    def degrees(self) -> Int[Array, "m"]:
        """Each fake node's links so far."""
        return jnp.zeros_like(self.labels).at[self.fakes].add(self.is_made)

    def is_linked(self, fake: Array, nodes: Int[Array, "few"]) -> Bool[Array, "few"]:
        """Whether the fake node has a link to each of the nodes."""
        return ((self.is_made & (self.fakes == fake))[None] & (self.reals[None] == nodes[:, None])).any(1)

    def after(self, turn: Array, move: Int[Array, "3"]) -> Board:
        """The state after a move (fake node, neighbour, label). A link that exists is not made again."""
        fake, real, label = move
        changes = (turn, fake), (turn, real), (turn, ~self.is_linked(fake, real[None])[0]), (fake, label)
        return Board(*(part.at[at].set(value) for part, (at, value) in zip(self, changes, strict=True)))


class Game(struct.PyTreeNode):
    """The attack as a game of Δ_S moves, with the fake nodes' features and first labels fixed."""

    problem: Problem
    features: Float[Array, "m d"]
    start: Board
    traits: Float[Array, "n 3"]  # Whether a node is a target, its margin, and 1/√d̃.
    first_damage: Float[Array, ""] | float = 0.0

    @classmethod
    def new(cls, key: PRNGKeyArray, problem: Problem) -> Game:
        """Rows are the column means plus N(0, 1) noise, with their k largest entries; labels are random."""
        feature_key, label_key = jax.random.split(key)
        budget, graph = problem.budget, problem.graph
        draws = jax.random.normal(feature_key, (budget.nodes, problem.num_features))
        draws += column_moment(graph.features, 1)[None]
        values = jnp.ones_like(draws) if budget.binary else draws.clip(budget.low, budget.high)
        rows = values * top_k_mask(draws if budget.low >= 0 else abs(draws), features_per_fake(budget))
        slots = jnp.zeros(budget.edges, jnp.int32)
        labels = jax.random.randint(label_key, (budget.nodes,), 0, problem.num_classes)
        leads = contest(problem, jax.nn.softmax(problem.victim(graph))).lead
        traits = jnp.stack([problem.is_target, leads, jax.lax.rsqrt(graph.adjacency.row_sums() + 1)], 1)
        game = cls(problem, rows, Board(slots, slots, slots.astype(bool), labels), traits)
        return game.replace(first_damage=game.damage(game.start))

    def parts(self, board: Board) -> tuple[Array, Array, Array]:
        """The features, edges and weights of a state's injection."""
        edges = jnp.stack([board.reals, self.problem.num_nodes + board.fakes], 1)
        return self.features, edges, board.is_made.astype(jnp.float32)

    def damage(self, board: Board) -> Float[Array, ""]:
        """A smooth count of the targets that the linear model Â²XW loses, before plus after retraining.

        One gradient step on the fake nodes' cross-entropy, from W = W₁W₂, stands in for retraining. Its
        length minimises a quadratic bound on the loss, in which the real training nodes resist the change.
        """
        problem, graph = self.problem, attach_edges(self.problem.graph, *self.parts(board))
        adjacency, weights = graph.adjacency.normalized(), jnp.matmul(*problem.surrogate_weights())

        def logits(weights: Array) -> Array:
            return adjacency @ (adjacency @ (graph.features @ weights))

        n, (before, pull_back) = problem.num_nodes, jax.vjp(logits, weights)
        [slope] = pull_back(jax.grad(lambda z: cross_entropy(z[n:], board.labels).sum())(before))
        change = logits(slope)
        is_fitted = jnp.pad(problem.is_train, (0, len(self.features)), constant_values=True)
        length = 2 * (slope**2).sum() / (change**2).sum(where=is_fitted[:, None]).clip(min=1e-30)
        both = jnp.stack([before, before - length * change])[:, :n]
        return (
            node_harm(problem, both, problem.labels[None], tanh_margin).sum(where=problem.is_target[None]) / 2
        )

    def candidates(self, key: PRNGKeyArray, *batch: int) -> Int[Array, "*batch candidates"]:
        """Real nodes at random, half of them from the targets."""
        is_target = self.problem.is_target
        chances = is_target / is_target.sum().clip(min=1) + 1 / len(is_target)
        return jax.random.choice(key, len(is_target), (*batch, CANDIDATES), p=chances)
