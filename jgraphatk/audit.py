"""One call for a pipeline's worst case: a ladder of budgets, beside a plain model and an MLP."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from jgraphatk.errors import InputError
from jgraphatk.report import write_report
from jgraphatk.report.audit_findings import audit_finding
from jgraphatk.report.audit_tables import audit_tables
from jgraphatk.report.audits import audits
from jgraphatk.report.findings import Finding
from jgraphatk.report.study import make_study
from jgraphatk.report.tables import TextTable
from jgraphatk.settings import TASKS, DataConfig, TrialConfig
from jgraphatk.settings.methods import NONE
from jgraphatk.settings.run import AuditConfig
from jgraphatk.settings.tasks import FLOOR
from jgraphatk.sweeps import Progress, grid
from jgraphatk.sweeps.grids import effective
from jgraphatk.sweeps.jobs import plan
from jgraphatk.sweeps.run import complete, on_graph, raise_failures
from jgraphatk.sweeps.store import Store

if TYPE_CHECKING:
    from jgraphatk.graph import Graph


class AuditResult(NamedTuple):
    """What an audit found.

    Attributes:
      curves: a row per pipeline, seed and budget: the worst figure within that budget, `worst_attack`,
        `masked_gradient`, `adapted` and, where the task has an MLP, `accuracy_mlp` and the seed's `rauc`.
      flipped: a row per pipeline and `node` that was turned from right to wrong, the first to go on top.
      findings: for each pipeline, a `headline` and its `facts`.
      tables: the three that the command prints, as text.
      results: the trials' own rows.
      report: the path of the page.
    """

    curves: pd.DataFrame
    flipped: pd.DataFrame
    findings: list[Finding]
    tables: list[TextTable]
    results: pd.DataFrame
    report: Path


def audit(graph: Graph | None = None, *, progress: Progress | None = None, **settings: Any) -> AuditResult:
    """Runs the worst case over a ladder of budgets, beside a plain GCN and an MLP, and writes the report.

    It is a sweep: trials that the result folder holds already are not run again.

    Args:
      graph: a `Graph` in memory, in the place of `dataset` and the other settings that read one.
      progress: told of each trial.
      **settings: as the command's flags. `task` is "inject" by default, `seeds` 3, `attack` "worst" and the
        budget that task's ladder. Any setting of the task may be a list, and `model` may be your own.

    Returns:
      The curves, the nodes that flipped first, the findings and the path of the report.

    Raises:
      InputError: if a setting, the graph or the folder cannot be used, or a trial has failed.
    """
    settings = {name: str(value) if isinstance(value, Path) else value for name, value in settings.items()}
    run = AuditConfig(**{name: settings.pop(name) for name in AuditConfig.settings() if name in settings})
    if graph is not None:
        settings |= {"dataset": _name_of(graph, settings)}
    configs = audit_grid(TASKS[run.task].config, **settings)
    results = run_audit(configs, run, progress or Progress(), graph=graph)
    found = conclude(results, store := Store(run.out))
    raise_failures(results, store)
    return found


def audit_grid(kind: type[TrialConfig], **axes: Any) -> list[TrialConfig]:
    """The grid of the user's pipelines, with the attack and the budgets that an audit takes by default."""
    ladder = TASKS[kind.task].ladder
    assert ladder
    defaults = {name: value for name, value in TASKS[kind.task].audit_defaults.items() if name not in axes}
    attacked = grid(kind, **axes, **{name: defaults[name] for name in defaults if name != ladder.setting})
    if any(ladder.setting not in config.resolved() for config in attacked):
        raise InputError(
            f"an audit climbs `{ladder.setting}`, which has no effect with these settings; leave out "
            f"`attack={NONE}` and any other way to give the budget"
        )
    configs = grid(kind, **axes, **defaults)
    if not any(getattr(config, ladder.setting) for config in configs):
        raise InputError(f"an audit needs a `{ladder.setting}` above 0")
    return configs


def run_audit(
    configs: Sequence[TrialConfig],
    run: AuditConfig,
    progress: Progress,
    threaded: bool = False,
    graph: Graph | None = None,
) -> pd.DataFrame:
    """Runs the configs and their references, and returns the rows. See `sweeps.run.complete`.

    If all of the user's configs fail in the first seed, it stops there.
    """
    references = [reference for config in configs for reference in _references(config)]
    jobs = on_graph(plan([*configs, *references], run.seed_range, run.save_graphs), graph)
    vital = {job.trial_id for job in on_graph(plan(configs, run.seed_range[:1]), graph)}
    store = Store(run.out)
    missing = [job for job in jobs if not store.has(job)]
    return complete(store, jobs, missing, run, progress, threaded, graph, vital)


def conclude(results: pd.DataFrame, store: Store) -> AuditResult:
    """What an audit's own trials show. The report, which it writes, covers the whole folder."""
    study = make_study(results)
    if not (found := audits(study)):
        raise_failures(results, store)
    tables = audit_tables(study, found, store.folder)
    findings = [audit_finding(study, each, curve) for each in found for curve in each.curves]
    return AuditResult(tables[0].data, tables[-1].data, findings, tables, results, write_report(store.folder))


def _name_of(graph: Graph, settings: Mapping[str, Any]) -> str:
    """What rows call a graph in memory."""
    from jgraphatk.graph import Graph

    if not isinstance(graph, Graph):
        raise InputError(
            f"`graph` must be a Graph, not a {type(graph).__name__}; convert it with one of the from_ "
            "functions of jgraphatk.graph, or give a name or a file as `dataset`"
        )
    if given := sorted(settings.keys() & DataConfig.settings()):
        raise InputError(f"`{given[0]}` has no effect on a graph in memory; leave it out")
    return graph.name or "custom"


def _references(config: TrialConfig) -> list[TrialConfig]:
    """The task's default model under the same attack and, if the task has one, an MLP under none."""
    kind, settings = type(config), config.settings()
    kept = [name for name in settings if settings[name].group not in ("model", "defense")]
    plain = {name: getattr(config, name) for name in kept}
    floor = [plain | {"model": FLOOR, "attack": NONE}] * (FLOOR in (settings["model"].methods or {}))
    return [kind(**effective(kind, point)) for point in (plain, *floor)]
