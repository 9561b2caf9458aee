"""The large arrays of `lazyexpr.numpy` act as ndarrays do, and everything else is NumPy's own."""

import contextlib
import copy
import ctypes
import gc
import io
import operator
import pickle
import tracemalloc
import warnings
from multiprocessing import shared_memory

import numpy
import pytest

import lazyexpr as lx
import lazyexpr.numpy as np
from lazyexpr.numpy import _sizes
from tests.checks import counting, noise

N = 300_000
A, B = noise((600, 500)), noise((600, 500), seed=1)


@pytest.fixture(autouse=True)
def no_shapes_seen():
    _sizes.forget_shapes()


def is_lazy(x):
    return isinstance(x, lx.Tensor)


def assert_same(got, want):
    """In value, and in type too, unless it is an array that may be lazy."""
    if isinstance(want, tuple | list):
        assert type(got) is type(want)
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    elif isinstance(want, numpy.ndarray | numpy.generic):
        is_key = want.ndim == 1 and want.dtype.kind in "biu"
        may_be_lazy = (want.size >= _sizes.SMALLEST_LAZY and not is_key) or (
            want.ndim > 1 and 1 in want.shape
        )
        assert type(got) is type(want) or (may_be_lazy and is_lazy(got) and type(got) is not lx.Tensor)
        rtol = 1e-5 if want.dtype == "f4" else 1e-12
        numpy.testing.assert_allclose(numpy.asarray(got), want, rtol=rtol, strict=True)
    else:
        assert type(got) is type(want) and got == want


STATEMENTS = """
r = a + b, 2 - a, a**2, -a, abs(a), a // 0.1, a > b, (a > 1) & ~(b > 1), divmod(a, 0.3), a @ b.T, a * B[0]
r = a * B, B / a, a + [1.0] * 500, a * np.float32(2), a == None, a.ravel() > 1, a.ravel().astype(int)
r = a[1, 2], a[-1], a[:, 0], a[::2], a[None, 5:], a[...], a[1, 2, ...], a[[1, 2]], a[a > 1], a[a > 1.499]
r = a[a[:, 0] > 1], a[np.arange(600)[::-1]], a[True], a[:, [0, 0]], a.ravel()[np.argsort(b.ravel())]
r = a.sum(), a.mean(0), a.max(1, keepdims=True), a.std(), a.argmax(), (a > 2).any(), np.ptp(a), a.cumsum(1)
r = np.linalg.norm(a), np.median(a), np.add.reduce(a), np.allclose(a, b), np.count_nonzero(a > 1), a.trace()
r = np.count_nonzero(a > 1, None), np.count_nonzero(a > 1, (0, 1)), np.count_nonzero(a > 1, axis=(0, 1))
r = a.T, a.reshape(-1, 3), a.ravel(), a.flatten("F"), a.astype("f4"), a.copy(), a.real, a.imag, a.round(2)
r = np.where(a > 1, a, B), np.roll(a, 1, 0), np.concatenate([a, B]), np.stack([a, b]), np.clip(a, 0.7, 1)
r = np.array([a, b]), np.array(a), np.zeros_like(a), np.full_like(a, 2, shape=3), np.sort(a), np.modf(a)
r = np.split(a, 2), np.broadcast_arrays(a, B[0]), np.gradient(a), np.dot(a, b[0])
r = np.take(a, [1]), a.nonzero()
r = np.outer(a[0], b[0]), np.meshgrid(a[0], b[0]), np.hypot(a[:, :1], b[0]), np.add.outer(a[0], b[0])
r = a.shape, a.strides, a.dtype, a.size, len(a), a.nbytes, a.flags.c_contiguous, np.shape(a), np.ndim(a)
r = a.item(3), a[:200].tolist(), bytes(a), a.tobytes(), repr(a), str(a), a[0, 0] in a, a.flat[7], list(a)
r = copy.copy(a), copy.deepcopy(a), pickle.loads(pickle.dumps(a)), a[1:].base is a, np.asarray(a) is a
r = a * 2; a[1, 1] = 9; a[1, 1] += 1; a[2] = b[3]; a[:, 0] *= 2
s = a[1]; r = a * 2; s[0] = 7; s *= 2; r = r, a * 2, s
s = a[1:]; t = s[0]; r = s + 1; t += 1; a += 1; s[2:] = s[:-2] * 2; r = r, s, t
r = a * 2; a += b; a *= B; a += a.mean(0); a /= b * 2; a[...] = a[::-1] + 1
r = B.copy(); r += a * 2; r[1:] = a[1:] - 1; s = np.multiply(a, b, out=r); assert s is r
r = a + 0; s = np.exp(b * 2, out=a); assert s is a; np.sum(b, 0, None, a[0])
r = a + b; b.clip(0, 1, b); b.cumsum(0, None, a)
r = a + 0; a.sort(); b.fill(2); np.copyto(a[1:], b[1:] * 3)
r = a + b; np.put(a, [0], 4); np.add.at(b, ([0, 0], [1, 1]), 1)
m = a > 1; r = a + 0; a[m] = a[m] ** 2 + b[m]; b[m] += 1; b[~m] = 0; r = r, a[m].mean(), (a[m] * 2).shape
m = a > 1; r = a[m]; r += 1; a[...] = 0; m[...] = False; r[0] = 5; r = r, r[1:], len(r)
r = a + 0; a.shape = (500, 600); a[0, 599] = 1; a.flat[::7] = 0; b.real = 3; b.T[0] = 4
r = a + 0; np.random.default_rng(0).shuffle(a); np.random.default_rng(0).random(out=b)
r = a + 0; [row.fill(k) for k, row in enumerate(a)]
r = np.where(a > 1, a.astype("u1"), 300), a.conj() is a; a.view("i8")[...] += 1
r = b + 0; np.reshape(b, -1)[:9] = 0; np.ravel(b)[9:] *= 2
"""


