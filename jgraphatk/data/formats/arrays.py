"""Files of arrays: NumPy, Matrix Market, MATLAB and OGB's folders. Headers are checked before allocating."""

import io
import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np
import scipy.io
import scipy.sparse as sp
from numpy.lib import format as npy

from jgraphatk.data.files import check_limit, parsing, read_text
from jgraphatk.errors import InputError
from jgraphatk.settings.data import folder_files

Arrays = dict[str, Any]  # Dense or sparse, by name. None stands for Python objects, which are never read.

_SPARSE_PARTS = ("data", "shape", "indices", "indptr", "row", "col", "format", "_is_array")


def read_npz(path: Path) -> Arrays:
    """The arrays of an npz file. The parts of a sparse matrix, such as adj_indptr, become one, adj."""
    with parsing(path, "a usable npz file"), zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        arrays = {name: _read_array(archive.open(file), file.file_size) for name, file in members.items()}
    for prefix in [name.removesuffix("shape") for name in arrays if name.endswith("shape")]:
        if f"{prefix}data" in arrays:
            parts = {part: arrays.pop(prefix + part) for part in _SPARSE_PARTS if prefix + part in arrays}
            arrays[prefix.rstrip("_.")] = None if parts["data"] is None else _sparse(path, parts)
    return arrays


def read_ogb_folder(folder: Path) -> Arrays:
    """The tables of OGB's raw and split folders. Many graphs, each numbered from 0, become one."""
    import pandas as pd  # Slow to import, and the named data sets do without.

    arrays: Arrays = {}
    for path in folder_files(folder):
        name = path.name.partition(".")[0]
        with parsing(path, "a table of numbers, as OGB writes them"):
            table = None if path.suffix == ".pt" else pd.read_csv(path, header=None).to_numpy()
        arrays[f"{path.parent.name}/{name}" if name in arrays or table is None else name] = table
    if not {"edge", "num-node-list", "num-edge-list"} <= arrays.keys():
        raise InputError(f"{folder} is a folder without OGB's raw/edge.csv.gz and counts; name a file in it")
    with parsing(folder, "as its lists of counts say"):
        nodes, edges = arrays.pop("num-node-list").ravel(), arrays.pop("num-edge-list").ravel()
        arrays["edge"] = arrays["edge"] + np.repeat(nodes.cumsum() - nodes, edges)[:, None]
    if len(nodes) > 1:  # The split is then one of graphs.
        arrays = {f"graph-{name}" if name in ("train", "test") else name: arrays[name] for name in arrays}
    return arrays | {"num_nodes": nodes}


def _read_npy(path: Path) -> Arrays:
    with parsing(path, "a usable NumPy array"), path.open("rb") as file:
        return {"": _read_array(file, path.stat().st_size)}


def _read_matrix_market(path: Path) -> Arrays:
    content = read_text(path).lstrip().encode() + b"\n"
    with parsing(path, "a usable Matrix Market file"):
        rows, columns, entries, layout, *_ = scipy.io.mminfo(io.BytesIO(content))
        check_limit(path, max(rows, columns), "nodes")
        if (claimed := rows * columns // 2 if layout == "array" else entries) > len(content):
            raise ValueError(f"its header claims {claimed:,} entries in {len(content):,} bytes")
        return {"": sp.coo_array(scipy.io.mmread(io.BytesIO(content), spmatrix=False))}


def _read_matlab(path: Path) -> Arrays:
    with parsing(path, "a MATLAB file of version 7 or earlier, as save -v7 writes"):
        content = scipy.io.loadmat(path, simplify_cells=True, mat_dtype=True, spmatrix=False)
        content = content.get("Problem", content)  # The SuiteSparse collection's wrapper.
        for matrix in filter(sp.issparse, content.values()):
            matrix.check_format(full_check=True)
    return {
        name: value if sp.issparse(value) else np.asarray(value, object if type(value) is list else None)
        for name, value in content.items()
        if not name.startswith("__")
    }


def _read_array(file: IO[bytes], size: int) -> np.ndarray | None:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        return None
    if math.prod(shape) * max(dtype.itemsize, 1) > size:  # An item of no bytes takes room once converted.
        raise ValueError(f"a header claims the shape {shape} in {size:,} bytes")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _sparse(path: Path, parts: Arrays) -> sp.csr_array:
    with parsing(path, "an undamaged CSR, CSC or COO matrix"):
        shape, layout = tuple(parts["shape"]), np.asarray(parts.get("format", "csr"), str).item()
        check_limit(path, max(shape), "nodes")
        values = parts["data"].astype(np.result_type(parts["data"], np.float32))
        if layout == "coo":
            return sp.coo_array((values, (parts["row"], parts["col"])), shape).tocsr()
        make = {"csr": sp.csr_array, "csc": sp.csc_array}[layout]
        matrix = make((values, parts["indices"], parts["indptr"]), shape)
        matrix.check_format(full_check=True)  # SciPy's kernels trust the indices.
        return matrix.tocsr()


ARRAY_READERS: dict[str, Callable[[Path], Arrays]] = {
    "/": read_ogb_folder,
    ".npz": read_npz,
    ".npy": _read_npy,
    ".mtx": _read_matrix_market,
    ".mat": _read_matlab,
}
