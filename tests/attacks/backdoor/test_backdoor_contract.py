"""What every entry of the table of backdoors promises."""

import dataclasses
import inspect

import jax
import jax.numpy as jnp
import networkx
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.stats

from jgraphatk import models
from jgraphatk.attacks.backdoor import make_attacker
from jgraphatk.errors import InputError
from jgraphatk.graph import check_injection, inject, poison_links, split_links, to_jraph, usage
from jgraphatk.graph.pairs import is_among
from jgraphatk.settings import BackdoorConfig
from jgraphatk.settings.backdoor import BACKDOORS
from jgraphatk.training import fit_links

KEY, OTHER_KEY = jax.random.key(2), jax.random.key(3)
NAMES = [name for name in BACKDOORS if name not in ("none", "worst")]  # `worst` returns one of these.
OF_TWO_NODES = {"link_backdoor", "erb", "gta", "twins"}

every_backdoor = pytest.mark.parametrize("name", NAMES)


def plant(name, attacker, key=KEY, **settings):
    return BackdoorConfig(attack=name, **settings).bind("attack")(key, attacker)


def checked_trigger(backdoor, attacker, pairs):
    graph = attacker.graph
    check_injection(graph, backdoor.poison, backdoor.budget(graph, attacker.num_pairs))
    trigger = backdoor.trigger(KEY, graph, pairs)
    check_injection(graph, trigger, backdoor.budget(graph, len(pairs)))
    return trigger


def content(graph, injection):
    return inject(graph, injection).digest, injection.planted_pairs().tolist()


@pytest.fixture(scope="module")
def planted(link_attacker):
    return {name: plant(name, link_attacker) for name in NAMES}


@pytest.fixture(scope="module")
def new_pairs(link_split):
    return link_split.test_negatives[:10]


@pytest.mark.parametrize("name", [*NAMES, "worst"])
def test_the_defaults_are_those_of_the_table(name):
    parameters = inspect.signature(BACKDOORS[name].load()).parameters.values()
    assert {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY} == BACKDOORS[name].defaults


@every_backdoor
def test_the_poison_flips_the_agreed_number_of_non_edges(name, planted, link_attacker):
    flipped = planted[name].poison.planted_pairs()
    assert len(flipped) == link_attacker.num_pairs == 10
    assert is_among(flipped, link_attacker.candidates).all()
    assert min(usage(planted[name].poison).values()) > 0


@every_backdoor
def test_a_trigger_is_within_budget_flips_nothing_and_joins_its_pairs(
    name, planted, link_attacker, new_pairs
):
    graph, trigger = link_attacker.graph, checked_trigger(planted[name], link_attacker, new_pairs)
    edges = trigger.used_edges()
    assert not len(trigger.planted_pairs())
    assert set(edges[edges < graph.num_nodes]) == set(new_pairs.ravel())
    _, part = sp.csgraph.connected_components(inject(graph.replace(edges=edges[:0]), trigger).adjacency)
    np.testing.assert_array_equal(*part[new_pairs].T)


@every_backdoor
def test_pairs_may_share_an_end_and_the_graph_may_have_grown(name, planted, link_attacker):
    backdoor, pairs = planted[name], np.stack([np.zeros(10, np.int32), np.arange(1, 11, dtype=np.int32)], 1)
    poisoned = inject(link_attacker.graph, backdoor.poison)
    trigger = backdoor.trigger(KEY, poisoned, pairs)
    check_injection(poisoned, trigger, backdoor.budget(poisoned, len(pairs)))
    assert set(range(11)) <= set(trigger.used_edges().ravel())


@every_backdoor
def test_the_key_alone_decides_the_result(name, planted, link_attacker, new_pairs):
    graph, first, again = link_attacker.graph, planted[name], plant(name, link_attacker)
    assert content(graph, again.poison) == content(graph, first.poison)
    assert content(graph, again.trigger(KEY, graph, new_pairs)) == content(
        graph, first.trigger(KEY, graph, new_pairs)
    )
    assert content(graph, plant(name, link_attacker, OTHER_KEY).poison) != content(graph, first.poison)


@every_backdoor
def test_trigger_only_poisons_nothing_and_still_triggers(name, link_attacker, new_pairs):
    attacker = dataclasses.replace(link_attacker, num_pairs=0)
    backdoor = plant(name, attacker)
    assert not any(usage(backdoor.poison).values())
    assert min(usage(checked_trigger(backdoor, attacker, new_pairs)).values()) > 0


@every_backdoor
@pytest.mark.parametrize("shift", [0, 10], ids=["signed", "positive"])
def test_dense_real_features_stay_within_their_range(name, shift, link_attacker, new_pairs):
    dense = shift + np.random.default_rng(0).standard_normal(link_attacker.graph.features.shape, np.float32)
    attacker = dataclasses.replace(
        link_attacker, graph=link_attacker.graph.replace(features=sp.csr_array(dense))
    )
    trigger = checked_trigger(plant(name, attacker), attacker, new_pairs)
    assert trigger.sparse_features().nnz


