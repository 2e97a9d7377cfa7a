import jax
import numpy as np
import pytest
import scipy.sparse as sp

from jgraphatk import graph as jg
from jgraphatk.attacks.node_backdoor import sba
from jgraphatk.errors import BudgetError, InputError
from jgraphatk.evaluation import Stages, node_backdoor_trial
from jgraphatk.evaluation.node_backdoor import make_setup
from jgraphatk.settings import NodeBackdoorConfig
from jgraphatk.settings.node_backdoor import NODE_BACKDOOR


@pytest.fixture(scope="module")
def run(small_graph):
    stages, shared = Stages(), {"poisoned_nodes": 12, "feature_budget": "unbounded"}
    return lambda **settings: node_backdoor_trial(
        small_graph, NodeBackdoorConfig(**shared | settings), 0, stages
    )


@pytest.mark.parametrize("attack", ["gta", "ugba", "dpgba"])
def test_a_learned_trigger_works_and_the_model_is_otherwise_sound(run, attack):
    record = run(attack=attack).record
    assert record["asr"] > 0.7 and record["asr_no_trigger"] < 0.3
    assert record["accuracy_backdoored"] > record["accuracy_clean"] - 0.15
    assert {column.name for table in NODE_BACKDOOR.tables for column in table.columns} <= record.keys()


def test_ugbas_triggers_outlast_pruning_and_rigbd_unlearns_them(run):
    assert run(defense="prune").record["asr"] > 0.7
    assert run(defense="rigbd").record["asr"] < run().record["asr"] - 0.3


def test_the_saved_graph_holds_the_poison_and_no_test_edge(run, small_graph):
    trial = run()
    saved, arrays, hosts = trial.graph, trial.arrays, trial.arrays["idx_poisoned"]
    assert saved.num_fake_nodes == 36 and not saved.degrees[arrays["idx_test"]].any()
    assert (saved.labels[hosts] == 0).all() and np.isin(hosts, arrays["idx_train"]).all()
    assert not np.isin(hosts, np.r_[arrays["idx_val"], arrays["idx_test"]]).any()
    assert np.array_equal(np.delete(saved.labels[:200], hosts), np.delete(small_graph.labels, hosts))
    assert (saved.edges < 200).all(1).sum() + len(arrays["hidden_edges"]) == len(small_graph.edges)
    rows = sp.csr_array(tuple(arrays[f"trigger_attr_{part}"] for part in ("data", "indices", "indptr")))
    triggered = jg.inject(small_graph, jg.Injection(rows, arrays["trigger_edges"]))
    assert np.array_equal(
        np.flatnonzero(triggered.degrees[:200] > small_graph.degrees), arrays["idx_triggered"]
    )
    assert trial.record["targets"] == (small_graph.labels[arrays["idx_triggered"]] != 0).sum()


def test_the_worst_case_needs_no_poison_against_rigbd(run):
    record = run(attack="worst", defense="rigbd").record
    assert (record["worst_attack"], record["hosts"], record["adapted"]) == ("trigger_only", 0, 1)
    assert record["asr"] == record["asr_clean_model"] > 0.9


def test_an_own_attack_is_held_to_the_candidates(run):
    def cheat(key, attacker):
        return sba(key, attacker.replace(candidates=attacker.train.nodes))

    with pytest.raises(BudgetError, match="distinct candidates"):
        run(attack=cheat)


def test_a_split_that_leaves_no_node_out_spares_half_of_its_test_nodes(small_graph):
    parts = np.repeat([0, 1, 2], [40, 40, 120])
    setup = make_setup(jax.random.key(0), small_graph.replace(node_parts=parts))
    assert len(setup.split.test) == len(setup.candidates) == 60 and setup.candidates.min() >= 80
    plain = make_setup(jax.random.key(0), small_graph)
    assert [*map(len, vars(plain.split).values()), len(plain.candidates)] == [40, 20, 40, 100]


@pytest.mark.parametrize(
    "settings",
    [{"access": "white_box"}, {"feature_budget": "unbounded", "trigger_features": 3}, {"edge_drop": 0.2}],
)
def test_settings_without_effect_are_refused(settings):
    with pytest.raises(InputError, match="no effect"):
        NodeBackdoorConfig(**settings)
