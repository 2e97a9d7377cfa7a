"""Times jgraphatk beside PyTorch Geometric, hand-tuned PyTorch and GRB, on one device and in one run.

    python -m experiments.benchmark --only=headline
    python -m experiments.benchmark --only=gae-epoch/physics,detectors --redo
    python -m experiments.benchmark --only=epochs --device=gpu

A case is named GROUP/WORK/GRAPH. Finished cases are kept in OUT/benchmark_DEVICE.csv, so a run resumes.
The peers need the `peers` extra, and `pip install --no-deps grb==0.1.0`.
"""

import sys
import tempfile
from pathlib import Path

from absl import app, flags

from experiments.speed import cases, pages, results
from experiments.speed.runner import Runner
from experiments.speed.worker import DEVICES, WorkerError

_OUT = flags.DEFINE_string("out", "out", "The folder for the results.")
_DEVICE = flags.DEFINE_enum(
    "device", "cpu", list(DEVICES), "Where all sides compute. The GPU must be NVIDIA's."
)
_ONLY = flags.DEFINE_list("only", [], "Groups, works or graphs, or several of them joined by slashes.")
_QUICK = flags.DEFINE_bool(
    "quick", False, "Run in miniature, on tiny generated graphs. The times mean little."
)
_REDO = flags.DEFINE_bool("redo", False, "Measure the chosen cases again, even if they are finished.")
_PUBLISH = flags.DEFINE_bool("publish", False, "Update the committed rows and the docs' tables.")
flags.mark_bool_flags_as_mutual_exclusive(["quick", "publish"])
_LIST = flags.DEFINE_bool("list", False, "Print the chosen cases' names and stop.")


def main(argv: list[str]) -> int:
    if len(argv) > 1:
        raise app.UsageError(f"{argv[1]} is not a flag; choose cases with --only")
    every = cases.all_cases(_QUICK.value, _DEVICE.value)
    chosen = cases.select(every, _ONLY.value)
    if _LIST.value:
        print(*(case.name for case in chosen), sep="\n")
        return 0

    path = Path(_OUT.value) / f"benchmark_{_DEVICE.value}{'_quick' * _QUICK.value}.csv"
    finished, failed = results.read(path), False
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(Path(scratch), _QUICK.value, _DEVICE.value)
        for number, case in enumerate(chosen, 1):
            if case.name in finished and not _REDO.value:
                continue
            print(f"[{number}/{len(chosen)}] {case.name}", file=sys.stderr)
            try:
                finished[case.name] = results.rows_of(case, runner.measure, _DEVICE.value)
            except WorkerError as error:
                print(f"{case.name} failed: {error}", file=sys.stderr)
                finished.pop(case.name, None)
                failed = True
            results.write(path, finished)
    print(results.markdown([finished[case.name] for case in chosen if case.name in finished]))
    if _PUBLISH.value:
        pages.publish(_DEVICE.value, finished, [case.name for case in every])
    if _QUICK.value:
        print("This was a quick run: tiny generated graphs stood in for the named ones.")
    return int(failed)


if __name__ == "__main__":
    app.run(main)
