"""The parts of the benchmark.

`cases`, `runner` and `results` run in the benchmark's own process, which must stay small: a child's peak
memory starts at its parent's. Everything else runs in workers, and no peer imports JAX.
"""
