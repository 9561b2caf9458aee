"""The Array API standard's Fourier functions. NumPy computes each transform, as a counted fallback."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lazyexpr.api.core.arguments import Axes, as_axes
from lazyexpr.api.core.fallback import by_numpy
from lazyexpr.api.core.operands import tensor_of
from lazyexpr.api.functions.creation import asarray
from lazyexpr.api.functions.rearranging import roll
from lazyexpr.api.tensor import Tensor

__all__ = [
    "fft", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifftn", "ifftshift", "ihfft", "irfft", "irfftn",
    "rfft", "rfftfreq", "rfftn",
]  # fmt: skip


def fft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Tensor:
    """The discrete Fourier transform along `axis`, which is first cut or padded to `n` elements."""
    return by_numpy(np.fft.fft, x, n, axis, norm)


def ifft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Tensor:
    """The inverse of `fft`."""
    return by_numpy(np.fft.ifft, x, n, axis, norm)


def rfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Tensor:
    """`fft` of real input, without the negative frequencies."""
    return by_numpy(np.fft.rfft, x, n, axis, norm)


def irfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Tensor:
    """The inverse of `rfft`, with `n` elements."""
    return by_numpy(np.fft.irfft, x, n, axis, norm)


def hfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Tensor:
    """The real `fft` of a signal with Hermitian symmetry, given its first half."""
    return by_numpy(np.fft.hfft, x, n, axis, norm)


def ihfft(x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward") -> Tensor:
    """The inverse of `hfft`."""
    return by_numpy(np.fft.ihfft, x, n, axis, norm)


def fftn(
    x: Any,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = "backward",
) -> Tensor:
    """`fft` along several axes, of lengths `s`; along all by default."""
    return by_numpy(np.fft.fftn, x, s, axes, norm)


def ifftn(
    x: Any,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = "backward",
) -> Tensor:
    """The inverse of `fftn`."""
    return by_numpy(np.fft.ifftn, x, s, axes, norm)


def rfftn(
    x: Any,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = "backward",
) -> Tensor:
    """`fftn` of real input, without the last axis's negative frequencies."""
    return by_numpy(np.fft.rfftn, x, s, axes, norm)


def irfftn(
    x: Any,
    /,
    s: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    norm: str | None = "backward",
) -> Tensor:
    """The inverse of `rfftn`, with lengths `s`."""
    return by_numpy(np.fft.irfftn, x, s, axes, norm)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each element of `fft`, for `n` samples that are `d` apart."""
    return asarray(np.fft.fftfreq(n, d), dtype, device=device, copy=True)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each element of `rfft`, for `n` samples that are `d` apart."""
    return asarray(np.fft.rfftfreq(n, d), dtype, device=device, copy=True)


def fftshift(x: Any, /, axes: Axes | None = None) -> Tensor:
    """The zero frequency moved to the middle, lazily."""
    return _rolled_halfway(tensor_of(x), axes, 1)


def ifftshift(x: Any, /, axes: Axes | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _rolled_halfway(tensor_of(x), axes, -1)


def _rolled_halfway(x: Tensor, axes: Axes | None, direction: int) -> Tensor:
    chosen = as_axes(axes, x.ndim)
    return roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], chosen)
