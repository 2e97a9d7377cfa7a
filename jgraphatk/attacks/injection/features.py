"""The fake nodes' features, relaxed so that they are optimised under their budget and not cut to it after."""

from __future__ import annotations

from typing import cast

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from jgraphatk.attacks.problem import Problem
from jgraphatk.attacks.projections import by_largest, project, top_k_mask
from jgraphatk.graph import Budget
from jgraphatk.sparse import Operator


def column_moment(features: Operator, power: int) -> Float[Array, "d"]:
    """The mean over nodes of x^power in each column. Power 0 gives the share of non-zero entries."""
    values = features.entries().values
    return features.with_values(jnp.where(values != 0, values**power, 0)).T.row_sums() / features.shape[0]


def typical_values(features: Operator) -> Float[Array, "d"]:
    """Each column's mean non-zero value, or 0 if it has none."""
    return column_moment(features, 1) / jnp.maximum(column_moment(features, 0), 1e-30)


def normal_features(key: PRNGKeyArray, problem: Problem) -> Float[Array, "m d"]:
    """Rows drawn from a normal that is fitted to each column (IMGIA, Eq. 4-5).

    Binary data takes 1 where the draw exceeds ½; other data is clipped to its range. A row keeps at most
    its k largest draws.
    """
    budget, mean = problem.budget, column_moment(problem.graph.features, 1)
    deviation = jnp.sqrt(jnp.maximum(column_moment(problem.graph.features, 2) - mean**2, 0))
    draws = mean[None] + deviation[None] * jax.random.normal(key, (budget.nodes, problem.num_features))
    values = (draws > 0.5).astype(draws.dtype) if budget.binary else draws.clip(budget.low, budget.high)
    return values * top_k_mask(draws if budget.binary else jnp.abs(values), budget.features_per_node)


def best_rows(slope: Float[Array, "... d"], budget: Budget) -> Float[Array, "... d"]:
    """The rows within the budget that maximise slope · x: k columns, each at an end of the range."""
    ends = jnp.where(slope > 0, budget.high, budget.low)
    return ends * top_k_mask(slope * ends, budget.features_per_node)


class Features(struct.PyTreeNode):
    """X_f = gates ⊙ values.

    Attributes:
      gates: in [0, 1], at most k per row in sum; None where the budget allows every entry.
      values: within the budget's range; None for binary data.
      max_length: the greatest Euclidean length of a row of continuous features, if there is one.
    """

    gates: Float[Array, "m d"] | None
    values: Float[Array, "m d"] | None
    max_length: Float[Array, ""] | None = None

    @classmethod
    def starting_at(cls, rows: Array, problem: Problem, max_length: Array | None = None) -> Features:
        """The relaxation whose `array` is `rows`."""
        if (budget := problem.budget).binary:
            return cls(rows, None)
        if budget.features_per_node >= problem.num_features:
            return cls(None, rows, max_length)
        # A closed gate needs a value behind it, or it would have no gradient.
        values = jnp.where(rows != 0, rows, typical_values(problem.graph.features)[None])
        return cls((rows != 0).astype(rows.dtype), values.clip(budget.low, budget.high), max_length)

    @property
    def array(self) -> Float[Array, "m d"]:
        """X_f."""
        if self.values is None:
            return jnp.asarray(self.gates)
        rows = self.values if self.gates is None else self.gates * self.values
        if self.max_length is None:
            return rows
        squared = jnp.maximum((rows**2).sum(1, keepdims=True), self.max_length**2)
        return rows * self.max_length * jax.lax.rsqrt(squared)

    def ascended(self, slope: Features, size: float, growth: Array | float, budget: Budget) -> Features:
        """A projected step: gates grow and move by at most `size`, values by a tenth of it of their range."""
        gates, values = self.gates, self.values
        if gates is not None:
            gates = growth * gates + size * by_largest(cast(Array, slope.gates))
        if values is not None:
            values += size / 10 * (budget.high - budget.low) * jnp.sign(cast(Array, slope.values))
        return self.replace(gates=gates, values=values).projected(budget)

    def projected(self, budget: Budget) -> Features:
        """The nearest features within the budget."""
        gates = None if self.gates is None else project(self.gates, budget.features_per_node)
        values = None if self.values is None else self.values.clip(budget.low, budget.high)
        return self.replace(gates=gates, values=values)

    def rounded(self, budget: Budget) -> Features:
        """Each row's k widest gates opened fully, and the others shut."""
        if self.gates is None:
            return self
        return self.replace(gates=top_k_mask(self.gates, budget.features_per_node) * (self.gates > 0))
