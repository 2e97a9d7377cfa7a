"""NumPy and Matrix Market files, whose headers are checked before anything is allocated."""

import io
import math
import tokenize
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
import scipy.io
import scipy.sparse as sp
from numpy.lib import format as npy

from jgraphatk.data.files import LIMITS, check_limit, read_text, reading
from jgraphatk.errors import InputError


def read_npy(path: Path) -> np.ndarray:
    """The array of an npy file."""
    with reading(path), path.open("rb") as file:
        array = _read_array(file, path.stat().st_size, str(path))
    if array is None:
        raise InputError(f"{path} holds Python objects, which are never unpickled; save numbers or strings")
    return array


class Npz:
    """An npz file whose arrays are read on demand, and never unpickled. `used` has the keys read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path), zipfile.ZipFile(path) as archive:
            self._members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        self.keys = list(self._members)
        self.used: set[str] = set()

    def get(self, key: str) -> np.ndarray | None:
        """An array, or None if it is absent or holds Python objects."""
        if (member := self._members.get(key)) is None:
            return None
        with reading(self.path), zipfile.ZipFile(self.path) as archive, archive.open(member) as file:
            array = _read_array(file, member.file_size, f"{self.path}, array {key}")
        if array is not None:
            self.used.add(key)
        return array

    def __getitem__(self, key: str) -> np.ndarray:
        if (array := self.get(key)) is not None:
            return array
        if key in self.keys:
            raise InputError(
                f"{self.path}: {key} holds Python objects, which are never unpickled; save numbers or strings"
            )
        raise InputError(f"{self.path} has no array {key}, only {', '.join(self.keys[:12])}; add it")

    def matrix(self, prefix: str, columns: str) -> sp.csr_array:
        """The sparse matrix under the keys `prefix`data, `prefix`indices, `prefix`indptr and `prefix`shape.

        Without a prefix this is SciPy's own layout, which may also be CSC or COO.

        Args:
          columns: which of the limits holds for the columns.
        """
        shape, values = self[f"{prefix}shape"], self[f"{prefix}data"]
        if shape.shape != (2,) or shape.dtype.kind not in "iu" or values.dtype.kind not in "biuf":
            raise InputError(
                f"{self.path}: {prefix}shape and {prefix}data do not describe a matrix of numbers"
            )
        check_limit(self.path, int(shape[0]), "nodes")
        check_limit(self.path, int(shape[1]), columns)
        stored = None if prefix else self.get("format")
        layout = "csr" if stored is None else str(stored.astype(str))
        if layout not in ("csr", "csc", "coo"):
            raise InputError(f"{self.path} holds a {layout} matrix; save it as CSR")
        names = ("row", "col") if layout == "coo" else ("indices", "indptr")
        parts = tuple(self[prefix + name] for name in names)
        values = values.astype(np.result_type(values, np.float32))
        try:
            if layout == "coo":
                return sp.coo_array((values, parts), tuple(shape)).tocsr()
            matrix = getattr(sp, f"{layout}_array")((values, *parts), tuple(shape))
            matrix.check_format(full_check=True)  # SciPy's kernels trust the indices.
        except (ValueError, TypeError) as error:
            raise InputError(f"{self.path}: the matrix is damaged ({error}); save it again") from error
        return sp.csr_array(matrix)


def read_matrix_market(path: Path) -> sp.coo_array:
    """The matrix of a Matrix Market file, with both triangles of a symmetric one."""
    content = read_text(path).lstrip().encode() + b"\n"
    try:
        rows, columns, entries, layout, field, _ = scipy.io.mminfo(io.BytesIO(content))
        check_limit(path, max(rows, columns), "nodes")
        claimed = rows * columns // 2 if layout == "array" else entries
        if claimed > len(content):
            raise ValueError(f"its header claims {claimed:,} entries in {len(content):,} bytes")
        if field == "complex":
            raise ValueError("its values are complex")
        return sp.coo_array(scipy.io.mmread(io.BytesIO(content), spmatrix=False))
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        cause = str(error).strip().rstrip(".")
        raise InputError(f"{path} is not a usable Matrix Market file ({cause}); correct it") from error


def _read_array(file: IO[bytes], size: int, source: str) -> np.ndarray | None:
    try:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)
        if dtype.hasobject:
            return None
        # An item of no bytes still takes room once it is converted.
        if math.prod(shape) * max(dtype.itemsize, 1) > min(size, LIMITS["bytes"]):
            raise ValueError(
                f"its header claims the shape {shape}, past its size or {LIMITS['bytes']:,} bytes"
            )
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{source} is not a usable NumPy array ({cause}); save it again") from error
