"""How fake nodes are kept to one side of a bipartite graph."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jgraphatk.attacks.injection import make_problem
from jgraphatk.attacks.injection.mask import draw_candidates
from jgraphatk.attacks.injection.sequential import share_edges
from jgraphatk.attacks.injection.targets import deal
from jgraphatk.graph import Budget, NodeSplit, make_graph, with_sides

# Nodes 1, 4 and 7 are the smaller side.
GRAPH = with_sides(make_graph([(0, 1)], np.ones((10, 1)), np.arange(10) % 2), np.arange(10) % 3 == 1)


def pose(targets, edges_per_node):
    split = NodeSplit(np.array([8]), np.array([9]), np.array(targets))
    return make_problem(lambda graph: jnp.zeros((10, 2)), GRAPH, split, Budget(4, 4 * edges_per_node, 4, 7))


@pytest.mark.parametrize(
    ("targets", "width", "dealt"),
    [
        ([0, 2, 3, 4], 1, [[3], [2], [0], [4]]),
        ([1, 4], 2, [[4, 1]] * 4),
        ([1, 4], 3, [[4, 1, 7]] * 4),
        ([1, 4], 4, [[9, 8, 6, 5]] * 4),
    ],
)
def test_fake_nodes_face_the_sides_of_the_targets_unless_a_side_is_too_small(targets, width, dealt):
    problem = pose(targets, width)
    assert (
        jax.jit(deal, static_argnums=3)(problem, jnp.arange(10.0), problem.is_target, width).tolist() == dealt
    )


def test_sampled_candidates_are_distinct_and_come_from_the_right_side_while_it_lasts():
    drawn = np.asarray(jax.jit(draw_candidates, static_argnums=2)(jax.random.key(0), pose([0, 1], 2), 5))
    assert [len(set(row)) for row in drawn] == [5] * 4
    assert GRAPH.sides[drawn].sum(1).tolist() == [0, 0, 3, 3]


def test_no_fake_node_gets_more_edges_than_its_side_has_nodes():
    claims = jnp.arange(24.0).reshape(4, 6)
    assert jax.jit(share_edges)(claims, pose([0, 1], 3)).tolist() == [1, 5, 3, 3]
