"""Random numbers that are computed inside the kernel that reads them.

An element is a function of the seed, the number of its draw and its own position in C order. The
first two reach the kernel as arguments, so a new draw compiles nothing.
"""

from __future__ import annotations

import numbers
import operator
import secrets
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lazyexpr.api.core.arguments import ShapeLike, checked_shape
from lazyexpr.api.core.devices import checked_device
from lazyexpr.api.core.handle import result
from lazyexpr.api.core.maps import apply
from lazyexpr.api.core.operands import as_type, tensor_of
from lazyexpr.api.functions.creation import iota
from lazyexpr.api.functions.elementwise import where
from lazyexpr.api.functions.from_table import nextafter
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import F32, F64, I32, I64, U64, DType, kind_of, native, supported
from lazyexpr.engine import recording
from lazyexpr.expression.layout import Shape, broadcast_shapes

__all__ = ["Generator"]


class Generator:
    """A sequence of independent draws. The seed is an integer below 2**64; None takes one from the system.

    `seed` and `position`, the number of draws so far, are its whole state.
    """

    def __init__(self, seed: int | None = None) -> None:
        if seed is None and (recorder := recording.recorder()):
            recorder.refuse("it takes a seed from the system")
        self.seed = secrets.randbits(64) if seed is None else operator.index(seed)
        if not 0 <= self.seed < 1 << 64:
            raise ValueError(f"a seed must be at least 0 and below 2**64, not {seed}")
        self.position = 0

    def __repr__(self) -> str:
        return f"<Generator with seed {self.seed} at position {self.position}>"

    def uniform(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = F64,
        device: str | None = None,
    ) -> Tensor:
        """Values from `low` up to but never including `high`. Both may be arrays."""
        wanted, working = _real_dtypes(dtype)
        shape, device = _placement(size, device, low, high)
        if not isinstance(low, Tensor) and not isinstance(high, Tensor):
            with np.errstate(all="ignore"):
                width = np.asarray(high, wanted).astype(working) - np.asarray(low, wanted).astype(working)
            if not np.isfinite(width).all():
                raise OverflowError(f"high - low is not a finite {wanted}")
            if (width < 0).any():
                raise ValueError("high is less than low")
        low, high = (_parameter(bound, wanted, device) for bound in (low, high))
        digits = np.finfo(working).nmant + 1
        steps = self._draw("philox", shape, device) >> (64 - digits)
        unit = _as(_as(steps, I32 if working == F32 else I64), working) * 2.0**-digits
        span = high * working.type(1) - low
        value = _as(low + span * unit, wanted)
        # Rounding can reach the upper bound. A span that overflowed must not be made to look sound.
        return where((value >= high) & ((span > 0) & (span < np.inf)), nextafter(high, low), value)

    def normal(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = F64,
        device: str | None = None,
    ) -> Tensor:
        """Gaussian values with mean `loc` and standard deviation `scale`. Both may be arrays."""
        wanted, working = _real_dtypes(dtype)
        shape, device = _placement(size, device, loc, scale)
        if not isinstance(scale, Tensor) and np.any(np.less(scale, 0)):
            raise ValueError("scale is negative")
        loc, scale = (_parameter(each, working, device) for each in (loc, scale))
        return _as(self._draw(f"philox_normal{working.itemsize * 8}", shape, device) * scale + loc, wanted)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = I64,
        endpoint: bool = False,
        device: str | None = None,
    ) -> Tensor:
        """Integers from `low` up to `high`, which `endpoint` includes; from 0 up to `low` if it is alone.

        No value's probability is off by more than one part in 2**64.
        """
        wanted = native(supported(dtype))
        if wanted.kind not in "biu":
            raise TypeError(f"integers cannot have dtype {wanted}")
        start, stop = map(operator.index, (0, low) if high is None else (low, high))
        stop += bool(endpoint)
        least, most = (0, 1) if wanted.kind == "b" else (np.iinfo(wanted).min, np.iinfo(wanted).max)
        if start >= stop:
            raise ValueError(f"there are no integers from {start} up to {stop}")
        if start < least or stop - 1 > most:
            raise ValueError(f"the integers from {start} up to {stop} are out of bounds for {wanted}")
        shape, device = _placement(size, device)
        if stop - start == 1 << 64:
            offsets = self._draw("philox", shape, device)
        else:
            offsets = self._draw("philox_below", shape, device, stop - start)
        return _as(offsets + start % (1 << 64), wanted)

    def _draw(self, name: str, shape: Shape, device: str, *parameters: int) -> Tensor:
        positions = as_type(iota(shape, device), U64)
        draw, self.position = self.position, self.position + 1
        return result(apply(name, positions, draw, self.seed, *parameters))


def _real_dtypes(dtype: DTypeLike) -> tuple[DType, DType]:
    """The dtype of the result, and the one that it is computed in."""
    wanted = native(supported(dtype))
    if kind_of(wanted) != "f":
        raise TypeError(f"this distribution needs a real floating dtype, not {wanted}")
    return wanted, F64 if wanted == F64 else F32


def _placement(size: ShapeLike | None, device: str | None, *parameters: Any) -> tuple[Shape, str]:
    """A draw's shape and device, which follow its parameters unless they are given."""
    tensors = [each for each in parameters if isinstance(each, Tensor)]
    arrays = [each if isinstance(each, Tensor) else np.asarray(each) for each in parameters]
    for parameter, array in zip(parameters, arrays, strict=True):
        if kind_of(array.dtype) not in "biuf" and not isinstance(parameter, numbers.Real):
            raise TypeError(f"a distribution's parameters must be real numbers, not of dtype {array.dtype}")
    shapes = [array.shape for array in arrays]
    shape = broadcast_shapes(*shapes) if size is None else checked_shape(size)
    if broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"parameters of shape {broadcast_shapes(*shapes)} do not broadcast to size {shape}")
    return shape, checked_device(tensors[0].device if tensors and device is None else device)


def _parameter(value: Any, dtype: DType, device: str) -> Tensor:
    if isinstance(value, Tensor):
        return _as(value, dtype)
    tensor = tensor_of(np.asarray(value, dtype))
    return tensor.to_device(device) if tensor.ndim else tensor


def _as(x: Tensor, dtype: DType) -> Tensor:
    return x.astype(dtype, copy=False)
