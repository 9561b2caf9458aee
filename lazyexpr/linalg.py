"""The Array API standard's linear algebra, on stacks of matrices in the last two axes.

Products, traces and norms are lazy and fuse with their operands. Whatever needs a factorisation goes to
NumPy, as a counted fallback.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lazyexpr.api.core.fallback import by_numpy, several_by_numpy
from lazyexpr.api.core.operands import tensor_of
from lazyexpr.api.functions import diagonals, norms
from lazyexpr.api.functions.norms import vector_norm
from lazyexpr.api.functions.products import matmul, tensordot, vecdot
from lazyexpr.api.functions.shapes import matrix_transpose
from lazyexpr.api.functions.vectors import cross, outer
from lazyexpr.api.tensor import Tensor

__all__ = [
    "cholesky", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv", "matmul",
    "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "outer", "pinv", "qr", "slogdet",
    "solve", "svd", "svdvals", "tensordot", "trace", "vecdot", "vector_norm",
]  # fmt: skip

for _function in (cross, outer, vector_norm):  # pickles must not name an internal module
    _function.__module__ = __name__


def _matrices(x: Any) -> Tensor:
    tensor = tensor_of(x)
    if tensor.ndim < 2:
        raise ValueError(f"expected matrices, of at least 2 dimensions, not shape {tensor.shape}")
    return tensor


def diagonal(x: Any, /, *, offset: int = 0) -> Tensor:
    """A read-only view of each matrix's diagonal, or of the one `offset` places above it."""
    return diagonals.diagonal(_matrices(x), offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of each matrix's `diagonal`."""
    return diagonals.trace(_matrices(x), offset, -2, -1, dtype)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """Each matrix's norm. Those made of singular values (2, -2 and "nuc") go to NumPy."""
    norm = norms.matrix_norm(_matrices(x), (-2, -1), keepdims, ord)
    return by_numpy(np.linalg.matrix_norm, x, keepdims=keepdims, ord=ord) if norm is None else norm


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
