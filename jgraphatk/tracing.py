"""What differs between a plain call and one under `jit`, `vmap` or `grad`."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state

from jgraphatk.compiled import free_programs
from jgraphatk.errors import InputError
from jgraphatk.settings.compiler import LOOP_OPTIONS
from jgraphatk.settings.config import Config

with jax.core.eval_context():
    _UNTRACED = get_opaque_trace_state()


def is_traced() -> bool:
    """Whether a JAX transformation is active. Values can be read, and so checked, only when none is."""
    return get_opaque_trace_state() != _UNTRACED


def check_given(config: type[Config], **settings: Any) -> None:
    """Raises `InputError` for a value that the config's field of its name cannot take, unless traced."""
    for name, value in settings.items():
        if value is None:
            raise InputError(f"`{name}` needs a value; leave it out for the default")
        if not isinstance(value, jax.core.Tracer):
            config.check_value(name, np.asarray(value).tolist())


def fetched(array: Any) -> Any:
    """A result as a NumPy array in a plain call, and as it is under a transformation."""
    return array if is_traced() else np.array(array)


def jit_loop(function: Callable[..., Any], **jit_settings: Any) -> Callable[..., Any]:
    """`jax.jit` with the compiler's options for long loops, which only the outermost caller may set."""
    outermost = jax.jit(function, compiler_options=LOOP_OPTIONS, **jit_settings)
    nested = jax.jit(function, **jit_settings)

    @functools.wraps(function)
    def compiled(*args: Any, **kwargs: Any) -> Any:
        if is_traced():
            return nested(*args, **kwargs)
        free_programs()
        return outermost(*args, **kwargs)

    return compiled
