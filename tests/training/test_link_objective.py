"""One epoch of each autoencoder against PyTorch Geometric, with the same weights, noise and negatives."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jgraphatk import models
from jgraphatk.graph import split_links
from jgraphatk.models import autoencoder
from jgraphatk.models.noise import normal_noise
from jgraphatk.training import discriminator, link_data
from jgraphatk.training.links import LinkObjective, link_loss


def loss_at(params, objective, key, state, data):
    return objective.loss(key, state._replace(variables={"params": params}), data)


@pytest.fixture
def draws(monkeypatch):
    """The noise that the encoder and the discriminator draw, in order."""
    drawn = []

    def recorded(key, shape):
        noise = normal_noise(key, shape)
        jax.debug.callback(lambda values: drawn.append(np.array(values)), noise, ordered=True)
        return noise

    for module in (autoencoder, discriminator):
        monkeypatch.setattr(module, "normal_noise", recorded)
    return drawn


@pytest.mark.parametrize("name", ["gae", "vgae", "arga", "arvga"])
def test_embeddings_losses_and_gradients_match_pytorch_geometric(name, small_graph, draws, monkeypatch):
    torch, geometric = pytest.importorskip("torch"), pytest.importorskip("torch_geometric.nn")
    # Narrow embeddings keep the logits small, where their log(σ + 10⁻¹⁵) is still accurate.
    key, model, n = jax.random.key(0), getattr(models, name)(width=4), small_graph.num_nodes
    split, objective = split_links(key, small_graph), LinkObjective(model, fresh_negatives=False)

    @jax.jit
    def epoch(data):
        state = objective.init(key, data)
        params = state.variables["params"]
        (loss, after), grads = jax.value_and_grad(loss_at, has_aux=True)(params, objective, key, state, data)
        negatives = data.negatives(state.extra.negatives_key).pairs.entries()
        before, after = state._replace(extra=state.extra.discriminator), after.extra.discriminator
        embeddings = model.apply(state.variables, data.graph, method="encode")
        return before, after, negatives, embeddings, loss, grads, objective.validate(state.variables, data)

    state, after, drawn, embeddings, loss, grads, val_loss = jax.tree.map(np.array, epoch(link_data(split)))
    negatives = np.stack([drawn.rows, drawn.columns], 1)[drawn.values > 0]
    jax.effects_barrier()
    assert len(draws) == model.variational + 5 * model.adversarial
    assert len({noise.tobytes() for noise in draws}) == len(draws)

    def pairs(array):
        return torch.tensor(array.T).long()

    kernels = [layer["kernel"] for layer in state.variables["params"]["encoder"].values()]

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList(geometric.GCNConv(*kernel.shape) for kernel in kernels)

        def forward(self):
            edges = pairs(np.transpose(split.train_graph.adjacency.nonzero()))
            hidden = self.layers[0](torch.tensor(small_graph.features.toarray()), edges).relu()
            outputs = self.layers[1](hidden, edges)
            return outputs.chunk(2, dim=1) if model.variational else outputs

    encoder, critic = Encoder(), torch.nn.Sequential()
    kind = {"gae": geometric.GAE, "vgae": geometric.VGAE, "arga": geometric.ARGA, "arvga": geometric.ARGVA}
    theirs = kind[name](encoder, *[critic] * model.adversarial)
    for layer, kernel in zip(encoder.layers, kernels, strict=True):
        layer.lin.weight.data = torch.tensor(kernel.T)

    mean = theirs.eval().encode()
    assert_allclose(embeddings, mean.detach(), atol=1e-5)
    expected = theirs.recon_loss(mean, pairs(split.val_edges), pairs(split.val_negatives))
    assert val_loss == pytest.approx(expected.item(), rel=1e-4)

    # The discriminator's draws have a column per node.
    noise = iter([torch.tensor(d if d.shape[1] == 4 else d.T) for d in draws])
    monkeypatch.setattr(torch, "randn_like", lambda _: next(noise))
    z = theirs.train().encode()
    expected = theirs.recon_loss(z, pairs(split.train_graph.edges), pairs(negatives))
    if model.variational:
        expected = expected + theirs.kl_loss() / n
    if model.adversarial:
        for index in range(3):
            kernel = state.extra.variables["params"][f"kernel_{index}"]
            linear = torch.nn.Linear(*kernel.T.shape)
            linear.weight.data, linear.bias.data = torch.tensor(kernel), torch.zeros(len(kernel))
            critic.extend([torch.nn.ReLU()] * (index > 0) + [linear])
        optimizer = torch.optim.Adam(critic.parameters(), discriminator.LEARNING_RATE)
        for _ in range(5):
            optimizer.zero_grad()
            theirs.discriminator_loss(z).backward()
            optimizer.step()
        assert_allclose(after.variables["params"]["kernel_2"], linear.weight.detach(), atol=2e-5)
        expected = expected + theirs.reg_loss(z)
    expected.backward()

    assert loss == pytest.approx(expected.item(), rel=1e-4)
    for layer, ours in zip(encoder.layers, grads["encoder"].values(), strict=True):
        assert_allclose(ours["kernel"], layer.lin.weight.grad.T, atol=1e-4)
        assert_allclose(ours["bias"], layer.bias.grad, atol=1e-4)


def test_the_encoders_gradient_depends_on_the_discriminator(small_graph):
    key, objective = jax.random.key(0), LinkObjective(models.arga(width=8))

    @jax.jit
    def gradient(data, scale):
        state = objective.init(key, data)
        critic = state.extra.discriminator
        critic = critic._replace(variables=jax.tree.map(lambda weights: weights * scale, critic.variables))
        state = state._replace(extra=state.extra._replace(discriminator=critic))
        grads, _ = jax.grad(loss_at, has_aux=True)(state.variables["params"], objective, key, state, data)
        return grads["encoder"]["layer_0"]["kernel"]

    data = link_data(split_links(key, small_graph))
    blind, seeing = gradient(data, 0.0), gradient(data, 1.0)
    assert np.linalg.norm(seeing - blind) > 0.1 * np.linalg.norm(blind)


def test_saturated_pairs_keep_their_gradient_and_masked_ones_have_none():
    logits, marked = np.float32([-200, 200, 7]), np.array([True, True, False])
    loss, (to_positive, to_negative) = jax.jit(jax.value_and_grad(link_loss, (0, 2)))(
        logits, marked, logits, marked
    )
    assert loss == 200
    assert (to_positive.tolist(), to_negative.tolist()) == ([-0.5, 0, 0], [0, 0.5, 0])
