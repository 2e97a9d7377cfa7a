"""A discrete search over fake nodes, by threshold accepting, against a model behind any purifier."""

from __future__ import annotations

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jgraphatk.attacks.driver import run
from jgraphatk.attacks.injection.homophily import homophily
from jgraphatk.attacks.injection.moves import (
    Links,
    are_legal,
    draw_links,
    local_gains,
    log_uniform,
    moved_features,
    shared_features,
)
from jgraphatk.attacks.losses import is_won, node_harm
from jgraphatk.attacks.problem import Problem, Purify, Victim
from jgraphatk.graph import GraphArrays, Injection, attach_edges
from jgraphatk.keys import bulk_key
from jgraphatk.sparse import EdgeList
from jgraphatk.sparse.blocks import leaves
from jgraphatk.training.margins import margin, tanh_margin

SWAPS_PER_ROUND = 8  # Batches of links that are tried between two gradients.

_PARTS = 4  # A batch tries this share of the links.
_FAINT = 1e-6  # The weight of a candidate: a purifier judges it, and it moves nothing.
# As the margins sharpen, the objective becomes a count of the targets won.
_TEMPERATURES = 1.0, 0.2
# Each round draws one for its gradient, as nothing tells beforehand how wide a margin a link can overcome.
_SLOPE_TEMPERATURES = 0.5, 3.0
_COUNT = 0.75  # The share of the plain count of targets in the last objective.
_TOLERANCE = 0.7  # The loss that a move may bring at first. Winning a target gains 2.


class _Fakes(NamedTuple):
    """Fake nodes that could be injected as they are, and what the purifier leaves of them."""

    features: Float[Array, "m d"]
    links: Links
    seen_features: Float[Array, "m d"]
    kept: Float[Array, "links"]


class _Scored(NamedTuple):
    fakes: _Fakes
    logits: Float[Array, "n+m classes"]


class Search(struct.PyTreeNode):
    """A search for the fake nodes that do most harm. Gradients only propose; the model's outputs decide.

    The purifier is the costly part of a pipeline, so it sees a round's candidates once, and then only the
    outcome of each move. In between, the model runs on the clean graph as it was purified at the start.

    Attributes:
      problem: its victim is the model without the purifier.
      guide: the model whose gradient proposes moves; the victim, unless that has none.
      purify: what is done to a graph before the model sees it, if anything.
      homophily_weight: λ. The objective is harm + λ · mean homophily.
      reach: the unit of margins, as a multiple of that of the nearest targets. Where a link moves a node
        little, a search that aims at wide margins only wears down nodes that it can never win.
    """

    problem: Problem
    guide: Victim
    purify: Purify | None = None
    homophily_weight: Float[Array, ""] | None = None
    reach: float = 2.0

    @functools.partial(jax.jit, static_argnames="most_rounds")
    def __call__(
        self,
        key: PRNGKeyArray,
        start: Injection,
        most_rounds: int,
        rounds: int | None = None,
    ) -> Injection:
        """The best fake nodes that a search from `start` has met, with its trace as their `losses`.

        Args:
          start: its edges are (real, fake) pairs, and it has `budget.nodes` rows of features.
          most_rounds: the length of the trace. Searches that agree on it share a compilation.
          rounds: how many are made; by default all.
        """
        problem, rounds = self.problem, most_rounds if rounds is None else rounds
        base = problem.graph if self.purify is None else self.purify(problem.graph)
        walk = _Walk(self, base, self.reach * _nearby_margin(problem, problem.victim(base)))

        def step(index: Array, state: tuple) -> tuple[tuple, Array]:
            progress = index / jnp.maximum(rounds - 1, 1)
            loss, after = walk.round(jax.random.fold_in(bulk_key(key), index), state[0], progress)
            return (after, state[0], loss), loss

        rows, edges, weights = map(jnp.asarray, (start.features, start.edges, start.weights))
        first = _Fakes(rows, Links(edges[:, 1] - problem.num_nodes, edges[:, 0], weights), rows, weights)
        # A round scores the state that it is given, so one more scores the last.
        state = first, first, jnp.zeros(())
        end = run(step, state, most_rounds + 1, lambda _, state: (state, state[2]), stop=rounds + 1)
        best = end.best[1]
        edges = jnp.stack([best.links.reals, problem.num_nodes + best.links.fakes], 1)
        return Injection(best.features, edges, best.links.weights, losses=end.losses[1:])


