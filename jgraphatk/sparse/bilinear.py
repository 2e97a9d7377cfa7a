"""One JAX primitive for all sparse kernels, which gives them derivatives of every order and batching.

A product M @ right, its transpose Mᵀ @ left and the pair scores of left and right are the three partial
derivatives of one sum, Σ_e values[e] left[rows[e]] · right[columns[e]], which is linear in each of its
three operands. So the derivatives of each kernel are the other two, and none is differentiated itself.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

VALUES, LEFT, RIGHT = range(3)


class Form(Protocol):
    """A pytree of indices that defines a sum which is linear in each of three operands."""

    def kernel(self, wanted: int, height: int, first: Array, second: Array, on_cpu: bool) -> Array:
        """The sum's derivative, of `height` rows, by operand `wanted`, given the other two in order."""


class _Call(NamedTuple):
    form: Any  # The tree structure of the form, whose leaves follow the two operands.
    wanted: int
    shape: tuple[int, ...]  # Of the result.
    batch_axes: int = 0  # How many leading axes of every array run over independent problems.


def contract(form: Form, wanted: int, shape: tuple[int, ...], first: Array, second: Array) -> Array:
    """`form.kernel` with a result of that shape, under any JAX transformation."""
    indices, tree = jax.tree.flatten(form)
    dtype = jnp.result_type(first, second, jnp.float32)
    operands = jnp.asarray(first, dtype), jnp.asarray(second, dtype)
    return _contract_p.bind(*operands, *indices, call=_Call(tree, wanted, shape))


def _evaluate(*arrays: Array, call: _Call, on_cpu: bool) -> Array:
    if not call.batch_axes:
        form = jax.tree.unflatten(call.form, arrays[2:])
        return form.kernel(call.wanted, call.shape[0], *arrays[:2], on_cpu)
    inner = call._replace(shape=call.shape[1:], batch_axes=call.batch_axes - 1)
    one = functools.partial(_evaluate, call=inner, on_cpu=on_cpu)
    # The CPU's native kernel takes one matrix at a time.
    return jax.lax.map(lambda each: one(*each), arrays) if on_cpu else jax.vmap(one)(*arrays)


@functools.partial(jax.jit, static_argnames="call")
def _compiled(*arrays: Array, call: _Call) -> Array:
    return _contract_p.bind(*arrays, call=call)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, call: _Call) -> tuple[Array, Any]:
    first, second, *indices = primals
    result = _contract_p.bind(*primals, call=call)
    terms = [
        _contract_p.bind(*operands, *indices, call=call)
        for operands in ((tangents[0], second), (first, tangents[1]))
        if not any(isinstance(operand, ad.Zero) for operand in operands)
    ]
    return result, functools.reduce(ad.add_tangents, terms, ad.Zero(jax.typeof(result)))


def _transpose(cotangent: Array, first: Any, second: Any, *indices: Array, call: _Call) -> list[Array | None]:
    if isinstance(cotangent, ad.Zero):
        return [None] * (2 + len(indices))
    is_first = ad.is_undefined_primal(first)
    unknown, known = (first, second) if is_first else (second, first)
    roles = [role for role in (VALUES, LEFT, RIGHT) if role != call.wanted]
    wanted, other = roles if is_first else roles[::-1]
    operands = (cotangent, known) if call.wanted < other else (known, cotangent)
    transposed = call._replace(wanted=wanted, shape=unknown.aval.shape)
    result = _contract_p.bind(*operands, *indices, call=transposed)
    return ([result, None] if is_first else [None, result]) + [None] * len(indices)


def _batch(arrays: Sequence[Array], axes: Sequence[int | None], *, call: _Call) -> tuple[Array, int]:
    size = next(array.shape[axis] for array, axis in zip(arrays, axes, strict=True) if axis is not None)
    is_product = len(call.shape) - call.batch_axes == 2
    if is_product and axes[1] is not None and sum(axis is not None for axis in axes) == 1:
        # One matrix times a batch of operands is one product with a wider operand.
        *leading, width = call.shape
        wide = jax.lax.collapse(jnp.moveaxis(arrays[1], axes[1], -2), len(leading))
        widened = call._replace(shape=(*leading, size * width))
        product = _contract_p.bind(arrays[0], wide, *arrays[2:], call=widened)
        return product.reshape(*leading, size, width), len(leading)
    stacked = [batching.bdim_at_front(array, axis, size) for array, axis in zip(arrays, axes, strict=True)]
    batched = call._replace(shape=(size, *call.shape), batch_axes=call.batch_axes + 1)
    return _contract_p.bind(*stacked, call=batched), 0


_contract_p = Primitive("sparse_contract")
_contract_p.def_impl(jax.disable_jit(False)(_compiled))
_contract_p.def_abstract_eval(lambda first, *_, call: jax.core.ShapedArray(call.shape, first.dtype))
ad.primitive_jvps[_contract_p] = _jvp
ad.primitive_transposes[_contract_p] = _transpose
batching.primitive_batchers[_contract_p] = _batch
mlir.register_lowering(_contract_p, mlir.lower_fun(functools.partial(_evaluate, on_cpu=False), False))
mlir.register_lowering(_contract_p, mlir.lower_fun(functools.partial(_evaluate, on_cpu=True), False), "cpu")
