import numpy as np
import pytest

from jgraphatk.attacks.flip import Retraining, random_flips
from jgraphatk.errors import BudgetError, InputError
from jgraphatk.evaluation import Stages, flip_links_trial, flip_trial
from jgraphatk.graph import Injection
from jgraphatk.graph.pairs import is_among
from jgraphatk.settings import FlipConfig, LinkFlipConfig


@pytest.fixture(scope="module")
def run(small_graph):
    stages = Stages()
    return lambda **settings: flip_trial(small_graph, FlipConfig(max_epochs=80, **settings), 0, stages)


def test_the_row_counts_the_flips_of_the_saved_graph(run, small_graph):
    trial = run(attack="dice")
    record, before, after = trial.record, small_graph.edges, trial.graph.edges
    assert (
        record["flipped_edges"]
        == round(0.05 * len(before))
        == record["added_edges"] + record["deleted_edges"]
    )
    assert record["added_edges"] == (~is_among(after, before)).sum() > 0
    assert record["deleted_edges"] == (~is_among(before, after)).sum() > 0


def test_poisoning_through_the_training_hurts_and_its_control_does_not(run):
    record = run(threat="poisoning", attack_steps=10, unrolled_epochs=10, block_size=2000).record
    assert record["accuracy_attacked"] < record["accuracy_clean"] - 0.05
    assert record["accuracy_random"] == pytest.approx(record["accuracy_clean"], abs=0.04)


def test_a_poisoner_is_given_the_victims_training_or_a_gcns(run):
    given = []

    def spy(key, problem):
        given.append(problem.victim)
        return random_flips(key, problem)

    for access in "transfer", "white_box":
        trial = run(attack=spy, threat="poisoning", access=access, defense="prune")
    transfer, white_box = given
    assert isinstance(transfer, Retraining) and transfer.defense.training is None
    assert white_box.defense.training is not None and trial.record["adapted"] == 1
    assert (white_box.unrolled().schedule.max_epochs, white_box.schedule.max_epochs) == (30, 80)


def test_methods_bring_their_own_threat_and_caps():
    assert FlipConfig(attack="metattack").resolved("threat", "knowledge").items() >= {
        ("threat", "poisoning"),
        ("attacker_labels", "predicted"),
    }
    assert FlipConfig(attack="lrbcd").local_ratio == 0.5 and FlipConfig().local_ratio is None
    with pytest.raises(InputError, match="unrolled_epochs"):
        FlipConfig(unrolled_epochs=5)
    with pytest.raises(InputError, match="flip_links"):
        FlipConfig(model="gae")


def test_chosen_targets_are_scored_on_their_own(run):
    record = run(attack="nettack", num_targets=5, edge_flips=20, degree_test=False).record
    assert record["target_accuracy_attacked"] <= 0.4 < record["target_accuracy_random"]
    assert record["accuracy_attacked"] > 0.8 and record["targets"] == 5


def test_prbcd_lowers_a_link_predictors_auc_and_spares_the_test_pairs(small_graph):
    stages, settings = Stages(), {"max_epochs": 40, "access": "white_box"}
    trial = flip_links_trial(
        small_graph, LinkFlipConfig(attack_steps=10, block_size=5000, **settings), 0, stages
    )
    record, test_pairs = trial.record, np.r_[trial.arrays["test_edges"], trial.arrays["test_negatives"]]
    assert record["auc_attacked"] < record["auc_clean"] - 0.08 < record["auc_random"] - 0.04
    assert not is_among(test_pairs, trial.graph.edges).any()

    def cheat(key, problem):
        return Injection(np.zeros((0, 96)), test_pairs[:0], flipped_edges=problem.pairs[-1:])

    with pytest.raises(BudgetError, match="a test pair"):
        flip_links_trial(small_graph, LinkFlipConfig(attack=cheat, **settings), 0, stages)
