"""G-NIA, the generalisable node injection attack (Tao et al., CIKM 2021)."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.training.train_state import TrainState
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from jgraphatk.attacks.driver import Run, minimize
from jgraphatk.attacks.injection.interface import attack
from jgraphatk.attacks.injection.mask import Mask
from jgraphatk.attacks.injection.targets import Margins, deal, pick, read_margins, vulnerability
from jgraphatk.attacks.problem import Problem
from jgraphatk.attacks.projections import top_k_mask
from jgraphatk.graph import Budget, Injection

_BATCH = 32
_CANDIDATES = 16
_ROUND = 20  # Steps between two looks at the validation nodes.
_FEATURE_WIDTHS, _EDGE_WIDTHS = (128, 128), (128, 32)
_RMSPROP = optax.rmsprop(1e-3, decay=0.99, bias_correction=True)
_OPTIMIZER = optax.flatten(optax.chain(optax.clip_by_global_norm(1.1), _RMSPROP))  # Flat, it compiles faster.
_EXCLUDED = -1e4  # A score that no candidate falls to, and that leaves gradients finite.
_dense = functools.partial(nn.Dense, kernel_init=nn.initializers.he_normal())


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


class NodeInputs(NamedTuple):
    """What the generator reads of the clean graph and the surrogate. W is W₁W₂."""

    logits: Float[Array, "n classes"]
    own_logits: Float[Array, "n classes"]  # ReLU(xW₁)W₂
    projected: Float[Array, "n classes"]  # xW
    weights: Float[Array, "d classes"]
    margins: Margins


class Neighbourhoods(NamedTuple):
    """Some targets, and the nodes that a fake node may link to for each."""

    targets: Int[Array, "batch"]
    candidates: Int[Array, "batch width"]
    closeness: Float[Array, "batch width"]  # Â_tj
    is_open: Bool[Array, "batch width"]


def neighbourhoods(problem: Problem, targets: Int[Array, "batch"]) -> Neighbourhoods:
    """Each target and its neighbours; if they are fewer than a fake node's edges, the next nearest nodes."""
    edges, adjacency = problem.budget.edges_per_node, problem.graph.adjacency.normalized()
    itself = jax.nn.one_hot(targets, problem.num_nodes, axis=0)
    one_hop = adjacency @ itself
    nearness = (itself + (one_hop > 0) + adjacency @ one_hop).T
    if (sides := problem.graph.sides) is not None:  # The fake node faces its target's side.
        nearness = jnp.where(sides[targets, None] == sides[None], nearness, -1)
    nearness, candidates = jax.lax.top_k(nearness, min(problem.num_nodes, max(_CANDIDATES, 2 * edges)))
    closeness = jnp.take_along_axis(one_hop.T, candidates, 1)
    is_needed = jnp.arange(candidates.shape[1])[None] < edges
    return Neighbourhoods(targets, candidates, closeness, ((closeness > 0) | is_needed) & (nearness >= 0))


class Generator(nn.Module):
    """One fake node per target: a network for its features, and then one that scores its candidate links."""

    budget: Budget

    @nn.compact
    def __call__(self, nodes: NodeInputs, around: Neighbourhoods, noise: Array | None = None) -> tuple:
        """Features and link weights: relaxed, under Gumbel noise of that size, or with None the hard top."""
        budget, (targets, candidates, closeness, is_open) = self.budget, around
        source, wanted, _ = nodes.margins

        def network(inputs: Array, widths: tuple[int, int], outputs: int) -> Array:
            # W[:, y] and W[:, c′] are inputs too. Their part of the first layer is found once per class.
            classes = sum(_dense(widths[0])(nodes.weights.T)[each[targets]] for each in (source, wanted))
            hidden = nn.leaky_relu(_dense(widths[0])(inputs) + jnp.expand_dims(classes, 1))
            return _dense(outputs)(nn.leaky_relu(_dense(widths[1])(hidden)))

        def choose(scores: Array, count: int) -> Array:
            if noise is None:
                return top_k_mask(scores, count)
            return soft_top(scores + noise * jax.random.gumbel(self.make_rng("gumbel"), scores.shape), count)

        nearby = jnp.mean(nodes.logits[candidates], 1, where=is_open[..., None])
        inputs = jnp.hstack([nearby, nodes.logits[targets], nodes.own_logits[targets]])
        scores = network(inputs[:, None], _FEATURE_WIDTHS, len(nodes.weights))[:, 0]
        values = budget.low + (budget.high - budget.low) * nn.sigmoid(scores)
        rows = jnp.ones_like(scores) if budget.binary else values
        is_gated = budget.binary or budget.features_per_node < len(nodes.weights)
        rows = rows * choose(scores, budget.features_per_node).clip(max=1) if is_gated else rows

        both_ends = jnp.hstack([nodes.projected[targets], rows @ nodes.weights])[:, None]
        both_ends = both_ends.repeat(candidates.shape[1], 1)
        inputs = jnp.dstack([both_ends, nodes.projected[candidates], closeness])
        scores = jnp.where(is_open, network(inputs, _EDGE_WIDTHS, 1)[..., 0], _EXCLUDED)
        return rows, choose(scores, budget.edges_per_node).clip(max=1)


