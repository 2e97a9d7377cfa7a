"""Reading a graph's file, beside parsing the same file with no checks and no graph to show for it."""

import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

from experiments.speed.commands import python
from experiments.speed.peers.graph import adjacency_of, read_graph
from experiments.speed.timing import Timing, per_call


def _write_table(path: Path, edges: np.ndarray) -> None:
    pd.DataFrame(edges, columns=["source", "target"]).to_csv(path, index=False)


def _square(edges: np.ndarray) -> sp.coo_array:
    return sp.triu(adjacency_of(edges, edges.max() + 1))


_WRITERS: dict[str, Callable[[Path, np.ndarray], None]] = {
    "csv": _write_table,
    "named_csv": lambda path, edges: _write_table(path, np.char.add("user", edges.astype(str))),
    "mtx": lambda path, edges: scipy.io.mmwrite(path, _square(edges), field="pattern"),
    "graphml": lambda path, edges: nx.write_graphml(nx.Graph(edges.tolist()), path),
}


def load(file: str, effort: float, form: str) -> Timing:
    """`data.load`, which also numbers the nodes, tidies the edges and makes features if the file has none."""
    from jgraphatk import data  # Imported here, so that JAX does not count towards the baseline's memory.

    path = _in_form(file, form)
    return per_call(lambda: data.load(path), effort)


def info(file: str, effort: float, form: str) -> Timing:
    """The `info` command, from the start of Python to its end."""
    path = _in_form(file, form)
    return per_call(lambda: python("-m", "jgraphatk", "info", f"--dataset={path}"), effort)


def bare_parse(file: str, effort: float, form: str, parser: str) -> Timing:
    """The named function of another library."""
    path, parse = _in_form(file, form), pkgutil.resolve_name(parser)

    def work() -> object:
        parsed = parse(path)
        return dict(parsed) if isinstance(parsed, Mapping) else parsed  # An npz file is read lazily.

    return per_call(work, effort)


def _in_form(file: str, form: str) -> Path:
    if form == "npz":
        return Path(file)
    path = Path(file).with_suffix("." + form.replace("_", "."))
    if not path.exists():
        _WRITERS[form](path, np.random.default_rng(0).permutation(read_graph(file).edges))
    return path
