"""Curves, areas, findings and flipped nodes, from trials whose figures a test chooses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jgraphatk.report import rauc, write_report
from jgraphatk.report.audit_findings import audit_finding
from jgraphatk.report.audit_tables import audit_tables
from jgraphatk.report.audits import audits
from jgraphatk.report.figures import plots
from jgraphatk.report.study import make_study
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.sweeps import read_results

RACE = {"adapted": 1, "worst_attack": "greedy", "masked_gradient": 0}
SHARE = st.integers(0, 99).map(lambda percent: percent / 100)


@pytest.fixture
def climb(add, tmp_path):
    """Adds a pipeline's accuracy under each budget."""

    def climb(accuracies, figures=None, **settings):
        for ratio, accuracy in accuracies.items():
            config = InjectConfig(attack="worst", node_ratio=ratio, **settings)
            add(tmp_path, config, accuracy_attacked=accuracy, **RACE | (figures or {}))

    add(tmp_path, InjectConfig(model="mlp", attack="none"), accuracy_clean=0.6)
    return climb


def audited(folder):
    study = make_study(read_results(folder))
    return study, audits(study)


@given(st.lists(st.tuples(st.integers(1, 9), SHARE), min_size=1, max_size=5), SHARE, SHARE)
def test_rauc_is_the_integral_on_a_fine_grid(steps, clean, floor):
    budgets, accuracies = np.cumsum([0, *(step for step, _ in steps)]), [clean, *(each for _, each in steps)]
    envelope = [min(accuracies[: place + 1]) for place in range(len(budgets))]
    fine = np.linspace(0, budgets[-1], 20_001)
    area = np.trapezoid(np.maximum(np.interp(fine, budgets, envelope) - floor, 0), fine)
    assert rauc(budgets, accuracies, floor) == pytest.approx(area / budgets[-1] / (1 - floor), abs=1e-4)


def test_an_audit_worked_out_by_hand(climb, tmp_path):
    climb({0.01: 0.7, 0.02: 0.5})
    climb({0.01: 0.72, 0.02: 0.78}, defense="prune")  # The larger budget could have done as the smaller did.
    study, found = audited(tmp_path)
    table = audit_tables(study, found, tmp_path)[0]
    # Above the MLP's 60, the GCN has (15 + 2.5) / 2 points on average and the other (16 + 12) / 2, of 40.
    assert [[cell.split()[0] for cell in row[1:]] for row in table.rows] == [
        ["3", "80.0", "72.0", "72.0", "35.0", "+13.1"],
        ["3", "80.0", "70.0", "50.0", "21.9", "–"],
        ["3", "60.0", "–", "–", "–", "–"],
    ]
    assert table.data.groupby("pipeline")["rauc"].mean().to_dict() == pytest.approx(
        {"gcn + prune": 0.35, "gcn": 0.21875}
    )
    defended, plain = (audit_finding(study, found[0], curve) for curve in found[0].curves)
    assert defended.headline == "In the worst case, gcn + prune holds up better than a plain gcn."
    assert plain.headline == "The worst attack on gcn lowers accuracy to below that of an MLP."
    assert "every budget" in dict(defended.facts)["MLP"] and "node_ratio=0.02 on" in dict(plain.facts)["MLP"]

    (axes,) = plots(study, tmp_path, found)[0][0].figure.axes
    lines = {line.get_label().strip(): line.get_xydata()[:, 1].round(6).tolist() for line in axes.lines}
    assert [lines[name] for name in ("gcn + prune", "gcn", "MLP")] == [[80, 72, 72], [80, 70, 50], [60, 60]]


@pytest.mark.parametrize(
    ("accuracy", "figures", "words"),
    [
        (0.65, {}, "holds up worse than a plain gcn."),
        ([0.6, 0.8, 0.7], {}, "do not show that gat holds up better"),
        (0.75, {"adapted": 0}, "better than a plain gcn. No attack was adapted to it."),
        (0.75, {"masked_gradient": [0, 1, 0]}, "The gradient was masked in 2 trials"),
        (0.5, {"accuracy_clean": 0.55}, "Even on the clean graph, gat does no better than an MLP."),
        (0.3, {"accuracy_clean": 0.34, "accuracy_majority": 0.33}, "no conclusion is drawn"),
        (0.75, {"seeds": [0]}, "One seed gives figures"),
    ],
)
def test_the_finding_follows_the_curves(climb, tmp_path, accuracy, figures, words):
    climb({0.01: 0.7, 0.02: 0.7})
    climb({0.01: accuracy, 0.02: accuracy}, figures, model="gat")
    study, (audit,) = audited(tmp_path)
    assert words in str(audit_finding(study, audit, audit.curves[0]))


