"""Hashes of functions, classes and modules as they are in memory, which a notebook may have redefined."""

import contextlib
import copyreg
import dataclasses
import dis
import hashlib
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jgraphatk

_LIBRARIES = (sysconfig.get_path("stdlib"), *jgraphatk.__path__)


def digest(value: Any) -> str:
    """A short hash of bytes, or of a value whose `repr` is the same in every process."""
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()[:16]


def is_library(path: str) -> bool:
    """Whether a file or folder belongs to Python, to an installed package or to us, and not to the user."""
    place = Path(path)
    is_installed = bool({"site-packages", "dist-packages"} & set(place.parts))
    return is_installed or any(map(place.is_relative_to, _LIBRARIES))


def fingerprint(root: Any) -> tuple[str, set[str]]:
    """A hash of an object's code and of every value that it reads, and the user's modules that it uses.

    Line numbers, file names and addresses are left out, so that a new process finds its old trials.
    """
    seen: dict[int, tuple[str, Any]] = {}  # Holding each value keeps its id from being used again.
    modules: set[str] = set()

    def is_users(module: str) -> bool:
        if module.partition(".")[0] in sys.stdlib_module_names:
            return False
        path = getattr(sys.modules.get(module), "__file__", None)
        if users := module == "__main__" or not path or not is_library(path):
            modules.add(module)
        return users

    def walk(value: Any) -> str:
        if value is None or isinstance(value, str | bytes | int | float | complex):
            return digest(value)
        if id(value) not in seen:
            seen[id(value)] = "cycle", value
            hashes = list(map(walk, parts(value)))
            seen[id(value)] = digest(sorted(hashes) if isinstance(value, set | frozenset) else hashes), value
        return seen[id(value)][0]

    def parts(value: Any) -> list[Any]:
        if isinstance(value, types.ModuleType):
            return [value.__name__, is_users(value.__name__)]
        module, name = (str(getattr(value, key, "")) for key in ("__module__", "__name__"))
        if callable(value) and getattr(sys.modules.get(module), name, None) is value and not is_users(module):
            return [module, name]
        if isinstance(value, types.FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
            read = []
            if is_users(value.__globals__.get("__name__", "builtins")):
                for step in _instructions(value.__code__):
                    if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                        read.append(value.__globals__.get(step.argval))
                    elif step.opname == "IMPORT_NAME":
                        modules.add(step.argval)
            return [value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), cells, read]
        return _parts(value)

    return walk(root), {module for module in modules if is_users(module)} - {"__main__"}


def _parts(value: Any) -> list[Any]:
    """The values that make up anything but a function, a module or a library's name."""
    match value:
        case types.CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        case type():
            own = {k: v for k, v in vars(value).items() if callable(v) or not k.startswith(("__", "_abc_"))}
            return [value.__name__, value.__bases__, own]
        case dict() | types.MappingProxyType():
            return list(value.items())
        case list() | tuple() | set() | frozenset():
            return [type(value), *value]
        case property():
            return [value.fget]
    if (torch := sys.modules.get("torch")) and torch.is_tensor(value):  # Its pickle holds an address.
        return [str(value.dtype), value.detach().cpu().to_dense().double().numpy()]
    if dataclasses.is_dataclass(value):
        return [type(value), *(getattr(value, field.name, None) for field in dataclasses.fields(value))]
    if hasattr(value, "__wrapped__"):  # A jitted function, or one with rules for its derivatives.
        rules = (getattr(value, rule, None) for rule in ("jvp", "fwd", "bwd"))
        return [type(value), value.__wrapped__, *rules]
    with contextlib.suppress(Exception):  # What cannot be pickled, such as a lock, counts by its type.
        reduce = copyreg.dispatch_table.get(type(value), lambda value: value.__reduce_ex__(4))
        return [list(part) if isinstance(part, Iterator) else part for part in reduce(value)]
    return [type(value), getattr(value, "__dict__", None)]


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)
