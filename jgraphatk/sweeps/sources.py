"""Hashes of the files and the code that decide a trial."""

import ast
import contextlib
import hashlib
import importlib
import importlib.util
import inspect
import itertools
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import jgraphatk
from jgraphatk.errors import InputError
from jgraphatk.settings.config import Config
from jgraphatk.settings.methods import is_import_path
from jgraphatk.settings.own import Own, load
from jgraphatk.sweeps.fingerprints import digest, fingerprint, is_library

# Code that does this may import files that its import statements do not show.
_DYNAMIC_IMPORT = re.compile(rb"sys\.path|from sys import|importlib|__import__|addsitedir|pkgutil")
_last_read: dict[Path, str] = {}


def hash_files(paths: Iterable[Path]) -> str:
    """A short hash of the files' content, or "" for no files."""
    digests = []
    for path in paths:
        try:
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").digest())
        except OSError:
            digests.append(b"unreadable")  # Whatever reads it next says best what is wrong.
    return digest(b"".join(digests)) if digests else ""


def pinned(own: Own) -> Own:
    """A user's method that any process can identify: its source is a fingerprint, and the modules it uses."""
    links = list(own.links)
    for index, link in enumerate(links):
        if isinstance(link, str) and is_import_path(link):
            # A script or a notebook has no file that another process could import.
            if _is_in_memory(module := link.partition(":")[0]):
                links[index] = load(link)
            elif not _locations(module):
                raise InputError(
                    f"cannot find the module {module}; write my_file:Name for my_file.py in the current "
                    "folder or on PYTHONPATH"
                )
    objects = [link for link in links if not isinstance(link, str)]
    held, used = fingerprint(objects) if objects else ("", set())
    named = {module for module in re.findall(r"([\w.]+):", own) if module.split(".")[0] != "jgraphatk"}
    return own.replace_with(links=tuple(links), source=(held, tuple(sorted(named | used))))


def hash_modules(modules: Iterable[str], on_read: Callable[[dict[Path, str]], None] = lambda _: None) -> str:
    """A hash of modules' whole packages, and of all that those import that is not an installed library.

    Nothing is imported unless the code changes the import path or imports by computed names.

    Args:
      on_read: is told each file's hash.
    """
    places = [place for module in modules for place in _locations(module)]
    files = _imported_files(places)
    if any(_DYNAMIC_IMPORT.search(file.read_bytes()) for file in files if not is_library(str(file))):
        on_read({file: hash_files([file]) for file in files})
        for module in modules:
            with contextlib.suppress(Exception):  # The trial says what is wrong with it.
                importlib.import_module(module)
        values = [value for module in _loaded(files) for value in vars(module).values()]
        held = [inspect.getmodule(value) or value for value in values]
        paths = {getattr(module, "__file__", None) for module in held if inspect.ismodule(module)}
        files = _imported_files(places + [Path(path) for path in paths if path and not is_library(path)])
    on_read(hashes := {file: hash_files([file]) for file in files})
    return digest(sorted((file.name, content) for file, content in hashes.items()))


def hash_code(config: Config, modules_hash: Callable[[tuple[str, ...]], str]) -> str:
    """A hash of the user's code and weights in a config whose methods are `pinned`, or "" if it has none."""
    sources = [own.source for own in config.own_methods.values()]
    modules = tuple(sorted({module for _, used in sources for module in used}))
    weights = [hash_files([Path(path).expanduser()])] if (path := getattr(config, "weights", None)) else []
    held = [held for held, _ in sources if held] + weights
    return digest([held, modules_hash(modules)]) if sources or weights else ""


def reload_edited(hashes: dict[Path, str]) -> None:
    """Reloads the user's modules if one was edited after its import, or old code would get a new key."""
    edited = {str(file) for file, content in hashes.items() if _last_read.get(file, content) != content}
    loaded = _loaded(hashes)
    edited |= {str(m.__file__) for m in loaded if Path(str(m.__file__)) not in _last_read and _is_outdated(m)}
    _last_read.update(hashes)
    # Python lists a module after those that it imports, so those before the first edited one are unaffected.
    for module in itertools.dropwhile(lambda module: module.__file__ not in edited, loaded):
        try:
            importlib.reload(module)
        except Exception:
            sys.modules.pop(module.__name__, None)  # The trial imports it again, and reports the cause.


def _is_outdated(module: Any) -> bool:
    """Whether its file was written after the bytecode that its import left."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        return Path(module.__file__).stat().st_mtime > Path(module.__spec__.cached).stat().st_mtime
    return False


def _loaded(files: Iterable[Path]) -> list[ModuleType]:
    names = set(map(str, files))
    modules = [module for name, module in list(sys.modules.items()) if not name.endswith("main__")]
    return [module for module in modules if getattr(module, "__dict__", {}).get("__file__") in names]


def _imported_files(places: list[Path]) -> set[Path]:
    files: set[Path] = set()
    pending = list(places)
    while pending:
        place = pending.pop()
        for file in set(filter(Path.is_file, place.rglob("*.py") if place.is_dir() else [place])) - files:
            files.add(file)
            found = (location for name in _imported_names(file) for location in _locations(name))
            pending += {location for location in found if not is_library(str(location))} - set(pending)
    return files


def _is_in_memory(module: str) -> bool:
    return (
        module == "__main__" or module in sys.modules and not getattr(sys.modules[module], "__spec__", None)
    )


def _locations(module: str) -> list[Path]:
    """The file or folders of a module's top-level package, found without importing it."""
    top = module.partition(".")[0]
    if not top.isidentifier() or _is_in_memory(top) or not (spec := importlib.util.find_spec(top)):
        return []
    return list(map(Path, spec.submodule_search_locations or [str(spec.origin)] * spec.has_location))


def _imported_names(file: Path) -> set[str]:
    with contextlib.suppress(SyntaxError, ValueError):  # Importing the file will say what is wrong with it.
        nodes = list(ast.walk(ast.parse(file.read_bytes())))
        names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        absolute = [node for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
        return names | {node.module or "" for node in absolute}
    return set()


_PACKAGE = Path(jgraphatk.__file__).parent
_COMPUTING = set(_PACKAGE.rglob("*.py")) - {*_PACKAGE.glob("report/**/*.py"), *_PACKAGE.glob("cli/*.py")}
SOURCE_HASH = hash_files(sorted(_COMPUTING, key=Path.as_posix))  # On import: the code that this process runs.
