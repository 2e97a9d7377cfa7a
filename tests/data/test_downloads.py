import functools
import hashlib
import http.server
import io
import socket
import threading
import types

import numpy as np
import pytest

from jgraphatk import data
from jgraphatk.data.named import catalogue
from jgraphatk.data.named.downloads import data_folder, fetch
from jgraphatk.errors import InputError

CONTENT = b"a graph"
CHECKSUM = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server(tmp_path):
    """Serves its `folder` on the loopback interface, and lists the paths that it was asked for."""
    folder, asked = tmp_path / "upstream", []
    folder.mkdir()
    (folder / "graph.npz").write_bytes(CONTENT)

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *args):
            asked.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield types.SimpleNamespace(
            url=f"http://127.0.0.1:{running.server_port}/", folder=folder, asked=asked
        )
        running.shutdown()


def test_a_file_is_downloaded_once_with_progress_on_standard_error(server, tmp_path, capsys):
    paths = [fetch(server.url + "graph.npz", CHECKSUM, tmp_path / "new" / "folder") for _ in range(2)]
    assert paths == [tmp_path / "new" / "folder" / "graph.npz"] * 2
    assert paths[0].read_bytes() == CONTENT
    assert server.asked == ["/graph.npz"]
    printed = capsys.readouterr()
    assert (printed.out, "100%" in printed.err) == ("", True)


def check_failure(url, checksum, folder, cause):
    with pytest.raises(InputError, match=cause) as raised:
        fetch(url, checksum, folder)
    (line,) = str(raised.value).splitlines()
    assert url in line
    assert str(folder) in line
    assert not list(folder.glob("*"))


@pytest.mark.parametrize(
    ("name", "checksum", "cause"), [("graph.npz", "0" * 64, "checksum"), ("gone.npz", CHECKSUM, "HTTP|404")]
)
def test_a_failed_download_names_the_url_and_the_folder_and_caches_nothing(
    server, tmp_path, name, checksum, cause
):
    check_failure(server.url + name, checksum, tmp_path / "data", cause)


def test_being_offline_fails_in_the_same_way(tmp_path):
    with socket.socket() as deaf:  # Bound but not listening, so it refuses connections.
        deaf.bind(("127.0.0.1", 0))
        check_failure(f"http://127.0.0.1:{deaf.getsockname()[1]}/graph.npz", CHECKSUM, tmp_path, "Connection")


def test_a_file_placed_by_hand_is_checked_and_never_fetched_or_overwritten(server, tmp_path):
    placed = tmp_path / "graph.npz"
    placed.write_bytes(CONTENT)
    assert fetch(server.url + "graph.npz", CHECKSUM, tmp_path) == placed
    placed.write_bytes(b"my own work")
    with pytest.raises(InputError, match="checksum"):
        fetch(server.url + "graph.npz", CHECKSUM, tmp_path)
    assert (placed.read_bytes(), server.asked) == (b"my own work", [])


def test_a_named_graph_is_downloaded_and_read(server, tmp_path, monkeypatch):
    arrays = {"labels": [0, 1], "unneeded": np.array([{}])}
    for key, values, columns in (("adj", [1, 1], [1, 0]), ("attr", [3, 1], [0, 1])):
        parts = {"data": values, "indices": columns, "indptr": [0, 1, 2], "shape": [2, 2]}
        arrays |= {f"{key}_{part}": array for part, array in parts.items()}
    np.savez(file := io.BytesIO(), **arrays)
    (server.folder / "ms_academic_cs.npz").write_bytes(file.getvalue())
    monkeypatch.setitem(catalogue.CATALOGUE, "cs", catalogue.CATALOGUE["cs"]._replace(base_url=server.url))
    monkeypatch.setattr(catalogue, "known_checksum", lambda name: hashlib.sha256(file.getvalue()).hexdigest())

    graph = data.load("cs", data_dir=tmp_path / "data")
    assert (graph.edges.tolist(), graph.features.toarray().tolist()) == ([[0, 1]], [[1, 0], [0, 1]])
    assert (tmp_path / "data" / "ms_academic_cs.npz").exists()


def test_the_argument_comes_before_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("JGRAPHATK_DATA_DIR", str(tmp_path / "environment"))
    assert data_folder() == tmp_path / "environment"
    assert data_folder(tmp_path / "argument") == tmp_path / "argument"
