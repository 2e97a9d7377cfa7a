"""The GPU if the worker can see one, as PyTorch Geometric's examples choose."""

import numpy as np
import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def on_device(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(array)).to(DEVICE)


def synchronize() -> None:
    """Waits for the work that is queued."""
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
