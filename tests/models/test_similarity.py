import jax
import numpy as np
from jax.extend.core import jaxprs_in_params
from numpy.testing import assert_allclose

from jgraphatk.graph import make_graph, split_nodes, to_arrays
from jgraphatk.models import GnnGuard
from jgraphatk.models.similarity import feature_cosines, with_cosines
from jgraphatk.sparse import DenseMatrix
from jgraphatk.training import fit_nodes


def test_held_cosines_do_not_outlive_a_change_of_features():
    graph = jax.jit(with_cosines)(to_arrays(make_graph([(0, 1)], np.array([[3.0, 4.0], [1.0, 0.0]]))))
    changed = graph.replace(features=DenseMatrix(np.float32([[3, 4], [0, 1]])))
    assert_allclose(feature_cosines(graph)[:4], [1, 0.6, 0.6, 1], rtol=1e-6)
    assert_allclose(feature_cosines(changed)[:4], [1, 0.8, 0.8, 1], rtol=1e-6)


def test_training_compares_the_features_once_and_not_in_every_pass(small_graph):
    key = jax.random.key(0)
    split = split_nodes(key, small_graph)
    program = jax.make_jaxpr(lambda key: fit_nodes(key, GnnGuard(3), small_graph, split).variables)(key)

    def walks(jaxpr, looping=False):
        for step in jaxpr.eqns:
            if "_Merge" in str(step.params.get("call")):
                yield looping
            for inner in jaxprs_in_params(step.params):
                yield from walks(inner, looping or step.primitive.name in ("while", "scan"))

    assert list(walks(program.jaxpr)) == [False]
