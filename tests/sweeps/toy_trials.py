"""A trial that costs nothing and misbehaves on request. Run as a script, it is the command with it."""

import dataclasses
import os
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path

from jgraphatk.errors import InputError, SettingError
from jgraphatk.settings import TASKS, BackdoorConfig
from jgraphatk.settings.config import setting
from jgraphatk.settings.methods import Method

PATIENCE = 90  # Seconds, on a machine that may be very busy.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ToyConfig(BackdoorConfig):
    """While a file such as `notes/hang-vgae-1` exists, that model's trial with that seed does as it says."""

    task = "toy"

    notes: str = setting("", "the folder through which a test watches and steers trials", "run")


TASKS["toy"] = TASKS["backdoor"]._replace(config=ToyConfig, trial=Method("toy_trials:toy_trial", "pretend"))


def toy_trial(graph, config, seed, stages):
    import jax.numpy as jnp
    import numpy as np

    from jgraphatk.evaluation import Trial

    notes, name = Path(config.notes), f"{config.model}-{seed}"
    with (notes / "started").open("a") as log:
        log.write(f"{name} {os.getpid()}\n")
    if (notes / f"refuse-{name}").exists():
        raise InputError("the budget is zero; raise it")
    if (notes / f"misfit-{name}").exists():
        raise SettingError("the defence does not fit; use another")
    if (notes / f"crash-{name}").exists():
        raise ZeroDivisionError("a bug\nwith details")
    if (notes / f"die-{name}").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    # Python cannot act on Ctrl-C in a thread that is inside compiled code; blocking the signal imitates that.
    held = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    until(lambda: not (notes / f"hang-{name}").exists())
    signal.pthread_sigmask(signal.SIG_SETMASK, held)

    stages.start_trial(graph.digest, seed)  # As real trials do: a lost worker gets the graph sent anew.
    record = {
        "asr": np.float32(zlib.crc32(f"{name} {graph.digest}".encode()) / 2**32),
        "shared": stages.run("split", {}, lambda: name),
        "device_id": jnp.zeros(0).device.id,
    }
    return Trial(record, graph, {"idx_test": np.arange(seed + 1)}, {"scores": np.full(3, seed)})


def started(notes):
    """The name and process of each trial that has begun."""
    log = notes / "started"
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [(name, int(process)) for name, process in map(str.split, lines)]


def until(condition):
    """Waits for a condition, and returns its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def start(*arguments):
    """Starts the command with toy trials, in a process group of its own."""
    return subprocess.Popen(
        [sys.executable, __file__, "toy", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"JAX_PLATFORMS": "cpu"},  # Four virtual devices, whatever the machine has.
        start_new_session=True,
    )


if __name__ == "__main__":
    import toy_trials  # noqa: F401 (the table must hold the config that workers can import)

    from jgraphatk.cli.main import main

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it as ignored.
    sys.exit(main())
