import pytest


def test_the_tuned_peer_computes_what_pytorch_geometric_does(small_graph):
    pytest.importorskip("torch_geometric")
    import torch

    from experiments.speed.peers.device import DEVICE
    from experiments.speed.peers.graph import HostGraph
    from experiments.speed.peers.node_backdoor import Generator, Stock, Tuned

    torch.manual_seed(0)
    graph = HostGraph(small_graph.edges.astype("int64"), small_graph.features, small_graph.labels)
    generator, stock, tuned = (part.to(DEVICE) for part in (Generator(96), Stock(graph), Tuned(graph)))
    tuned.load_state_dict(stock.state_dict())
    hosts = torch.arange(5, 30, device=DEVICE)
    for expected, found in zip(stock(generator, hosts, False), tuned(generator, hosts, False), strict=True):
        torch.testing.assert_close(found, expected[:200], atol=1e-5, rtol=1e-4)
