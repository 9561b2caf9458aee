"""Which values a program may hold: those whose arithmetic and casts come out the same in any order."""

import numpy as np

from tests.fuzz.inputs import small_numbers

_STEPS_IN_ONE = 16
_LARGEST = 250  # so that a product of two is exact in float32
_HEADROOM = 8  # for what a template does to an array before it sums it


def numbers(seed, shape, dtype):
    return small_numbers(seed, shape, dtype).astype(dtype)


def is_tame(x):
    x = np.asarray(x)
    if x.dtype.kind == "c":
        return is_tame(x.real) and is_tame(x.imag)
    if x.dtype.kind != "f":
        return x.dtype.kind == "b" or bool(((x >= -_LARGEST) & (x <= _LARGEST)).all())
    return x.dtype != np.float16 and bool(((abs(x) <= _LARGEST) & (x * _STEPS_IN_ONE % 1 == 0)).all())


def sums_exactly(x):
    if x.dtype.kind not in "fc":
        return True
    steps = (abs(x).sum(dtype=float) + x.size) * _STEPS_IN_ONE * _HEADROOM
    return steps * np.finfo(x.dtype).eps < 1