@pytest.mark.parametrize("alone", [_sizes.SMALLEST_ALONE, N])
@pytest.mark.parametrize("state", ["a", "a * 1", "(a, a[0])[0]"])
@pytest.mark.parametrize("source", STATEMENTS.strip().splitlines())
def test_acts_as_an_ndarray(source, state, alone, monkeypatch):
    monkeypatch.setattr(_sizes, "SMALLEST_ALONE", alone)
    spaces = [
        {"np": xp, "a": xp.array(A), "b": xp.array(B), "B": B, "copy": copy, "pickle": pickle}
        for xp in (np, numpy)
    ]
    assert is_lazy(spaces[0]["a"])
    for space in spaces:
        exec(f"a = {state}; {source}", space)
    assert_same(*([space[name] for name in "abr"] for space in spaces))


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("a[600, 0]", IndexError),
        ("a[np.arange(601)]", IndexError),
        ("a[(a * 999).astype(int)]", IndexError),
        ("np.take(a, (a * 1e6).astype(int))", IndexError),
        ("a.astype(int) ** (a - 2).astype(int)", ValueError),
        ("a + a.T", ValueError),
        ("bool(a)", ValueError),
        ("hash(a)", TypeError),
        ("a.setflags(write=False); a[0, 0] = 1", ValueError),
        ("a[0][0] = 1; a.flags.writeable = False; a[0, 0] = 1", ValueError),
        ("f = a.flags; a[0, 0] = 1; f.writeable = False; a[0, 0] = 1", ValueError),
        ("row = a[0]; a.resize(700, 500)", ValueError),
        ("k = a.astype(int); k += 0.5", TypeError),
        ("with np.errstate(divide='raise'): 1 / (a - a)", FloatingPointError),
        ("with np.errstate(invalid='raise'): np.log(-a)", FloatingPointError),
        ("with np.errstate(all='raise'): a *= 1e308; a *= 1e308", FloatingPointError),
        ("with np.errstate(over='raise'): (a * 1e308).sum()", FloatingPointError),
    ],
)
def test_a_line_raises_what_numpy_does(source, error):
    for xp in (numpy, np):
        with pytest.raises(error):
            exec(source, {"np": xp, "a": xp.array(A) * 1})


def test_large_work_fuses():
    x, u, v = np.array(A), noise(600), noise(500)
    z, inside = np.array(A), np.array(B) > 1
    with counting() as work:
        e = np.exp(x - x.max(axis=1, keepdims=True))
        softmax = e / e.sum(axis=1, keepdims=True)
        del e
        assert is_lazy(softmax) and work.__dict__ == {}
        lx.evaluate(softmax)
    assert (work.launches, work.fallbacks) == (1, 0)
    for statement in (
        "x[1:] += np.outer(u, v)[1:] * v",
        "np.hypot(*np.meshgrid(u, v)).max()",
        "z[m] = z[m] ** 2 + x[m]",
    ):
        lx.evaluate(inside)
        with counting() as work:
            exec(statement, {"np": np, "x": x, "u": u, "v": v, "z": z, "m": inside})
        assert work.fallbacks == 0 and 1 <= work.launches <= 2, statement


def test_a_costly_operand_of_a_reduction_is_computed_once():
    y = np.log1p(np.sin(np.array(A)) ** 2)
    cheap = y + 1
    with counting() as work:
        cheap.mean()
    assert (y.kind, cheap.kind) == ("container", "mapper") and work.launches <= 2


