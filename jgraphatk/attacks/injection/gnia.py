"""G-NIA, the generalisable node injection attack (Tao et al., CIKM 2021)."""

from __future__ import annotations

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jgraphatk.attacks.injection.features import features_per_fake
from jgraphatk.attacks.injection.interface import Problem
from jgraphatk.attacks.injection.mask import Mask, slots_per_fake
from jgraphatk.attacks.injection.projections import top_k_mask
from jgraphatk.attacks.injection.targets import best_among, contest, exposure, pick
from jgraphatk.graph import Budget, Injection
from jgraphatk.keys import bulk_key
from jgraphatk.settings.inject import INJECTION_ATTACKS
from jgraphatk.training.trainer import descend

_BATCH = 32
_CANDIDATES = 16
_ROUND = 20  # Steps between two looks at the validation nodes.
_FEATURE_WIDTHS, _EDGE_WIDTHS = (128, 128), (128, 32)
_OPTIMIZER = optax.chain(
    optax.clip_by_global_norm(1.1), optax.rmsprop(1e-3, decay=0.99, bias_correction=True)
)
_EXCLUDED = -1e4  # A score that no candidate falls to, and that leaves gradients finite.


def soft_top(scores: Float[Array, "rows columns"], count: int) -> Float[Array, "rows columns"]:
    """The sum of `count` softmaxes, each without the winners of those before it.

    Entry i takes part in the rounds up to its own rank, so it gets exp(s_i)·Σ_{r ≤ rank_i} 1/Z_r, where
    Z_r sums exp(s) from rank r on. That is one pass over the columns, and not `count` of them.
    """
    if not count:
        return jnp.zeros_like(scores)
    rows = jnp.arange(len(scores))[:, None]
    _, best = jax.lax.top_k(jax.lax.stop_gradient(scores), count)
    top, is_earlier = scores[rows, best], jnp.tri(count, dtype=bool)
    # The last winner stays with the rest, so that they are never empty.
    last = jax.nn.logsumexp(scores.at[rows, best[:, :-1]].set(-jnp.inf), 1, keepdims=True)
    pools = jax.nn.logsumexp(jnp.hstack([top[:, :-1], last])[:, None], 2, where=is_earlier.T[None])
    reach = jax.nn.logsumexp(-pools[:, None], 2, where=is_earlier[None])
    return jnp.exp((scores + reach[:, -1:]).at[rows, best].set(top + reach))


class Clues(NamedTuple):
    """What the generator reads of the clean graph and the surrogate. W is W₁W₂."""

    logits: Float[Array, "n classes"]
    own_logits: Float[Array, "n classes"]  # ReLU(xW₁)W₂
    projected: Float[Array, "n classes"]  # xW
    weights: Float[Array, "d classes"]
    holders: Int[Array, "n"]
    rivals: Int[Array, "n"]


class Surroundings(NamedTuple):
    """Some targets, and the nodes that a fake node may link to for each."""

    targets: Int[Array, "batch"]
    candidates: Int[Array, "batch width"]
    closeness: Float[Array, "batch width"]  # Â_tj
    is_open: Bool[Array, "batch width"]


def surroundings(problem: Problem, targets: Int[Array, "batch"]) -> Surroundings:
    """Each target and its neighbours; if they are fewer than a fake node's edges, the next nearest nodes."""
    edges, adjacency = slots_per_fake(problem.budget), problem.graph.adjacency.normalized()
    itself = jax.nn.one_hot(targets, problem.num_nodes, axis=0)
    one_hop = adjacency @ itself
    nearness = (itself + (one_hop > 0) + adjacency @ one_hop).T
    _, candidates = jax.lax.top_k(nearness, min(problem.num_nodes, max(_CANDIDATES, 2 * edges)))
    closeness = jnp.take_along_axis(one_hop.T, candidates, 1)
    is_needed = jnp.arange(candidates.shape[1])[None] < edges
    return Surroundings(targets, candidates, closeness, (closeness > 0) | is_needed)


class Generator(nn.Module):
    """One fake node per target: a network for its features, and then one that scores its candidate links."""

    budget: Budget

    @nn.compact
    def __call__(
        self, clues: Clues, around: Surroundings, noise: Array | None = None
    ) -> tuple[Float[Array, "batch d"], Float[Array, "batch width"]]:
        """Features and link weights: relaxed, under Gumbel noise of that size, or with None the hard top."""
        budget, (targets, candidates, closeness, is_open) = self.budget, around

        def network(inputs: Array, widths: tuple[int, int], outputs: int) -> Array:
            # W[:, y] and W[:, c′] are inputs too. Their part of the first layer is found once per class.
            held, wanted = (_dense(widths[0])(clues.weights.T) for _ in range(2))
            classes = held[clues.holders[targets]] + wanted[clues.rivals[targets]]
            hidden = nn.leaky_relu(_dense(widths[0])(inputs) + classes[:, None])
            return _dense(outputs)(nn.leaky_relu(_dense(widths[1])(hidden)))

        def choose(scores: Array, count: int) -> Array:
            if noise is None:
                return top_k_mask(scores, count)
            return soft_top(scores + noise * jax.random.gumbel(self.make_rng("gumbel"), scores.shape), count)

        nearby = jnp.mean(clues.logits[candidates], 1, where=is_open[..., None])
        inputs = jnp.hstack([nearby, clues.logits[targets], clues.own_logits[targets]])
        scores = network(inputs[:, None], _FEATURE_WIDTHS, len(clues.weights))[:, 0]
        values = budget.low + (budget.high - budget.low) * nn.sigmoid(scores)
        rows = jnp.ones_like(scores) if budget.binary else values
        is_gated = budget.binary or features_per_fake(budget) < len(clues.weights)
        rows = rows * choose(scores, features_per_fake(budget)).clip(max=1) if is_gated else rows

        both_ends = jnp.hstack([clues.projected[targets], rows @ clues.weights])[:, None]
        both_ends = both_ends.repeat(candidates.shape[1], 1)
        inputs = jnp.dstack([both_ends, clues.projected[candidates], closeness])
        scores = jnp.where(is_open, network(inputs, _EDGE_WIDTHS, 1)[..., 0], _EXCLUDED)
        return rows, choose(scores, slots_per_fake(budget)).clip(max=1)


