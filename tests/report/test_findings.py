import pytest

from jgraphatk.report.findings import ONE_SEED, finding
from jgraphatk.report.study import make_study
from jgraphatk.report.tables import tables
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.sweeps import read_results

NOISY = [0.1, 0.9, 0.5]


def findings(folder):
    study = make_study(read_results(folder))
    return [finding(study, setup) for setup in study.setups]


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ({}, "false links, even in a clean model. Poisoning strengthens it."),
        ({"asr_clean_model": 0.4}, "false links. Poisoning strengthens it."),
        ({"asr_at_fpr5": NOISY}, "Poisoning shows no clear gain at 5% false positives."),
        ({"asr_at_fpr5": NOISY, "asr_clean_model": [0.95, 0.8, 0.85]}, "Poisoning shows no clear gain."),
        ({"asr_at_fpr5": 0.2}, "Poisoning weakens it at 5% false positives."),
        ({"asr_at_fpr5": 0.3, "asr_clean_model": 0.95}, "a clean model was fooled at least as often"),
        ({"asr": NOISY, "asr_at_fpr5": NOISY}, "do not show that the trigger creates false links"),
        ({"asr": 1.0, "asr_no_trigger": 1.0}, "The trigger creates false links"),
        ({"asr": 0.1, "asr_at_fpr5": 0.01}, "backfires"),
        ({"poisoned_pairs": 0}, "nothing was poisoned"),
    ],
)
def test_a_backdoors_headline_follows_its_controls(add, tmp_path, figures, words):
    add(tmp_path, BackdoorConfig(), **figures)
    assert words in findings(tmp_path)[0].headline


@pytest.mark.parametrize(
    ("figures", "headline"),
    [
        ({}, "The attack lowers accuracy, more than random fake nodes do."),
        ({"accuracy_random": NOISY}, "The attack lowers accuracy, but not clearly more than random"),
        ({"accuracy_random": 0.5}, "The attack lowers accuracy, but less than random"),
        ({"accuracy_attacked": NOISY}, "These seeds do not show that the attack lowers accuracy."),
        ({"accuracy_attacked": 0.9}, "The attack backfires: it raises accuracy."),
    ],
)
def test_an_injections_headline_follows_its_controls(add, tmp_path, figures, headline):
    add(tmp_path, InjectConfig(), **figures)
    assert findings(tmp_path)[0].headline.startswith(headline)


def test_a_targeted_attack_is_judged_by_its_targets(add, tmp_path):
    rates = {"target_success": 0.6, "target_success_clean": 0.1, "target_success_random": 0.12}
    add(tmp_path, InjectConfig(target_class=2), accuracy_attacked=0.8, **rates)
    (found,) = findings(tmp_path)
    assert found.headline.startswith("The attack moves targets into the chosen class, more than")
    assert "Targeted success went from 10.0% on the clean graph to 60.0%" in dict(found.facts)["Effect"]


def test_the_target_class_goes_by_its_name(add, tmp_path):
    rates = {"target_success": 0.6, "target_success_clean": 0.1, "target_success_random": 0.12}
    add(tmp_path, InjectConfig(target_class=1), target_class_name="law", **rates)
    add(tmp_path, InjectConfig())
    assert "class law (target_class=1)" in dict(findings(tmp_path)[1].facts)["Attacker"]
    targets = tables(make_study(read_results(tmp_path)))[0]
    assert [row[:4] for row in targets.rows] == [["1", "3", "0", "law"]]


def test_a_model_that_accepts_nearly_everything_is_pointed_out(add, tmp_path):
    add(tmp_path, BackdoorConfig(), asr_no_trigger=[0.4, 1, 0.4], asr_clean_model_no_trigger=[0.4, 1, 0.9])
    add(tmp_path, BackdoorConfig(model="vgae"))
    credulous, sound = (dict(found.facts) for found in findings(tmp_path))
    assert credulous["Caution"].startswith("In 2 seeds")
    assert "Caution" not in sound


def test_without_a_poison_nothing_is_called_backdoored(add, tmp_path):
    add(tmp_path, BackdoorConfig(poison_rate=0), poisoned_pairs=0, injected_nodes=0)
    (found,) = findings(tmp_path)
    assert "backdoored" not in str(found).lower()
    assert "The test triggers" in dict(found.facts)["Visibility"]


def test_one_seed_claims_nothing(add, tmp_path):
    add(tmp_path, InjectConfig(), seeds=[0], accuracy_attacked=0.1)
    (found,) = findings(tmp_path)
    assert found.headline == ONE_SEED
    assert dict(found.facts)["Effect"].endswith("−70.0 points (one seed, so no interval).")


@pytest.mark.parametrize(
    ("access", "words"), [("true", "knew the true labels"), ("predicted", "no test label")]
)
def test_label_access_is_stated_even_at_its_default(add, tmp_path, access, words):
    add(tmp_path, InjectConfig(attacker_labels=access))
    (found,) = findings(tmp_path)
    assert f"{access} labels" in found.setup
    assert words in dict(found.facts)["Attacker"]


def test_a_defence_is_paired_only_with_its_own_undefended_twin(add, tmp_path):
    add(tmp_path, InjectConfig(defense="jaccard"), accuracy_attacked=[0.75, 0.66, 0.77], defense_cost=0.02)
    add(tmp_path, InjectConfig(node_ratio=0.05), accuracy_attacked=0.1)
    add(tmp_path, InjectConfig(), accuracy_attacked=0.2, origin={"files_hash": "other data"})

    def defended():
        return next(dict(found.facts) for found in findings(tmp_path) if "jaccard" in found.setup)

    assert defended()["Defence"].startswith("Add none to --defense")
    add(tmp_path, InjectConfig(), accuracy_attacked=[0.7, 0.6, 0.7])
    assert "test accuracy by +6.0 points (95% interval +3.5 to +8.5)" in defended()["Defence"]
    assert "−2.0 points" in defended()["Its price"]


def test_failed_trials_are_left_out_and_said_so(add, tmp_path):
    add(tmp_path, InjectConfig())
    add(tmp_path, InjectConfig(), seeds=[3, 4], error="out of memory")
    (found,) = findings(tmp_path)
    assert found.seeds == "3 seeds, 2 failed"
    assert "to 70.0% under the attack" in dict(found.facts)["Effect"]
    assert "2 failed trials" in dict(found.facts)["Failures"]


def test_the_leading_setup_is_chosen_by_settings_and_not_by_result(add, tmp_path):
    add(tmp_path, InjectConfig(node_ratio=0.005), accuracy_attacked=0.1)
    add(tmp_path, InjectConfig(attack="none"))
    add(tmp_path, InjectConfig(), accuracy_attacked=0.8)
    assert make_study(read_results(tmp_path)).plainest_first()[0].settings["node_ratio"] == 0.01
