"""The committed rows of the benchmark, and the tables that the docs make of them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from experiments.speed import results
from experiments.speed.results import Row

_ROOT = Path(__file__).parents[2]
PAGES = (_ROOT / "docs" / "performance.md", _ROOT / "docs" / "benchmark.md")

_MARKED = re.compile(r"(<!-- (\w+): ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def publish(device: str, finished: Mapping[str, Sequence[Row]], names: Sequence[str]) -> None:
    """Adds to a device's committed rows, in the order of `names`, and rewrites the docs' tables."""
    rows = {**results.read(_path(device)), **finished}
    results.write(_path(device), {name: rows[name] for name in names if name in rows})
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8")), "utf-8")


def filled(page: str) -> str:
    """The page with a table between each `<!-- DEVICE: SECTION -->` and the next `<!-- end -->`."""

    def table(match: re.Match[str]) -> str:
        opening, device, section, closing = match.groups()
        cases = [rows for rows in results.read(_path(device)).values() if section in ("all", _section(rows))]
        return f"{opening}\n{results.markdown(cases)}\n\n{closing}"

    return _MARKED.sub(table, page)


def _section(rows: Sequence[Row]) -> str:
    """Races against a peer that have a goal stand together, and other cases with their group."""
    is_race = any(row["goal"] and row["kind"] == "speed-up" for row in rows)
    return "goals" if is_race else rows[0]["case"].split("/")[0]


def _path(device: str) -> Path:
    return _ROOT / "experiments" / "results" / f"benchmark_{device}.csv"
