"""Splitting arrays and kernels by rows over several devices."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from jgraphatk.errors import SettingError

_BY_ROWS = PartitionSpec("rows")


def tile_size(on_cpu: int, elsewhere: int) -> int:
    """A CPU wants tiles that fit its cache. An accelerator wants few, as it waits for each to start."""
    return on_cpu if jax.default_backend() == "cpu" else elsewhere


def row_mesh(devices: int) -> Mesh | None:
    """A mesh over the first `devices` devices, or None for one."""
    if devices > jax.device_count():
        raise SettingError(
            f"{devices} devices were asked for and JAX sees {jax.device_count()}; ask for fewer"
        )
    return Mesh(np.array(jax.devices()[:devices]), ("rows",)) if devices > 1 else None


def put_rows(mesh: Mesh | None, *arrays: np.ndarray | None) -> Any:
    """Moves host arrays to the devices, each of which takes an equal run of their first axes."""
    if mesh is None:
        return jax.device_put(arrays)
    sharding = NamedSharding(mesh, _BY_ROWS)
    return jax.tree.map(lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__), arrays)


def keep_by_rows(mesh: Mesh | None, array: Array) -> Array:
    """The array, with each device holding an equal run of its first axis."""
    return array if mesh is None else jax.lax.with_sharding_constraint(array, NamedSharding(mesh, _BY_ROWS))


def run_by_rows(
    kernel: Callable[..., Array], mesh: Mesh | None, split: tuple[Array, ...], whole: tuple[Array, ...]
) -> Array:
    """kernel(*split, *whole), where each device sees its part of `split` and all of `whole`."""
    if mesh is not None:
        specs = (_BY_ROWS,) * len(split) + (PartitionSpec(),) * len(whole)
        kernel = jax.shard_map(kernel, mesh=mesh, in_specs=specs, out_specs=_BY_ROWS, check_vma=False)
    return kernel(*split, *whole)
