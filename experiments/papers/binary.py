"""The flags and the main function of a binary that is a list of exhibits."""

import contextlib
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from absl import app, flags, logging

from experiments.papers import rows
from experiments.papers.exhibits import Exhibit, Scope, Special
from experiments.papers.layout import lay_out
from jgraphatk.cli.process import prepare_process
from jgraphatk.cli.progress import ShownProgress
from jgraphatk.errors import InputError
from jgraphatk.settings import TrialConfig
from jgraphatk.sweeps import sweep

_OUT = flags.DEFINE_string("out", "out/papers", "The folder for trials, pages and pictures.")
_ONLY = flags.DEFINE_list("only", [], "The tables and figures to make, such as table4,figure3. Default: all.")
_QUICK = flags.DEFINE_bool("quick", False, "Run in miniature, on the generated graph.")
_DATASETS = flags.DEFINE_list("datasets", None, "Run trials on these graphs only.")
_WORKERS = flags.DEFINE_integer("workers", None, "Run trials on this many local processes.")
_RECORDED = flags.DEFINE_bool("recorded", False, "Take trials from the committed rows where these have them.")
_PUBLISH = flags.DEFINE_bool("publish", False, "Update the committed rows and the page in docs/results.")
flags.mark_bool_flags_as_mutual_exclusive(["quick", "publish"])

_DOCS = Path(__file__).parents[2] / "docs" / "results"
_PREFACE = """\
Written by `python -m experiments.{name} --publish`. Cells hold mean ± standard deviation in %, over n seeds
from 0, and a paper's own figure in brackets. [results.md](../results.md) discusses these figures,
and says which version computed each row.
"""


def run(name: str, title: str, exhibits: Sequence[Exhibit | Special]) -> None:
    """Parses the flags, runs what the exhibits need, and writes OUT/NAME.md."""

    def main(arguments: list[str]) -> None:
        known = [exhibit.name for exhibit in exhibits]
        if unknown := [*arguments[1:], *(set(_ONLY.value) - set(known))]:
            sys.exit(f"{unknown[0]} is unknown; give --only some of {', '.join(known)}")
        if _ONLY.value and _PUBLISH.value:
            sys.exit("--publish writes the whole page; leave --only out")
        logging.set_verbosity(logging.WARNING)  # At absl's default, the libraries narrate every step.
        prepare_process()
        try:
            _write(name, title, [exhibit for exhibit in exhibits if exhibit.name in (_ONLY.value or known)])
        except InputError as error:
            sys.exit(str(error))

    app.run(main)


def _write(name: str, title: str, exhibits: Sequence[Exhibit | Special]) -> None:
    scope = Scope(Path(_OUT.value), _QUICK.value)
    scope.out.mkdir(parents=True, exist_ok=True)
    trials = _trials(
        [c for each in exhibits if isinstance(each, Exhibit) for c in each.configs(scope)], scope
    )
    sections = [f"# {title}\n\n{_PREFACE.format(name=name)}"]
    for each in exhibits:
        body = (
            lay_out(each, scope, trials, f"{name}-{each.name}")
            if isinstance(each, Exhibit)
            else each.make(scope)
        )
        sections.append(f"## {each.title}\n\n`--only={each.name}`\n\n{body}")
    page = scope.out / f"{name}.md"
    page.write_text("\n".join(sections), encoding="utf-8")
    if _PUBLISH.value:
        rows.record(trials)
        for path in (page, *scope.out.glob(f"{name}-*.png")):
            shutil.copy(path, _DOCS)
    print(page)


def _trials(configs: Sequence[TrialConfig], scope: Scope) -> pd.DataFrame:
    """One sweep for each graph, so that all exhibits share its models and attacks."""
    tables = [rows.recorded() if _RECORDED.value else rows.empty()]
    counts = tables[0]["command"].value_counts()
    for dataset in dict.fromkeys(config.dataset for config in configs):
        seeds = scope.seeds(dataset)
        wanted = [
            config
            for config in configs
            if config.dataset == dataset
            and counts.get(rows.command(config.task, config.resolved()), 0) < seeds
        ]
        if wanted and (_DATASETS.value is None or dataset in _DATASETS.value):
            with contextlib.closing(ShownProgress()) as progress:
                results = sweep(
                    wanted, progress=progress, out=scope.trials, seeds=seeds, workers=_WORKERS.value
                )
            if len(failed := results["error"][results["error"] != ""]):
                raise InputError(
                    f"{len(failed)} trials on {dataset} failed, the first with: {failed.iloc[0]}"
                )
            tables.append(rows.compact(results))
    return rows.merge(tables)
