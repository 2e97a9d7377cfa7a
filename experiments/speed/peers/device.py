"""The GPU if the worker can see one, as PyTorch Geometric's examples choose."""

from collections.abc import Callable

import numpy as np
import torch

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")

_WARM_UPS = 3

torch.set_flush_denormal(True)  # As XLA does. Weight decay makes such numbers, and CPUs are slow on them.


def on_device(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(array)).to(DEVICE)


def random_words(count: int) -> torch.Tensor:
    """That many times 64 random bits. A CPU's generator is slow, so a tuned peer cuts its words up."""
    return torch.empty(count, dtype=torch.int64).random_(-(2**63), None)


def synchronize() -> None:
    """Waits for the work that is queued."""
    if ON_GPU:
        torch.cuda.synchronize()


def replayed(step: Callable[[], None]) -> tuple[Callable[[], None], int]:
    """`step` as a CUDA graph, and how often it was run in order to make that."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_WARM_UPS):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay, _WARM_UPS
