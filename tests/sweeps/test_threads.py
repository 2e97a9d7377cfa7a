"""Seeds side by side in one process, as the command runs them on small graphs."""

import threading

import pytest
from toy_trials import PATIENCE, started, until

from jgraphatk import data
from jgraphatk.settings import BackdoorConfig, InjectConfig
from jgraphatk.sweeps import threads
from jgraphatk.sweeps.execute import Batch, load_batches, run_here
from jgraphatk.sweeps.jobs import Job, plan


def batches_of(configs, seeds):
    return load_batches(plan(configs, range(seeds)), None, print)


@pytest.mark.exact
def test_threads_give_the_figures_of_a_serial_run():
    brief = {"dataset": "synthetic:200", "max_epochs": 5}
    batches = batches_of([BackdoorConfig(**brief), InjectConfig(attack="random", **brief)], seeds=3)

    def figures(outcomes):
        return {
            outcome.job.trial_id: {k: repr(v) for k, v in outcome.record.items() if "seconds" not in k}
            for outcome in outcomes
        }

    together = figures(threads.run_on_threads(batches, 3, print))
    assert len(together) == 6 and all(together.values())
    assert together == figures(run_here(batches, print))


def test_a_slow_seed_holds_up_no_other_and_closing_starts_no_more(configs, notes):
    gates = [notes / "hang-gae-0", notes / "hang-gae-2"]
    for gate in gates:
        gate.touch()
    outcomes = threads.run_on_threads(batches_of(configs, seeds=9), 2, print)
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


def test_a_fault_outside_a_trial_reaches_the_caller():
    with pytest.raises(TypeError, match="not iterable"):
        list(threads.run_on_threads([Batch(None, None)], 2, print))


def test_only_our_own_code_on_a_small_graph_and_one_cpu_gets_threads(small_graph, configs, monkeypatch):
    monkeypatch.setattr(threads, "CORES", 3)
    monkeypatch.setattr(threads.jax, "default_backend", lambda: "cpu")

    def count(config, graph=small_graph, seeds=10):
        return threads.useful_threads([Batch(graph, [Job(config, seed)]) for seed in range(seeds)])

    assert (count(BackdoorConfig()), count(BackdoorConfig(), seeds=2)) == (3, 2)
    assert count(BackdoorConfig(), data.synthetic(20_000)) == 1
    assert count(BackdoorConfig(devices=2)) == count(BackdoorConfig(attack="mine:attack")) == 1
    assert count(configs[0]) == 1
    monkeypatch.setattr(threads.jax, "default_backend", lambda: "gpu")
    assert count(BackdoorConfig()) == 1
