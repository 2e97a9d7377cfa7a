"""Progress on standard error: a bar on a terminal, and a line for each trial in a log."""

import sys
import time

from tqdm import tqdm

from jgraphatk.cli.main import with_flags
from jgraphatk.settings import TASKS
from jgraphatk.settings.trial import LEADING_COLUMNS
from jgraphatk.sweeps.jobs import Outcome
from jgraphatk.sweeps.run import Progress
from jgraphatk.text import printable

_QUIET_SECONDS = 30  # After so long without a line, a log gets one that names the stage.


class ShownProgress(Progress):
    """Shows a sweep's progress. Close it to clear the bar."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._ended = self._failed = self._missing = 0
        self._last_line = time.monotonic()

    def note(self, text: str) -> None:
        self._last_line = time.monotonic()
        tqdm.write(printable(with_flags(text)), file=sys.stderr)

    def start(self, missing: int, total: int) -> None:
        self._missing = missing
        if missing < total:
            self.note(f"{total - missing} of {total} trials are done already")
        if missing and sys.stderr.isatty():
            self._bar = tqdm(total=missing, unit="trial", leave=False, dynamic_ncols=True)

    def stage(self, name: str) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(name)
        elif time.monotonic() - self._last_line > _QUIET_SECONDS:
            self.note(f"{self._ended}/{self._missing}, now at: {name}")

    def finish(self, outcome: Outcome) -> None:
        self._ended += 1
        self._failed += bool(outcome.error)
        failures = f" ({self._failed} failed)" if self._failed else ""
        if self._bar is not None:
            self._bar.set_description(failures.strip(), refresh=False)
            self._bar.update()
        elif not outcome.error:  # Causes are told once, at the end.
            settings, ladder = outcome.job.config.resolved(), TASKS[outcome.job.config.task].ladder
            names = " ".join(settings[name] for name in LEADING_COLUMNS)
            if ladder and ladder.setting in settings:
                names += f" {ladder.setting}={settings[ladder.setting]:g}"
            self.note(f"{self._ended}/{self._missing}{failures}: {names}, seed {outcome.job.seed}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
