"""Every name of docs/api.md that is not marked as the host's runs under `jit` and under `vmap` over keys."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from jgraphatk import data, defenses, models, sparse, training
from jgraphatk import graph as jg
from jgraphatk.attacks import backdoor, injection
from jgraphatk.certificates import BiSmoothing, SparseSmoothing
from jgraphatk.models.custom import own_network
from jgraphatk.settings import Schedule
from tests.api_page import NAMES

N, D, CLASSES = 120, 48, 3
GRAPH = data.synthetic(nodes=N, mean_degree=6.0, features=D, classes=CLASSES, words_per_node=8)
KEYS, SHORT = jax.random.split(jax.random.key(0)), Schedule(4, 2, 0.01)
BUDGET = jg.injection_budget(GRAPH, 3)


class Given(NamedTuple):
    """What a case is given besides its key."""

    graph: Any
    labels: Any
    nodes: jg.NodeSplit
    links: jg.LinkSplit
    classifier: training.Classifier
    predictor: training.LinkPredictor


@functools.cache
def on_host():
    nodes, links = jg.split_nodes(KEYS[0], GRAPH), jg.split_links(KEYS[0], GRAPH)
    classifier = training.fit_nodes(KEYS[0], models.gcn(CLASSES), GRAPH, nodes, SHORT)
    return Given(
        GRAPH, GRAPH.labels, nodes, links, classifier, training.fit_links(KEYS[0], models.gae(), links, SHORT)
    )


def on_device():
    return on_host()._replace(graph=jg.to_arrays(GRAPH), links=on_host().links.on_device())


def in_jraph():
    links = on_host().links
    return on_host()._replace(
        graph=jg.to_jraph(GRAPH), links=links.replace(train_graph=jg.to_jraph(links.train_graph))
    )


def fakes(key):
    edges = jnp.stack([jax.random.permutation(key, N)[:4], jnp.array([N, N, N + 1, N + 1])], 1)
    features = jnp.float32(jax.random.bernoulli(key, 0.2, (2, D)))
    return jg.Injection(features, edges, jnp.ones(4), jnp.array([0, 1]), edges[:, 0].reshape(2, 2))


def shown(graph):
    return graph.adjacency.row_sums(), graph.features.row_sums()


def graphs(key, given):
    fake = fakes(key)
    poisoned, nodes = jg.poison_nodes(jg.to_arrays(given.graph), given.nodes, fake)
    links = jg.poison_links(given.links.on_device(), fake)
    grown = (
        jg.to_arrays(jg.inject(given.graph, fake)),
        jg.attach_edges(jg.for_scoring(given.graph), fake.features, fake.edges, fake.weights),
        jg.attach_mask(given.graph, fake.features, jax.random.uniform(key, (2, N))),
    )
    return [shown(graph) for graph in (poisoned, links.train_graph, *grown)], nodes.train, links.flipped_pairs


def network(make):
    return lambda key, given: make(CLASSES).init_with_output(key, given.graph, False)[0]


def own(outputs):
    def init(key, graph):
        return jax.random.normal(key, (D, outputs))

    return own_network((init, lambda kernel, graph: graph.adjacency @ (graph.features @ kernel)), outputs)


def autoencoder(model):
    def case(key, given):
        return model.init_with_output(key, given.graph, sparse.EdgeList.of_pairs(given.links.val_edges, N))[0]

    return case


def fit_nodes(key, given):
    return training.fit_nodes(
        key, models.gcn(CLASSES), given.graph, given.nodes, SHORT, labels=given.labels
    ).losses


def trainers(key, given):
    trainer = training.Trainer(training.NodeObjective(models.Sgc(CLASSES)), optax.sgd(0.1))
    batch = training.node_data(given.graph, given.nodes, given.labels)
    links = training.Trainer(training.LinkObjective(models.gae(width=8)), optax.sgd(0.1))
    fitted = training.fit(key, links, training.link_data(given.links), SHORT)
    return trainer.step(key, trainer.init(key, batch), batch), fitted.losses


def defended(defense):
    def case(key, given):
        is_linking = defense.score_links is not None
        model = given.predictor if is_linking else given.classifier
        attacked = jg.inject(jg.to_arrays(given.graph), fakes(key))
        # The degrees show what the purifier left of the training graph.
        pipeline = defenses.fit_pipeline(
            key, lambda _, seen: model.replace(epochs=seen.adjacency.row_sums()), attacked, defense
        )
        return pipeline.members.epochs, pipeline.score(
            attacked, given.links.val_edges
        ) if is_linking else pipeline(attacked)

    return case


class Fade(defenses.Purifier):
    def purify(self, key, graph):
        return defenses.reweighted(graph, jax.random.uniform(key))


def hgb_steps(key, given):
    graph = given.links.train_graph
    pairs = backdoor.least_likely_pairs(given.predictor, graph, 4)
    return shown(jg.inject(jg.to_arrays(graph), backdoor.homophily_bridges(key, graph, pairs))), pairs


def sampled(noise):
    return lambda key, given: shown(noise.sample(key, given.graph))


def operators(key, given):
    adjacency, vectors = jg.to_arrays(given.graph).adjacency, jax.random.normal(key, (N, 4))
    weighted = adjacency.with_values(adjacency.pair_scores(vectors, vectors) * adjacency.entries().values)
    return weighted.T @ vectors, sparse.top_pairs(vectors, 5, adjacency)


# Each gives under the transformations what it gives in a plain call. A key lists the names that it runs.
EXACT = {
    "Injection inject poison_nodes poison_links to_arrays for_scoring attach_edges attach_mask": graphs,
    **{
        name: network(getattr(models, name))
        for name in ("gcn", "sage", "gat", "mlp", "Sgc", "Appnp", "RobustGcn", "Rgat", "GnnGuard")
    },
    **{name: network(getattr(models, name)) for name in ("GprGnn", "SoftMedian", "Bounded")},
    "hide_nodes": lambda key, given: shown(jg.hide_nodes(given.graph, jax.random.permutation(key, N)[:9])),
    **{noise.__name__: sampled(noise(0.5, 0.1)) for noise in (BiSmoothing, SparseSmoothing)},
    "custom.own_network": network(own),
    "gae gcn_encoder DotDecoder": autoencoder(models.gae(models.gcn_encoder, models.DotDecoder())),
    "vgae MlpDecoder": autoencoder(models.vgae(decoder=models.MlpDecoder())),
    "arga sage_encoder": autoencoder(models.arga(models.sage_encoder)),
    "arvga gat_encoder": autoencoder(models.arvga(models.gat_encoder)),
    "fit_nodes": fit_nodes,
    "fit_links": lambda key, given: training.fit_links(key, models.arvga(), given.links, SHORT).losses,
    "Trainer NodeObjective node_data LinkObjective link_data fit": trainers,
    **{
        name: defended(getattr(defenses, name)()) for name in ("purify", "noise", "jaccard", "rdlf", "robust")
    },
    "chain prune screen": defended(defenses.chain(defenses.prune(), defenses.screen())),
    "Defense Purifier reweighted fit_pipeline Pipeline": defended(defenses.Defense(Fade(), Fade(), 2)),
    "suspicion": lambda key, given: defenses.suspicion(jg.inject(jg.to_arrays(given.graph), fakes(key))),
    "fit_proxy": lambda key, given: backdoor.fit_proxy(key, given.links.train_graph, SHORT).losses,
    "least_likely_pairs homophily_bridges": hgb_steps,
    "Operator top_pairs": operators,
}


def injecting(attack, **settings):
    def case(key, given):
        problem = injection.make_problem(
            given.classifier, given.graph, given.nodes, BUDGET, labels=given.labels
        )
        return attack(key, problem, **settings)

    return case, lambda result: jg.check_injection(GRAPH, result, BUDGET) or [result]


def planting(attack, **settings):
    def case(key, given):
        planted = attack(key, backdoor.make_attacker(key, given.links, 0.02, SHORT), **settings)
        return planted, planted.trigger(key, given.links.train_graph, given.links.test_negatives[:4])

    def check(result):
        (planted, trigger), graph = result, on_host().links.train_graph
        jg.check_injection(graph, planted.poison, planted.budget(graph, round(0.02 * len(graph.edges))))
        jg.check_injection(graph, trigger, planted.budget(graph, 4))
        return planted.poison, trigger

    return case, check


# An attack makes discrete choices that rounding can tip, so its results face the independent checker.
ATTACKS = {
    "make_problem random_injection": injecting(injection.random_injection),
    **{name: injecting(getattr(injection, name)) for name in ("afgsm", "lpgia")},
    **{
        name: injecting(getattr(injection, name), attack_steps=4)
        for name in ("imgia", "imgia_e1", "imgia_e2", "greedy", "gnia", "nipa", "tdgia", "gafnc", "pgd")
    },
    "imgia_sampled": injecting(injection.imgia_sampled, attack_steps=4),
    "make_attacker Backdoor homophily_backdoor": planting(backdoor.homophily_backdoor),
    **{
        name: planting(getattr(backdoor, name))
        for name in ("single_node_backdoor", "erdos_renyi_backdoor", "twins_backdoor")
    },
    **{
        name: planting(getattr(backdoor, name), rounds=2)
        for name in ("gradient_link_backdoor", "graph_trojaning_attack", "adaptive_backdoor")
    },
}


def batched(case):
    """Both keys' results from one program, which is passed the device's values."""
    batch = jax.device_get(jax.jit(jax.vmap(case, (0, None)))(KEYS, on_device()))
    return [jax.tree.map(lambda part: part[index], batch) for index in range(2)]  # noqa: B023


def differ(first, second):
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return any(not np.array_equal(*pair, equal_nan=True) for pair in pairs)


def test_every_name_is_run_here_or_marked_as_the_hosts():
    # The tests of these two tasks and of adversarial training transform their own.
    flips = "prbcd grbcd lrbcd nettack dice random_flips make_link_problem Retraining adversarial"
    node_backdoors = "sba gta ugba dpgba prune_ld od rigbd"
    assert set(" ".join([*EXACT, *ATTACKS, flips, node_backdoors]).split()) == {
        name.name for name in NAMES if not name.on_host
    }


@pytest.mark.parametrize("names", EXACT)
def test_a_batch_of_keys_gives_what_a_plain_call_gives(names):
    _, second = batched(EXACT[names])
    plain = EXACT[names](KEYS[1], on_host())
    for found, expected in zip(jax.tree.leaves(second), jax.tree.leaves(plain), strict=True):
        assert_allclose(found, expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("names", ATTACKS)
def test_a_batch_of_keys_gives_different_attacks_within_the_budget(names):
    case, check = ATTACKS[names]
    first, second = map(check, batched(case))
    assert differ(first, second)
    assert all(len(part.used_edges()) for part in (*first, *second))


@pytest.mark.parametrize("names", EXACT | ATTACKS)
def test_it_traces_with_a_graph_closed_over_and_with_a_graphs_tuple_passed(names):
    case, host = EXACT.get(names) or ATTACKS[names][0], on_host()
    closed = jax.eval_shape(lambda key: case(key, host), KEYS[0])
    passed = jax.eval_shape(case, KEYS[0], in_jraph())
    assert jax.tree.leaves(closed) and jax.tree.leaves(passed)
