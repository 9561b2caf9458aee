"""Weighted means, and covariances."""

from __future__ import annotations

from typing import Any

import numpy as np

from lazyexpr.api.core.arguments import as_axes
from lazyexpr.api.core.handle import CAST, result
from lazyexpr.api.core.maps import apply, checked
from lazyexpr.api.core.operands import number_node, tensor_of
from lazyexpr.api.functions import diagonals, elementwise, joining, products, reductions, shapes
from lazyexpr.api.protocols.registry import Work, serves
from lazyexpr.compiler.ir.scalars import Failure
from lazyexpr.dtypes import F64, native
from lazyexpr.expression.layout import dense
from lazyexpr.expression.node import Node

_NO_WEIGHT = Failure(ZeroDivisionError, "Weights sum to zero, can't be normalized")


def _weights_for(x: Any, weights: Any, axis: Any) -> Any:
    weights = tensor_of(weights)
    if weights.shape == x.shape:
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = as_axes(axis, x.ndim)
    if weights.shape != tuple(x.shape[each] for each in axes):
        raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
    return shapes.moveaxis(weights[(..., *[None] * (x.ndim - len(axes)))], range(len(axes)), axes)


@serves(work=Work.REDUCES)
def average(
    x: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    x = tensor_of(x)
    axes = as_axes(axis, x.ndim)
    if weights is None:
        mean = reductions.mean(x, axes, keepdims=keepdims)
        total = number_node(x.size / mean.size, mean.dtype)
    else:
        weights = _weights_for(x, weights, axis)
        dtype = native(np.result_type(x.dtype, weights.dtype, *[F64] * (x.dtype.kind in "biu")))
        weights = weights.astype(dtype, copy=False)
        total = reductions.sum(weights, axes, keepdims=keepdims)._node
        amount = reductions.sum(x.astype(dtype, copy=False) * weights, axes, keepdims=keepdims)
        mean = result(checked(apply("divide", amount, total), apply("equal", total, 0), _NO_WEIGHT))
    return (
        (mean, result(Node(CAST, (total,), dense(mean.shape, mean.dtype, mean.device)))) if returned else mean
    )


@serves(work=Work.REDUCES, is_slow=True)
def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None, *, dtype: Any = None
) -> Any:
    """Weights, and whatever NumPy would warn of, are left to it."""
    given = [tensor_of(x) for x in (m, y) if x is not None]
    dtype = np.dtype(np.result_type(*(x.dtype for x in given), F64) if dtype is None else dtype)
    if dtype.kind not in "fc" or any(x.ndim not in (1, 2) or not x.size for x in given):
        return NotImplemented
    if not rowvar and any(x.shape[:-1] == (1,) for x in given):  # on which NumPy's versions differ
        return NotImplemented
    rows = [(x[None] if x.ndim == 1 else x if rowvar else x.T).astype(dtype, copy=False) for x in given]
    variables = joining.concat(rows) if rows[1:] else rows[0]
    ddof = int(not bias) if ddof is None else ddof
    if ddof != int(ddof) or (freedom := variables.shape[1] - int(ddof)) <= 0:
        return NotImplemented
    centred = variables - reductions.mean(variables, 1, keepdims=True)
    moments = products.dot(centred, centred.T.conj() if dtype.kind == "c" else centred.T)
    return shapes.squeeze(moments * (1 / freedom))


@serves(work=Work.REDUCES, is_slow=True)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    if (moments := cov(x, y, rowvar, dtype=dtype)) is NotImplemented or moments.dtype.kind == "c":
        return NotImplemented
    if not moments.ndim:
        return moments / moments
    deviations = result(apply("sqrt", diagonals.diagonal(moments)))
    return elementwise.clip(moments / deviations[:, None] / deviations, -1, 1)
