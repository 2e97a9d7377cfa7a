"""Times jgraphatk beside PyTorch Geometric, hand-tuned PyTorch, GRB and DeepRobust, in one run.

    python -m experiments.benchmark --only=headline --baseline=../jgraphatk-0.1.0 --publish
    python -m experiments.benchmark --only=headline --device=gpu
    python -m experiments.benchmark --only=gae-epoch/physics,detectors --redo
    python -m experiments.benchmark --graphs=data/mine.npz --only=mine

A case is named GROUP/WORK/GRAPH. Finished cases are kept in OUT/DEVICE_VERSION.csv, so a run resumes.
The peers need the `peers` extra, and the groups `grb` and `flips` need
`pip install --no-deps grb==0.1.0 deeprobust==0.2.11`.
"""

import contextlib
import re
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags

import jgraphatk
from experiments.speed import cases, pages, results
from experiments.speed.case import Case
from experiments.speed.runner import Runner
from experiments.speed.worker import DEVICES, WorkerError

_OUT = flags.DEFINE_string("out", "out", "The folder for the results.")
_DEVICE = flags.DEFINE_enum(
    "device", "cpu", list(DEVICES), "Where all sides compute. The GPU must be NVIDIA's."
)
_ONLY = flags.DEFINE_list("only", [], "Groups, works or graphs, or several of them joined by slashes.")
_GRAPHS = flags.DEFINE_list(
    "graphs", [], "Files of more graphs to time every method on, named by their stems."
)
_BASELINE = flags.DEFINE_string("baseline", None, "Another checkout of jgraphatk, for the cases against it.")
flags.register_validator(
    "baseline",
    lambda path: path is None or Path(path, "jgraphatk", "__init__.py").exists(),
    "it must be the folder that holds the package `jgraphatk`",
)
_QUICK = flags.DEFINE_bool(
    "quick", False, "Run in miniature, on tiny generated graphs. The times mean little."
)
_REDO = flags.DEFINE_bool("redo", False, "Measure the chosen cases again, even if they are finished.")
_MEASURE = flags.DEFINE_bool("measure", True, "With --nomeasure, only show or publish the finished cases.")
_PUBLISH = flags.DEFINE_bool("publish", False, "Put the chosen cases in the committed rows and the docs.")
flags.mark_bool_flags_as_mutual_exclusive(["quick", "publish"])
_LIST = flags.DEFINE_bool("list", False, "Print the chosen cases' names and stop.")


def main(argv: list[str]) -> int:
    if len(argv) > 1:
        raise app.UsageError(f"{argv[1]} is not a flag; choose cases with --only")
    files = _by_stem(_GRAPHS.value)
    chosen = cases.select(cases.all_cases(_QUICK.value, _DEVICE.value, list(files)), _ONLY.value)
    if _LIST.value:
        print(*(case.name for case in chosen), sep="\n")
        return 0

    path = Path(_OUT.value) / f"{_DEVICE.value}_{jgraphatk.__version__}{'_quick' * _QUICK.value}.csv"
    failed = _MEASURE.value and not _measure(chosen, files, path)
    saved = results.read(path)
    finished = {case.name: saved[case.name] for case in chosen if case.name in saved}
    print(results.markdown(list(finished.values())))
    if _PUBLISH.value:
        pages.publish(_DEVICE.value, finished)
    if _QUICK.value:
        print("This was a quick run: tiny generated graphs stood in for the named ones.")
    return int(failed)


def _by_stem(paths: Sequence[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise app.UsageError(f"--graphs: {path} does not exist")
        if path.stem in (*cases.GRAPH_NAMES, *files) or not re.fullmatch(r"[\w-]+", path.stem):
            raise app.UsageError(f"--graphs: {path} needs a name of its own, of letters, digits, _ and -")
        files[path.stem] = str(path)
    return files


def _measure(chosen: Sequence[Case], files: dict[str, str], path: Path) -> bool:
    """Measures and saves the cases that are not finished. Returns whether none failed."""
    saved, succeeded = results.read(path), True
    baseline = Path(_BASELINE.value) if _BASELINE.value else None
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(Runner(Path(scratch), _QUICK.value, _DEVICE.value, files, baseline)) as runner,
    ):
        for number, case in enumerate(chosen, 1):
            if case.name in saved and not _REDO.value:
                continue
            print(f"[{number}/{len(chosen)}] {case.name}: ", end="", file=sys.stderr, flush=True)
            if case.needs_baseline and not baseline:
                print("skipped, as it needs --baseline", file=sys.stderr)
                continue
            start = time.perf_counter()
            try:
                version = runner.baseline_version if case.needs_baseline else ""
                saved[case.name] = results.rows_of(case, runner.measure, _DEVICE.value, version)
                print(f"took {time.perf_counter() - start:.0f} s", file=sys.stderr)
            except WorkerError as error:
                print(error, file=sys.stderr)
                saved.pop(case.name, None)
                succeeded = False
            results.write(path, saved)
    return succeeded


if __name__ == "__main__":
    app.run(main)
