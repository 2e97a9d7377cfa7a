"""Trained weights in Flax's msgpack format, which holds arrays and names and no code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flax import serialization

from jgraphatk.errors import InputError

FLAX, PYTORCH, SAFETENSORS = "Flax", "PyTorch", "safetensors"


def save_weights(path: str | Path, variables: dict[str, Any]) -> None:
    """Writes trained weights to a file.

    Args:
      path: the file to write.
      variables: the `variables` of a `Classifier` or a `LinkPredictor`.
    """
    if not _are_variables(variables):
        raise InputError(f"a {type(variables).__name__} is not a model's weights; give its `variables`")
    Path(path).write_bytes(serialization.to_bytes(variables))


def load_weights(path: str | Path) -> dict[str, Any]:
    """Reads weights that `save_weights` wrote.

    Args:
      path: the file to read.

    Returns:
      The variables for `Classifier(model, variables)` or `LinkPredictor(model, variables)`.
    """
    content = _read(path)
    try:
        variables = serialization.msgpack_restore(content)
    except (ValueError, TypeError):
        variables = None
    if not _are_variables(variables):
        raise InputError(f"{path} does not hold a model's weights; write it with save_weights")
    return variables


def weights_format(path: str | Path) -> str:
    """`PYTORCH`, `SAFETENSORS` or `FLAX`, by a file's first bytes."""
    start = _read(path, 9)
    if start[4:] == b"\0\0\0\0{":  # The length of a header, which is JSON.
        return SAFETENSORS
    if start.startswith((b"PK", b"\x80")):  # An archive or a pickle.
        return PYTORCH
    if not b"\x81" <= start[:1] <= b"\x8f":  # A small map in msgpack.
        raise InputError(f"{path} is no file of weights from torch.save, safetensors or save_weights")
    return FLAX


def _read(path: str | Path, size: int = -1) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check the path") from error


def _are_variables(tree: Any) -> bool:
    return isinstance(tree, Mapping) and "params" in tree
