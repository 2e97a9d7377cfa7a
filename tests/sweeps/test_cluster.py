"""A real Dask scheduler and two worker processes on loopback."""

import os
import signal
import socket
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
from toy_trials import PATIENCE, started, until

from jgraphatk.errors import InputError
from jgraphatk.settings.run import RunConfig
from jgraphatk.sweeps import read_observations, sweep
from jgraphatk.sweeps.dispatch import POLL_SECONDS
from jgraphatk.sweeps.jobs import Job
from jgraphatk.sweeps.run import Progress, execute

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    loopback = "127.0.0.1:0"
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=loopback,
        worker_dashboard_address=loopback,
        memory_limit=0,
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as cluster:
        yield cluster.scheduler_address


def test_a_lost_worker_changes_no_result(address, configs, notes, out, tmp_path):
    gate = notes / "hang-vgae-1"
    gate.touch()
    # The pool is not waited for, so that a sweep that hangs fails the test and ends with the cluster.
    running = ThreadPoolExecutor(1).submit(
        sweep, configs, out=out, seeds=3, scheduler=address, save_graphs=True
    )
    worker = until(lambda: dict(started(notes)).get("vgae-1"))
    # A trial is kept as it finishes, and not when its seed does.
    until(lambda: list(out.glob("trials/*-1.json")))
    os.kill(worker, signal.SIGKILL)
    gate.unlink()
    results = running.result(PATIENCE)

    assert [name for name, _ in started(notes)].count("vgae-1") == 2
    assert os.getpid() not in dict(started(notes)).values()
    assert list(results["shared"][:2]) == ["gae-0", "gae-0"]
    assert list(results["asr"]) == list(sweep(configs, out=tmp_path / "serial", seeds=3)["asr"])
    assert read_observations(out, results["trial_id"][5])["scores"].tolist() == [2, 2, 2]
    assert len(list((out / "graphs").iterdir())) == 6


def test_a_trial_that_kills_its_workers_fails_and_the_rest_go_on(address, configs, notes, out):
    (notes / "die-gae-0").touch()
    results = sweep(configs, out=out, seeds=1, scheduler=address)
    assert "worker died" in results["error"][0] and results["error"][1] == ""
    assert [name for name, _ in started(notes)].count("gae-0") == 2


@pytest.fixture
def pause(address):
    """Sets the status that a worker's memory monitor sets, on workers given by their process."""

    def set_status(dask_worker, status, processes):
        if processes is None or os.getpid() in processes:
            dask_worker.status = distributed.core.Status[status]

    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2)

        def pause(*processes):
            client.run(set_status, status="paused", processes=processes or None)
            until(lambda: "paused" in [w["status"] for w in client.scheduler_info()["workers"].values()])

        yield pause
        client.run(set_status, status="running", processes=None)


def test_a_paused_worker_ends_its_trial_and_another_takes_over(address, configs, notes, out, pause):
    gate = notes / "hang-gae-1"
    gate.touch()
    running = ThreadPoolExecutor(1).submit(sweep, configs, out=out, seeds=2, scheduler=address)
    pause(worker := until(lambda: dict(started(notes)).get("gae-1")))
    time.sleep(1.5 * POLL_SECONDS)  # The dispatcher sees the pause while the trial runs.
    gate.unlink()
    assert list(running.result(PATIENCE)["error"]) == [""] * 4
    assert len(started(notes)) == 4 and dict(started(notes))["vgae-1"] != worker


def test_a_cluster_that_stays_paused_is_an_error(address, configs, out, pause, monkeypatch):
    monkeypatch.setattr("jgraphatk.sweeps.cluster.PAUSE_SECONDS", 0.5)
    pause()
    with pytest.raises(InputError, match="paused for memory"):
        ThreadPoolExecutor(1).submit(sweep, configs, out=out, seeds=1, scheduler=address).result(PATIENCE)


def test_a_worker_with_other_code_refuses(address, configs, notes):
    jobs = [Job(configs[0], 0, source_hash="edited"), Job(configs[0], 1, code_hash="edited")]
    outcomes = list(execute(jobs, RunConfig(scheduler=address), Progress()))
    assert ["another version" in outcome.error for outcome in outcomes] == [True, True]
    assert not started(notes)


def test_a_worker_that_lacks_a_module_fails_the_trial_and_lives(address, configs, out, monkeypatch):
    only_here = types.ModuleType("only_here")
    only_here.Config = type("Config", (type(configs[0]),), {"__module__": "only_here"})
    monkeypatch.setitem(sys.modules, "only_here", only_here)
    config = only_here.Config(**vars(configs[1]))
    errors = sweep([config, configs[0]], out=out, seeds=1, scheduler=address)["error"]
    assert "No module named 'only_here'" in errors[0] and errors[1] == ""


def test_an_absent_scheduler_is_named(configs, out):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match=f"scheduler at {address}"):
            sweep(configs, out=out, seeds=1, scheduler=address)