def test_loops_over_elements_and_short_slices_compile_nothing():
    a = np.array(A)
    with counting() as work:
        for i in range(1, 50):
            a[i, 0] = min(a[i - 1, 1], a[i, 2]) + 1
            a[:i, i] -= (a[i] @ a[0]) * a[:i, 0]
    assert (work.plans, work.launches) == (0, 0)


def test_a_loop_over_ever_new_shapes_stops_costing_plans():
    a = np.array(A)
    with counting() as work:
        for k in range(100):
            a[k:, k:] -= np.outer(a[k:, 0], a[0, k:]) * 1e-3
    assert work.plans < 30


def test_reading_an_element_leaves_readers_pending_and_a_dead_export_costs_nothing():
    x = np.array(A)
    x[0][0] = numpy.asarray(x)[1, 1]
    y = x * 2
    assert x[5, 5] == A[5, 5] and y.kind == "mapper"


def test_the_manner_of_lazyexpr_is_asked_for_by_name():
    x = np.array(A)
    t = lx.asarray(x)
    assert {type(y) for y in (t, t.sum(), x + t, t + x, np.add(x, t), lx.exp(x), np.sum(t), x[0] * t[0])} == {
        lx.Tensor
    }
    y = t * 2
    x[0, 0] = 7
    t[0, 1] = 8
    assert (float(y[0, 0]), float(t[0, 0]), x[0, 1]) == (A[0, 0] * 2, 7, 8)


@pytest.mark.parametrize("n", [12, N])
def test_fuse_and_grad_give_back_what_they_were_given(n):
    x, table = np.ones(n), np.ones(n)

    def function(x):
        out = np.zeros(n)
        out[1:] = x[1:] * table[0]
        return (out * x).sum()

    fused = lx.fuse(lambda x: (function(x), x * 2))
    for scale in (1.0, 2.0, 3.0):
        table[0] = scale
        assert table[0] == scale
        assert_same(fused(x), (numpy.float64(scale * (n - 1)), numpy.full(n, 2.0)))
        assert_same(lx.grad(function)(x), numpy.r_[0, numpy.full(n - 1, 2 * scale)])


def test_a_gradient_sees_an_element_that_it_wrote_to_a_captured_array():
    buffer = np.zeros(N)
    tail = buffer[1:]

    def function(t):
        buffer[...] = t * 2
        return tail[0] * t

    assert tail[0] == 0 and float(lx.grad(function)(3.0)) == 12


# --- Memory that someone else can write


def refilled_buffer(n):
    buffer = bytearray(numpy.ones(n))
    return np.frombuffer(buffer), lambda: io.BytesIO(bytes(8 * n)).readinto(buffer)


def another_librarys(n):
    theirs = numpy.ones(n)
    return np.reshape(np.asarray(theirs), -1), lambda: theirs.fill(0)


def holder_of_an_array(n):
    theirs = numpy.ones(n)
    holder = type("Holder", (), {"__array__": lambda *_, **__: theirs})()
    return np.ravel(holder), lambda: theirs.fill(0)


def field_of_a_record(n):
    table = np.ones(n, [("a", "f8"), ("b", "i4")])
    return table["a"], lambda: table["a"].fill(0)


def exported(how):
    def share(n):
        x = np.ones(n)
        theirs = how(x)
        return x, lambda: theirs.fill(0)

    return share


def by_address(get):
    def share(n):
        x = np.ones(n)
        address = get(x)
        return x, lambda: ctypes.memset(address, 0, 8 * n)

    return share


SHARERS = [refilled_buffer, another_librarys, holder_of_an_array, field_of_a_record]
SHARERS += map(
    exported, [numpy.asarray, numpy.from_dlpack, numpy.ma.masked_array, lambda x: x[:5], lambda x: x.view()]
)
SHARERS += map(by_address, [lambda x: x.ctypes.data, lambda x: x.__array_interface__["data"][0]])


@pytest.mark.parametrize("n", [12, N, 2**20])
@pytest.mark.parametrize("share", SHARERS)
def test_memory_that_others_can_write_is_never_read_late(share, n):
    x, write = share(n)
    results = [
        x * 2,
        np.exp(x - 1) + 1,
        np.ones(n) * 1 + x,
        np.where(x > 0, np.ones(n) * 2, x),
        np.roll(x, 1) * 2,
    ]
    write()
    assert x[0] == 0
    for result in results:
        assert_same(result, numpy.full(n, 2.0))


def test_shared_memory_can_be_closed():
    memory = shared_memory.SharedMemory(create=True, size=8 * N)
    try:
        x = np.ndarray(N, buffer=memory.buf)
        x[...] = 2
        y = np.ones(N) * 1 * x
        del x
        memory.close()
        assert_same(y, numpy.full(N, 2.0))
    finally:
        memory.unlink()


