"""Arrays in awkward layouts, each placed hard against a page that kills the process if touched."""

import ctypes
import math
import mmap
from unittest import mock

import numpy as np

from lazyexpr.runtime import pool
from tests.support import IS_WINDOWS

_libc = None if IS_WINDOWS else ctypes.CDLL(None, use_errno=True)


def _forbid(address):
    page = ctypes.c_void_p(address), ctypes.c_size_t(mmap.PAGESIZE)
    if IS_WINDOWS:
        no_access = 1
        assert ctypes.windll.kernel32.VirtualProtect(*page, no_access, ctypes.byref(ctypes.c_uint32()))
    elif _libc.mprotect(*page, 0):
        raise OSError(ctypes.get_errno(), "cannot protect a guard page")


def guarded_bytes(count, at_end):
    page = mmap.PAGESIZE
    room = count + -count % page
    region = np.frombuffer(mmap.mmap(-1, room + 2 * page, access=mmap.ACCESS_COPY), np.uint8)
    for guard in (0, page + room):
        _forbid(region.ctypes.data + guard)
    start = page + (room - count) * at_end
    return region[start : start + count]


def guarded_results():
    """Within this, the memory that lazyexpr allocates ends at a guard page too."""

    def fresh(nbytes):
        memory = guarded_bytes(max(nbytes, 1), at_end=True)
        return pool.Buffer(memory, memory.ctypes.data, nbytes)

    return mock.patch.object(pool, "fresh", fresh)


def small_numbers(seed, shape, dtype, kind="small"):
    """Whole numbers, unless fractions are asked for, so that sums come out the same in any order."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < (0.5 if kind == "small" else rng.choice([0.002, 0.998]))
    if kind == "wild" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype.newbyteorder("="), endpoint=True)
    if kind == "signs":
        return rng.choice([1, 3 if dtype.kind == "u" else -1], shape)
    values = np.asarray(rng.integers(0 if dtype.kind == "u" else -4, 6, shape), float)
    if dtype.kind == "c":
        return values + 1j * rng.integers(-2, 3, shape)
    if kind == "fractions" and dtype.kind not in "iu":
        return values - rng.random(shape)
    if kind == "wild" and values.size:
        values.flat[rng.integers(values.size, size=3)] = rng.choice([np.nan, np.inf, -np.inf, 100], 3)
    return values


def laid_out(values, dtype, order=None, steps=None, padding=0, skew=0, at_end=True):
    """`values` in new memory, and all the bytes of that memory.

    `order` lists the axes from slowest to fastest, and `steps` gives each one's stride in multiples of
    the dense one. Each row gets `padding` more elements and `skew` more bytes, which misalign it.
    """
    dtype, shape = np.dtype(dtype), np.shape(values)
    strides, span = [0] * len(shape), dtype.itemsize
    for axis in reversed(order or range(len(shape))):
        strides[axis] = span * (steps[axis] if steps else 1)
        span = max(abs(strides[axis]) * shape[axis], span) + padding * dtype.itemsize + skew
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    reaches = reaches if math.prod(shape) else []
    memory = guarded_bytes(sum(map(abs, reaches)) + dtype.itemsize + skew, at_end)
    memory[...] = 0xA5
    first = skew * (not at_end) - sum(reach for reach in reaches if reach < 0)
    array = np.ndarray(shape, dtype, memory, first, strides)
    array[...] = values
    array.flags.writeable = not steps or all(steps)
    return array, memory
