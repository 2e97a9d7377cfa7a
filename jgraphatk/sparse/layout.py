"""Building patterns on the host, padded so that similar graphs share a compilation."""

import numpy as np
import scipy.sparse as sp
from jax.sharding import Mesh
from jaxtyping import Array

from jgraphatk.errors import InputError
from jgraphatk.sparse.devices import put_rows
from jgraphatk.sparse.pattern import Pattern

MAX_SLOTS = 2**31 - 1

# A long row is cut where at least this many panels of so many columns each leave it so many entries.
_LEAST_PANELS, _PANEL_COLUMNS, _PANEL_ENTRIES = 4, 2048, 48


def capacity(count: int) -> int:
    """Rounds up to one of four sizes per doubling, so at most a fifth of the slots are unused.

    Past two million entries the sizes lie closer, as the unused slots would cost more than a compilation.
    """
    step = min(max(64, 2 ** (count.bit_length() - 3)), 2**18)
    return max(step, -(-count // step) * step)


class _Layout:
    """The slot of each entry of a canonical CSR matrix."""

    def __init__(self, matrix: sp.csr_array, mesh: Mesh | None) -> None:
        devices = mesh.size if mesh else 1
        rows_per_device = -(-matrix.shape[0] // devices)
        bounds = np.arange(devices)[:, None] * rows_per_device + np.arange(rows_per_device + 1)
        offsets = matrix.indptr[np.minimum(bounds, matrix.shape[0])]
        self.matrix, self.mesh = matrix, mesh
        self.offsets = (offsets - offsets[:, :1]).astype(np.int32)
        counts = self.offsets[:, -1:]
        slots = capacity(int(counts.max()))
        if devices * slots > MAX_SLOTS:
            raise InputError(f"a matrix of {matrix.nnz:,} entries is past the limit of 32-bit indices")
        self.used = np.arange(slots, dtype=np.int32) < counts
        self.runs = offsets[:, [0, -1]]  # Each device's first entry, and the one after its last.

    def spread(self, per_entry: np.ndarray, cycle: int = 1) -> np.ndarray:
        """A number per slot. Unused ones count up to `cycle`, as a GPU's scatters to one index take turns."""
        padded = np.empty(self.used.shape, per_entry.dtype)
        for part, (start, stop) in zip(padded, self.runs, strict=True):
            part[: stop - start] = per_entry[start:stop]
            part[stop - start :] = np.arange(len(part) - (stop - start)) % cycle
        return padded.ravel()

    def slots(self) -> np.ndarray:
        return np.flatnonzero(self.used).astype(np.int32)

    def pattern(self, mirror: np.ndarray | None) -> Pattern:
        matrix, shape = self.matrix, (int(self.matrix.shape[0]), int(self.matrix.shape[1]))
        rows = np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))
        offsets, rows, columns, used, mirrored = put_rows(
            self.mesh,
            self.offsets,
            self.spread(rows, matrix.shape[0]),
            self.spread(matrix.indices.astype(np.int32, copy=False), matrix.shape[1]),
            self.used.ravel(),
            None if mirror is None else self.spread(mirror),
        )
        return Pattern(offsets, rows, columns, used, mirrored, shape, self.mesh)


def lay_out(
    matrix: sp.csr_array, mesh: Mesh | None, transpose: bool
) -> tuple[Array, Pattern, Pattern | None]:
    """The values, pattern and, if asked, transposed pattern of a CSR matrix with sorted, unique entries."""
    forward = _Layout(matrix, mesh)
    (values,) = put_rows(mesh, forward.spread(matrix.data.astype(np.float32, copy=False)))
    if not transpose:
        return values, forward.pattern(None), None
    flipped = sp.csr_array((forward.slots(), matrix.indices, matrix.indptr), matrix.shape).T.tocsr()
    backward = _Layout(flipped, mesh)
    transposed = backward.pattern(flipped.data)
    if np.array_equal(flipped.indptr, matrix.indptr) and np.array_equal(flipped.indices, matrix.indices):
        return values, transposed, transposed  # An adjacency's pattern is its own transpose.
    to_backward = np.empty(forward.used.size, np.int32)
    to_backward[flipped.data] = backward.slots()
    mirror = to_backward[forward.used.ravel()]
    return values, forward.pattern(mirror), transposed.replace(panels=_panels(matrix, mirror, mesh))


def _panels(matrix: sp.csr_array, mirror: np.ndarray, mesh: Mesh | None) -> Pattern | None:
    """The `panels` of the matrix's transpose, if that has long rows, as transposed features do."""
    height, width = matrix.shape
    count = min(height // _PANEL_COLUMNS, capacity(matrix.nnz) // (_PANEL_ENTRIES * width))
    if count < _LEAST_PANELS:
        return None
    first_rows = (np.arange(height) * count // height * width).astype(np.int32)
    columns = matrix.indices + np.repeat(first_rows, np.diff(matrix.indptr))
    stacked = sp.csr_array((mirror, columns, matrix.indptr), (height, count * width)).T.tocsr()
    return _Layout(stacked, mesh).pattern(stacked.data)
