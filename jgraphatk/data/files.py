"""Opening users' files: the limits of size, and what is plainly not data. Nothing is ever unpickled."""

import bz2
import contextlib
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from jgraphatk.errors import InputError
from jgraphatk.graph.codes import MAX_NODES

LIMITS = {"nodes": MAX_NODES, "edges": 500_000_000, "feature columns": 2_000_000, "bytes": 8 << 30}

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_CHARACTERS_AT_ONCE = 1 << 21

_PICKLED = "is a pickle, which is never opened because it can run code; save the arrays with numpy.savez"
_NOT_DATA = {
    (b"<!doctype html", b"<html"): "is a web page, not data; download the raw file",
    (b"version https://git-lfs",): "is a Git LFS pointer, not data; fetch the file with `git lfs pull`",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): _PICKLED,
    (b"\x1f\x8b",): "is compressed with gzip; end its name in .gz",
}
_NOT_READ = {
    (".pkl", ".pickle", ".gpickle", ".pt", ".pth"): _PICKLED,
    (".xlsx", ".xls", ".ods", ".parquet", ".feather"): "is in a format that is not read; export it as CSV",
    (".gml", ".gexf", ".net", ".dot"): "is in a format that is not read; export it as GraphML",
    (".mat", ".h5"): "is in a format that is not read; export it as npz",
    (".zip", ".tar", ".tgz"): "is an archive; unpack it and name the file inside",
}


def check_limit(path: str | Path, count: int, what: str) -> None:
    """Refuses a count that is past one of `LIMITS`. It is called before anything that large is made."""
    if count > LIMITS[what]:
        raise InputError(
            f"{path}: {count:,} {what} are past the limit of {LIMITS[what]:,}; use a smaller part"
        )


def is_compressed(path: Path) -> bool:
    """Whether the name ends in .gz, .bz2 or .xz."""
    return path.suffix.lower() in _OPENERS


def suffix_of(path: Path) -> str:
    """The ending that names a file's format, behind that of any compression."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def checked_path(name: str, flag: str) -> Path:
    """The path of a file that exists, is within the limit, and may be data."""
    path = Path(name).expanduser()
    if path.is_dir():
        raise InputError(f"`{flag}={name}` is a folder; name the file inside it")
    if not path.is_file():
        raise InputError(f"`{flag}={name}`: there is no such file; check the path")
    with reading(path), open_file(path, "rb") as file:
        check_limit(path, path.stat().st_size, "bytes")
        start = file.read(4096).removeprefix(b"\xef\xbb\xbf")
    if not start:
        raise InputError(f"{path} is empty; save or download it again")
    faults = [fault for starts, fault in _NOT_DATA.items() if start.lstrip().lower().startswith(starts)]
    for fault in faults + [fault for suffixes, fault in _NOT_READ.items() if suffix_of(path) in suffixes]:
        raise InputError(f"{path} {fault}")
    return path


def open_file(path: Path, mode: str, **options: Any) -> IO[Any]:
    """Opens a file, decompressing it if its name ends in .gz, .bz2 or .xz."""
    return _OPENERS.get(path.suffix.lower(), open)(path, mode, **options)


def read_text(path: Path) -> str:
    """A UTF-8 file's text, with \\n for every kind of line ending."""
    return "".join(text_parts(path))


def text_parts(path: Path) -> Iterator[str]:
    """A file's text, a few million characters of whole lines at a time."""
    size = 0
    with reading(path), open_file(path, "rt", encoding="utf-8-sig") as file:
        while part := file.read(_CHARACTERS_AT_ONCE) + file.readline(_CHARACTERS_AT_ONCE):
            size += len(part)
            check_limit(path, size, "bytes")  # A small compressed file can hold any amount.
            if "\0" in part:
                raise InputError(f"{path} is not UTF-8 text (it holds zero bytes); save it as UTF-8")
            yield part


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to get at a file's content into one line."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read ({error}); save or download it again") from error
