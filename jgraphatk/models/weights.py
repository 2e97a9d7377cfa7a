"""Trained weights in Flax's msgpack format, which holds arrays and names and no code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flax import serialization

from jgraphatk.errors import InputError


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
    try:
        variables = serialization.msgpack_restore(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check the path") from error
    except (ValueError, TypeError):
        variables = None
    if not _are_variables(variables):
        raise InputError(f"{path} does not hold a model's weights; write it with save_weights")
    return variables


def _are_variables(tree: Any) -> bool:
    return isinstance(tree, Mapping) and "params" in tree