def test_a_mapped_file_can_be_saved_over(tmp_path):
    np.save(path := tmp_path / "a.npy", np.ones(N))
    y = np.ones(N) * 3 * np.load(path, mmap_mode="r")
    np.save(path, np.zeros(1))
    assert_same(y, numpy.full(N, 3.0))


@pytest.mark.parametrize("reduce", [np.mean, lambda x: (x * 2).mean(1), lambda x: x.mean(1, keepdims=True)])
def test_small_results_of_many_arrays_pin_little_without_the_collector(reduce):
    gc.disable()
    tracemalloc.start()
    try:
        means = [reduce(np.ones((10, 100_000))) for _ in range(100)]
        assert tracemalloc.get_traced_memory()[1] < 400 * 2**20 and np.min(means) >= 1
    finally:
        tracemalloc.stop()
        gc.enable()


def test_no_shuffle_repeats_rows():
    for shape in [(600, 500), (3, N)]:
        original = noise(shape)
        x, mix = np.array(original), numpy.random.default_rng(0).shuffle
        with warnings.catch_warnings(action="ignore"), pytest.raises(TypeError, match="repeat the rows"):
            mix(x)
        assert_same(x, original)
        operator.setitem(x, 0, x[1])
        assert_same(numpy.sort(numpy.random.permutation(x)[:, 0]), numpy.sort(x[:, 0]))


def test_searches_of_a_huge_array_run_in_the_engine_unless_it_holds_booleans():
    values = numpy.random.default_rng(0).random((1024, 1024))
    x, flags = np.array(values), np.array(values > 0.5)
    with counting() as work:
        found = x.argmax(), x.argmin(0).tolist(), x.all()
    assert found == (values.argmax(), values.argmin(0).tolist(), True) and work.fallbacks == 0
    with counting() as work:
        assert flags.any() and not np.all(flags)
    assert work.launches == 0


def test_a_lone_operation_that_is_left_to_numpy_is_computed_once():
    x = np.array(A.ravel() * 9)
    with counting() as moved:
        keys = x.astype(int)
    assert (moved.launches, moved.copies) == (0, 0)
    assert_same(keys, (A.ravel() * 9).astype(int))


@pytest.mark.parametrize("search", [np.argmax, lambda x: x.argmin(1)], ids=["function", "method"])
def test_numpy_searches_an_array_without_a_copy_and_leaves_its_readers_pending(search):
    x = np.array(A)
    doubled = x * 2
    tracemalloc.start()
    try:
        with counting() as moved:
            found = search(x)
        assert tracemalloc.get_traced_memory()[1] < A.nbytes / 4
    finally:
        tracemalloc.stop()
    assert (moved.launches, moved.copies) == (0, 0)
    assert_same((found, doubled), (search(A), A * 2))


def test_the_engine_copies_a_huge_array_that_is_not_one_block():
    a = noise((1100, 1000), "f4")
    x = np.array(a)
    with counting() as moved:
        copies = x.T.copy(), x.T.copy("K"), x[::-1].flatten(), x.copy()
    assert moved.fallbacks == 1
    x[...] = 0
    for found, expected in zip(copies, (a.T.copy(), a.T.copy("K"), a[::-1].flatten(), a), strict=True):
        assert_same(found, expected)
        assert found.strides == expected.strides


@pytest.mark.parametrize("make", [np.array, lambda a: lx.asarray(a, copy=True)], ids=["array", "tensor"])
@pytest.mark.parametrize("view", [np.diagonal, lambda x: np.broadcast_to(x, x.shape)], ids=["small", "large"])
def test_a_write_that_ignores_the_read_only_flag_spares_pending_readers(view, make):
    x = make(A) + 1
    before, read_only, after = x * 2, view(x), x * 3
    with contextlib.suppress(ValueError):  # from a NumPy that heeds the flag
        np.divide.at(read_only, ([0],) * read_only.ndim, 7)
    numpy.testing.assert_array_equal(
        [numpy.asarray(before), numpy.asarray(after)], [(A + 1) * 2, (A + 1) * 3]
    )


@pytest.mark.parametrize(
    ("shape", "axis", "is_ours"),
    [((40_000, 3), 1, True), ((40_000, 3), 0, True), ((100, 400, 3), 0, False), ((400, 300), -1, False)],
)
def test_a_lone_reduction_is_ours_where_numpy_would_start_many_loops(shape, axis, is_ours):
    points = noise(shape)
    x = np.array(points)
    with counting() as counts:
        assert_same((x.sum(axis), np.argmin(x, axis=axis)), (points.sum(axis), points.argmin(axis)))
    assert counts.fallbacks == (0 if is_ours else 2)
    with pytest.raises(numpy.exceptions.AxisError):
        x.sum(axis + 2 * len(shape))
