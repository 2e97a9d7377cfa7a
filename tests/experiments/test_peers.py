"""The PyTorch peers do the work that they are timed on."""

import jax
import numpy as np
import pytest

from experiments.speed.peers.graph import read_graph, with_bridges
from jgraphatk import data, models
from jgraphatk.graph import to_arrays

torch = pytest.importorskip("torch")
pytest.importorskip("torch_geometric")

from experiments.speed.peers.device import DEVICE, on_device  # noqa: E402
from experiments.speed.peers.link_losses import LINK_LOSSES, LinkSets  # noqa: E402
from experiments.speed.peers.networks import Stock, Tuned  # noqa: E402
from experiments.speed.peers.pipeline import trial  # noqa: E402
from experiments.speed.peers.products import SignedPairs  # noqa: E402
from experiments.speed.peers.training import LinkTrainer, NodeTrainer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support", "ignore:Sparse invariant checks")

torch.set_flush_denormal(False)  # The peers switch it on for their whole process, which other tests share.


@pytest.fixture(scope="module")
def graph(small_graph, tmp_path_factory):
    data.save_graph(path := tmp_path_factory.mktemp("peers") / "graph.npz", small_graph)
    return read_graph(str(path))


@pytest.fixture
def tuned():
    torch.manual_seed(0)
    network = Tuned("gcn", 96, 16, 4)
    for bias in network.biases:
        torch.nn.init.normal_(bias, std=0.1)
    return network.to(DEVICE)


@pytest.fixture(scope="module")
def sets(graph):
    rng = np.random.default_rng(0)
    val, train = np.split(rng.permutation(graph.edges), [60])
    return LinkSets(train, val, np.stack([np.arange(60), 199 - np.arange(60)], 1))


def on_host(tensor):
    return tensor.detach().cpu().numpy()


def assert_close(actual, expected):
    np.testing.assert_allclose(on_host(actual), expected, rtol=1e-4, atol=1e-4)


def test_the_tuned_and_the_stock_peer_compute_our_gcn_and_its_gradient(small_graph, graph, tuned):
    stock = Stock("gcn", 96, 16, 4).to(DEVICE)
    params = {}
    for index, layer in enumerate((stock.first, stock.second)):
        kernel, bias = tuned.kernels[index].data, tuned.biases[index].data
        layer.lin.weight.data, layer.bias.data = kernel.T, bias
        params[f"layer_{index}"] = {"kernel": on_host(kernel), "bias": on_host(bias)}
    arrays = to_arrays(small_graph)
    ours, pull_back = jax.vjp(
        lambda params: models.gcn(4, hidden=16).apply({"params": params}, arrays), params
    )
    our_grad = np.asarray(pull_back(2 * ours)[0]["layer_0"]["kernel"])
    for network, kernel, grad in (
        (tuned, tuned.kernels[0], our_grad),
        (stock, stock.first.lin.weight, our_grad.T),
    ):
        outputs = network(*network.prepare(graph))
        assert_close(outputs, ours)
        assert_close(*torch.autograd.grad(outputs.square().sum(), kernel), grad)


def test_dropout_spares_validation_and_drops_half_of_the_hidden_values(graph):
    network = Tuned("gcn", 96, 16, 16).to(DEVICE)
    network.kernels[1].data = torch.eye(16, device=DEVICE)
    inputs = network.prepare(graph._replace(edges=graph.edges[:0]))  # The outputs are then the hidden values.
    dropped, plain = map(on_host, network.with_and_without_dropout(*inputs))
    assert_close(network(*inputs), plain)
    factors = dropped[plain > 0] / plain[plain > 0]
    assert set(factors.round(3)) == {0, 2}
    assert factors.mean() == pytest.approx(1, abs=0.15)


def test_bridges_around_the_clean_matrix_equal_a_new_layout(graph, tuned):
    pairs = np.array([[0, 5], [5, 9], [30, 199]])
    rows = np.random.default_rng(0).random((3, 96), np.float32)
    with torch.no_grad():
        expected = tuned(*tuned.prepare(with_bridges(graph, pairs, rows)))[:200]
        assert_close(tuned.bridged(graph, tuned.prepare(graph))(pairs, on_device(rows)), on_host(expected))


def test_pair_scores_and_their_gradient_follow_the_rotation():
    edges, non_edges = np.array([[0, 1], [1, 3]]), np.array([[0, 2], [2, 4]])
    rotated = np.array([[0, 1], [0, 4], [1, 3], [2, 1]])  # By 2 of 5 nodes, and in the order of their rows.
    embeddings, weights = torch.randn(5, 8, device=DEVICE, requires_grad=True), torch.randn(4, device=DEVICE)
    pairs = SignedPairs(edges, non_edges, 5)
    actual, expected = pairs.scores(embeddings, 2), (embeddings @ embeddings.T)[*rotated.T]
    assert pairs.signs.tolist() == [1, -1, 1, -1]
    assert_close(actual, on_host(expected))
    actual, expected = (torch.autograd.grad(scores @ weights, embeddings)[0] for scores in (actual, expected))
    assert_close(actual, on_host(expected))


@pytest.mark.parametrize("style", LINK_LOSSES)
def test_every_style_has_the_same_link_loss(sets, style):
    embeddings = np.random.default_rng(0).normal(scale=0.5, size=(200, 8)).astype(np.float32)
    logits, losses = embeddings @ embeddings.T, LINK_LOSSES[style](sets, 200)

    def loss(edges, non_edges):
        return np.logaddexp(0, -logits[*edges.T]).mean() + np.logaddexp(0, non_edges).mean()

    assert_close(
        losses.validation(on_device(embeddings)), loss(sets.val_edges, logits[*sets.val_negatives.T])
    )
    draws = [float(losses.training(on_device(embeddings))) for _ in range(10)]
    assert len(set(draws)) > 5
    assert np.mean(draws) == pytest.approx(loss(sets.positives, logits), rel=0.03)


@pytest.mark.parametrize("model", ["arvga", "gcn"])
def test_a_trainer_stops_early_with_the_weights_of_its_lowest_validation_loss(graph, sets, model):
    torch.manual_seed(0)
    if model == "gcn":
        trainer = NodeTrainer(graph, "tuned", "gcn")
    else:
        trainer = LinkTrainer(graph._replace(edges=sets.positives), sets, "tuned", "gcn", model)
    trainer.fit(max_epochs=1000, patience=3)
    assert 4 < trainer.epochs < 1000
    assert_close(trainer.losses()[1], on_host(trainer.lowest_loss))


@pytest.mark.parametrize("style", ["tuned", "stock"])
def test_the_pipeline_learns_and_its_trigger_works(graph, style):
    record = trial(graph, style, seed=0)
    assert record["auc_clean"] > 0.6
    assert record["asr_backdoored"] > record["asr_no_trigger_backdoored"]
