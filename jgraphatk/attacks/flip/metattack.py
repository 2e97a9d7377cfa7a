"""Metattack (Zügner and Günnemann, ICLR 2019), without an n × n array."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jgraphatk.attacks.flip.candidates import caps, highest, may_flip
from jgraphatk.attacks.flip.greedy import in_rounds
from jgraphatk.attacks.flip.interface import Flips, blind_attack, checked_loss
from jgraphatk.attacks.flip.links import require_classifier
from jgraphatk.attacks.flip.meta_gradient import MetaGradient, meta_gradient
from jgraphatk.attacks.problem import Problem
from jgraphatk.errors import InputError, SettingError
from jgraphatk.graph import Injection
from jgraphatk.sparse import Operator
from jgraphatk.sparse.building import from_entries, row_range
from jgraphatk.sparse.devices import tile_size
from jgraphatk.sparse.norms import flat_entries

MAX_CELLS = 2**28  # Of training nodes × (nodes + features). Several arrays of that size are held.

_TILE_ROWS = 128, 2048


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
    require_classifier(problem, "metattack")
    if isinstance(problem.is_train, jax.core.Tracer):
        raise InputError("metattack counts the training nodes, so under jit close over the problem")
    with jax.core.eval_context():
        count = int(problem.is_train.sum())
    if not fits_in_memory(problem, count):
        raise SettingError(
            f"metattack holds {count:,} training nodes × ({problem.num_nodes:,} nodes + "
            f"{problem.num_features:,} features) values, past its limit of {MAX_CELLS:,}; poison with prbcd"
        )
    return _metattack(key, problem, count=count, attack_steps=attack_steps)


def fits_in_memory(problem: Problem, training_nodes: int) -> bool:
    """Whether the arrays with a column for each training node stay within `MAX_CELLS`."""
    return training_nodes * (problem.num_nodes + problem.num_features) <= MAX_CELLS


@blind_attack
def _metattack(key: PRNGKeyArray, problem: Problem, *, count: int, attack_steps: int | None) -> Injection:
    (train,) = jnp.nonzero(problem.is_train, size=count)

    def propose(index: Array, flips: Flips, wanted: int) -> tuple[Flips, Array]:
        graph = flips.applied(problem)
        value, gradient = meta_gradient(jax.random.fold_in(key, index), problem, graph, train)
        pairs, gains = _best_of_rows(problem, graph.adjacency, flips, gradient)
        return highest(pairs, gains, wanted), checked_loss(value, gains)

    return in_rounds(problem, propose, attack_steps or problem.budget.edge_flips)


def _best_of_rows(
    problem: Problem, adjacency: Operator, flips: Flips, gradient: MetaGradient
) -> tuple[Int[Array, "n 2"], Float[Array, "n"]]:
    """Each node's most promising flip and its gain to first order, found a tile of rows at a time."""
    n, (entries, wide, left, right) = problem.num_nodes, gradient
    height = min(n, tile_size(*_TILE_ROWS))
    sparse, across = from_entries(entries, entries.values != 0, (n, wide.shape[1])), wide.T
    thin, nodes = jnp.c_[right, left].T, jnp.arange(n, dtype=jnp.int32)

    rows, columns, weights = flat_entries(adjacency)
    degrees, touched = adjacency.row_sums(), jnp.zeros(n).at[flips.pairs].add(flips.weights[:, None])
    may_delete = (degrees[rows] > 1) & (degrees[columns] > 1)
    has_room, is_flipped = touched < caps(problem), jnp.tile(flips.weights > 0, 2)
    ends, other_ends = jnp.concatenate([flips.pairs, flips.pairs[:, ::-1]]).T

    def best(first: Array) -> tuple[Array, Array]:
        own = first + nodes[:height]

        def cells(rows: Array, columns: Array, is_used: Array) -> Array:
            is_inside = is_used & (rows >= first) & (rows < first + height)
            return jnp.where(is_inside, (rows - first) * n + columns, height * n)

        strip = row_range(sparse, first, height) @ across + (sparse @ wide[own].T).T
        gains = (strip + jnp.c_[left, right][own] @ thin).ravel()
        # A deletion moves against the gradient, and no flip is taken back.
        gains = gains.at[cells(rows, columns, weights > 0)].multiply(-jnp.float32(may_delete), mode="drop")
        gains = gains.at[cells(ends, other_ends, is_flipped)].set(0, mode="drop").reshape(height, n)
        allowed = may_flip(problem, own[:, None], nodes[None]) & has_room[own, None] & has_room[None]
        gains = jnp.where(allowed, gains, 0)
        peaks = gains.max(1)
        return jnp.stack([own, jnp.where(gains == peaks[:, None], nodes[None], 0).max(1)], 1), peaks

    pairs, gains = jax.lax.map(best, jnp.arange(0, n, height, jnp.int32).clip(max=n - height))
    return pairs.reshape(-1, 2), gains.ravel()
