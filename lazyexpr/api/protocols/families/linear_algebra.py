"""NumPy's other products, its diagonals and its norms."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from lazyexpr.api.core.assignment import deliver
from lazyexpr.api.core.handle import result, view
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import number_node, tensor_of, viewed_tensor
from lazyexpr.api.functions import diagonals, joining, norms, products, shapes, vectors
from lazyexpr.api.functions.creation import iota
from lazyexpr.api.protocols.registry import Work, serves
from lazyexpr.dtypes import native

serves(np.matmul, np.linalg.matmul)(products.matmul)
serves(np.diagonal, is_slow=True)(diagonals.diagonal)
serves(np.trace, work=Work.SWEEPS)(diagonals.trace)
serves(np.tensordot, np.linalg.tensordot, work=Work.REDUCES, is_slow=True)(products.tensordot)
serves(np.linalg.outer)(vectors.outer)
serves(np.linalg.cross)(vectors.cross)
serves(np.linalg.vector_norm, work=Work.REDUCES)(norms.vector_norm)
serves(np.linalg.diagonal)(lambda x, *, offset=0: diagonals.diagonal(x, offset, -2, -1))
serves(np.linalg.trace)(lambda x, *, offset=0, dtype=None: diagonals.trace(x, offset, -2, -1, dtype))


def _conjugated(x: Any) -> Any:
    x = tensor_of(x)
    return x.conj() if x.dtype.kind == "c" else x


def _as_ufunc(product: Any, out: Any) -> Any:
    return product if out is None else deliver(product._node, out, "matmul", broadcasts=False)


@serves(np.vecdot, np.linalg.vecdot, work=Work.REDUCES, is_slow=True)
def vecdot(x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, keepdims: bool = False) -> Any:
    product = products.vecdot(x1, x2, axis=axis)
    return _as_ufunc(shapes.expand_dims(product, axis) if keepdims else product, out)


def _column(x: Any, name: str, matrices: Any) -> Any:
    x = tensor_of(x)
    if not x.ndim or np.ndim(matrices) < 2:
        raise ValueError(f"{name}: an operand does not have enough dimensions")
    return x[..., None]


@serves(work=Work.REDUCES, is_slow=True)
def matvec(x1: Any, x2: Any, /, out: Any = None) -> Any:
    return _as_ufunc(products.matmul(x1, _column(x2, "matvec", x1))[..., 0], out)


@serves(work=Work.REDUCES, is_slow=True)
def vecmat(x1: Any, x2: Any, /, out: Any = None) -> Any:
    return _as_ufunc(products.matmul(_column(_conjugated(x1), "vecmat", x2).mT, x2)[..., 0, :], out)


@serves(work=Work.REDUCES, is_slow=True)
def vdot(a: Any, b: Any, /) -> Any:
    left, right = _conjugated(a), tensor_of(b)
    if left.size != right.size:
        raise ValueError(f"vdot: arrays of {left.size} and {right.size} elements do not match")
    return products.dot(shapes.reshape(left, -1), shapes.reshape(right, -1))


@serves(work=Work.REDUCES, is_slow=True)
def inner(a: Any, b: Any, /) -> Any:
    left, right = tensor_of(a), tensor_of(b)
    return products.dot(left, right.mT if left.ndim and right.ndim > 1 else right)


@serves(work=Work.COMPUTES)
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    left, right = shapes.moveaxis(tensor_of(a), axisa, -1), shapes.moveaxis(tensor_of(b), axisb, -1)
    if 2 in (left.shape[-1], right.shape[-1]):  # which NumPy is retiring, with a warning
        return NotImplemented
    return shapes.moveaxis(vectors.cross(left, right), -1, axisc)


@serves(work=Work.COMPUTES, is_slow=True)
def kron(a: Any, b: Any) -> Any:
    left, right = tensor_of(a), tensor_of(b)
    ndim = max(left.ndim, right.ndim)
    first, second = ((1,) * (ndim - x.ndim) + x.shape for x in (left, right))
    left = shapes.reshape(left, [extent for n in first for extent in (n, 1)])
    right = shapes.reshape(right, [extent for n in second for extent in (1, n)])
    return shapes.reshape(left * right, [m * n for m, n in zip(first, second, strict=True)])


@serves(is_slow=True)
def diag(v: Any, k: int = 0) -> Any:
    v, k = viewed_tensor(v), operator.index(k)
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if v.ndim == 2:
        return diagonals.diagonal(v, k)
    by_column = joining.pad(v, (max(k, 0), max(-k, 0))) if k else v
    rows, columns = iota((by_column.size, 1), v.device), iota(by_column.shape, v.device)
    is_on_it = apply("equal", apply("add", rows, k), columns)
    return result(apply("where", is_on_it, by_column, number_node(0, native(v.dtype))))


@serves(work=Work.WRITES)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> Any:
    """With one value, or one for each place. NumPy repeats any others, or cuts them short."""
    if wrap or a.ndim != 2 or np.shape(val) not in ((), (min(a.shape),)):
        return NotImplemented
    x = tensor_of(a)
    view(x, x._node.layout.with_axes((min(x.shape),), (sum(x.strides),)))[...] = val
    return None


@serves(np.linalg.matrix_norm, work=Work.REDUCES)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@serves(np.linalg.norm, work=Work.REDUCES)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = tensor_of(x)
    if x.dtype.kind == "V":  # NumPy takes bfloat16 for an integer
        return NotImplemented
    axes = tuple(range(x.ndim)) if axis is None else axis if isinstance(axis, tuple) else (int(axis),)
    if len(axes) == 1 or (axis is None and ord is None):
        return norms.vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError("Improper number of dimensions to norm.")
    found = norms.matrix_norm(x, axes, keepdims, ord)
    return NotImplemented if found is None else found
