"""The Array API standard's Fourier functions. NumPy computes each transform, as a counted fallback."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lazyexpr.api.functions.creation import asarray, tensor_of
from lazyexpr.api.functions.rearranging import roll
from lazyexpr.api.functions.shapes import Axes, as_axes
from lazyexpr.api.tensor import Tensor
from lazyexpr.standard.delegation import delegated

__all__ = [
    "fft", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifftn", "ifftshift", "ihfft", "irfft", "irfftn",
    "rfft", "rfftfreq", "rfftn",
]  # fmt: skip

fft, ifft = delegated(np.fft.fft), delegated(np.fft.ifft)
fftn, ifftn = delegated(np.fft.fftn), delegated(np.fft.ifftn)
rfft, irfft = delegated(np.fft.rfft), delegated(np.fft.irfft)
rfftn, irfftn = delegated(np.fft.rfftn), delegated(np.fft.irfftn)
hfft, ihfft = delegated(np.fft.hfft), delegated(np.fft.ihfft)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each element of `fft`, for `n` samples that are `d` apart."""
    return asarray(np.fft.fftfreq(n, d), dtype, device=device)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each element of `rfft`, for `n` samples that are `d` apart."""
    return asarray(np.fft.rfftfreq(n, d), dtype, device=device)


def fftshift(x: Any, /, axes: Axes | None = None) -> Tensor:
    """The zero frequency moved to the middle, lazily."""
    return _rolled_halfway(tensor_of(x), axes, 1)


def ifftshift(x: Any, /, axes: Axes | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _rolled_halfway(tensor_of(x), axes, -1)


def _rolled_halfway(x: Tensor, axes: Axes | None, direction: int) -> Tensor:
    chosen = as_axes(axes, x.ndim)
    return roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], chosen)
