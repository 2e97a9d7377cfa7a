"""The package's layers import one way, and the lowest of them is light."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import jgraphatk

PACKAGE = Path(jgraphatk.__file__).parent
LAYERS = [
    *(
        "__init__",
        "errors",
        "text",
        "disk_cache",
        "compiled",
        "settings",
        "keys",
        "tracing",
        "sparse",
        "graph",
        "data",
        "models",
        "training",
    ),
    *("defenses", "attacks", "certificates", "evaluation", "sweeps", "report", "audit", "cli", "__main__"),
]


def imported_names(path):
    """The dotted name of everything that a file imports, inside its functions too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def files_of(layer):
    return [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]


def test_every_module_belongs_to_a_layer():
    assert set(PACKAGE.rglob("*.py")) == {path for layer in LAYERS for path in files_of(layer)}


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_no_layer_imports_a_higher_one(layer):
    higher = {("jgraphatk", name) for name in LAYERS[LAYERS.index(layer) + 1 :]} | {("experiments",)}
    upward = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in files_of(layer)
        for name in imported_names(path)
        if higher & {tuple(name.split(".")[:depth]) for depth in (1, 2)}
    ]
    assert not upward


def test_settings_load_neither_jax_nor_numpy():
    script = "import sys, jgraphatk.settings; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "jgraphatk.settings.config" in loaded.stdout.split()
    assert not {"jax", "numpy"} & set(loaded.stdout.split())


def test_the_librarys_errors_name_settings_and_not_flags():
    files = set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("cli/*.py"))
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    raised = [ast.unparse(node) for node in nodes if isinstance(node, ast.Raise)]
    assert raised and not [text for text in raised if re.search("--[a-z]", text)]
