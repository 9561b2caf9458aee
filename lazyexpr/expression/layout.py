"""Shape, dtype and strides, and NumPy's rules for laying out a result."""

import functools
import math
from collections.abc import Iterable, Sequence
from weakref import WeakValueDictionary

from lazyexpr.dtypes import DType

Shape = tuple[int, ...]
MAX_AXES = 64


class Layout:
    """Where an array's elements lie, relative to its first one. Strides are in bytes.

    Layouts come from `strided`, which reuses them, and they compare by identity so that the caches
    keyed on them are quick. Two equal layouts that are not one object cost only a cache miss.
    """

    __slots__ = (
        "__weakref__",
        "device",
        "dtype",
        "high",
        "low",
        "nbytes",
        "overlaps_itself",
        "shape",
        "size",
        "strides",
    )

    def __init__(self, shape: Shape, dtype: DType, strides: Shape, device: str) -> None:
        self.shape = shape
        self.dtype = dtype
        self.strides = strides
        self.device = device
        self.size: int = math.prod(shape)
        self.nbytes: int = self.size * dtype.itemsize
        if len(shape) > MAX_AXES:
            raise ValueError(f"a tensor has at most {MAX_AXES} dimensions, not {len(shape)}")
        if self.nbytes >> 63:
            raise ValueError(f"array is too big: shape {shape} of {dtype} exceeds the address space")
        reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
        self.low: int = sum(reach for reach in reaches if reach < 0) if self.size else 0
        self.high: int = sum(reach for reach in reaches if reach > 0) + dtype.itemsize if self.size else 0
        self.overlaps_itself = self.size > 1 and not self._nests()

    def _nests(self) -> bool:
        """Whether each axis steps over all that the faster ones cover, so no two elements can meet."""
        covered = self.dtype.itemsize
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride < covered:
                return False
            covered += stride * (extent - 1)
        return True

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def with_axes(self, shape: Iterable[int], strides: Iterable[int]) -> "Layout":
        return strided(tuple(shape), self.dtype, tuple(strides), self.device)

    def is_dense(self, order: Iterable[int]) -> bool:
        """Whether the elements leave no gaps, with the axes in `order` from slowest to fastest."""
        packed = dense(self.shape, self.dtype, self.device, tuple(order)).strides
        pairs = zip(self.shape, self.strides, packed, strict=True)
        return self.size == 0 or all(extent == 1 or have == want for extent, have, want in pairs)

    @property
    def c_contiguous(self) -> bool:
        return self.is_dense(range(self.ndim))

    @property
    def f_contiguous(self) -> bool:
        return self.is_dense(reversed(range(self.ndim)))


_alive: WeakValueDictionary[tuple[Shape, DType, Shape, str], Layout] = WeakValueDictionary()


@functools.lru_cache(maxsize=8192)
def strided(shape: Shape, dtype: DType, strides: Shape, device: str) -> Layout:
    """One that has left this cache may live on in another, and a twin would cost a plan or a trace."""
    return _alive.setdefault(key := (shape, dtype, strides, device), Layout(*key))


@functools.lru_cache(maxsize=4096)
def dense(shape: Shape, dtype: DType, device: str, order: Shape | None = None) -> Layout:
    """A layout without gaps whose axes go from slowest to fastest in `order`; C order by default."""
    return strided(shape, dtype, dense_strides(shape, dtype.itemsize, order), device)


def dense_strides(shape: Shape, itemsize: int, order: Shape | None = None) -> Shape:
    strides = [0] * len(shape)
    step = itemsize if all(shape) else 0
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


def broadcast_shapes(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                listed = " ".join(map(str, shapes))
                raise ValueError(f"operands could not be broadcast together with shapes {listed}")
    return tuple(result)


def broadcast_strides(layout: Layout, ndim: int) -> Shape:
    """The strides with which `layout` is read among `ndim` axes: zero wherever it repeats."""
    own = (stride * (extent != 1) for extent, stride in zip(layout.shape, layout.strides, strict=True))
    return (0,) * (ndim - layout.ndim) + tuple(own)


def copy_order(layout: Layout, order: str = "K") -> Shape:
    """The order of axes that `ndarray.copy(order)` gives."""
    axes = range(layout.ndim)
    if order not in ("C", "F", "A", "K"):
        raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if order == "C" or (order != "F" and layout.c_contiguous):
        return tuple(axes)
    if order == "F" or layout.f_contiguous:
        return tuple(reversed(axes))
    return tuple(sorted(axes, key=lambda axis: -abs(layout.strides[axis])) if order == "K" else axes)


def iteration_order(operands: Sequence[Layout], ndim: int) -> Shape:
    """The order of axes that a ufunc gives its result: the operands' own, and C where they disagree."""
    strides = [broadcast_strides(operand, ndim) for operand in operands]
    fastest_first: list[int] = []
    for axis in reversed(range(ndim)):
        place = len(fastest_first)
        for position in reversed(range(place)):
            other = fastest_first[position]
            votes = [abs(s[axis]) < abs(s[other]) for s in strides if s[axis] and s[other]]
            if not all(votes):
                break
            if votes:
                place = position
        fastest_first.insert(place, axis)
    return tuple(reversed(fastest_first))


class DeviceMismatchError(ValueError):
    devices: list[str]


def common_device(operands: Iterable[Layout]) -> str:
    """Where an operation runs. Known scalars, whose device is empty, go along with any."""
    devices = sorted({operand.device for operand in operands} - {""})
    if len(devices) > 1:
        error = DeviceMismatchError(
            f"operands are on different devices ({' and '.join(devices)}): use to_device()"
        )
        error.devices = devices
        raise error
    return devices[0] if devices else "cpu"


def elementwise_result(operands: Sequence[Layout], dtype: DType) -> Layout:
    return _elementwise_result(dtype, *operands)


@functools.lru_cache(maxsize=4096)
def _elementwise_result(dtype: DType, *operands: Layout) -> Layout:
    shape = broadcast_shapes(*(operand.shape for operand in operands))
    arrays = [operand for operand in operands if operand.shape]
    order = iteration_order(arrays, len(shape))
    # NumPy skips its iterator for matching Fortran operands, which shows in axes of length one.
    if all(a.shape == shape and a.f_contiguous and not a.c_contiguous for a in arrays):
        order = tuple(reversed(range(len(shape))))
    return dense(shape, dtype, common_device(operands), order)
