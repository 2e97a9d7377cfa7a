"""The `jgraphatk` command. Libraries are imported only by the command that needs them."""

import dataclasses
import io
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jgraphatk
from jgraphatk.cli.help import describe_flags, entry
from jgraphatk.errors import InputError
from jgraphatk.settings import TASKS, DataConfig, TrialConfig
from jgraphatk.settings.config import Config
from jgraphatk.settings.detect import DetectConfig
from jgraphatk.settings.methods import Method
from jgraphatk.settings.run import AuditConfig, HostsConfig, InfoConfig, InputConfig, OutputConfig, RunConfig


@dataclasses.dataclass(frozen=True)
class Command:
    """A subcommand.

    Attributes:
      method: takes the grid of `axes`, if there is one, and then one config of each type in `options`.
      options: configs whose flags take one value.
      axes: the config whose flags take comma lists.
      grid: makes the configs from `axes` and those lists.
      defaults: those that differ from the fields' own, for the help.
    """

    method: Method
    options: tuple[type[Config], ...]
    axes: type[Config] | None = None
    grid: Method = Method("jgraphatk.sweeps:grid", "every combination")
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def config_types(self) -> tuple[type[Config], ...]:
        return (self.axes, *self.options) if self.axes else self.options


def _audit(task: str) -> Command:
    summary = "a pipeline's worst case over a ladder of budgets, with its report"
    method = Method("jgraphatk.cli.trials:audit", summary)
    grid = Method("jgraphatk.audit:audit_grid", "the same, on a ladder")
    return Command(
        method, (AuditConfig,), TASKS[task].config, grid, TASKS[task].audit_defaults | {"task": task}
    )


COMMANDS = {
    name: Command(
        Method("jgraphatk.cli.trials:trials", task.trial.summary), (RunConfig, HostsConfig), task.config
    )
    for name, task in TASKS.items()
} | {
    "audit": _audit(AuditConfig.task),
    "detect": Command(
        Method(
            "jgraphatk.cli.detect:detect", "flag the nodes that look fake, and write the graph without them"
        ),
        (DetectConfig, InputConfig, OutputConfig),
    ),
    "info": Command(Method("jgraphatk.cli.info:info", "show what was read"), (InfoConfig,), DataConfig),
    "report": Command(
        Method("jgraphatk.cli.trials:report", "draw a result folder as OUT/report.html"), (OutputConfig,)
    ),
}

_SHORT_HELP, _FULL_HELP = {"-h", "-help", "--help", "--helpshort"}, {"--helpfull"}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line and returns its exit status. A user's mistake is one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe on Windows cannot encode λ, nor the letters of many users' names.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(*(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except InputError as error:
        print("jgraphatk:", *with_flags(str(error)).splitlines(), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would complain again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def with_flags(message: str) -> str:
    """Spells each `setting` or `setting=value` of a message as its flag. Other names keep their backticks."""
    kinds = {kind for command in COMMANDS.values() for kind in command.config_types}
    names = "|".join(name for kind in kinds for name in kind.settings())
    return re.sub(rf"`((?:{names})(?:[.=][^`]*)?)`", r"--\1", message)


def _dispatch(name: str = "--help", *arguments: str) -> None:
    if name == "--version":
        print(f"jgraphatk {jgraphatk.__version__}")
    elif name in _SHORT_HELP | _FULL_HELP | {"help"}:
        print(_overview())
    elif name not in COMMANDS:
        raise InputError(f"{name!r} is not a command; start with one of {', '.join(COMMANDS)}")
    elif asked := (_SHORT_HELP | _FULL_HELP).intersection(arguments):
        print(_help(name, _command(name, arguments), full=bool(asked & _FULL_HELP)))
    else:
        _run(name, arguments)


def _command(name: str, arguments: Sequence[str]) -> Command:
    """The command, which for an audit has the flags of the task that the arguments choose."""
    from jgraphatk.cli import flags

    if name != "audit":
        return COMMANDS[name]
    task = flags.parse(name, [AuditConfig], arguments, known_only=True).get("task", AuditConfig.task)
    return _audit(AuditConfig.check_value("task", task))


def _run(name: str, arguments: Sequence[str]) -> None:
    from jgraphatk.cli import flags
    from jgraphatk.cli.process import prepare_process, trim_cache

    prepare_process()  # Before NumPy and JAX read the environment.
    from jgraphatk.sweeps import grid

    command = _command(name, arguments)
    given = flags.parse(name, command.config_types, arguments)
    if flags.names_own_code(command.config_types, given):
        sys.path.append(str(Path.cwd()))  # At the end, where it cannot shadow an installed library.
    # A grid of one point, because that refuses a flag without effect even at its default value.
    options = [grid(config_type, **flags.single(config_type, given))[0] for config_type in command.options]
    others = {name for config_type in command.options for name in config_type.settings()}
    rest = {name: text for name, text in given.items() if name not in others}
    points = [command.grid.load()(command.axes, **flags.axes(command.axes, rest))] if command.axes else []
    try:
        command.method.load()(*points, *options)
    finally:
        if "jax" in sys.modules:
            trim_cache()


def _overview() -> str:
    commands = "\n".join(entry(name, command.method.summary) for name, command in COMMANDS.items())
    return (
        "Measure how far a few fake nodes move a graph neural network, and what stops them.\n\n"
        f"usage: jgraphatk COMMAND [--flag=value ...]\n\n{commands}\n\n"
        "jgraphatk COMMAND --help lists a command's flags."
    )


def _help(name: str, command: Command, full: bool) -> str:
    hints = ["A comma list makes a grid, as in --dataset=cora,citeseer."] if command.axes else []
    if command.axes and issubclass(command.axes, TrialConfig):
        hints.append("Defences chain, as in --defense=prune+screen.")
        hints.append("Your own method goes by its import path, and its parameters are flags too, as in")
        hints.append("--attack=my_module:my_attack --strength=1,2.")
    hints.append("--flagfile=FILE reads flags from a file." if full else "--helpfull explains every flag.")
    return (
        f"usage: jgraphatk {name} [--flag=value ...]: {command.method.summary}\n\n"
        f"{describe_flags(command.config_types, full, command.defaults)}\n\n" + "\n".join(hints)
    )