def _dense(width: int) -> nn.Dense:
    return nn.Dense(width, kernel_init=nn.initializers.he_normal())


def read_clues(problem: Problem) -> Clues:
    """The generator's inputs for every node."""
    first, second = problem.surrogate_weights()
    logits, hidden = problem.victim(problem.graph), problem.graph.features @ first
    holders, rivals, _ = contest(problem, logits)
    return Clues(logits, nn.relu(hidden) @ second, hidden @ second, first @ second, holders, rivals)


def train_generator(key: PRNGKeyArray, problem: Problem, clues: Clues, steps: int) -> PyTree:
    """Minimises max(0, z_y − z_c′) on training nodes, and returns the weights that do best on validation."""
    init_key, val_key, step_key = jax.random.split(key, 3)
    generator = Generator(problem.budget)

    def draw(key: PRNGKeyArray, among: Array) -> Surroundings:
        return surroundings(problem, jax.random.choice(key, problem.num_nodes, (_BATCH,), p=among))

    def loss(params: PyTree, around: Surroundings, noise: Array | None, key: PRNGKeyArray) -> Array:
        rows, links = map(
            jnp.asarray, generator.apply(unravel(params), clues, around, noise, rngs={"gumbel": key})
        )
        graph = Mask(links, around.candidates, problem.num_nodes).attach(problem.graph, rows)
        logits = problem.victim(graph)[around.targets]
        leads = pick(logits, clues.holders[around.targets]) - pick(logits, clues.rivals[around.targets])
        return nn.relu(leads).mean()

    def step(index: Array, state: tuple[PyTree, optax.OptState]) -> tuple[PyTree, optax.OptState]:
        batch_key, noise_key = jax.random.split(jax.random.fold_in(step_key, index))
        noise = jnp.exp(-5 * index / steps)
        grads = jax.grad(loss)(state[0], draw(batch_key, problem.is_train), noise, noise_key)
        return descend(_OPTIMIZER, *state, grads)

    def run_round(index: Array, carry: tuple[PyTree, PyTree, Array]) -> tuple[PyTree, PyTree, Array]:
        state, *best = carry
        state = jax.lax.fori_loop(index * _ROUND, jnp.minimum(steps, (index + 1) * _ROUND), step, state)
        val_loss = loss(state[0], validation, None, val_key)
        return state, *optax.tree.where(val_loss <= best[1], [state[0], val_loss], best)

    validation = draw(val_key, problem.is_val)
    # As one vector, the weights need few kernels to update, which shortens compilation.
    params, unravel = ravel_pytree(generator.init(init_key, clues, validation))
    start = (params, _OPTIMIZER.init(params)), params, jnp.float32(jnp.inf)
    return unravel(jax.lax.fori_loop(0, -(-steps // _ROUND), run_round, start)[1])


@jax.jit
def gnia(
    key: PRNGKeyArray,
    problem: Problem,
    *,
    attack_steps: int = INJECTION_ATTACKS["gnia"].defaults["attack_steps"],
) -> Injection:
    """Trains the generator on labelled nodes, then has it attack the m most exposed targets.

    Args:
      attack_steps: batches on which the generator trains.
    """
    budget, clues = problem.budget, read_clues(problem)
    params = train_generator(bulk_key(key), problem, clues, attack_steps)
    scores = exposure(problem, problem.graph.adjacency, contest(problem, clues.logits))
    ranked = best_among(scores, problem.is_target, budget.nodes)
    targets = ranked[jnp.arange(budget.nodes) % problem.is_target.sum().clip(min=1)]
    # A batch at a time, as each target takes a column of n numbers.
    batches = jnp.resize(targets, (-(-budget.nodes // _BATCH), _BATCH))
    parts = jax.lax.map(lambda batch: surroundings(problem, batch), batches)
    around = jax.tree.map(lambda part: jax.lax.collapse(part, 0, 2)[: budget.nodes], parts)
    rows, links = map(jnp.asarray, Generator(budget).apply(params, clues, around))
    _, chosen = jax.lax.top_k(links, slots_per_fake(budget))
    mask = Mask.of_neighbours(jnp.take_along_axis(around.candidates, chosen, 1), problem)
    return Injection(rows.clip(budget.low, budget.high), *mask.edges(budget))
