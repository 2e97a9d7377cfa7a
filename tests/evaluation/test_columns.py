"""The protocol page explains every column that a trial writes."""

import re
from pathlib import Path

import pytest

from jgraphatk.defenses.detectors import DETECTORS
from jgraphatk.settings import TASKS, BackdoorConfig, InjectConfig
from jgraphatk.sweeps.jobs import Job

PAGE = Path(__file__).parents[2] / "docs" / "protocol.md"


@pytest.mark.parametrize(
    "config",
    [BackdoorConfig(max_epochs=2), InjectConfig(max_epochs=2, attack="random", target_class=0)],
    ids=lambda config: config.task,
)
def test_every_column_is_explained(small_graph, config):
    row = Job(config, 0).row(
        TASKS[config.task].trial.load()(small_graph.replace(name=config.dataset), config, 0).record
    )
    figures = {re.sub("^seconds_.*", "seconds_STAGE", name) for name in row.keys() - config.settings().keys()}
    figures = {re.sub(f"(?<=auroc_)({'|'.join(DETECTORS)})$", "NAME", name) for name in figures}
    assert len(figures) > 20
    assert figures <= set(re.findall(r"`(\w+)`", PAGE.read_text()))
