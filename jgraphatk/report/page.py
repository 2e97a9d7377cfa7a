"""Puts findings, tables and figures together, and writes them."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from jgraphatk.report.audit_findings import audit_finding
from jgraphatk.report.audit_tables import audit_tables
from jgraphatk.report.audits import audits
from jgraphatk.report.findings import Finding, finding
from jgraphatk.report.formats import latex_document, latex_table, markdown_table
from jgraphatk.report.study import LABEL_ACCESS, Setup, Study, as_text, counted, describe, make_study
from jgraphatk.report.tables import tables
from jgraphatk.report.victim_tables import defense_table, pair_tables, worst_case_table
from jgraphatk.sweeps import read_results
from jgraphatk.sweeps.files import write_csv, write_output
from jgraphatk.sweeps.summary import own_columns
from jgraphatk.text import printable

PAGE = "report.html"
FILES = "report"

_CHARACTERS_PER_LINE = 150  # Of a table on the page.


def write_report(folder: str | Path) -> Path:
    """Draws a result folder as one HTML page, with its tables and figures as files for a paper.

    It trains nothing and imports no JAX. A sweep may still be filling the folder: the page covers the trials
    that have ended, and names those whose observations it could not read. A file that jgraphatk did not
    write, or that was edited since, is kept under another name.

    Args:
      folder: the `out` of one or more sweeps.

    Returns:
      The path of FOLDER/report.html, which needs no other file. FOLDER/report/ holds each table as Markdown
      and LaTeX, and each figure as PDF.

    Raises:
      InputError: if the folder holds no trials, or cannot be written.

    Example:
      >>> import tempfile
      >>> from jgraphatk.settings import InjectConfig
      >>> from jgraphatk.sweeps import sweep
      >>> config = InjectConfig(dataset="synthetic:200", attack="none", max_epochs=5)
      >>> with tempfile.TemporaryDirectory() as out:
      ...     _ = sweep([config], seeds=1, out=out)
      ...     write_report(out).name
      'report.html'
    """
    folder = Path(folder).expanduser()
    results = read_results(folder)
    sections = [_section(rows.dropna(axis=1, how="all"), folder) for _, rows in results.groupby("task")]

    every = [table for section in sections for table in section["main"] + section["more"]]
    texts = {"tables.md": "\n".join(map(markdown_table, every)), "tables.tex": latex_document(every)}
    for table in every:
        texts |= {f"{table.name}.md": markdown_table(table), f"{table.name}.tex": latex_table(table)}
    files = {name: text.encode() for name, text in texts.items()}
    files |= {f"{plot.name}.pdf": plot.pdf for section in sections for plot in section["plots"]}
    for name, content in files.items():
        write_output(folder / FILES / name, content)
    for table in every:
        if table.data is not None:
            write_csv(folder / FILES / f"{table.name}.csv", table.data)
    write_output(folder / PAGE, _render(results, sections).encode())
    return folder / PAGE


def _section(results: pd.DataFrame, folder: Path) -> dict[str, Any]:
    """All that the page says about one task. Its `lead` is chosen by its settings, never by its result."""
    from jgraphatk.report.figures import plots  # The printed tables do without matplotlib.

    study = make_study(results)
    findings = {setup: finding(study, setup) for setup in study.setups}
    shown = [audit for audit in audits(study) if audit.is_shown]
    drawn, notes = plots(study, folder, shown)
    deliberate = [(audit, curve) for audit in shown if audit.is_deliberate for curve in audit.curves]
    ladders, worst, own = audit_tables(study, shown, folder), [worst_case_table(study)], tables(study)
    main, more = (ladders, worst + own) if deliberate else (worst + own[:1], ladders + own[1:])
    more += [defense_table(study), *pair_tables(study)]
    return {
        "name": study.name,
        "task": study.task,
        "audits": [audit_finding(study, *each) for each in deliberate],
        "lead": findings[study.plainest_first()[0]],
        "findings": list(findings.values()),
        "tally": _tally(study, findings),
        "main": [table for table in main if table.rows],
        "more": [table for table in more if table.rows],
        "plots": drawn,
        "notes": notes,
        "failures": _failures(study),
        "settings": _settings(study, results),
    }


def _tally(study: Study, findings: dict[Setup, Finding]) -> list[tuple[str, str, list[str]]]:
    """Each headline with the setups that earn it, kept apart by label access."""
    names = [name for name in study.swept if name != LABEL_ACCESS]
    earned: dict[tuple[str, str], list[str]] = {}
    for setup, found in findings.items():
        earned.setdefault((setup.describe([LABEL_ACCESS]), found.headline), []).append(setup.describe(names))
    rows = [(access, headline, setups) for (access, headline), setups in earned.items()]
    return sorted(rows, key=lambda row: (row[0], len(row[2])), reverse=True)


def _failures(study: Study) -> list[tuple[str, str, str]]:
    return [
        (setup.describe(study.naming), ", ".join(map(str, seeds.index)), printable(cause))
        for setup in study.setups
        for cause, seeds in setup.errors.groupby(setup.errors)
    ]


def _settings(study: Study, results: pd.DataFrame) -> list[tuple[str, str]]:
    """Every value that each setting took, then what computed the trials."""
    names = [*study.task.config.settings(), *own_columns(results)]
    values = {
        name: [setup.settings[name] for setup in study.setups if name in setup.settings] for name in names
    }
    origin = results.filter(regex="_version$|^device$|^data_hash$")
    values |= {name: list(origin[name].dropna()) for name in origin}
    return [(name, ", ".join(dict.fromkeys(map(as_text, taken)))) for name, taken in values.items() if taken]


def _render(results: pd.DataFrame, sections: list[dict[str, Any]]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jgraphatk.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "base64": lambda content: base64.b64encode(content).decode()}
    graphs = list(results["dataset"].unique())
    failed = int((results["error"] != "").sum())
    return environment.get_template("page.html").render(
        subject=describe({"dataset": graphs[0]}) if len(graphs) == 1 else counted(len(graphs), "graph"),
        sections=sections,
        finished=len(results) - failed,
        failed=failed,
        files=FILES,
        line=_CHARACTERS_PER_LINE,
    )
