"""The fake nodes' links to the real ones, relaxed to weights in [0, 1]."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jgraphatk.attacks.problem import Problem
from jgraphatk.attacks.projections import project, top_k_mask
from jgraphatk.graph import Budget, GraphArrays, attach_edges, attach_mask
from jgraphatk.sparse import DenseMatrix, EdgeList

FULL_MASK_LIMIT = 2**21  # Past this many fake × real pairs, resampled blocks are faster and far smaller.
_BLOCK_WIDTH = 256


class Mask(struct.PyTreeNode):
    """weights[i, c] joins fake node i to its c-th candidate.

    Attributes:
      candidates: real nodes, distinct within a row. None means that all n are candidates, in order.
      num_nodes: n.
    """

    weights: Float[Array, "m k"]
    candidates: Int[Array, "m k"] | None
    num_nodes: int = struct.field(pytree_node=False)

    @classmethod
    def uniform(cls, key: PRNGKeyArray, problem: Problem) -> Mask:
        """The all-ones mask scaled down to the budget: the full m × n block, or if that is large a sample."""
        m, n, edges = problem.budget.nodes, problem.num_nodes, problem.budget.edges
        width = n if m * n <= FULL_MASK_LIMIT else min(n, max(_BLOCK_WIDTH, 8 * edges // m))
        candidates = None if width == n else draw_candidates(key, problem, width)
        mask = cls(jnp.ones((m, width)), candidates, n)
        return mask.replace(weights=mask.allowed(problem) * (edges / mask.allowed(problem).sum()))

    @classmethod
    def of_neighbours(cls, neighbours: Int[Array, "m k"], problem: Problem) -> Mask:
        """Links to `edges_per_node` nodes each, with as many switched on as the budget has."""
        m, width = neighbours.shape
        is_on = (jnp.arange(m * width) < problem.budget.edges).reshape(width, m).T
        return cls(is_on.astype(jnp.float32), neighbours, problem.num_nodes)

    @property
    def reals(self) -> Int[Array, "m k"]:
        """The real node at the far end of each weight."""
        return jnp.indices(self.weights.shape)[1] if self.candidates is None else self.candidates

    @property
    def operator(self) -> DenseMatrix | EdgeList:
        """The m × n matrix of weights."""
        if self.candidates is None:
            return DenseMatrix(self.weights)
        fakes, shape = jnp.indices(self.weights.shape)[0], (len(self.weights), self.num_nodes)
        return EdgeList(fakes.ravel(), self.candidates.ravel(), self.weights.ravel(), shape)

    def attach(self, graph: GraphArrays, features: Float[Array, "m d"]) -> GraphArrays:
        """The graph with the fake nodes joined by these weights, differentiably."""
        if self.candidates is None:
            return attach_mask(graph, features, self.weights)
        return attach_edges(graph, features, self._edges(jnp.arange(self.weights.size)), self.weights.ravel())

    def projected(self, problem: Problem) -> Mask:
        """The nearest mask of allowed links within the limits on edges and on each fake node's degree."""
        budget, weights = problem.budget, jnp.where(self.allowed(problem), self.weights, 0)
        upper = project(weights, budget.max_degree).ravel() if budget.max_degree < weights.shape[1] else 1.0
        return self.replace(weights=project(weights.ravel(), budget.edges, upper).reshape(weights.shape))

    def rounded(self, problem: Problem) -> Mask:
        """The 0/1 mask of the Δ_S heaviest allowed links (IMGIA, Eq. 7), within the limit on degrees."""
        budget, weights = problem.budget, jnp.where(self.allowed(problem), self.weights, -1)
        if budget.max_degree < weights.shape[1]:
            weights = jnp.where(top_k_mask(weights, budget.max_degree) > 0, weights, -1)
        heaviest = top_k_mask(weights.ravel(), budget.edges).reshape(weights.shape)
        return self.replace(weights=heaviest * (weights >= 0))

    def resampled(self, key: PRNGKeyArray, problem: Problem) -> Mask:
        """New candidates in the place of those whose weight has fallen to 0 (Geisler et al. 2021)."""
        if self.candidates is None:
            return self
        fresh = draw_candidates(key, problem, self.weights.shape[1])
        return self.replace(candidates=jnp.where(self.weights > 0, self.candidates, fresh))

    def edges(self, budget: Budget) -> tuple[Int[Array, "e 2"], Float[Array, "e"]]:
        """For a 0/1 mask, the `edges` and `weights` of an `Injection`."""
        weights, slots = jax.lax.top_k(self.weights.ravel(), min(budget.edges, self.weights.size))
        return self._edges(slots), weights

    def allowed(self, problem: Problem) -> Bool[Array, "m k"]:
        """Which of the weights may become links."""
        return problem.can_link(jnp.arange(len(self.weights))[:, None], self.reals)

    def _edges(self, slots: Array) -> Array:
        return jnp.stack([self.reals.ravel()[slots], self.num_nodes + slots // self.weights.shape[1]], 1)


def slots_per_fake(budget: Budget) -> int:
    """The width that `Mask.of_neighbours` takes: `budget.edges_per_node`."""
    return budget.edges_per_node


def draw_candidates(key: PRNGKeyArray, problem: Problem, width: int) -> Int[Array, "m width"]:
    """Distinct random real nodes for each fake node. Those that it may not link to only fill up."""
    fakes, columns = jnp.arange(problem.budget.nodes), jnp.arange(width)[None]

    def draw(allowed: Array) -> Array:
        # Column c draws among the nodes c, c + k, c + 2k, ..., so a row has no repeats and needs no sort.
        choices = -((columns - allowed.sum()) // width)
        ranks = columns + width * jax.random.randint(key, (len(fakes), width), 0, choices)
        return ranks if problem.sides is None else jnp.argsort(~allowed)[ranks]

    return problem.per_side(draw, fakes)
