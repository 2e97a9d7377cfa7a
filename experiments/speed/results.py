"""The results, as a CSV with a row per case and yardstick, and as Markdown tables."""

import csv
import datetime
import functools
import os
import platform
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from pathlib import Path

import jgraphatk
from experiments.speed.case import COST, GPU_BUSY, SECONDS, SPEED_UP, Case, Work
from experiments.speed.runner import Measurement
from jgraphatk.settings.compiler import CORES

Row = dict[str, str]

_LIBRARIES = ("jax", "torch", "torch_geometric", "grb", "deeprobust")
_NAME_GPUS = ("nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
_BUSY = 1.3  # PyTorch's threads spin, so a shared core slows it many times more than it slows us.
_HEADINGS = ("Case", "Time", "First call", "Peak", "Against", "Its time", "Its peak", "Result", "Goal")
_WORDINGS = {  # Of a figure, and of its goal.
    SPEED_UP: ("{}× as fast", "≥ {}"),
    COST: ("{}× its time", "≤ {}"),
    SECONDS: ("{} s", "≤ {} s"),
    GPU_BUSY: ("GPU {}% busy", "≥ {}%"),
}


def rows_of(
    case: Case, measure: Callable[[Work], Measurement], device: str = "cpu", baseline_version: str = ""
) -> list[Row]:
    """Measures a case."""
    ours, rows = measure(case.ours), []
    for yardstick in case.yardsticks:
        theirs = measure(yardstick.work) if yardstick.work else None
        figure = _figure(yardstick.kind, ours, theirs)
        values = {
            "case": case.name,
            "version": jgraphatk.__version__,
            "seconds": ours.seconds,
            "first_seconds": ours.first_seconds,
            "peak_gb": ours.peak_gb,
            "against": yardstick.label.format(baseline=baseline_version),
            "its_seconds": theirs and theirs.seconds,
            "its_peak_gb": theirs and theirs.peak_gb,
            "kind": yardstick.kind,
            "figure": figure,
            "goal": yardstick.goal,
            "met": yardstick.is_met_by(figure),
            "load_per_core": os.getloadavg()[0] / CORES,
            "date": datetime.date.today(),
            "machine": _machine(device),
        }
        rows.append({name: _cell(value) for name, value in values.items()})
    return rows


def read(path: Path) -> dict[str, list[Row]]:
    """The rows of each finished case, by its name."""
    finished: dict[str, list[Row]] = {}
    for row in csv.DictReader(path.read_text().splitlines() if path.exists() else []):
        finished.setdefault(row["case"], []).append(row)
    return finished


def write(path: Path, finished: Mapping[str, Sequence[Row]]) -> None:
    """Replaces the file in one step, so that a kill loses no finished case."""
    rows, draft = [row for case in finished.values() for row in case], path.with_suffix(".tmp")
    path.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]) if rows else [], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    draft.replace(path)


def markdown(cases: Sequence[Sequence[Row]]) -> str:
    """One table for each version and machine, so that no row passes for another's."""
    tables: dict[str, list[Sequence[str]]] = {}
    for rows in cases:
        first = rows[0]
        ours = [
            first["case"],
            _time(first["seconds"]),
            _time(first["first_seconds"]),
            _memory(first["peak_gb"]),
        ]
        lines = tables.setdefault(origin(first), [])
        lines += [[*(ours if row is first else [""] * len(ours)), *_comparison(row)] for row in rows]
    parts = [f"Measured with {source}:\n\n{table(_HEADINGS, lines)}" for source, lines in tables.items()]
    if busy := [rows[0]["case"] for rows in cases if float(rows[-1]["load_per_core"] or 0) > _BUSY]:
        parts.append(f"Other work slowed these cases, so repeat them: --redo --only={','.join(busy)}")
    return "\n\n".join(parts) or "No case has been measured."


def table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in (headings, ["---"] * len(headings), *lines))


def origin(row: Row) -> str:
    """The code that a row measured, and the machine."""
    return f"jgraphatk {row['version']} on {row['machine']}"


def _figure(kind: str, ours: Measurement, theirs: Measurement | None) -> float:
    if theirs:
        return theirs.seconds / ours.seconds if kind == SPEED_UP else ours.seconds / theirs.seconds
    return ours.seconds if kind == SECONDS else ours.gpu_busy or 0.0


def _comparison(row: Row) -> list[str]:
    def shown(name: str) -> str:
        return _three_digits(float(row[name]) * (100 if row["kind"] == GPU_BUSY else 1))

    figure, goal = _WORDINGS[row["kind"]]
    goal = row["goal"] and goal.format(shown("goal")) + ("" if row["met"] == "True" else " **missed**")
    theirs = [row["against"], _time(row["its_seconds"]), _memory(row["its_peak_gb"])]
    return [*theirs, figure.format(shown("figure")), goal]


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def _three_digits(number: float) -> str:
    return f"{float(f'{number:.3g}'):g}"


def _time(seconds: str) -> str:
    if not seconds:
        return ""
    value = float(seconds)
    return f"{_three_digits(value)} s" if value >= 1 else f"{_three_digits(1000 * value)} ms"


def _memory(gigabytes: str) -> str:
    return gigabytes and f"{float(gigabytes):.2f} GB"


@functools.cache
def _machine(device: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    versions = [
        f"{name} {found.version}" for name in _LIBRARIES for found in metadata.distributions(name=name)
    ]
    processor = model[1] if model else platform.machine()
    gpus = subprocess.check_output(_NAME_GPUS, text=True).splitlines() if device == "gpu" else []
    return "; ".join([*gpus[:1], f"{CORES} cores of {processor}", *dict.fromkeys(versions)])
