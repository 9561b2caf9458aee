"""Programs that once differed from NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from ml_dtypes import bfloat16

import lazyexpr as lx
import lazyexpr.numpy as lazy_numpy
from tests.checks import assert_like_numpy, ramp, run_python
from tests.fuzz.thresholds import lowered
from tests.support import host


def test_a_small_result_is_not_stored_from_inside_another_s_fold(xp):
    assert_like_numpy(xp, lambda xp, x, b: ((x - b).max(axis=1), b * 2), ramp(24, 129), ramp(129))


@pytest.mark.parametrize(
    ("value", "source", "wide"), [(6e4, "f2", "f4"), (2**62, "i8", "f8"), (2.0**127, "f4", "f8")]
)
def test_a_wider_out_widens_the_accumulator(xp, value, source, wide):
    def program(xp, x, out):
        xp.sum(x, out=out[0, 0, ...])
        xp.prod(x[:2], out=out[0, 1, ...])
        xp.cumsum(x, out=out[1])

    assert_like_numpy(xp, program, np.full(4, value, source), np.zeros((2, 4), wide))


def test_rounding_a_large_integer_keeps_its_digits():
    assert round(lx.asarray([2**60 + 1])[0]) == 2**60 + 1


def test_a_scan_that_casts_a_broadcast_has_numpy_s_strides(xp):
    row = ramp(68, dtype="i4")
    result = lx.broadcast_to(xp.asarray(row), (5, 68)).cumsum(axis=1)
    assert result.strides == np.broadcast_to(row, (5, 68)).cumsum(axis=1).strides


def test_a_product_keeps_the_order_of_its_batch_axes(xp):
    stack = ramp(5, 4, 3, 2).transpose(1, 0, 2, 3)
    assert (xp.asarray(stack) @ xp.ones((2, 2))).strides == (stack @ np.ones((2, 2))).strides


def test_axes_may_come_as_an_ndarray():
    assert lx.ones((2, 3)).transpose(np.array([1, 0])).shape == (3, 2)


def test_a_value_assigned_twice_does_not_move_into_memory_that_numpy_can_write():
    private, array = lx.ones(4), np.zeros(4)
    value = private * 2
    lx.assign((private, value), (lx.asarray(array), value))
    array[...] = 9
    assert value.tolist() == [2] * 4


def test_ranges_take_tensors_as_bounds():
    ends = lx.asarray([1.0, 3.0])
    assert lx.linspace(ends[0], ends[1], 3).tolist() == [1, 2, 3]
    assert lx.linspace(0, ends, 2).tolist() == [[0, 0], [1, 3]]
    assert lx.arange(ends[0], ends.sum()).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    "through_numpy",
    [
        lambda x: lazy_numpy.mean([x, x * x], axis=0),
        lambda x: lx.pad(x, 1, constant_values=(x[0], x[1]))[:2],
        lambda x: lx.linspace(x[0], 5, 2),
        lambda x: lx.arange(x[0], 3),
    ],
)
@pytest.mark.filterwarnings("ignore:a tensor that is being differentiated")
def test_a_term_that_numpy_computes_is_not_dropped_from_a_gradient(through_numpy):
    with pytest.raises(TypeError, match="cannot differentiate"):
        lx.grad(lambda x: (through_numpy(x) * x).sum())(lx.asarray([1.0, 2.0]))


def test_a_named_result_is_not_recomputed_for_ever():
    values = np.linspace(1, 2, 67)
    costly = lx.exp(lx.asarray(values)) * lx.log(lx.asarray(values))
    for k in range(3):
        np.testing.assert_allclose(costly + k, np.exp(values) * np.log(values) + k, rtol=1e-14)
    assert costly.kind == "container"


def test_a_named_broadcast_is_never_stored_unasked():
    points = lx.asarray(np.arange(4000.0))
    gaps = lx.sqrt(abs(points[:, None] - points)) / 3
    assert [float((gaps * k).min()) for k in range(5)] == [0] * 5
    assert gaps.kind == "mapper"


def test_a_complex_running_product_starts_from_its_first_element():
    assert complex(lx.cumprod([complex(np.inf, 1), 1])[0]) == complex(np.inf, 1)


FORKS_WHILE_COMPILING = """
import os, threading, lazyexpr as lx
x, stop = lx.ones(7), threading.Event()
def compile_on():
    e = x
    while not stop.is_set():
        e = e * x + 1
        float(e.sum())
thread = threading.Thread(target=compile_on)
thread.start()
for _ in range(10):
    if not (child := os.fork()):
        os._exit(float((x * 2).sum()) != 14)
    assert os.waitpid(child, 0)[1] == 0
