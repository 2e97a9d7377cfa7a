"""The upstream files of the named data sets: found in the data folder, or else downloaded."""

import os
from importlib import resources
from pathlib import Path

import pooch

from jgraphatk.errors import InputError


def data_folder(data_dir: str | Path | None = None) -> Path:
    """`data_dir`, or else `JGRAPHATK_DATA_DIR`, or else the user's cache folder."""
    return Path(
        data_dir or os.environ.get("JGRAPHATK_DATA_DIR") or pooch.os_cache("jgraphatk") / "data"
    ).expanduser()


def known_checksum(name: str) -> str:
    """The SHA-256 of an upstream file."""
    lines = resources.files("jgraphatk.data.named").joinpath("checksums.txt").read_text().splitlines()
    return dict(map(str.split, lines))[name]


def fetch(url: str, checksum: str, folder: Path) -> Path:
    """The file that `url` names, in `folder`, with its checksum verified.

    A file that is there already is never overwritten, and a failed download leaves nothing behind.
    """
    path = folder / url.rsplit("/", 1)[-1]
    if path.exists():
        if pooch.file_hash(str(path)) != checksum:
            raise InputError(
                f"{path} does not have the expected checksum; remove it, or replace it with {url}"
            )
        return path
    try:
        pooch.retrieve(url, checksum, fname=path.name, path=folder, progressbar=True)
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        raise InputError(
            f"could not download {url} ({cause}); fetch it yourself and put it in {folder}"
        ) from error
    return path