class _Walk(NamedTuple):
    """A search under way.

    Attributes:
      base: the clean graph, purified.
      unit: of the logits' margins.
    """

    search: Search
    base: GraphArrays
    unit: Float[Array, ""]

    def round(self, key: PRNGKeyArray, fakes: _Fakes, progress: Array) -> tuple[Array, _Fakes]:
        """Minus the objective of these fake nodes in the whole pipeline, and them after a round."""
        draw_key, order_key, feature_key = jax.random.split(key, 3)
        budget, (warm, cold) = self.search.problem.budget, _TEMPERATURES
        temperature, tolerance = warm * (cold / warm) ** progress, _TOLERANCE * (1 - progress).clip(0)
        loss, fakes, offers, kept, slope = self._survey(draw_key, fakes)
        is_legal = are_legal(fakes.links, offers, budget)
        parts = jax.random.permutation(order_key, len(kept)) % _PARTS

        def swap_links(batch: Array, now: _Scored) -> _Scored:
            offer = jax.tree.map(lambda part: part[:, batch // _PARTS], (offers, kept, is_legal))

            def with_offers(where: Array) -> _Scored:
                links, kept = optax.tree.where(where, offer[:2], (now.fakes.links, now.fakes.kept))
                return self._scored(now.fakes._replace(links=links, kept=kept))

            is_tried = offer[2] & (parts == batch % _PARTS)
            gains, _ = self._gains(now, with_offers(is_tried), is_tried, temperature)
            return self._accepted(now, with_offers(is_tried & (gains > -tolerance)), temperature, tolerance)

        def swap_all(now: _Scored) -> _Scored:
            return jax.lax.fori_loop(0, SWAPS_PER_ROUND, swap_links, now)

        def move(index: Array, now: _Scored) -> _Scored:
            given = jax.random.fold_in(feature_key, index), now.fakes.features, slope, budget
            proposals = [
                lambda: swap_all(now).fakes,
                lambda: now.fakes._replace(features=moved_features(*given)),
                lambda: now.fakes._replace(features=shared_features(*given)),
            ]
            proposed = jax.lax.switch(index, proposals)
            tried = self._purified(proposed)[0]
            is_new = (tried.features != now.fakes.features).any(1)
            is_new = is_new.at[tried.links.fakes].max(abs(tried.kept - proposed.kept) > 1e-3)
            return self._by_fake(now, self._scored(tried), is_new, temperature, index == 0)

        return loss, jax.lax.fori_loop(0, 3, move, self._scored(fakes)).fakes

    def _survey(self, key: PRNGKeyArray, fakes: _Fakes) -> tuple[Array, _Fakes, Links, Array, Array]:
        """One pass through the whole pipeline, and its gradients.

        Returns:
          The loss; the fake nodes with the purifier's verdicts; the best offers for each link, with its
          verdicts on those; and the slope of the features.
        """
        problem, count = self.search.problem, len(fakes.kept)
        link_key, temperature_key = jax.random.split(key)
        drawn = draw_links(link_key, problem, fakes.links)
        temperature = log_uniform(temperature_key, 1, *_SLOPE_TEMPERATURES)[0, 0]
        wide = Links(*map(jnp.append, fakes.links, drawn._replace(weights=_FAINT * drawn.weights)))

        # Links get the model's gradient alone. A detector's would pick the links that it minds least.
        def outputs(features: Array, scales: Array) -> tuple[Array, tuple[_Fakes, GraphArrays]]:
            widened, seen = self._purified(fakes._replace(features=features, links=wide))
            values = seen.adjacency.entries().values.at[self._slots(2 * len(scales))].mul(jnp.tile(scales, 2))
            logits = self.search.guide(seen.replace(adjacency=seen.adjacency.with_values(values)))
            widened = widened._replace(links=wide._replace(weights=wide.weights * scales))
            return self._objective(widened, logits, temperature).sum(), (widened, seen)

        gradient = jax.grad(outputs, (0, 1), has_aux=True)
        (feature_slope, link_slope), (widened, seen) = gradient(fakes.features, jnp.ones_like(wide.weights))
        fakes = fakes._replace(seen_features=widened.seen_features, kept=widened.kept[:count])
        kept, link_slope = (part[count:].reshape(drawn.reals.shape) for part in (widened.kept, link_slope))
        _, best = jax.lax.top_k(jnp.where(drawn.weights > 0, link_slope, -jnp.inf), SWAPS_PER_ROUND // _PARTS)
        offers, kept = jax.tree.map(lambda part: jnp.take_along_axis(part, best, 1), (drawn, kept))
        objective = self._objective(fakes, problem.victim(seen), _TEMPERATURES[1])
        return -objective.sum() / problem.budget.edges, fakes, offers, kept, feature_slope

    def _purified(self, fakes: _Fakes) -> tuple[_Fakes, GraphArrays]:
        """The fake nodes with the purifier's verdicts, and the graph that it leaves."""
        clean, weights = self.search.problem.graph, fakes.links.weights
        graph, m = _attached(clean, fakes.features, fakes.links), len(fakes.features)
        if self.search.purify is None:
            return fakes._replace(seen_features=fakes.features, kept=jnp.ones_like(weights)), graph
        seen = self.search.purify(graph)
        left = seen.adjacency.entries().values[self._slots(len(weights))]
        *_, (last, _, _) = leaves(seen.features)
        rows = last.take_rows(last.shape[0] - m + jnp.arange(m))
        return fakes._replace(seen_features=rows, kept=left / weights.clip(min=_FAINT)), seen

    def _slots(self, count: int) -> slice:
        """Where the links lie among a graph's entries: after the clean ones and the new diagonal."""
        problem = self.search.problem
        first = len(problem.graph.adjacency.entries().values) + problem.budget.nodes
        return slice(first, first + count)

    def _scored(self, fakes: _Fakes) -> _Scored:
        links = fakes.links._replace(weights=fakes.links.weights * fakes.kept)
        return _Scored(fakes, self.search.problem.victim(_attached(self.base, fakes.seen_features, links)))

    def _objective(self, fakes: _Fakes, logits: Array, temperature: Array | float) -> Float[Array, "n+m"]:
        """Each real node's harm, and each fake node's weighted homophily."""
        problem, weight, m = self.search.problem, self.search.homophily_weight, len(fakes.features)
        harms = node_harm(problem, logits / (temperature * self.unit), tanh_margin)
        # The count settles ties as the victim does, which matters where its logits are coarse.
        count = _COUNT * _TEMPERATURES[1] / temperature
        harms += count * (2 * is_won(problem, logits) * problem.is_target - harms)
        if weight is None:
            return jnp.pad(harms, (0, m))
        links = EdgeList(*fakes.links, (m, problem.num_nodes))
        alike = homophily(problem.graph, links, fakes.features, weight)
        return jnp.append(harms, alike * problem.budget.edges / m)

    def _change(self, now: _Scored, tried: _Scored, temperature: Array) -> Float[Array, "n+m"]:
        return self._objective(*tried, temperature) - self._objective(*now, temperature)

    def _gains(
        self, now: _Scored, tried: _Scored, moved: Bool[Array, "links"], temperature: Array
    ) -> tuple[Float[Array, "links"], Float[Array, "m"]]:
        """The parts of a change that are due to each of the moved links, and to each fake node."""
        before, after, n = now.fakes.links, tried.fakes.links, self.base.num_nodes
        change, own = jnp.split(self._change(now, tried, temperature), [n])
        ends, moved = jnp.stack([before.reals, after.reals]), moved.astype(change.dtype)
        gains = local_gains(self.base.adjacency, change, ends, jnp.stack([moved, moved])).sum(0)
        gains += moved * (own / jnp.zeros_like(own).at[before.fakes].add(moved).clip(min=1))[before.fakes]
        return gains, jnp.zeros_like(own).at[after.fakes].add(gains)

    def _accepted(self, now: _Scored, tried: _Scored, temperature: Array, tolerance: Array) -> _Scored:
        return optax.tree.where(self._change(now, tried, temperature).sum() > -2 * tolerance, tried, now)

    def _by_fake(
        self, now: _Scored, tried: _Scored, is_new: Bool[Array, "m"], temperature: Array, is_swap: Array
    ) -> _Scored:
        """A move without the parts of those fake nodes that lost by it, such as by failing the purifier.

        Args:
          is_new: the fake nodes whose part has not been judged yet.
          is_swap: whether it is a swap of links, which has been accepted as a whole.
        """
        old, new = now.fakes, tried.fakes
        moved = is_new[new.links.fakes] | (old.links.reals != new.links.reals)
        rows = ~is_new | (self._gains(now, tried, moved, temperature)[1] > 0)
        # A feature that has moved to another node cannot stay in both.
        features = jnp.where(rows[:, None], new.features, old.features)
        rows |= jnp.count_nonzero(features) != jnp.count_nonzero(new.features)
        links = rows[old.links.fakes] & rows[new.links.fakes]
        where = _Fakes(rows[:, None], Links(links, links, links), rows[:, None], links)
        merged = self._scored(jax.tree.map(jnp.where, where, new, old))
        return self._accepted(now, merged, temperature, jnp.where(is_swap, jnp.inf, 0))


def _nearby_margin(problem: Problem, logits: Float[Array, "n classes"]) -> Float[Array, ""]:
    """The widest margin among the open targets that are nearest to being won, one for each link."""
    gaps = node_harm(problem, logits, margin)
    nearest, _ = jax.lax.top_k(jnp.where(gaps > 0, -gaps, -jnp.inf), min(problem.budget.edges, len(gaps)))
    return jnp.max(-nearest, where=jnp.isfinite(nearest), initial=1e-9)


def _attached(graph: GraphArrays, features: Float[Array, "m d"], links: Links) -> GraphArrays:
    edges = jnp.stack([links.reals, graph.num_nodes + links.fakes], 1)
    return attach_edges(graph, features, edges, links.weights)
