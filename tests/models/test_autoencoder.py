import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from jgraphatk import models
from jgraphatk.graph import to_arrays, to_jraph
from jgraphatk.models.autoencoder import gaussian_kl
from jgraphatk.sparse import EdgeList


@pytest.mark.parametrize(("mean", "std"), [(0.0, 1.0), (1.5, 1.0), (-0.5, 3.0), (2.0, 0.2)])
def test_kl_takes_log_standard_deviations_and_equals_its_integral(mean, std):
    posterior = stats.norm(mean, std)
    grid = mean + std * np.linspace(-10, 10, 2001)
    expected = integrate.simpson(
        posterior.pdf(grid) * (posterior.logpdf(grid) - stats.norm.logpdf(grid)), grid
    )
    kl = gaussian_kl(jnp.full((1, 2), mean), jnp.full((1, 2), np.log(std)))
    assert_allclose(kl, [2 * expected], atol=1e-5)


def test_a_graphs_tuple_gives_the_same_logits(odd_graph, random_variables):
    model, arrays = models.arvga(), to_arrays(odd_graph)
    pairs = EdgeList.of_pairs(jnp.asarray(odd_graph.edges), 30)
    variables, apply = random_variables(model, arrays, pairs), jax.jit(model.apply)
    assert_allclose(apply(variables, to_jraph(odd_graph), pairs), apply(variables, arrays, pairs), 1e-4, 1e-3)


def test_the_tiled_mlp_decoder_equals_the_plain_one(random_variables):
    rng, decoder = np.random.default_rng(0), models.MlpDecoder()
    ends, embeddings = rng.integers(50, size=(20_001, 2)), np.float32(rng.normal(size=(50, 6)))
    pairs = EdgeList.of_pairs(jnp.asarray(ends), 50)
    variables = random_variables(decoder, embeddings, embeddings, pairs)

    def plain(variables, left, right, pairs):
        params = variables["params"]
        hidden = jnp.maximum((left[ends[:, 1]] * right[ends[:, 0]]) @ params["kernel"] + params["bias"], 0)
        return hidden @ params["readout"] + params["offset"]

    def results(decode):
        logits, pull_back = jax.vjp(lambda v, z: decode(v, z, z, pairs), variables, embeddings)
        return jax.tree.leaves((logits, pull_back(jnp.sin(logits) / 100)))

    for ours, expected in zip(*jax.jit(lambda: (results(decoder.apply), results(plain)))(), strict=True):
        assert_allclose(ours, expected, rtol=1e-3, atol=1e-3)
