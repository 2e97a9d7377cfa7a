"""Products, pair scores and top-k with their gradients: the only code that knows about devices."""

from jgraphatk.sparse.blocks import BlockMatrix, DenseMatrix, EdgeList
from jgraphatk.sparse.layout import capacity
from jgraphatk.sparse.matrix import SparseMatrix, from_scipy
from jgraphatk.sparse.operator import Entries, Operator
from jgraphatk.sparse.rows import mix_rows
from jgraphatk.sparse.top_pairs import top_pairs

__all__ = [
    "BlockMatrix",
    "DenseMatrix",
    "EdgeList",
    "Entries",
    "Operator",
    "SparseMatrix",
    "capacity",
    "from_scipy",
    "mix_rows",
    "top_pairs",
]