def train_generator(key: PRNGKeyArray, problem: Problem, nodes: NodeInputs, steps: int) -> Run:
    """Minimises max(0, z_y − z_c′) on training nodes. The best state is judged on validation nodes."""
    init_key, val_key, step_key = jax.random.split(key, 3)
    generator = Generator(problem.budget)

    def draw(key: PRNGKeyArray, among: Array) -> Neighbourhoods:
        return neighbourhoods(problem, jax.random.choice(key, problem.num_nodes, (_BATCH,), p=among))

    def loss(params: PyTree, around: Neighbourhoods, noise: Array | None, key: PRNGKeyArray) -> Array:
        rows, links = map(jnp.asarray, generator.apply(params, nodes, around, noise, rngs={"gumbel": key}))
        graph = Mask(links, around.candidates, problem.num_nodes).attach(problem.graph, rows)
        logits = problem.victim(graph)[around.targets]
        source, wanted, _ = (part[around.targets] for part in nodes.margins)
        return nn.relu(pick(logits, source) - pick(logits, wanted)).mean()

    def batch_loss(params: PyTree, index: Array) -> Array:
        batch_key, noise_key = jax.random.split(jax.random.fold_in(step_key, index))
        return loss(params, draw(batch_key, problem.is_train), jnp.exp(-5 * index / steps), noise_key)

    def validate(index: Array, state: TrainState) -> tuple[TrainState, Array]:
        # The loss can reach 0 on so few nodes. From then on, longer training is better.
        return state, loss(state.params, validation, None, val_key) - 1e-9 * index

    validation = draw(val_key, problem.is_val)
    params = generator.init(init_key, nodes, validation)
    return minimize(batch_loss, params, _OPTIMIZER, steps, validate, _ROUND)


@attack
def gnia(key: PRNGKeyArray, problem: Problem, *, attack_steps: int = 200) -> Injection:
    """G-NIA (Tao et al. 2021): a trained generator of one fake node per target.

    Two networks give the features and the links, each through a Gumbel top-k. They are trained on labelled
    nodes to minimise max(0, z_source − z_target class), and then attack the m most vulnerable targets.

    Args:
      key: for the attack's random draws.
      problem: the victim, the graph, the targets and the budget. It needs a `surrogate`.
      attack_steps: batches on which the generator trains.

    Returns:
      The fake nodes and their edges. Its `losses` are the generator's on each batch.
    """
    budget, (first, second) = problem.budget, problem.surrogate_weights()
    logits, hidden = problem.victim(problem.graph), problem.graph.features @ first
    margins = read_margins(problem, logits)
    nodes = NodeInputs(logits, nn.relu(hidden) @ second, hidden @ second, first @ second, margins)
    trained = train_generator(key, problem, nodes, attack_steps)
    targets = deal(problem, vulnerability(problem, problem.graph.adjacency, margins), problem.is_target, 1)
    # A batch at a time, as each target takes a column of n numbers.
    batches = jnp.resize(targets, (-(-budget.nodes // _BATCH), _BATCH))
    parts = jax.lax.map(lambda batch: neighbourhoods(problem, batch), batches)
    around = jax.tree.map(lambda part: jax.lax.collapse(part, 0, 2)[: budget.nodes], parts)
    rows, links = map(jnp.asarray, Generator(budget).apply(trained.best.params, nodes, around))
    _, chosen = jax.lax.top_k(links, budget.edges_per_node)
    mask = Mask.of_neighbours(jnp.take_along_axis(around.candidates, chosen, 1), problem)
    return Injection(rows.clip(budget.low, budget.high), *mask.edges(budget), losses=trained.losses)
