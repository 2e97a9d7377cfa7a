"""The committed rows of the benchmark, and the tables that README.md and the docs make of them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from experiments.speed import cases, results
from experiments.speed.headline import HEADLINE
from experiments.speed.results import Row
from experiments.speed.worker import DEVICES
from experiments.speed.works import LABELS

_ROOT = Path(__file__).parents[2]
RESULTS = _ROOT / "experiments" / "results"
PAGES = (_ROOT / "README.md", _ROOT / "docs" / "performance.md", _ROOT / "docs" / "benchmark.md")

_MARKED = re.compile(r"(<!-- (cpu|gpu|speed): ([\w,-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_SUMMARY = {
    "gae-epoch": "GAE epoch",
    "gcn-epoch": "GCN epoch",
    "backdoor-empty-cache": "`backdoor`, 10 seeds",
}


def publish(device: str, finished: Mapping[str, Sequence[Row]]) -> None:
    """Replaces those cases among a device's committed rows, and rewrites the pages' tables."""
    rows = {**committed(device), **finished}
    names = case_names(device, list(rows))
    results.write(RESULTS / f"benchmark_{device}.csv", {name: rows[name] for name in names if name in rows})
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8")), "utf-8")


def committed(device: str) -> dict[str, list[Row]]:
    return results.read(RESULTS / f"benchmark_{device}.csv")


def case_names(device: str, measured: Sequence[str]) -> list[str]:
    """The names of all cases in their order, with those on any user's graphs that were measured."""
    own_graphs = sorted({name.rpartition("/")[2] for name in measured} - set(cases.GRAPH_NAMES))
    return [case.name for case in cases.all_cases(device=device, own_graphs=own_graphs)]


def filled(page: str) -> str:
    """The page with tables between each `<!-- DEVICE: GROUPS -->` and the next `<!-- end -->`.

    The group `others` is all but the headline, and `<!-- speed: summary -->` is an excerpt of the headline.
    """

    def tables(match: re.Match[str]) -> str:
        opening, device, group, closing = match.groups()
        text = _summary() if device == "speed" else results.markdown(_group(device, group))
        return f"{opening}\n{text}\n\n{closing}"

    return _MARKED.sub(tables, page)


def _group(device: str, wanted: str) -> list[list[Row]]:
    groups = ((name.partition("/")[0], rows) for name, rows in committed(device).items())
    return [
        rows
        for group, rows in groups
        if group in wanted.split(",") or (wanted == "others" and group != HEADLINE)
    ]


def _summary() -> str:
    columns = [(device, graph) for device in DEVICES for graph in ("cora", "pubmed", "physics")]
    rows = {
        (device, name, row["against"]): row
        for device in DEVICES
        for name, case in committed(device).items()
        for row in case
    }
    lines: list[list[str]] = []
    shown: list[Row] = []
    for title, wording in _SUMMARY.items():
        for label in dict.fromkeys([*LABELS.values(), *(label for *_, label in rows)]):
            found = [rows.get((device, f"{HEADLINE}/{title}/{graph}", label)) for device, graph in columns]
            if any(found):
                lines.append([wording, label, *(_two_digits(row["figure"]) if row else "" for row in found)])
                shown += filter(None, found)
    headings = ["Work", "Against", *(f"{graph.title()}, {device.upper()}" for device, graph in columns)]
    origins = sorted({results.origin(row).partition(";")[0] for row in shown})
    return f"{results.table(headings, lines)}\n\nMeasured with {'; '.join(origins)}."


def _two_digits(figure: str) -> str:
    return f"{float(figure):.{1 if float(figure) < 9.95 else 0}f}"
