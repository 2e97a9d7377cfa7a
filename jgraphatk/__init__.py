"""How far can a few fake nodes move a graph neural network, would one notice, and what stops it?

Subpackages are imported by name (`from jgraphatk import data, models`), so that the command line can
answer `--help` without importing JAX.
"""

__version__ = "0.2.0"
