"""What `make_problem` accepts and refuses."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

from jgraphatk import models
from jgraphatk.attacks import injection
from jgraphatk.attacks.injection import make_problem
from jgraphatk.errors import InputError
from jgraphatk.graph import Budget, NodeSplit, make_graph, to_arrays, to_jraph
from jgraphatk.training import Classifier

KEY = jax.random.key(0)
# The victim below predicts 0, 0, 1, 1, 1, 1, and is wrong on nodes 0, 3 and 5.
GRAPH = make_graph([(0, 1), (2, 3), (4, 5)], np.eye(2)[[0, 0, 1, 1, 1, 1]], [1, 0, 1, 0, 1, 0])
SPLIT = NodeSplit(np.array([0]), np.array([1]), np.array([2, 3]))
BUDGET = Budget(nodes=1, edges=2, features=1, max_degree=2)


def smooth(graph):
    assert graph.labels is None
    return graph.adjacency.normalized() @ (graph.features @ jnp.eye(2))


class Scaled(struct.PyTreeNode):
    scale: jax.Array

    def __call__(self, graph):
        return self.scale * smooth(graph)


class Holding(struct.PyTreeNode):
    function: object

    def __call__(self, graph):
        return self.function(graph)


def pose(victim=smooth, graph=GRAPH, split=SPLIT, budget=BUDGET, **options):
    return make_problem(victim, graph, split, budget, **options)


@pytest.mark.parametrize(
    ("access", "believed"), [("true", [1, 0, 1, 0, 1, 1]), ("predicted", [1, 0, 1, 1, 1, 1])]
)
def test_the_attacker_has_no_label_that_it_may_not_know(access, believed):
    problem = pose(attacker_labels=access)
    assert problem.labels.tolist() == believed and problem.graph.labels is None


@pytest.mark.parametrize("targets", [[5, 3], np.isin(range(6), (3, 5)), jnp.array([3, 5, 3])])
def test_targets_are_ids_or_a_mask(targets):
    assert np.flatnonzero(pose(targets=targets).is_target).tolist() == [3, 5]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": [6]}, "nodes 0 to 5"),
        ({"targets": [-1, 2]}, "nodes 0 to 5"),
        ({"targets": np.zeros(6, bool)}, "name some"),
        ({"targets": np.ones(5, bool)}, "mask of the 6 nodes"),
        ({"targets": [0.5]}, "node ids"),
        ({"split": SPLIT.replace(val=np.array([9]))}, "nodes 0 to 5"),
        ({"attacker_labels": "predict"}, "did you mean predicted"),
        ({"target_class": 2}, "`target_class=2`"),
        ({"target_class": -1}, "`target_class`"),
        ({"labels": np.arange(6) % 3}, "6 nodes of 3 classes"),
        ({"labels": np.zeros(5, int)}, "give `labels`"),
        ({"labels": np.zeros(6)}, "give `labels`"),
        ({"graph": to_jraph(GRAPH)}, "give `labels`"),
        ({"victim": lambda graph: smooth(graph)[:, 0]}, r"gives \(6,\)"),
        ({"victim": lambda graph: smooth(graph)[:4]}, r"gives \(4, 2\)"),
        ({"budget": Budget(0, 0, 0, 1)}, "can spend"),
        ({"budget": Budget(1, 3, 1, 2)}, "can spend"),
        ({"budget": Budget(1, 7, 1, 7)}, "can spend"),
        ({"budget": Budget(1, 2, 1, 2, low=0.5, binary=False)}, "can spend"),
    ],
)
def test_misuse_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        pose(**arguments)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"attack_loss": "cross_entopy"}, "did you mean cross_entropy"),
        ({"attack_steps": -5}, "attack_steps"),
        ({"attack_steps": 2.5}, "attack_steps"),
        ({"homophily_weight": np.float32("nan")}, "homophily_weight"),
    ],
)
def test_an_attack_checks_its_settings(settings, message):
    with pytest.raises(InputError, match=message):
        injection.imgia(KEY, pose(), **settings)


@pytest.mark.parametrize("name", ["afgsm", "gnia", "lpgia", "nipa"])
@pytest.mark.parametrize("model", [models.sage(2), models.gat(2), models.GnnGuard(2), models.gcn(3)])
def test_only_a_gcn_of_the_graph_has_its_weights_read(name, model):
    surrogate = Classifier(
        model, jax.tree.map(jnp.zeros_like, jax.eval_shape(model.init, KEY, to_arrays(GRAPH)))
    )
    with pytest.raises(InputError, match="two-layer GCN"):
        getattr(injection, name)(KEY, pose(surrogate=surrogate))


@pytest.mark.parametrize(
    ("victim", "convert"), [(smooth, None), (Scaled(jnp.ones(())), to_arrays), (Holding(smooth), to_jraph)]
)
def test_posing_and_attacking_are_one_program_for_any_victim_and_graph(victim, convert):
    def attack(key, graph, split):
        problem = pose(victim, GRAPH if graph is None else graph, split, labels=GRAPH.labels)
        return problem.labels, injection.pgd(key, problem, attack_steps=2).edges[:, 0]

    batched = jax.jit(jax.vmap(attack, (0, None, None)))
    labels, neighbours = batched(jax.random.split(KEY), convert and convert(GRAPH), SPLIT)
    assert labels.tolist() == [[1, 0, 1, 0, 1, 1]] * 2 and np.sort(neighbours).tolist() == [[2, 3]] * 2
