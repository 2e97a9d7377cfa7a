"""One command on several hosts. All run the same trials in the same order, and process 0 keeps them."""

import hashlib
from collections.abc import Sequence

import jax
import numpy as np
from jax.experimental import multihost_utils

from jgraphatk.errors import InputError
from jgraphatk.settings.run import HostsConfig, RunConfig
from jgraphatk.sweeps.jobs import Job
from jgraphatk.sweeps.run import Progress, execute


def join(hosts: HostsConfig, run: RunConfig, jobs: Sequence[Job], missing: Sequence[Job]) -> list[Job]:
    """Connects to the other processes, and returns the jobs that process 0 lacks."""
    if run.workers or run.scheduler:
        raise InputError("--coordinator runs each trial on all hosts; leave out --workers and --scheduler")
    jax.distributed.initialize(hosts.coordinator, hosts.num_processes, hosts.process_id)
    digest = hashlib.sha256(" ".join(job.trial_id for job in jobs).encode()).digest()
    plans = multihost_utils.process_allgather(np.frombuffer(digest, np.uint8))
    if len(np.unique(plans, axis=0)) > 1:
        raise InputError("the processes differ in their flags, files or code; start all with the same ones")
    lacking = {job.trial_id for job in missing}
    lacks = np.array([job.trial_id in lacking for job in jobs], np.int32)
    wanted = multihost_utils.broadcast_one_to_all(lacks)
    return [job for job, is_wanted in zip(jobs, np.asarray(wanted), strict=True) if is_wanted]


def follow(jobs: Sequence[Job], run: RunConfig) -> None:
    """Takes part in the trials, and writes nothing."""
    causes = [outcome.error for outcome in execute(jobs, run, Progress()) if outcome.error]
    if causes:
        raise InputError(f"{causes[0]} ({len(causes)} of {len(jobs)} trials failed)")
