"""The Array API standard's linear algebra, on stacks of matrices in the last two axes.

Products, traces and norms are lazy and fuse with their operands. Whatever needs a factorisation goes to
NumPy, as a counted fallback.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lazyexpr.api.core.arguments import Axes
from lazyexpr.api.core.fallback import by_numpy, several_by_numpy
from lazyexpr.api.core.handle import READ_ONLY, result, view
from lazyexpr.api.core.maps import root_of_size
from lazyexpr.api.core.operands import tensor_of
from lazyexpr.api.functions import products, reductions
from lazyexpr.api.functions.joining import stack
from lazyexpr.api.functions.products import matmul, tensordot, vecdot
from lazyexpr.api.functions.shapes import matrix_transpose, unstack
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import F64

__all__ = [
    "cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "matmul",
    "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "outer", "pinv", "qr", "slogdet",
    "solve", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip


def _matrices(x: Any) -> Tensor:
    tensor = tensor_of(x)
    if tensor.ndim < 2:
        raise ValueError(f"expected matrices, of at least 2 dimensions, not shape {tensor.shape}")
    return tensor


def diagonal(x: Any, /, *, offset: int = 0) -> Tensor:
    """A read-only view of each matrix's diagonal, or of the one `offset` places above it."""
    corner = _matrices(x)[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides = corner.shape, corner.strides
    layout = corner._node.layout.with_axes((*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])))
    return view(corner, layout, access=READ_ONLY)


def trace(x: Any, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of each matrix's `diagonal`."""
    return reductions.sum(diagonal(x, offset=offset), -1, dtype)


def outer(x1: Any, x2: Any, /) -> Tensor:
    """The product of each element of one vector with each of another."""
    left, right = tensor_of(x1), tensor_of(x2)
    if left.ndim != 1 or right.ndim != 1:
        raise ValueError(f"outer needs two vectors, not shapes {left.shape} and {right.shape}")
    return products.outer(left, right)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    """The cross product of vectors of three elements along `axis`, with the other axes broadcast."""
    a, b = unstack(x1, axis=axis), unstack(x2, axis=axis)
    if len(a) != 3 or len(b) != 3:
        raise ValueError(f"cross needs vectors of 3 elements, not of {len(a)} and {len(b)}")
    return stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis)


def vector_norm(x: Any, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """The `ord`-norm over the given axes; over all by default. An `ord` of 0 counts nonzero elements."""
    if isinstance(ord, str):
        raise ValueError(f"invalid norm order {ord!r} for vectors")
    x = tensor_of(x)
    x = x.astype(F64) if x.dtype.kind in "biu" else x
    if ord == 2:
        squares = x.real**2 + x.imag**2 if x.dtype.kind == "c" else x**2
        return result(root_of_size(reductions.sum(squares, axis, keepdims=keepdims)._node))
    sizes = abs(x)
    if ord == 0:
        return reductions.sum(x != 0, axis, sizes.dtype, keepdims=keepdims)
    if ord == -math.inf:
        return reductions.min(sizes, axis, keepdims=keepdims)
    if ord == math.inf and x.size:
        return reductions.max(sizes, axis, keepdims=keepdims)
    if ord in (1, math.inf):  # the largest of no sizes is 0, as is their sum
        return reductions.sum(sizes, axis, keepdims=keepdims)
    powers = result(root_of_size(sizes._node, 1 / ord)) if 0 < ord < 1 else sizes ** float(ord)
    return result(root_of_size(reductions.sum(powers, axis, keepdims=keepdims)._node, float(ord)))


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """Each matrix's norm. Those made of singular values (2, -2 and "nuc") go to NumPy."""
    x = _matrices(x)
    if ord == "fro":
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if isinstance(ord, str) or abs(ord) not in (1, math.inf):
        return by_numpy(np.linalg.matrix_norm, x, keepdims=keepdims, ord=ord)
    sums = vector_norm(x, axis=-2 if abs(ord) == 1 else -1, keepdims=True, ord=1)
    return vector_norm(sums, axis=(-2, -1), keepdims=keepdims, ord=math.copysign(math.inf, ord))


def cholesky(x: Any, /, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` for which `L @ conj(L.mT)` is `x`, or with `upper` its conjugate transpose."""
    return by_numpy(np.linalg.cholesky, x, upper=upper)


def qr(x: Any, /, mode: str = "reduced") -> Any:
    """The named tuple `(Q, R)` of an orthonormal and an upper triangular factor."""
    return several_by_numpy(np.linalg.qr, x, mode)


def svd(x: Any, /, full_matrices: bool = True) -> Any:
    """The singular value decomposition, as the named tuple `(U, S, Vh)`."""
    return several_by_numpy(np.linalg.svd, x, full_matrices)


def svdvals(x: Any, /) -> Tensor:
    """The singular values, largest first."""
    return by_numpy(np.linalg.svdvals, x)


def eig(x: Any, /) -> Any:
    """The named tuple `(eigenvalues, eigenvectors)` of a square matrix."""
    return several_by_numpy(np.linalg.eig, x)


def eigvals(x: Any, /) -> Tensor:
    """The eigenvalues of a square matrix."""
    return by_numpy(np.linalg.eigvals, x)


def eigh(x: Any, /) -> Any:
    """`eig` for a symmetric or Hermitian matrix, of which the lower triangle is read."""
    return several_by_numpy(np.linalg.eigh, x)


def eigvalsh(x: Any, /) -> Tensor:
    """The eigenvalues of a symmetric or Hermitian matrix, smallest first."""
    return by_numpy(np.linalg.eigvalsh, x)


def det(x: Any, /) -> Tensor:
    """The determinant."""
    return by_numpy(np.linalg.det, x)


def slogdet(x: Any, /) -> Any:
    """The determinant as the named tuple `(sign, logabsdet)`, which cannot overflow."""
    return several_by_numpy(np.linalg.slogdet, x)


def inv(x: Any, /) -> Tensor:
    """The inverse."""
    return by_numpy(np.linalg.inv, x)


def pinv(x: Any, /, *, rtol: Any = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol` times the largest count as zero."""
    return by_numpy(np.linalg.pinv, x, rtol=rtol)


def solve(x1: Any, x2: Any, /) -> Tensor:
    """The `y` for which `x1 @ y` is `x2`."""
    return by_numpy(np.linalg.solve, x1, x2)


def matrix_power(x: Any, n: int, /) -> Tensor:
    """The matrix product of `n` copies of `x`, or of its inverse if `n` is negative."""
    return by_numpy(np.linalg.matrix_power, x, n)


def matrix_rank(x: Any, /, *, rtol: Any = None) -> Tensor:
    """How many singular values exceed `rtol` times the largest."""
    return by_numpy(np.linalg.matrix_rank, x, rtol=rtol)
