"""Finding a state dict in a file, without running any code from it."""

import argparse
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from jgraphatk.errors import SettingError
from jgraphatk.models.weights import SAFETENSORS, weights_format
from jgraphatk.text import listing

State = dict[str, torch.Tensor]

_USUAL_KEYS = "state_dict", "model_state_dict", "model_state", "model", "net"
# Plain data that training scripts save beside the weights: their flags, and scores as NumPy numbers.
_HARMLESS = [argparse.Namespace, np.float64().__reduce__()[0], np.dtype, *(type(np.dtype(k)) for k in "dfl")]


def read_state(path: Path) -> State:
    """The tensors of a safetensors file, or of the state dict that `torch.save` wrote, alone or in a dict."""
    try:
        if weights_format(path) == SAFETENSORS:
            return safetensors.torch.load_file(path)
        with torch.serialization.safe_globals(_HARMLESS):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise SettingError(
            f"{path} holds Python objects, and loading those could run code; save the weights alone, with "
            "torch.save(model.state_dict(), path)"
        ) from error
    except Exception as error:  # A damaged file fails in many ways.
        cause = str(error).partition(". ")[0]
        raise SettingError(f"cannot read {path} ({cause}); save the model's state_dict() again") from error
    if _is_state(content):
        return dict(content)
    found = [key for key in content if _is_state(content[key])] if isinstance(content, Mapping) else []
    chosen = [key for key in found if key in _USUAL_KEYS] or found
    if len(chosen) != 1:
        held = f"several state dicts ({listing(list(map(str, chosen)))})" if chosen else "no state dict"
        raise SettingError(f"{path} holds {held}; save one, with torch.save(model.state_dict(), path)")
    return dict(content[chosen[0]])


def renamed(state: State, wanted: Sequence[str]) -> State:
    """The state under the names that a model wants, without the prefix of a wrapper such as DataParallel."""
    prefixes = [key.removesuffix(name) for name in wanted[:1] for key in state if key.endswith(f".{name}")]
    if len(prefixes) == 1 and wanted[0] not in state:
        state = {key.removeprefix(prefixes[0]): state[key] for key in state if key.startswith(prefixes[0])}
    # Before version 2.5, PyTorch Geometric saved GATConv's one matrix under two names.
    for key in set(wanted) - state.keys():
        old = [key.removesuffix("lin.weight") + f"lin_{end}.weight" for end in ("src", "dst")]
        if state.keys() >= set(old) and torch.equal(state[old[0]], state[old[1]]):
            state = {name: state[name] for name in state if name not in old} | {key: state[old[0]]}
    return state


def _is_state(content: Any) -> bool:
    return isinstance(content, Mapping) and bool(content) and all(map(torch.is_tensor, content.values()))
