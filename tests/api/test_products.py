import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_like_numpy, assert_same, counting, ramp
from tests.fuzz.inputs import laid_out, small_numbers

SHAPES = [
    ((3, 4), (4, 5)),
    ((4,), (4, 5)),
    ((3, 4), (4,)),
    ((4,), (4,)),
    ((2, 1, 3, 4), (5, 4, 2)),
    ((3, 0), (0, 2)),
    ((0, 4), (4, 2)),
]


@pytest.mark.parametrize(("left", "right"), SHAPES, ids=str)
def test_shapes(xp, left, right):
    assert_like_numpy(xp, lambda xp, a, b: (a @ b, xp.dot(a, b), xp.outer(a, b)), ramp(*left), ramp(*right))


@pytest.mark.parametrize(
    "dtypes",
    [("f4", "f4"), ("f4", "f8"), ("f2", "f2"), ("c8", "f4"), ("i1", "i1"), ("i4", "f4"), ("?", "?")],
    ids=str,
)
def test_promotion(xp, dtypes):
    a, b = (small_numbers(seed, (6, 6), dtype).astype(dtype) for seed, dtype in enumerate(dtypes))
    assert_like_numpy(xp, lambda xp, a, b: a @ b, a, b)


def test_products_sit_anywhere_in_an_expression(xp):
    def program(xp, a, b):
        return xp.maximum((a - 9) @ (b * 2).T + 1, 0).sum(axis=1) @ a, (a @ b.T)[1:, ::-1].cumsum(axis=0)

    assert_like_numpy(xp, program, ramp(5, 7), ramp(4, 7))


def test_transposed_operands_go_to_the_library_and_straight_into_the_destination():
    a, b, out = lx.asarray(ramp(40, 30)), lx.asarray(ramp(20, 40)), lx.empty((30, 20))
    with counting() as work:
        out[...] = a.T @ b.T
    assert (work.library_calls, work.launches, work.copies, work.temporary_bytes) == (1, 0, 0, 0)
    assert_same(out, ramp(40, 30).T @ ramp(20, 40).T)


def test_a_destination_may_be_an_operand_or_a_view_or_another_dtype(xp):
    def program(xp, a, b, narrow):
        a[...] = a.T @ b
        xp.matmul(a, b, out=b)
        a[::-1, ::2] = b @ b[:, :3]
        narrow[...] = b @ b[0]

    assert_like_numpy(xp, program, ramp(6, 6) % 3, ramp(6, 6) % 4, np.zeros(6, "f4"))


@pytest.mark.parametrize(
    "layout", [{"skew": 1}, {"steps": [-1, 2]}, {"steps": [0, 1]}, {"dtype": ">f8"}], ids=str
)
def test_awkward_operands(layout):
    array, _ = laid_out(ramp(9, 9), **{"dtype": "f8"} | layout)
    assert_same(lx.asarray(array) @ lx.asarray(array).T, array @ array.T)
