PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/installed-base
	$(BIN)/jgraphatk backdoor --seeds=3 --out=out/demo
	$(BIN)/jgraphatk inject --seeds=3 --out=out/demo
	$(BIN)/jgraphatk audit --node_ratio=0.01 --out=out/demo

# With EXTRAS=dev,peers the comparisons with PyTorch Geometric run too.
test: .venv/installed-$(EXTRAS)
	$(BIN)/pytest -n auto --maxprocesses=8 --dist=loadfile $(PYTEST_FLAGS)

lint: .venv/installed-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# GRB pins libraries that are years old, and runs without them.
benchmark: .venv/installed-peers
	$(BIN)/pip install --quiet --no-deps grb==0.1.0
	$(BIN)/python -m experiments.benchmark --out=out/benchmark $(BENCHMARK_FLAGS)

.venv/installed-%: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.$(if $(filter base,$*),,[$*])'
	touch $@
