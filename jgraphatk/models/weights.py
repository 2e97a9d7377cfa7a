"""Trained weights in Flax's msgpack format, which holds arrays and names and no code."""

from pathlib import Path
from typing import Any

from flax import serialization

from jgraphatk.errors import InputError


def save_weights(path: str | Path, variables: dict[str, Any]) -> None:
    """Writes the `variables` of a `Classifier` or a `LinkPredictor`."""
    Path(path).write_bytes(serialization.to_bytes(variables))


def load_weights(path: str | Path) -> dict[str, Any]:
    """Reads variables, for `Classifier(model, variables)` or `LinkPredictor(model, variables)`."""
    try:
        variables = serialization.msgpack_restore(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}); check the path") from error
    except (ValueError, TypeError):
        variables = None
    if not (isinstance(variables, dict) and "params" in variables):
        raise InputError(f"{path} does not hold a model's weights; write it with save_weights")
    return variables
