import math

import pytest

from jgraphatk.errors import InputError
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.settings.trial import LEADING_COLUMNS
from jgraphatk.sweeps import format_mean_std, grid, label_columns, shared_settings, summarize
from jgraphatk.sweeps.jobs import Job
from jgraphatk.sweeps.store import as_table


def results_of(configs):
    return as_table(Job(config, 0).row({}) for config in configs)


def extra_labels(results):
    return label_columns(results)[len(LEADING_COLUMNS) :]


def test_mean_and_sample_std_leave_failures_out():
    plain, wide = BackdoorConfig(), BackdoorConfig(hidden=7)
    rows = [Job(plain, seed).row({"asr": asr}) for seed, asr in enumerate([0.2, 0.4, 0.9])]
    rows += [Job(plain, 3).row({}, "broke"), Job(wide, 0).row({"asr": 1.0})]
    first, second = summarize(as_table(rows), ["asr", "absent"]).to_dict("records")
    assert (first["n"], first["failed"], second["n"], second["hidden"]) == (3, 1, 1, 7)
    assert (first["asr_mean"], first["asr_std"]) == pytest.approx((0.5, math.sqrt(0.13)))
    assert math.isnan(second["asr_std"]) and math.isnan(first["absent_mean"])


def test_methods_own_defaults_are_not_labels():
    attacks = list(InjectConfig.settings()["attack"].methods)
    results = results_of(grid(InjectConfig, attack=attacks, patience=3, node_ratio=0.5))
    assert extra_labels(results) == ["access"]  # `worst` is white box, and the others are not.
    assert shared_settings(results) == {"patience": 3, "node_ratio": 0.5}


@pytest.mark.parametrize(
    ("axes", "labels"),
    [
        ({"homophily_weight": [None, 123.0]}, ["homophily_weight"]),
        ({"target_class": [None, 0]}, ["target_class"]),
        ({"fake_nodes": [None, 5]}, ["fake_nodes"]),
        ({"attacker_labels": ["true", "predicted"], "attack": ["imgia", "none"]}, ["attacker_labels"]),
    ],
)
def test_labels_tell_every_config_apart(axes, labels):
    results = results_of(grid(InjectConfig, **axes))
    assert extra_labels(results) == labels
    assert not results.duplicated(label_columns(results)).any()


@pytest.mark.parametrize(
    ("field", "column"),
    [("files_hash", "files_hash"), ("code_hash", "code_hash"), ("version", "jgraphatk_version")],
)
def test_equal_settings_on_other_data_or_code_are_not_averaged(field, column):
    results = as_table(
        Job(BackdoorConfig(model="my:Net"), 0, **{field: value}).row({"asr": 1}) for value in "ab"
    )
    assert extra_labels(results) == [column]
    assert list(summarize(results, ["asr"])["n"]) == [1, 1]


def test_rows_of_two_tasks_are_refused():
    with pytest.raises(InputError, match="one task"):
        summarize(results_of([BackdoorConfig(), InjectConfig()]), ["asr"])


def test_format():
    assert format_mean_std(0.9376, 0.0123) == "93.8 ± 1.2"
    assert format_mean_std(-0.0001, math.nan) == "0.0"
    assert format_mean_std(math.nan, math.nan) == "–"
