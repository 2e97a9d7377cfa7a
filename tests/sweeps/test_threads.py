"""Seeds side by side in one process, as the command runs them on small graphs."""

import threading
from types import SimpleNamespace

import pytest
from toy_trials import PATIENCE, started, until

from jgraphatk import data
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.settings.run import RunConfig
from jgraphatk.sweeps import dispatch
from jgraphatk.sweeps.execute import Runner
from jgraphatk.sweeps.jobs import Job, plan
from jgraphatk.sweeps.run import Progress, execute


def batches_of(configs, seeds):
    graph = data.load(configs[0].dataset)
    return [(graph, plan(configs, [seed])) for seed in range(seeds)]


def on_threads(batches, count):
    return dispatch.dispatch(batches, dispatch.thread_pool([Runner(frozenset()) for _ in range(count)]))


@pytest.mark.exact
def test_threads_give_the_figures_of_a_serial_run():
    brief = {"dataset": "synthetic:200", "max_epochs": 5}
    batches = batches_of([BackdoorConfig(**brief), InjectConfig(attack="random", **brief)], seeds=3)

    def figures(outcomes):
        return {
            outcome.job.trial_id: {k: repr(v) for k, v in outcome.record.items() if "seconds" not in k}
            for outcome in outcomes
        }

    together = figures(on_threads(batches, 3))
    assert len(together) == 6 and all(together.values())
    jobs = [job for _, members in batches for job in members]
    assert together == figures(execute(jobs, RunConfig(), Progress()))


def test_a_slow_seed_holds_up_no_other_and_closing_starts_no_more(configs, notes):
    gates = [notes / "hang-gae-0", notes / "hang-gae-2"]
    for gate in gates:
        gate.touch()
    outcomes = on_threads(batches_of(configs, seeds=9), 2)
    assert [next(outcomes).job.seed for _ in range(2)] == [1, 1]
    until(lambda: "gae-2" in dict(started(notes)))

    closing = threading.Thread(target=outcomes.close)
    closing.start()
    closing.join(0.5)
    assert closing.is_alive()  # It waits for the two trials under way.
    for gate in gates:
        gate.unlink()
    closing.join(PATIENCE)
    assert sorted(dict(started(notes))) == ["gae-0", "gae-1", "gae-2", "vgae-1"]


def sized(nodes, edges, values):
    return SimpleNamespace(num_nodes=nodes, edges=range(edges), features=SimpleNamespace(nnz=values))


def test_only_our_own_code_on_a_small_graph_and_one_device_gets_threads(small_graph, configs, monkeypatch):
    monkeypatch.setattr(dispatch, "CORES", 3)
    monkeypatch.setattr(dispatch.jax, "default_backend", lambda: "cpu")

    def count(config, graph=small_graph, seeds=10):
        return dispatch.useful_threads([(graph, [Job(config, seed)]) for seed in range(seeds)])

    assert (count(BackdoorConfig()), count(BackdoorConfig(), seeds=2)) == (3, 2)
    assert count(BackdoorConfig(), data.synthetic(20_000)) == 1
    assert count(BackdoorConfig(devices=2)) == count(BackdoorConfig(attack="mine:attack")) == 1
    assert count(configs[0]) == 1
    monkeypatch.setattr(dispatch.jax, "default_backend", lambda: "gpu")
    assert count(BackdoorConfig(), sized(nodes=34_493, edges=247_962, values=1_137_622)) == 3  # Physics.
    assert count(BackdoorConfig(), sized(nodes=10**6, edges=10**6, values=10**6)) == 1
