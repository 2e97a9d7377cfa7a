"""Hashes of the user's files and code, taken without importing that code."""

import ast
import hashlib
import importlib.util
from collections.abc import Iterable, Iterator
from pathlib import Path

from jgraphatk.errors import InputError
from jgraphatk.settings.config import Config
from jgraphatk.settings.methods import is_import_path


def user_modules(config: Config) -> tuple[str, ...]:
    """The top-level modules of the methods that a config names as `package.module:Name`."""
    settings = config.settings()
    paths = [value for name, value in vars(config).items() if settings[name].methods and value]
    return tuple(sorted({path.split(":")[0].split(".")[0] for path in paths if is_import_path(path)}))


def hash_files(paths: Iterable[Path]) -> str:
    """A short hash of the files' content, or "" for no files."""
    digests = []
    for path in paths:
        try:
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").digest())
        except OSError:
            digests.append(b"unreadable")  # Whatever reads it next says best what is wrong.
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16] if digests else ""


def hash_code(modules: Iterable[str]) -> str:
    """A hash of top-level modules or whole packages, and of those in the same folder that they import."""
    files: set[Path] = set()
    pending = [location for module in modules for location in _locations(module)]
    while pending:
        location = pending.pop()
        found = set(location.rglob("*.py") if location.is_dir() else [location]) - files
        files |= found
        # Beside an installed package lie other libraries, not more of the user's code.
        if location.parent.name not in ("site-packages", "dist-packages"):
            names = {name for file in found for name in _imported_names(file)} - {"jgraphatk"}
            beside = (location.parent / f"{name}{suffix}" for name in names for suffix in ("", ".py"))
            pending += [path for path in beside if path.is_dir() or path.suffix and path.is_file()]
    return hash_files(sorted(files))


def _locations(module: str) -> list[Path]:
    if not module.isidentifier() or module == "__main__" or not (spec := importlib.util.find_spec(module)):
        raise InputError(
            f"cannot find the module {module or 'by a path'}; write my_file:Name for my_file.py in the "
            "current folder or on PYTHONPATH"
        )
    own_file = [spec.origin] if spec.has_location and spec.origin else []
    return [Path(place) for place in spec.submodule_search_locations or own_file]


def _imported_names(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return  # Importing the file will say what is wrong with it, if it is ever imported.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.split(".")[0]
