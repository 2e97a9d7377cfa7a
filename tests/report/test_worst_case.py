"""A pipeline is judged by the worst that was run on it, and any two can be compared."""

import pytest

from jgraphatk.cli.tables import format_results
from jgraphatk.errors import InputError
from jgraphatk.report import compare
from jgraphatk.report.findings import finding
from jgraphatk.report.formats import latex_table
from jgraphatk.report.study import make_study
from jgraphatk.report.victim_tables import defense_table, pair_tables, worst_case_table
from jgraphatk.settings import BackdoorConfig, FlipConfig, InjectConfig
from jgraphatk.sweeps import read_results


def study_of(folder):
    return make_study(read_results(folder))


def cells(table):
    """By the row's labels, and then by the column's heading."""
    headings = [": ".join(filter(None, heading)) for heading in table.header]
    return {" / ".join(row[: table.labels]): dict(zip(headings, row, strict=True)) for row in table.rows}


def findings_of(folder, words):
    study = study_of(folder)
    return [found for setup in study.setups if words in (found := finding(study, setup)).setup]


@pytest.fixture
def arena(add, tmp_path):
    """`screen` stops greedy, whose gradient it masks, but not a transferred IMGIA."""
    greedy = {"attack": "greedy", "access": "white_box"}
    add(tmp_path, InjectConfig(**greedy), accuracy_attacked=[0.70, 0.71, 0.69], adapted=1)
    add(tmp_path, InjectConfig(), accuracy_attacked=[0.74, 0.68, 0.74], adapted=0)
    add(tmp_path, InjectConfig(defense="screen", **greedy), accuracy_attacked=0.8, adapted=1)
    add(tmp_path, InjectConfig(defense="screen"), accuracy_attacked=[0.71, 0.70, 0.72], adapted=0)
    add(tmp_path, InjectConfig(model="mlp", attack="none"), accuracy_clean=0.6)
    return tmp_path


def test_the_worst_case_is_taken_seed_by_seed_and_across_access(arena):
    table = worst_case_table(study_of(arena))
    rows = cells(table)
    assert list(rows) == ["gcn", "gcn + screen", "mlp"]
    assert rows["gcn"]["Worst case: value"] == "69.0 ± 1.0"  # 70, 68 and 69.
    assert rows["gcn"]["Attack: greedy (access=white_box)"] == "70.0 ± 1.0"
    assert rows["gcn"]["Worst case: mostly by"] == "greedy (access=white_box) ×2"
    assert rows["gcn + screen"]["Worst case: mostly by"] == "imgia"
    assert [cell for cell in rows["mlp"].values() if cell != "–"] == ["mlp", "3", "60.0 ± 0.0"]
    assert r"gcn + screen & 3 & 80.0 $\pm$ 0.0 & 71.0 $\pm$ 1.0 & imgia & yes" in latex_table(table)


def test_every_finding_credits_a_defence_by_its_worst_case_alone(arena):
    # 71 − 70, 70 − 68 and 72 − 69, where greedy alone would give it ten points.
    told = {dict(found.facts)["Defence"] for found in findings_of(arena, "screen")}
    assert len(told) == 1 and "by +2.0 points (95% interval −0.5 to +4.5" in told.pop()
    assert cells(defense_table(study_of(arena)))["gcn + screen"]["Worst case: Test accuracy"][:4] == "+2.0"


def test_a_backdoors_worst_case_is_its_highest_success(add, tmp_path):
    add(tmp_path, BackdoorConfig(), asr_at_fpr5=[0.5, 0.9, 0.7])
    add(tmp_path, BackdoorConfig(attack="erb"), asr_at_fpr5=0.6)
    add(tmp_path, BackdoorConfig(attack="erb", poison_rate=0.05), asr_at_fpr5=1.0)
    row = cells(worst_case_table(study_of(tmp_path)))["0.01 / gae"]
    assert row["Worst case: value"] == "73.3 ± 15.3"


def test_the_figure_with_no_attack_is_not_a_poisoned_models(add, tmp_path):
    for attack in ("homophily", "erb"):
        add(tmp_path, BackdoorConfig(attack=attack), asr_at_fpr5=float("nan"), asr_no_trigger=0.65)
    assert cells(worst_case_table(study_of(tmp_path)))["gae"]["No attack: value"] == "40.0 ± 0.0"


def test_no_worst_case_crosses_labels_budgets_or_data(add, tmp_path):
    for settings in ({}, {"attacker_labels": "predicted"}, {"node_ratio": 0.05}, {"dataset": "cora"}):
        for attack in ("imgia", "random"):
            add(tmp_path, InjectConfig(attack=attack, **settings), accuracy_attacked=0.1 if settings else 0.7)
    add(tmp_path, InjectConfig(model="mlp", attack="none", dataset="cora"))
    rows = cells(worst_case_table(study_of(tmp_path)))
    assert rows["synthetic / true / 0.01 / gcn"]["Worst case: value"] == "70.0 ± 0.0"
    assert [name for name in rows if "mlp" in name] == ["cora / true / 0.01 / mlp"]


def test_a_threat_that_an_attack_implies_is_labelled_and_kept_apart(add, tmp_path):
    for attack in ("prbcd", "dice", "metattack"):
        add(tmp_path, FlipConfig(attack=attack))
    rows = cells(worst_case_table(study_of(tmp_path)))
    assert list(rows) == ["true / evasion / gcn", "predicted / poisoning / gcn"]


