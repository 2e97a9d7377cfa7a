"""Metattack (Zügner and Günnemann, ICLR 2019), without an n × n array."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.attacks.flip.candidates import caps, highest, may_flip
from jgraphatk.attacks.flip.greedy import in_rounds
from jgraphatk.attacks.flip.interface import Flips, attack, mean_harm
from jgraphatk.attacks.losses import cross_entropy
from jgraphatk.attacks.problem import Problem
from jgraphatk.errors import InputError, SettingError
from jgraphatk.graph import GraphArrays, Injection
from jgraphatk.sparse import Entries, Operator
from jgraphatk.sparse.building import from_entries, from_sorted
from jgraphatk.sparse.devices import tile_size
from jgraphatk.sparse.norms import flat_entries

HIDDEN, EPOCHS, OPTIMIZER = 16, 100, optax.sgd(0.1, momentum=0.9)
MAX_CELLS = 2**28  # Of training nodes × (nodes + features). Several arrays of that size are held.

_TILE_ROWS = 128, 2048


class MetaGradient(NamedTuple):
    """The gradient of the attacker's loss in each pair's weight, as H + Hᵀ with H = S wideᵀ + left rightᵀ.

    S is sparse. It has two columns for each training node: the node itself, and its row of Â.
    """

    sparse: Entries
    wide: Float[Array, "n 2*train"]
    left: Float[Array, "n rank"]
    right: Float[Array, "n rank"]


def metattack(key: PRNGKeyArray, problem: Problem, *, attack_steps: int | None = None) -> Injection:
    """Poisons by meta-gradients (Zügner and Günnemann 2019).

    Each round trains a linear two-layer GCN from new weights, differentiates the targets' cross-entropy
    through that training, and flips the pair that promises most. No deletion takes a node's last edge. With
    predicted labels this is the paper's Meta-Self, and with true ones its Meta-Oracle.

    Args:
      key: for the first weights of each round.
      problem: the graph, the labels, the targets and a `flip_budget`. Its victim is not read. The number of
        training nodes decides shapes, so under `jit` close over the problem.
      attack_steps: the rounds over which the budget is spread. By default there is one for each flip.

    Returns:
      The flips, and minus the loss before each round.
    """
    if isinstance(problem.is_train, jax.core.Tracer):
        raise InputError("metattack counts the training nodes, so under jit close over the problem")
    with jax.core.eval_context():
        count = int(problem.is_train.sum())
    if count * (problem.num_nodes + problem.num_features) > MAX_CELLS:
        raise SettingError(
            f"metattack holds {count:,} training nodes × ({problem.num_nodes:,} nodes + "
            f"{problem.num_features:,} features) values, past its limit of {MAX_CELLS:,}; poison with prbcd"
        )
    return _metattack(key, problem, count=count, attack_steps=attack_steps)


@attack
def _metattack(key: PRNGKeyArray, problem: Problem, *, count: int, attack_steps: int | None) -> Injection:
    (train,) = jnp.nonzero(problem.is_train, size=count)

    def propose(key: PRNGKeyArray, flips: Flips, wanted: int) -> tuple[Flips, Array]:
        graph = flips.applied(problem)
        loss, gradient = meta_gradient(key, problem, graph, train)
        return highest(*_best_of_rows(problem, graph.adjacency, flips, gradient), wanted), loss

    return in_rounds(key, problem, propose, attack_steps or problem.budget.edge_flips)


def first_weights(key: PRNGKeyArray, problem: Problem) -> list[Array]:
    """W₁ and W₂, uniform within ±1/√(their number of outputs)."""
    shapes = (problem.num_features, HIDDEN), (HIDDEN, problem.num_classes)
    keys = jax.random.split(key)
    return [
        jax.random.uniform(k, shape, minval=-1) / shape[1] ** 0.5
        for k, shape in zip(keys, shapes, strict=True)
    ]


def _trained(key: PRNGKeyArray, problem: Problem, labels: Array, rows: Float[Array, "train d"]) -> Array:
    """W₁W₂ after training on these rows of Â²X.

    Every gradient of W₁ is a mix of the rows, so training follows the mix, and needs their Gram matrix alone.
    """
    first, second = first_weights(key, problem)
    start, wanted = rows @ first, jax.nn.one_hot(labels, problem.num_classes)
    gram = rows @ rows.T if len(rows) < 2 * rows.shape[1] else None

    def epoch(carry: tuple, _: None) -> tuple[tuple, None]:
        (mix, second), state = carry
        hidden = start + (rows @ (rows.T @ mix) if gram is None else gram @ mix)
        errors = (jax.nn.softmax(hidden @ second) - wanted) / len(rows)
        updates, state = OPTIMIZER.update((errors @ second.T, hidden.T @ errors), state)
        return (optax.apply_updates((mix, second), updates), state), None

    weights = jnp.zeros_like(start), second
    ((mix, second), _), _ = jax.lax.scan(epoch, (weights, OPTIMIZER.init(weights)), length=EPOCHS)
    return (first + rows.T @ mix) @ second


def meta_gradient(
    key: PRNGKeyArray, problem: Problem, graph: GraphArrays, train: Int[Array, "train"]
) -> tuple[Float[Array, ""], MetaGradient]:
    """The attacker's loss after training on a graph, and its gradient in the weight of every pair.

    Â enters the loss through two chains Z → ÂZ → Â²Z. One starts from the training nodes' indicators and
    gives the rows of Â²X that training reads; the other starts from XW and gives the logits. With Z̄ the
    gradient at a chain's end, it adds (ÂZ̄) Zᵀ + Z̄ (ÂZ)ᵀ to the gradient in Â.
    """
    n, features, degrees = graph.num_nodes, graph.features, graph.adjacency.row_sums() + 1
    normalized = graph.adjacency.normalized()
    rows, columns, values = flat_entries(normalized)
    normalized = normalized.with_values(values)

    def chain(start: Array) -> tuple[Array, Array, Array]:
        return start, (middle := normalized @ start), normalized @ middle

    picks = chain(jax.nn.one_hot(train, n, axis=0))
    fit = functools.partial(_trained, key, problem, problem.labels[train])
    weights, pull_back = jax.vjp(fit, (features.T @ picks[2]).T)
    logits = chain(features @ weights)
    loss, slopes = jax.value_and_grad(lambda z: mean_harm(problem, z, cross_entropy))(logits[2])
    logit_slopes = chain(slopes)
    pick_slopes = chain(features @ pull_back(features.T @ logit_slopes[2])[0].T)

    # A flip also changes its two ends' degrees, which scale their rows and columns of Â.
    chains = (picks, pick_slopes), (logits, logit_slopes)
    scaling = sum((z[0] * s[2] + 2 * z[1] * s[1] + z[2] * s[0]).sum(1) for z, s in chains)
    scale, count = jax.lax.rsqrt(degrees), len(train)

    def side_by_side(*parts: Array) -> Array:
        return jnp.concatenate(parts, 1) * scale[:, None]

    place = jnp.zeros(n, jnp.int32).at[train].set(jnp.arange(count, dtype=jnp.int32))
    neighbors = rows, count + place[columns], values * problem.is_train[columns] * scale[rows]
    sparse = map(jnp.concatenate, zip((train, place[train], scale[train]), neighbors, strict=True))
    left = jnp.c_[side_by_side(*logits[:2]), -scaling / (2 * degrees)]
    right = jnp.c_[side_by_side(*logit_slopes[1::-1]), jnp.ones(n)]
    return loss, MetaGradient(Entries(*sparse), side_by_side(*pick_slopes[1::-1]), left, right)


def _best_of_rows(
    problem: Problem, adjacency: Operator, flips: Flips, gradient: MetaGradient
) -> tuple[Int[Array, "n 2"], Float[Array, "n"]]:
    """Each node's most promising flip and its gain to first order, found a tile of rows at a time."""
    n, (entries, wide, left, right) = problem.num_nodes, gradient
    height = min(n, tile_size(*_TILE_ROWS))
    sparse, across = from_entries(entries, entries.values != 0, wide.shape), wide.T
    thin, nodes = jnp.c_[right, left].T, jnp.arange(n, dtype=jnp.int32)

    rows, columns, weights = flat_entries(adjacency)
    degrees, touched = adjacency.row_sums(), jnp.zeros(n).at[flips.pairs].add(flips.weights[:, None])
    may_delete = (degrees[rows] > 1) & (degrees[columns] > 1)
    has_room, done = touched < caps(problem), jnp.concatenate([flips.pairs, flips.pairs[:, ::-1]]).T

    def best(first: Array) -> tuple[Array, Array]:
        own = first + nodes[:height]

        def cells(rows: Array, columns: Array, is_used: Array) -> Array:
            is_inside = is_used & (rows >= first) & (rows < first + height)
            return jnp.where(is_inside, (rows - first) * n + columns, height * n)

        start = sparse.pattern.offsets[0, first]
        later = Entries(*(jnp.roll(part, -start) for part in sparse.entries()))
        places = jnp.arange(len(later.rows)) < sparse.pattern.offsets[0, first + height] - start
        strip = from_sorted(
            later._replace(rows=jnp.where(places, later.rows - first, height)), (height, len(across))
        )
        gains = (strip @ across + (sparse @ wide[own].T).T + jnp.c_[left, right][own] @ thin).ravel()
        gains = gains.at[cells(rows, columns, weights > 0)].multiply(-jnp.float32(may_delete), mode="drop")
        gains = gains.at[cells(*done, jnp.tile(flips.weights > 0, 2))].set(0, mode="drop").reshape(height, n)
        allowed = may_flip(problem, own[:, None], nodes[None]) & has_room[own, None] & has_room[None]
        gains = jnp.where(allowed, gains, 0)
        peaks = gains.max(1)
        return jnp.stack([own, jnp.where(gains == peaks[:, None], nodes[None], 0).max(1)], 1), peaks

    pairs, gains = jax.lax.map(best, jnp.arange(0, n, height, jnp.int32).clip(max=n - height))
    return pairs.reshape(-1, 2), gains.ravel()
