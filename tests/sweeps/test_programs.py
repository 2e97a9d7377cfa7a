"""Compiled programs are freed in memory, and bounded and mended on disk."""

import os
import subprocess
import sys
from unittest import mock

import jax
import pytest

from jgraphatk import compiled, disk_cache, models
from jgraphatk.evaluation import inject_trial
from jgraphatk.graph import split_nodes
from jgraphatk.settings import InjectConfig
from jgraphatk.training import fit_nodes

SHAPES = """
import jax, numpy as np
from concurrent.futures import ThreadPoolExecutor
from jax.extend.backend import get_backend
from jgraphatk import compiled
compiled.{limit}
traces, total = [], jax.jit(lambda x: traces.append(x.shape) or (2 * x).sum())

def work(size):
    compiled.free_programs()
    assert total(np.ones(size, np.float32)) == 2 * size
    return len(get_backend().live_executables())

with ThreadPoolExecutor(3) as threads:
    most = max(threads.map(work, range(1, 61)))
traces.clear()
for size in [70, 71] * 50:
    work(size)
print(most, len(traces))
"""


@pytest.mark.parametrize("limit", ["MOST_PROGRAMS = 10", "MOST_MAPS = 60"])
def test_programs_do_not_pile_up_and_those_in_use_are_kept(limit):
    if "MAPS" in limit and sys.platform != "linux":
        pytest.skip("only Linux limits and lists memory maps")
    on_cpu = os.environ | {"JAX_PLATFORMS": "cpu"}
    output = subprocess.check_output([sys.executable, "-c", SHAPES.format(limit=limit)], env=on_cpu)
    most_alive, traces = map(int, output.split())
    assert most_alive < 35 and traces <= 4


def test_a_trial_and_a_training_each_free_programs(small_graph, monkeypatch):
    monkeypatch.setattr(compiled, "MOST_PROGRAMS", 0)
    monkeypatch.setattr(jax, "clear_caches", mock.Mock(side_effect=InterruptedError))
    jax.jit(lambda: 0)()
    with pytest.raises(InterruptedError):
        inject_trial(small_graph, InjectConfig(), 0)
    key = jax.random.key(0)
    with pytest.raises(InterruptedError):
        fit_nodes(key, models.gcn(3), small_graph, split_nodes(key, small_graph))


def test_the_disk_cache_keeps_what_was_used_last(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 25)
    times = {
        "read-cache": (9, 1),
        "old-cache": (2, 2),
        "new-cache": (3, 8),
        "older-cache": (1, 1),
        "x": (0, 0),
    }
    for name, read_and_written in times.items():
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, read_and_written)
    disk_cache.trim(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"read-cache", "new-cache", "x"}


def test_a_truncated_entry_is_written_anew_without_a_word(start, tmp_path, out, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(cache := tmp_path / "programs"))
    assert start("--seeds=1").wait() == 0
    entries = list(cache.glob("*-cache"))
    for path in entries:
        path.write_bytes(path.read_bytes()[:20])
    _, errors = start("--seeds=2").communicate()
    assert entries and all(path.stat().st_size > 20 for path in entries)
    assert "cache" not in errors