def test_seeds_that_only_a_weak_attack_ran_do_not_soften_the_worst_case(add, tmp_path):
    add(tmp_path, InjectConfig(attack="random"), seeds=range(10), accuracy_attacked=0.79)
    add(tmp_path, InjectConfig(attack="greedy"), accuracy_attacked=0.6)
    add(tmp_path, InjectConfig(attack="pgd"), error="out of memory")
    row = cells(worst_case_table(study_of(tmp_path)))["gcn"]
    assert (row["n"], row["Worst case: value"], row["Attack: pgd"]) == ("3", "60.0 ± 0.0", "failed")
    assert row["Attack: random"] == "79.0 ± 0.0 (n = 10)"


@pytest.mark.parametrize(
    ("settings", "figures", "caveat"),
    [
        ({"access": "white_box"}, {}, "No attack was adapted"),  # A row of the first release.
        ({"attack": "worst", "access": "transfer"}, {"adapted": 0}, "No attack was adapted"),
        ({"access": "white_box"}, {"adapted": 1}, "Only single attacks"),
        ({"attack": "worst"}, {"adapted": 1}, None),
    ],
)
def test_a_defence_that_no_attack_was_adapted_to_is_pointed_out(add, tmp_path, settings, figures, caveat):
    add(tmp_path, InjectConfig(defense="prune", **settings), **figures)
    (found,) = findings_of(tmp_path, "prune")
    assert ("not adapted" in found.headline) == (not figures.get("adapted"))
    for text in dict(found.facts)["Defence"], format_results(read_results(tmp_path)):
        assert [each for each in ("No attack was adapted", "Only single attacks") if each in text] == (
            [caveat] if caveat else []
        )


@pytest.mark.parametrize("masked", [[0, 0, 0], [1, 0, 1]])
def test_a_masked_gradient_and_the_winner_are_told(add, tmp_path, masked):
    add(tmp_path, InjectConfig(attack="worst"), worst_attack=["pgd", "swap", "swap"], masked_gradient=masked)
    (found,) = findings_of(tmp_path, "worst")
    for text in str(found.facts), format_results(read_results(tmp_path)):
        assert ("The gradient was masked in 2 trials" in text) == any(masked)
        assert "swap ×2" in text


@pytest.mark.parametrize(
    ("auroc", "recall", "words"), [(0.98, 0.05, "hard"), (0.98, 0.3, "only in part"), (0.69, 0.6, "are easy")]
)
def test_being_easy_to_spot_follows_the_recall(add, tmp_path, auroc, recall, words):
    add(tmp_path, InjectConfig(), detect_auroc=auroc, detect_recall=recall)
    assert words in dict(findings_of(tmp_path, "imgia")[0].facts)["Visibility"]


def test_every_two_pipelines_and_attacks_get_an_interval(arena):
    pipelines, attacks = map(cells, pair_tables(study_of(arena)))
    assert list(pipelines) == ["gcn + screen / gcn", "mlp / gcn", "mlp / gcn + screen"]
    assert pipelines["gcn + screen / gcn"]["Worst case: value"] == "+2.0 [−0.5, +4.5]"
    assert pipelines["mlp / gcn"]["No attack: value"] == "−20.0 [−20.0, −20.0]"
    (row,) = attacks.values()
    assert (row["attack"], row["minus"]) == ("greedy (access=white_box)", "imgia")
    assert row["Pipeline: gcn + screen"] == "+9.0 [+6.5, +11.5]"


def test_compare_takes_any_two_setups_and_refuses_what_is_not_paired(add, arena):
    def difference(first, second):
        return compare(read_results(arena), "accuracy_attacked", first, second)

    screened = {"attack": "imgia", "defense": "screen"}
    assert difference(screened, {"attack": "greedy", "defense": "screen"}).as_cell() == "−9.0 [−11.5, −6.5]"
    add(arena, InjectConfig(model="gat"), seeds=[7, 8])
    add(arena, InjectConfig(model="sgc"), split_hash="other")
    mistakes = {
        "add defense": {"attack": "greedy"},
        "did you mean attack": {"atack": "greedy"},
        "no finished trial": {"model": "mlp"},
        "at least one seed": {"model": "gat"},
        "their split": {"model": "sgc"},
    }
    for cause, other in mistakes.items():
        with pytest.raises(InputError, match=cause):
            difference(screened, other)


def test_a_wide_table_is_cut_into_parts_that_lose_no_column(add, tmp_path):
    for steps in range(1, 21):
        add(tmp_path, InjectConfig(attack_steps=steps), seeds=[0], accuracy_attacked=steps / 100)
    add(tmp_path, InjectConfig(model="gat", attack_steps=20), seeds=[0])
    table = worst_case_table(study_of(tmp_path))
    blocks = list(table.blocks(100))
    assert len(blocks) > 1 and all(block.rows[0][:2] == ["gcn", "1"] for block in blocks)
    assert [len(block.rows) for block in blocks] == [2, *[1] * (len(blocks) - 2), 2]
    assert [cell for block in blocks for cell in block.rows[0][2:]] == table.rows[0][2:]
    assert all(
        latex_table(table).count(f"steps={steps})") == 1 + (steps in (1, 20)) for steps in range(1, 21)
    )
    assert max(map(len, format_results(read_results(tmp_path)).splitlines())) <= 100