stop.set()
"""


def test_a_fork_while_another_thread_compiles(tmp_path):
    environment = os.environ | {"LAZYEXPR_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", FORKS_WHILE_COMPILING], env=environment, check=True, timeout=120)


def test_reading_a_total_does_not_confine_a_large_kernel_to_one_thread():
    values = np.arange(64 * 5000).reshape(5000, 64) % 7
    x = lx.asarray(values)
    shares = lx.cumsum(x, axis=0) / x.sum()
    assert "; 1 task" not in lx.explain(shares).kernels[-1].schedule
    np.testing.assert_array_equal(shares, values.cumsum(axis=0) / values.sum())


@pytest.mark.parametrize("value", [True, [1, 1], np.ones(2), lx.ones(2)], ids=lambda x: type(x).__name__)
def test_assign_takes_whatever_an_assignment_takes(xp, value):
    x = xp.zeros(2, "int64")
    lx.assign((x, value))
    assert x.tolist() == [1, 1]


@pytest.mark.parametrize("dtype", ["float16", bfloat16])
@pytest.mark.parametrize("product", ["outer", "vecdot", "matmul", "dot"])
def test_products_of_16_bit_floats_have_numpy_s_dtype_and_rounding(xp, product, dtype):
    a, b = np.array([300, 300], dtype), np.array([300, -300], dtype)
    got, want = host(getattr(lx, product)(xp.asarray(a), xp.asarray(b))), getattr(np, product)(a, b)
    assert got.dtype == want.dtype and got.tolist() == want.tolist()


def test_dot_gives_c_order_whatever_the_order_of_its_stack(xp):
    stack = ramp(4, 2, 3, 5).transpose(1, 0, 2, 3)
    assert lx.dot(xp.asarray(stack), xp.ones((5, 3))).strides == np.dot(stack, np.ones((5, 3))).strides


@pytest.mark.parametrize("reader", ["max", "cumsum", "roll"])
def test_a_total_that_is_a_result_and_is_also_read_in_another_shape(xp, reader):
    """The two totals become one term, and cutting either from the kernel must not leave the other in."""

    def program(xp, x):
        centred = x - xp.sum(x, 0, keepdims=True)
        read = {"max": xp.max, "cumsum": xp.cumsum, "roll": lambda y: xp.max(xp.roll(y, 1)[:-1])}[reader]
        results = xp.sum(x), read(centred)
        return results if xp is np else lx.evaluate(*results)

    with lowered("splits"):
        assert_like_numpy(xp, program, ramp(601, dtype="i8"))


def test_spreading_a_vector_over_itself_reads_the_old_values(xp):
    """NumPy itself puts 1 in the place of the 2, as it copies one axis without a temporary."""
    a = xp.arange(7)
    a[::2] = a[:4]
    assert a.tolist() == [0, 1, 1, 3, 2, 5, 3]


def test_vecdot_of_a_narrower_broadcast_has_numpy_s_strides(xp):
    a, b = ramp(3, 2, dtype="i2"), ramp(2, dtype="i8")
    got = lx.vecdot(lx.broadcast_to(xp.asarray(a), (4, 3, 2)), xp.asarray(b))
    assert got.strides == np.vecdot(np.broadcast_to(a, (4, 3, 2)), b).strides


@pytest.mark.parametrize(
    "rearrange",
    [
        lambda m, x: m.permute_dims(x, []),
        lambda m, x: m.reshape(x, ()),
        lambda m, x: m.squeeze(x),
        lambda m, x: m.flip(x[...]),
        lambda m, x: x.T,
    ],
)
def test_a_value_without_new_axes_stays_a_value(xp, rearrange):
    def program(m, x):
        value = rearrange(m, x.sum())
        value.reshape(1)[0] = 99
        return value

    assert_like_numpy(xp, program, ramp(3))


def test_eager_mode_casts_as_kernels_do():
    code = "print(*(lx.asarray([-1e30, -1.5, lx.nan, 1e30]).astype(t).tolist() for t in ('uint8', 'int64')))"
    assert run_python(code, LAZYEXPR_EAGER="1") == f"[0, 255, 0, 0] {[-(2**63), -1, 0, 2**63 - 1]}"


def test_a_split_may_leave_a_whole_loop_to_its_second_kernel():
    long, short = lx.asarray(np.ones((1, 1 << 19)), copy=True), lx.asarray(np.arange(40.0), copy=True)
    assert (short * long.sum()).tolist() == [k << 19 for k in range(40)]
    assert float((short * 2).sum() + (long * 2).sum()) == 1560 + (1 << 20)
