"""Opening users' files: the limits of size, and what is plainly not data. Nothing is ever unpickled."""

import bz2
import contextlib
import gzip
import lzma
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from jgraphatk.errors import InputError
from jgraphatk.graph.codes import MAX_NODES

LIMITS = {"nodes": MAX_NODES, "edges": 500_000_000, "feature columns": 2_000_000, "bytes": 8 << 30}

_OPENERS: dict[str, Callable[..., IO[Any]]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_FIRST_CHARACTERS, _LATER_CHARACTERS = 1 << 21, 1 << 16  # Rows to judge by; then what fits the cache.

_PICKLED = "is a pickle, which is never opened because it can run code; save the arrays with numpy.savez"
_NOT_DATA = {
    (b"<!doctype html", b"<html"): "is a web page, not data; download the raw file",
    (b"version https://git-lfs",): "is a Git LFS pointer, not data; fetch the file with `git lfs pull`",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): _PICKLED,
    (b"\x1f\x8b",): "is compressed with gzip; end its name in .gz",
}
_NOT_READ = {
    (".pkl", ".pickle", ".gpickle", ".pt", ".pth"): _PICKLED,
    (".xls", ".ods", ".feather", ".dot", ".h5"): "is in a format that is not read; export it as CSV",
    (".zip", ".tar", ".tgz"): "is an archive; unpack it and name what is inside",
}


def check_limit(path: str | Path, count: int, what: str) -> None:
    """Refuses a count that is past one of `LIMITS`. It is called before anything that large is made."""
    if count > LIMITS[what]:
        raise InputError(
            f"{path}: {count:,} {what} are past the limit of {LIMITS[what]:,}; use a smaller part"
        )


def suffix_of(path: Path) -> str:
    """The ending that names a file's format, behind that of any compression; "/" for a folder."""
    unpacked = path.with_suffix("") if path.suffix.lower() in _OPENERS else path
    return "/" if path.is_dir() else unpacked.suffix.lower()


def checked_path(name: str, flag: str) -> Path:
    """The path of a folder, or of a file that exists, is within the limit, and may be data."""
    if (path := Path(name).expanduser()).is_dir():
        return path
    if not path.is_file():
        raise InputError(f"`{flag}={name}`: there is no such file; check the path")
    with parsing(path), _open(path, "rb") as file:
        start = file.read(4096).removeprefix(b"\xef\xbb\xbf")
        members = zipfile.ZipFile(path).infolist() if start.startswith(b"PK\x03") else []
    check_limit(path, sum(member.file_size for member in members) or path.stat().st_size, "bytes")
    if not start:
        raise InputError(f"{path} is empty; save or download it again")
    faults = [fault for starts, fault in _NOT_DATA.items() if start.lstrip().lower().startswith(starts)]
    for fault in faults + [fault for suffixes, fault in _NOT_READ.items() if suffix_of(path) in suffixes]:
        raise InputError(f"{path} {fault}")
    return path


def read_text(path: Path) -> str:
    """A UTF-8 file's text, with \\n for every kind of line ending."""
    return "".join(text_parts(path))


def text_parts(path: Path) -> Iterator[str]:
    """A file's text, in parts of whole lines."""
    size = 0
    with parsing(path), _open(path, "rt", encoding="utf-8-sig") as file:
        while part := file.read(_LATER_CHARACTERS if size else _FIRST_CHARACTERS) + file.readline(1 << 21):
            size += len(part)
            check_limit(path, size, "bytes")  # A small compressed file can hold any amount.
            if "\0" in part:
                raise InputError(f"{path} is not UTF-8 text (it holds zero bytes); save it as UTF-8")
            yield part


@contextlib.contextmanager
def parsing(path: Path, kind: str = "readable") -> Iterator[None]:
    """Turns whatever a library raises on a faulty file into one line, which says that it is not `kind`."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")[:200] or "it ends early"
        raise InputError(f"{path} is not {kind} ({cause}); correct it, or save it again") from error


@contextlib.contextmanager
def about(source: str | Path) -> Iterator[None]:
    """Puts a file's name before the refusals of code that sees only arrays."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _open(path: Path, mode: str, **options: Any) -> IO[Any]:
    return _OPENERS.get(path.suffix.lower(), open)(path, mode, **options)