@every_backdoor
def test_a_bipartite_graph_stays_bipartite_or_is_refused(name, small_graph, link_attacker):
    sides = np.arange(small_graph.num_nodes) % 2 == 1
    across = small_graph.edges[np.not_equal(*sides[small_graph.edges].T)]
    split = split_links(KEY, small_graph.replace(edges=across, sides=sides))
    attacker = dataclasses.replace(link_attacker, graph=split.train_graph, candidates=split.train_negatives)
    if name not in OF_TWO_NODES:
        with pytest.raises(InputError, match="bipartite"):
            plant(name, attacker)
        return
    backdoor = plant(name, attacker, **({} if name in ("erb", "twins") else {"rounds": 0}))
    trigger = checked_trigger(backdoor, attacker, split.test_negatives[:10])
    assert len(trigger.used_edges())
    assert networkx.is_bipartite(networkx.Graph(inject(attacker.graph, trigger).edges.tolist()))


@pytest.mark.parametrize(
    ("name", "poisoned", "settings"),
    [("link_backdoor", True, {}), ("gta", True, {}), ("adaptive", False, {"signature_pool": 1.0})],
)
def test_an_optimised_attack_beats_its_own_start(name, poisoned, settings, link_attacker, link_split):
    """On pairs that it never saw, against a victim that it did not train.

    The adaptive poison teaches a random signature about as well, so its gradients show on a clean victim;
    and the rare columns of so small a graph leave them little to choose from.
    """
    graph, schedule = link_attacker.graph, link_attacker.schedule

    def logits(backdoor):
        split = poison_links(link_split, backdoor.poison) if poisoned else link_split
        victim = fit_links(OTHER_KEY, models.gae(), split, schedule)
        batches = link_split.calibration_negatives[:300].reshape(-1, 10, 2)
        return np.ravel([victim.score(inject(graph, backdoor.trigger(KEY, graph, b)), b) for b in batches])

    optimised, start = (logits(plant(name, link_attacker, rounds=r, **settings)) for r in (None, 0))
    assert scipy.stats.ttest_rel(optimised, start, alternative="greater").pvalue < 0.01


@every_backdoor
def test_it_lowers_for_accelerators(name, link_split, link_attacker):
    attack = jax.jit(lambda split: plant(name, make_attacker(KEY, split, 0.022, link_attacker.schedule)))
    lowered = attack.trace(link_split.on_device()).lower(lowering_platforms=("cuda", "tpu"))
    assert lowered.out_info.poison.flipped_pairs.shape == (10, 2)


@pytest.mark.parametrize("name", ["homophily", "erb"])
def test_mapped_over_keys_and_compiled_it_gives_the_same_backdoors(
    name, link_split, link_attacker, new_pairs
):
    schedule = link_attacker.schedule

    def attack(key, split):
        return plant(name, make_attacker(key, split, 0.022, schedule), key)

    def trigger(backdoor, graph):
        return backdoor.trigger(KEY, graph, new_pairs)

    split, keys = link_split.on_device(), jnp.stack([OTHER_KEY, KEY])
    backdoors = jax.jit(jax.vmap(attack, (0, None)))(keys, split)
    triggers = jax.jit(jax.vmap(trigger, (0, None)))(backdoors, split.train_graph)
    plain = attack(KEY, link_split)
    expected = plain.poison, trigger(plain, link_split.train_graph)
    agreement = jax.tree.map(
        lambda both, one: np.isclose(both[1], one, atol=0.01).mean(), (backdoors.poison, triggers), expected
    )
    assert min(jax.tree.leaves(agreement)) == 1


@every_backdoor
def test_a_graph_may_come_in_any_form(name, planted, link_attacker, new_pairs):
    graph, backdoor = link_attacker.graph, planted[name]
    expected, from_tuple = (backdoor.trigger(KEY, form, new_pairs) for form in (graph, to_jraph(graph)))
    assert content(graph, from_tuple) == content(graph, expected)


@every_backdoor
@pytest.mark.parametrize(
    "pairs",
    [[(0, 200)], [(-1, 3)], [(4, 4)], np.eye(2, dtype=bool), [(0.0, 1.0)], [0, 1], [(0, 1, 2)]],
    ids=str,
)
def test_a_trigger_refuses_what_is_no_pair_of_nodes(name, pairs, planted, link_attacker):
    with pytest.raises(InputError, match=r"pair|node|integers"):
        planted[name].trigger(KEY, link_attacker.graph, np.asarray(pairs))


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("homophily", "selection", "confidense"),
        ("homophily", "candidates", "every"),
        ("homophily", "bridge_features", None),
        ("homophily", "p_floor", 30),
        ("single_node", "trigger_features", 0),
        ("link_backdoor", "access", "whitebox"),
        ("erb", "edge_probability", 80),
        ("gta", "rounds", -1),
        ("twins", "trigger_features", 0),
        ("worst", "access", "transfer"),
        ("adaptive", "bridges_per_pair", 1.5),
        ("adaptive", "detector_weight", float("nan")),
    ],
)
def test_a_setting_that_cannot_be_is_refused_by_name(name, setting, value, link_attacker):
    with pytest.raises(InputError, match=f"`{setting}"):
        BACKDOORS[name].load()(KEY, link_attacker, **{setting: value})


@pytest.mark.parametrize("rate", [-0.01, 2, float("nan")])
def test_a_poison_rate_is_a_share(rate, link_split):
    with pytest.raises(InputError, match="`poison_rate"):
        make_attacker(KEY, link_split, rate)


@pytest.mark.parametrize(("name", "steps"), [("link_backdoor", 4), ("gta", 80), ("adaptive", 3)])
def test_an_attack_that_iterates_traces_a_falling_loss(name, steps, planted):
    losses = planted[name].poison.losses
    assert losses.shape == (steps,)
    assert losses[-1] < losses[0]