def test_any_attack_in_the_folder_lowers_the_curve(add, climb, tmp_path):
    climb({0.01: 0.7, 0.02: 0.65})
    add(tmp_path, InjectConfig(attack="pgd"), accuracy_attacked=[0.62, 0.75, 0.75])
    study, found = audited(tmp_path)
    assert found[0].curves[0].values.to_numpy().tolist() == [[0.8, 0.62, 0.62], *[[0.8, 0.7, 0.65]] * 2]
    assert audit_tables(study, found, tmp_path)[1].rows == [["gcn", "greedy ×2, pgd ×1", "greedy"]]


def test_areas_are_compared_only_over_the_same_budgets_and_conditions(climb, tmp_path):
    climb({0.01: 0.7, 0.02: 0.65, 0.04: 0.6})
    climb({0.01: 0.7, 0.02: 0.65}, model="gat")
    climb({0.01: 0.7, 0.03: 0.65}, model="sgc")
    climb({0.01: 0.7, 0.02: 0.65}, model="sage", attacker_labels="predicted")
    _, found = audited(tmp_path)
    ladders = {audit.curves[0].top.name: (audit.ladder.rungs, audit.plain is not None) for audit in found}
    assert ladders == {
        "gat": ((0.01, 0.02), True),
        "sgc": ((0.01, 0.03), False),
        "sage": ((0.01, 0.02), False),
    }
    gat = next(audit for audit in found if audit.plain)
    assert gat.lead(gat.curves[0]).mean == 0


def test_a_backdoors_curve_rises_and_has_no_mlp(add, tmp_path):
    for defense, rates in {"none": (0.8, 0.6), "prune": (0.2, 0.43)}.items():
        for budget, rate in zip((0.01, 0.02), rates, strict=True):
            add(tmp_path, BackdoorConfig(poison_rate=budget, defense=defense), asr_at_fpr5=rate, adapted=1)
    study, (audit,) = audited(tmp_path)
    assert audit.plain.values.iloc[0].tolist() == [0.05, 0.8, 0.8]
    found = audit_finding(study, audit, audit.curves[0])
    assert "gae + prune holds up better than a plain gae" in found.headline
    assert "Mean over the ladder is 31.5%" in dict(found.facts)["Area"] and "MLP" not in str(found)


def test_the_page_opens_with_the_audit_and_lists_flipped_nodes_by_their_ids(add, climb, tmp_path):
    def flips(ratio, seed, *nodes):
        names, margins, classes = map(np.array, zip(*nodes, strict=True))
        seen = {"flipped_names": names, "flipped_margins": margins, "flipped_to": classes}
        seen |= {"flipped_from": 0 * classes, "class_names": np.array(["ham", "spam", "<eggs>"])}
        add(tmp_path, InjectConfig(attack="worst", node_ratio=ratio), [seed], observations=seen, **RACE)

    flips(0.01, 0, ("=ann", 2.0, 1), ("bo", 0.5, 2), ("<cy>", 0.1, 2))
    flips(0.01, 1, ("=ann", 3.0, 1))
    flips(0.02, 0, ("di", 0.01, 1), ("bo", 0.5, 1))
    flips(0.02, 1, ("di", 0.03, 1), ("bo", 0.7, 1))
    page = write_report(tmp_path).read_text(encoding="utf-8")
    assert page.index("The worst attack on gcn lowers accuracy") < page.index("The attack lowers accuracy")
    assert "&lt;cy&gt;" in page and "<cy>" not in page and "<eggs>" not in page
    assert pd.read_csv(tmp_path / "report" / "inject-flipped.csv").drop(
        columns="pipeline"
    ).values.tolist() == [
        ["'=ann", 0.01, 2, 2.5, "ham", "spam"],
        ["<cy>", 0.01, 1, 0.1, "ham", "<eggs>"],
        ["bo", 0.01, 1, 0.5, "ham", "<eggs>"],
        ["di", 0.02, 2, 0.02, "ham", "spam"],
    ]

    results = read_results(tmp_path)
    (tmp_path / "trials" / f"{results[results['attack'] == 'worst']['trial_id'].iloc[0]}.npz").unlink()
    assert "lacks 1 trial with a missing" in audit_tables(*audited(tmp_path), tmp_path)[-1].caption
