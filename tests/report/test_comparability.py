"""No conclusion from a model that learnt nothing, and no unlabelled mixing of data, code or versions."""

import pytest

from jgraphatk.cli.tables import format_results
from jgraphatk.report import write_report
from jgraphatk.report.findings import finding
from jgraphatk.report.study import make_study
from jgraphatk.report.victims import arenas
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.sweeps import read_results


def told(folder):
    """The findings of all setups, the printed tables and the report's tables."""
    write_report(folder)
    study = make_study(results := read_results(folder))
    tables = (folder / "report" / "tables.md").read_text(encoding="utf-8")
    return [finding(study, setup) for setup in study.setups], format_results(results), tables


@pytest.mark.parametrize(
    ("config", "figures", "is_at_chance"),
    [
        (InjectConfig(), {"accuracy_clean": 0.34, "accuracy_majority": 0.33}, True),
        (InjectConfig(), {"accuracy_clean": 0.2, "accuracy_majority": 0.33}, True),
        (InjectConfig(), {"accuracy_clean": [0.3, 0.35, 0.8], "accuracy_majority": 0.33}, True),
        (InjectConfig(), {"accuracy_clean": 1.0, "accuracy_majority": 1.0}, True),
        (InjectConfig(), {"accuracy_clean": 0.34, "accuracy_majority": 0.33, "seeds": [0]}, True),
        (InjectConfig(attack="none"), {"accuracy_clean": 0.34, "accuracy_majority": 0.33}, True),
        (InjectConfig(), {"accuracy_clean": [0.43, 0.45, 0.47], "accuracy_majority": 0.33}, False),
        (InjectConfig(), {"accuracy_clean": 0.98, "accuracy_majority": 0.95}, False),
        (InjectConfig(), {"accuracy_clean": 0.34}, False),  # A row that does not say what chance is.
        (BackdoorConfig(), {"auc_clean": [0.51, 0.52, 0.53]}, True),
        (BackdoorConfig(), {"auc_clean": 0.62}, False),
    ],
)
def test_a_model_at_chance_gets_no_conclusion(add, tmp_path, config, figures, is_at_chance):
    add(tmp_path, config, **figures)
    (found,), printed, tables = told(tmp_path)
    assert ("no better than" in found.headline) == is_at_chance
    assert ("Effect" not in dict(found.facts)) == is_at_chance
    assert ("no better than" in printed) == ("no better than" in tables) == is_at_chance


def test_only_the_rows_at_chance_are_marked(add, tmp_path):
    add(tmp_path, InjectConfig(), accuracy_majority=0.33)
    add(tmp_path, InjectConfig(model="sgc"), accuracy_clean=0.34, accuracy_majority=0.33)
    (_, found), *texts = told(tmp_path)
    assert "is 34.0%, and the majority class gets 33.0%" in dict(found.facts)["Model"]
    for text in texts:
        marks = {
            (model, "at chance" in line)
            for line in text.splitlines()
            for model in ("gcn", "sgc")
            if model in line
        }
        assert marks == {("gcn", False), ("sgc", True)}


@pytest.mark.parametrize("origin", ["files_hash", "code_hash", "version", "source_hash"])
def test_other_data_code_or_version_is_labelled_whatever_else_differs(add, tmp_path, origin):
    add(tmp_path, InjectConfig(model="my:Net"), origin={origin: "before"})
    add(tmp_path, InjectConfig(model="my:Net", defense="prune"), origin={origin: "after"})
    findings, printed, tables = told(tmp_path)
    undefended, defended = sorted(findings, key=lambda found: "prune" in found.setup)
    assert "before" in undefended.setup and "after" in defended.setup
    assert all(word in text for word in ("before", "after") for text in (printed, tables))
    assert dict(defended.facts)["Defence"].startswith("Add none to --defense")
    assert not list(tmp_path.glob("report/*against*"))


@pytest.mark.parametrize("module", ["__main__", "my.models"])
def test_a_model_that_may_have_been_edited_is_labelled_beside_an_own_attack(add, tmp_path, module):
    add(tmp_path, InjectConfig(model=f"{module}:Net"), origin={"code_hash": "before"})
    add(tmp_path, InjectConfig(model=f"{module}:Net", attack="__main__:f"), origin={"code_hash": "after"})
    assert all(word in format_results(read_results(tmp_path)) for word in ("before", "after"))


def test_different_graphs_and_modules_need_no_hash(add, tmp_path):
    add(
        tmp_path, InjectConfig(dataset="a.csv", attack="mine:f"), origin={"files_hash": "1", "code_hash": "2"}
    )
    add(
        tmp_path,
        InjectConfig(dataset="b.csv", attack="yours:f"),
        origin={"files_hash": "3", "code_hash": "4"},
    )
    assert "hash" not in format_results(read_results(tmp_path))


@pytest.mark.parametrize("defense", ["mine:defend", "prune+mine:defend", "prune+screen"])
def test_an_own_or_chained_defence_gets_its_paired_difference(add, tmp_path, defense):
    add(tmp_path, InjectConfig(), accuracy_attacked=[0.7, 0.6, 0.7])
    add(
        tmp_path,
        InjectConfig(defense=defense),
        origin={"code_hash": "1" if "mine" in defense else ""},
        accuracy_attacked=[0.75, 0.66, 0.77],
    )
    (_, found), _, tables = told(tmp_path)
    assert "test accuracy by +6.0 points (95% interval +3.5 to +8.5)." in dict(found.facts)["Defence"]
    assert "| +6.0 [+3.5, +8.5] |" in tables
    assert (tmp_path / "report" / "inject-attack-against-defense.pdf").exists()


def test_an_own_defence_of_an_own_model_names_the_code_that_it_is_compared_with(add, tmp_path):
    def cell():
        study = make_study(read_results(tmp_path))
        (arena,) = arenas(study)
        (defended,) = (victim for victim in arena.victims if victim.sample.is_defended)
        effects = arena.defense_effects(study, defended, arena.measure)
        return [(round(100 * gap.mean), remark) for gap, remark in effects]

    add(
        tmp_path,
        InjectConfig(model="my:Net", defense="mine:defend"),
        origin={"code_hash": "c"},
        accuracy_attacked=0.8,
    )
    for code, accuracy in {"a": 0.7, "b": 0.6}.items():
        add(tmp_path, InjectConfig(model="my:Net"), origin={"code_hash": code}, accuracy_attacked=accuracy)
    assert cell() == [(10, " against code_hash=a"), (20, " against code_hash=b")]
    add(tmp_path, InjectConfig(model="my:Net"), origin={"code_hash": "c"}, accuracy_attacked=0.5)
    assert cell() == [(30, "")]
