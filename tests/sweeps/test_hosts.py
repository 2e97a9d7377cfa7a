"""Two JAX processes on loopback."""

import socket

import pytest
from toy_trials import PATIENCE, started

from jgraphatk.sweeps import read_results, sweep


def test_all_processes_run_what_the_first_lacks_and_only_it_writes(start, configs, notes, out, monkeypatch):
    # JAX's CPU collectives listen on the address of the machine's name.
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("this machine's name does not resolve to loopback")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    monkeypatch.setenv("JAX_COORDINATOR_BIND_ADDRESS", address)

    sweep(configs, out=out, seeds=1)
    common, elsewhere = ["--seeds=2", f"--coordinator={address}", "--num_processes=2"], out.with_name("other")
    processes = [start(*common, "--process_id=0"), start(*common, "--process_id=1", f"--out={elsewhere}")]
    outputs = [process.communicate(timeout=PATIENCE) for process in processes]

    assert [process.returncode for process in processes] == [0, 0], outputs
    for process in processes:
        assert [name for name, pid in started(notes) if pid == process.pid] == ["gae-1", "vgae-1"]
    assert ["Every trial" in table for table, _ in outputs] == [True, False]
    assert len(read_results(out)) == 4 and not elsewhere.exists()
