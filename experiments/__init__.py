"""Binaries that produce the figures in the docs. Run them from the checkout: `python -m experiments.NAME`."""
