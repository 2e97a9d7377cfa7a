"""PyTorch's functions in JAX, under PyTorch's names and with its arguments, for evaluation mode."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jgraphatk.sparse import DenseMatrix, Operator


@dataclasses.dataclass(frozen=True)
class Deferred:
    """function(*parts), for a linear function that treats all columns alike, and parts as wide as X.

    It commutes with the weights that come next, so (A X) W is computed as A (X W), and X stays sparse.
    """

    function: Callable[..., Array]
    parts: tuple[Any, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts[0].shape

    def __matmul__(self, weights: Array) -> Array:
        return self.function(*(part @ weights for part in self.parts))


def dense(value: Any) -> Any:
    """The array that the features or a `Deferred` stand for. Anything else is returned as it is."""
    if isinstance(value, Deferred):
        return value.function(*map(dense, value.parts))
    if isinstance(value, DenseMatrix):
        return value.array
    if isinstance(value, Operator):
        rows, columns, values = value.entries()
        return jnp.zeros(value.shape).at[rows, columns].add(values)
    return value


def linear_map(function: Callable[..., Array], *parts: Any) -> Any:
    """function(*parts), which is `Deferred` if any of them is not an array yet."""
    return Deferred(function, parts) if any(map(_is_lazy, parts)) else function(*parts)


def _normalize(input: Any, p: float = 2.0, dim: int = 1, eps: float = 1e-12, out: Any = None) -> Any:
    """x / max(‖x‖_p, eps)."""
    if isinstance(input, Operator) and dim in (1, -1):
        powers = input.with_values(jnp.abs(input.entries().values) ** p).row_sums()[:, None]
    else:
        powers = (jnp.abs(input := dense(input)) ** p).sum(dim, keepdims=True)
    return _div(input, jnp.maximum(powers, eps**p) ** (1 / p))


def _is_lazy(value: Any) -> bool:
    return isinstance(value, Operator | Deferred)


def _on_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, inplace: bool = False, **keywords: Any) -> Any:
        arguments, keywords = jax.tree.map(dense, (arguments, keywords), is_leaf=_is_lazy)
        return function(*arguments, **keywords)

    return call


def _add(input: Any, other: Any, *, alpha: float = 1) -> Any:
    if getattr(input, "shape", ()) == getattr(other, "shape", ()):
        return linear_map(lambda first, second: first + alpha * second, input, other)
    return dense(input) + alpha * dense(other)


def _mul(input: Any, other: Any) -> Any:
    input, other = (other, input) if _is_lazy(other) else (input, other)
    if getattr(other, "shape", ())[-1:] in ((), (1,)) and jnp.ndim(other) <= 2:
        return linear_map(lambda rows: rows * other, input)
    return dense(input) * dense(other)


def _div(input: Any, other: Any) -> Any:
    return _mul(input, 1 / dense(other))


def _matmul(input: Any, other: Any) -> Array:
    return (input if jnp.ndim(other := dense(other)) == 2 else dense(input)) @ other


def _linear(input: Any, weight: Float[Array, "outputs inputs"], bias: Array | None = None) -> Array:
    return _affine(input @ weight.T, None, bias)


def _addmm(input: Any, mat1: Any, mat2: Array, *, beta: float = 1, alpha: float = 1) -> Array:
    return beta * dense(input) + alpha * (mat1 @ mat2)


def _affine(x: Array, weight: Array | None, bias: Array | None) -> Array:
    return x * (1 if weight is None else weight) + (0 if bias is None else bias)


def _dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    if training and p:
        raise NotImplementedError("dropout is left on")
    return input


def _batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    mean, variance = (x.mean(0), x.var(0)) if training else (mean, variance)
    return _affine((x - mean) * jax.lax.rsqrt(variance + eps), weight, bias)


def _layer_norm(x: Array, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Array:
    mean, variance = x.mean(-1, keepdims=True), x.var(-1, keepdims=True)
    return _batch_norm(x, mean, variance, weight, bias, eps=eps)


def _sum(input: Any, dim: Any = None, keepdim: bool = False) -> Array:
    if _is_lazy(input) and dim in (1, -1):
        sums = input @ jnp.ones((input.shape[1], 1))
        return sums if keepdim else sums[:, 0]
    return dense(input).sum(dim, keepdims=keepdim)


def _max(input: Array, dim: Any = None, keepdim: bool = False) -> Any:
    if isinstance(dim, jax.Array):
        return jnp.maximum(input, dim)
    peaks = input.max(dim, keepdims=keepdim)
    return peaks if dim is None else (peaks, input.argmax(dim, keepdims=keepdim))


def _along(function: Callable[..., Array]) -> Callable[..., Array]:
    """Softmax or its logarithm. Without `dim`, PyTorch takes a matrix's rows."""
    return lambda input, dim=None, **_: function(input, -1 if dim is None else dim)


def _swapped(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda first, second: function(second, first)


_COPIES = "clone", "contiguous", "cpu", "detach", "double", "float", "to"
_sub = functools.partial(_add, alpha=-1)

_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    **{name: getattr(jax.nn, name) for name in ("relu", "relu6", "leaky_relu", "elu", "selu", "celu")},
    **{name: getattr(jax.nn, name) for name in ("silu", "mish", "sigmoid", "tanh")},
    **{name: getattr(jnp, name) for name in ("abs", "exp", "log", "sqrt", "square", "maximum", "zeros_like")},
    "softplus": lambda input, beta=1, threshold=20: jax.nn.softplus(beta * input) / beta,
    "gelu": lambda input, approximate="none": jax.nn.gelu(input, approximate == "tanh"),
    "prelu": lambda input, weight: jnp.where(input > 0, input, weight * input),
    "softmax": _along(jax.nn.softmax),
    "log_softmax": _along(jax.nn.log_softmax),
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "neg": operator.neg,
    "pow": operator.pow,
    "getitem": operator.getitem,
    "clamp": jnp.clip,
    "clamp_min": jnp.maximum,
    "cat": lambda tensors, dim=0: jnp.concatenate(tensors, dim),
    "stack": lambda tensors, dim=0: jnp.stack(tensors, dim),
    "mean": lambda input, dim=None, keepdim=False: input.mean(dim, keepdims=keepdim),
    "std": lambda input, dim=None, unbiased=True, keepdim=False: input.std(
        dim, ddof=unbiased, keepdims=keepdim
    ),
    "max": _max,
    "reshape": jnp.reshape,
}

OPERATIONS: dict[str, Callable[..., Any]] = {name: _on_arrays(each) for name, each in _ON_ARRAYS.items()} | {
    **dict.fromkeys(_COPIES, lambda input, *_, **__: input),
    **dict.fromkeys(("dropout", "alpha_dropout"), _dropout),
    **dict.fromkeys(("add", "radd", "iadd"), _add),
    **dict.fromkeys(("sub", "isub"), _sub),
    **dict.fromkeys(("mul", "rmul", "imul"), _mul),
    **dict.fromkeys(("div", "truediv", "idiv"), _div),
    **dict.fromkeys(("matmul", "mm"), _matmul),
    "rsub": _swapped(_sub),
    "rdiv": _swapped(_div),
    "linear": _linear,
    "addmm": _addmm,
    "sum": _sum,
    "normalize": _normalize,
}
