"""The tables that `backdoor` and `inject` print: each headline figure beside its controls."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from jgraphatk.cli.help import WIDTH
from jgraphatk.settings.methods import NONE
from jgraphatk.sweeps.summary import format_mean_std, label_columns, shared_settings, summarize
from jgraphatk.text import printable


class Column(NamedTuple):
    """A figure of the record under a heading of two lines. A count is shown as its plain mean."""

    name: str
    top: str
    bottom: str
    is_count: bool = False
    scale: float = 100
    digits: int = 1


_TARGETS, _CLASS_NAME = "Targets in the chosen class", "target_class_name"
_SIZES = [Column(f"injected_{what}", "fake", what, is_count=True) for what in ("nodes", "edges", "features")]
_DETECTION = [Column("detect_auroc", "detection", "AUROC"), Column("detect_recall", "caught at", "1% alarms")]

TABLES = {
    "backdoor": {
        "Attack success: non-edges taken for links": [
            Column("asr", "ASR", "trigger on"),
            Column("asr_no_trigger", "", "trigger off"),
            Column("asr_clean_model", "clean model", "trigger on"),
            Column("asr_clean_model_no_trigger", "clean model", "trigger off"),
        ],
        "The same at a threshold with 5% false positives": [
            Column("asr_at_fpr5", "ASR", "trigger on"),
            Column("asr_at_fpr5_clean_model", "clean model", "trigger on"),
            Column("poison_gain", "gain from", "poisoning"),
        ],
        "Link prediction without triggers": [
            Column("auc_clean", "AUC", "clean"),
            Column("auc_backdoored", "AUC", "backdoored"),
            Column("bpd", "drop", "(BPD)"),
            Column("defense_cost", "defence", "cost"),
        ],
        "Size and visibility": [*_SIZES, *_DETECTION, Column("trigger_detect_auroc", "AUROC on", "triggers")],
    },
    "inject": {
        "Test accuracy": [
            Column("accuracy_clean", "", "clean"),
            Column("accuracy_attacked", "", "attacked"),
            Column("accuracy_random", "random", "injection"),
            Column("defense_cost", "defence", "cost"),
        ],
        _TARGETS: [
            Column("target_success_clean", "", "clean"),
            Column("target_success", "", "attacked"),
            Column("target_success_random", "random", "injection"),
        ],
        "Size and visibility": [
            *_SIZES,
            Column("homophily_shift", "homophily", "shift (not %)", scale=1, digits=4),
            *_DETECTION,
        ],
    },
}

# These change the meaning of a figure so much that they are stated even at their defaults.
_ALWAYS_STATED = ("threat", "access", "attacker_labels")


def format_results(results: pd.DataFrame) -> str:
    """The rows of one task as a heading with what they share, and tables of mean ± std in percent."""
    task = results["task"].iloc[0]
    tables = TABLES.get(task, TABLES["backdoor"])
    summary = summarize(results, [column.name for columns in tables.values() for column in columns])
    varying = [name for name in label_columns(results) if summary[name].nunique(dropna=False) > 1]

    shared = {name: summary[name].iloc[0] for name in label_columns(results) if name not in varying}
    shared |= {
        name: results[name].dropna().iloc[0]
        for name in _ALWAYS_STATED
        if name in results and name not in varying
    }
    stated = " ".join(f"{name}={value}" for name, value in (shared | shared_settings(results)).items())
    heading = textwrap.fill(printable(f"{task}: {stated}"), WIDTH, subsequent_indent="  ")
    parts = [f"{heading}\nPercent, mean ± std over n seeds."]

    if _CLASS_NAME in results:
        summary["class"] = results.groupby("config_id")[_CLASS_NAME].first()
    is_defended = (results["defense"] != NONE).any()
    for title, columns in tables.items():
        shown = [column for column in columns if is_defended or column.name != "defense_cost"]
        if shown := [column for column in shown if summary[f"{column.name}_mean"].notna().any()]:
            labels = varying + ["class"] * (title == _TARGETS and "class" in summary)
            parts.append(f"{title}\n{_table(summary, labels, shown)}")
    return "\n\n".join(parts)


def align(rows: Sequence[Sequence[str]], left: int) -> str:
    """Rows as indented columns: the first `left` of them flush left, and the rest flush right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join((cell.ljust if at < left else cell.rjust)(widths[at]) for at, cell in enumerate(row))
        for row in rows
    )
    return "\n".join(f"  {line}".rstrip() for line in lines if line.strip())


def _table(summary: pd.DataFrame, labels: list[str], columns: Sequence[Column]) -> str:
    counts = ["n", "failed"] if summary["failed"].any() else ["n"]
    rows = [
        [""] * len(labels + counts) + [column.top for column in columns],
        labels + counts + [column.bottom for column in columns],
    ]
    for row in summary.to_dict("records"):
        if row["failed"] or any(pd.notna(row[f"{column.name}_mean"]) for column in columns):
            names = ["–" if pd.isna(row[name]) else str(row[name]) for name in labels + counts]
            rows.append(names + [_cell(row, column) for column in columns])
    return align(rows, left=len(labels))


def _cell(row: dict[str, float], column: Column) -> str:
    mean, std = row[f"{column.name}_mean"], row[f"{column.name}_std"]
    if column.is_count:
        return format_mean_std(mean, math.nan, scale=1, digits=0)
    return format_mean_std(mean, std, column.scale, column.digits)
