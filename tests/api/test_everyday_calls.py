"""Contractions and compositions: NumPy's values, layouts and errors, and slopes, with no fallback."""

import types
import warnings

import numpy as np
import pytest

import lazyexpr as lx
import lazyexpr.numpy as lnp
from lazyexpr.api.functions import contractions
from lazyexpr.numpy import _sizes
from tests.checks import DTYPES, as_tuple, assert_same, counting
from tests.differences import check, sample
from tests.fusing import is_replayed
from tests.fuzz.inputs import small_numbers
from tests.support import host

SHAPES = {"a": (4, 5), "b": (4, 5), "v": (5,), "w": (4,), "c": (2, 3, 4), "p": (6, 3), "s": (40,)}

SMOOTH = """
np.einsum("ij,ij->i", a, b), np.einsum("ij,j,ij", a, v, b), np.einsum("i,j", w, v), np.einsum("ij->", a)
np.einsum("ij,kj", a, b), np.einsum("ji,jk->ki", a, b), np.einsum("ijk,kl->lji", c, a)
np.einsum("bij,bkj->bik", c, c), np.einsum("...j,jk", c, a), np.einsum("i...,i...->...", c, c[:, :1])
np.einsum("ij,kj,kl,l->i", a, b, a, v), np.einsum("i,ij,j", w, a, v), np.einsum("ij,kl->ik", a, p)
np.einsum("ii", a[:, :4]), np.einsum("ii,ij->ij", a[:, :4], b), np.einsum("ij,ij->j", a[:1], b)
np.einsum(a, [0, 1], v, [1], [0]), np.einsum(c, [..., 30], a, [30, 2]), np.einsum(",i", v[0], w)
np.einsum("ijk->kji", c), np.einsum("ii->i", a[:, 1:]), np.einsum("ij,ij->ij", a.T, b.T, order="C")
np.einsum("ij,jk", a[:, :0], b.T[:0]), np.einsum("ij,j", a[:0], v), np.einsum("ij->i", a[:, :1])
np.tensordot(c, a, 1), np.tensordot(a, b), np.tensordot(c, c, ([0, 2], [0, 2]))
np.linalg.tensordot(w, v, axes=0)
np.inner(a, b), np.inner(a, v), np.inner(c, w), np.inner(v[0], a), np.vdot(a, b.T), np.vdot(v[:0], w[:0])
np.vecdot(a, v), np.vecdot(a, b, axis=0, keepdims=True), np.linalg.vecdot(a, b)
np.matvec(a, v), np.vecmat(w, a)
p @ p[:3], p @ p[0], p[0] @ p.T, (a * a) @ v, w @ (a * a), (v * v) @ v, a.T @ b
c @ c.mT, c.dot(a), p[:, :1] @ a[:1]
np.trace(a), np.trace(c, 1, 2, 0), a.trace(-2), np.trace(a, 9), np.linalg.trace(c), np.diagonal(c, -1, 1, 2)
np.diag(v), np.diag(v, 2), np.diag(w, -1), np.diag(a, 1), np.diag(v[:0], 1), np.triu(a, 1), a.diagonal()
np.cross(p, p[::-1]), np.cross(p[0], p), np.cross(p.T, c[..., :1], axis=-2)
np.cross(p[0], p[1]), np.cross(p[:0], p[0])
np.cross(p, p.T[:, ::-1], axisb=0, axisc=0), np.linalg.cross(p, p[1]), np.kron(a, v), np.kron(w, v)
np.linalg.norm(c), np.linalg.norm(a, "fro"), np.linalg.norm(a, 1), np.linalg.norm(c, -np.inf, (2, 0), True)
np.linalg.norm(v, 3), np.linalg.norm(a, 1, 0), np.linalg.vector_norm(c, ord=np.inf), np.linalg.matrix_norm(c)
np.average(a), np.average(a, weights=b * b + 1)
np.average(a, 1, v * v + 1, keepdims=True), np.average(a[:0], 1, v * v + 1)
*np.average(c, (2, 0), a[:, :2] ** 2 + 1, returned=True), *np.average(a, 0, returned=True)
np.cov(a), np.cov(a, b, rowvar=False, bias=True), np.cov(s, ddof=2), np.cov(v, v[::-1])
np.select([a.real > 1, b.real > 0], [a, v], w[0])
np.select([v.real > 0], [a.T[:, :1]]), np.select([a[:0].real > 0], [v])
np.nan_to_num(a), np.nan_to_num(a.T, nan=2, posinf=7.0, neginf=-3), np.nan_to_num(a[:0])
*np.gradient(a), *np.gradient(c[0].T, 0.5, 2, edge_order=2), np.gradient(w[:2]), np.gradient(a, 0.1, axis=-1)
np.gradient(s, np.cumsum(s.real.astype(float) ** 2 + 1))
np.gradient(a, np.cumsum(w.real.astype(float) ** 2 + 1), axis=0, edge_order=2)
np.trapezoid(a), np.trapezoid(a, w, axis=0), np.trapezoid(a, b), np.trapezoid(v, dx=0.5), np.trapezoid(v[:0])
np.polyval([1, -2, 3], a), np.polyval(w, a), np.polyval([0.5, 1], v[0])
np.polyval(a, v), np.polyval([2], a[:0])
np.convolve(s, w), np.convolve(w, s, "same"), np.convolve(s, [1, 2, 1], "valid")
np.convolve(v, v[0]), np.convolve(w, w, "same")
np.correlate(s, v), np.correlate(w, s, "same"), np.correlate(w, v, "full"), np.correlate(s, w[:2], "same")
np.convolve(s, s[:18], "same"), np.correlate(s[:20], s, "full"), np.correlate(s, s)
np.corrcoef(a.real), np.corrcoef(s.real, s.real[::-1]), np.einsum(",i", 2, w), np.einsum("", v[0])
np.linalg.multi_dot([a, b.T, a]), np.linalg.multi_dot([w, a, b.T, a, v]), np.linalg.multi_dot([a, v])
np.sinc(a), np.angle(a), np.angle(v, deg=True), np.sinc(a[:0])
*np.split(a * b, 2), *np.array_split(a * b, 3, 1), *np.hsplit(a, [1, -1, 9])
*np.dsplit(c, 2), *np.vsplit(a, 1)
np.rot90(a * b), np.rot90(c, 2), np.rot90(c, -1, (2, 0)), np.dstack([a, b])
np.dstack([v, v]), np.atleast_3d(v)
""".strip().splitlines()

OTHERS = """
np.einsum("ij,ij->i", a, b, dtype="complex128")
np.einsum("ij,kj", a.real, b.real, dtype="f4", casting="unsafe")
np.isposinf(a.real), np.isneginf(a.real), np.linalg.norm(a, 0, 1)
np.gradient(a, np.cumsum(np.ones_like(v, float)), axis=1), np.deg2rad(a.real)
np.degrees(a.real), np.float_power(a, 2)
""".strip().splitlines()
if np.lib.NumpyVersion(np.__version__) >= "2.3.0":  # before that, NumPy raises
    OTHERS.append("np.linalg.norm(a[:0], np.inf, 0)")


@pytest.fixture(autouse=True)
def small_products_fuse(monkeypatch):
    monkeypatch.setattr(contractions, "SMALLEST_FUSED", 1)
    monkeypatch.setattr(contractions, "SMALLEST_THIN", 1)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        yield


def arrays(dtype="float64", kind="small"):
    return [small_numbers(k, shape, dtype, kind).astype(dtype) for k, shape in enumerate(SHAPES.values())]


def function(source, namespace=np):
    return eval(f"lambda {', '.join(SHAPES)}: ({source},)", {"np": namespace})


def assert_close(results, expected):
    for place, (got, want) in enumerate(zip(results, expected, strict=True)):
        got, want = host(got), np.asarray(want)
        tolerance = 20 * np.finfo(want.dtype).eps if want.dtype.kind in "fc" else 0
        np.testing.assert_allclose(got, want, tolerance, tolerance, err_msg=f"result {place}", strict=True)


@pytest.mark.parametrize("source", SMOOTH + OTHERS)
def test_values(xp, source):
    """With ties, zeros, infinities and NaNs."""
    for given in (arrays(), arrays(kind="wild")):
        if "einsum" in source or "average" in source or "@" in source:  # regrouping may move an infinity
            given = [np.where(np.isinf(x), np.nan, x) for x in given]
        with counting() as moved:
            results = function(source)(*map(xp.asarray, given))
            lx.evaluate(*results)
        assert_close(results, function(source)(*given))
        assert not moved.fallbacks


@pytest.mark.parametrize("source", SMOOTH + OTHERS)
def test_dtypes_and_strides(source):
    for dtype in DTYPES:
        given = arrays(dtype)
        try:
            expected = function(source)(*given)
        except TypeError:
            with pytest.raises(TypeError):
                function(source)(*map(lx.asarray, given))
            continue
        for place, (got, want) in enumerate(
            zip(function(source)(*map(lx.asarray, given)), expected, strict=True)
        ):
            assert (got.shape, got.dtype) == (want.shape, want.dtype), (dtype, place)
            long_axes = [axis for axis, extent in enumerate(want.shape) if extent > 1 and want.size]
            assert [got.strides[k] for k in long_axes] == [want.strides[k] for k in long_axes], (dtype, place)


def flattened(source):
    def flat(*given):
        return np.concatenate([np.ravel(each) for each in function(source)(*given)])

    return flat


@pytest.mark.parametrize("source", SMOOTH)
def test_gradients(source):
    points = [sample(*shape, seed=k) for k, shape in enumerate(SHAPES.values())]
    check(types.SimpleNamespace(asarray=lx.asarray), flattened(source), flattened(source), *points)


@pytest.mark.parametrize("source", SMOOTH + OTHERS)
def test_on_lazy_arrays_and_inside_fuse(source, monkeypatch):
    given, expected = arrays(), function(source)(*arrays())
    fused = lx.fuse(function(source))
    assert_close(fused(*given), expected)
    assert is_replayed(fused, *given)
    monkeypatch.setattr(_sizes, "SMALLEST_LAZY", 1)
    assert_close(function(source, lnp)(*(lnp.array(x) * 1 for x in given)), expected)


ERRORS = """
np.einsum("ij,jk", a, b)
np.einsum("ii", a)
np.einsum("i", a)
np.einsum("ij,j", a)
np.einsum("ij->ii", a)
np.einsum("ij->k", a)
np.einsum("...j->j", a)
np.einsum("i.j", a)
np.einsum(a, [0, 99])
np.einsum("ij,ij", a, b, dtype="f4")
np.einsum("ij,ij->i", a, b, out=v)
np.inner(a, w)
np.linalg.multi_dot([a, b, v])
np.linalg.multi_dot([a, v, v])
np.vdot(a, v)
np.vecdot(a, w)
np.matvec(v, v)
np.trace(v)
np.trace(a, 0, 1, -1)
np.diag(c)
np.cross(a, b)
np.cross(p, p, axisc=2)
np.linalg.norm(c, 1)
np.linalg.norm(a, 3)
np.linalg.norm(v, "fro")
np.linalg.norm(a, 1, (0, 0))
np.linalg.norm(v[:0], -np.inf)
np.average(a, weights=v)
np.average(a, 0, v)
float(np.average(a, weights=b * 0))
np.asarray(np.average(a, 0, w - w))
np.select([], [])
np.select([a], [b])
np.select([a > 0], [w])
np.nan_to_num(a, nan=1j)
np.gradient(v[:1])
np.gradient(w[:2], edge_order=2)
np.gradient(v, edge_order=3)
np.gradient(a, 1, 2, 3)
np.gradient(v, w)
np.trapezoid(v, w)
np.convolve(v, w[:0])
np.convolve(a, v)
np.convolve(s, v, "wide")
np.split(v, 2)
np.array_split(v, 0)
np.rot90(a, 1, (0, -2))
""".strip().splitlines()


@pytest.mark.parametrize("source", ERRORS)
def test_errors(source):
    with pytest.raises((ValueError, TypeError, ZeroDivisionError)) as theirs:
        function(source)(*arrays())
    with pytest.raises(theirs.type):
        function(source)(*map(lx.asarray, arrays()))


@pytest.mark.parametrize(
    "source",
    [
        "np.einsum('ii->i', a[:, :4]).fill(3), np.split(b, 2)[1].fill(3), np.rot90(p)[0].fill(3)",
        "np.einsum('ij,ij->i', a, b, out=w), np.vecdot(a, b, axis=0, out=v), np.trace(c, out=a[0, :4])",
        "np.einsum('ij->i', a[:, :1]).fill(3), np.nan_to_num(v).fill(3), np.convolve(w, [1]).fill(3)",
        "np.fill_diagonal(a, 7), np.fill_diagonal(b.T, w), np.fill_diagonal(p[::-2], p[0])",
        "np.nan_to_num(a, copy=False, posinf=9), np.nan_to_num(b[1], False).fill(2)",
    ],
)
def test_what_is_written_to(xp, source):
    theirs, ours = arrays(kind="wild"), [xp.asarray(x) for x in arrays(kind="wild")]
    readers = [x + 0 for x in ours]
    function(source)(*theirs), function(source)(*ours)
    assert_close([*ours, *readers], [*theirs, *arrays(kind="wild")])


@pytest.mark.parametrize("source", SMOOTH + OTHERS)
def test_a_pending_operand_is_still_known_by_its_own_tensor(source):
    """The write barrier finds the readers that it must protect through that link."""
    operands = [lx.asarray(x, copy=True) * 1 for x in arrays()]
    function(source)(*operands)
    assert all(x._node.handle() is x for x in operands)


def test_repeated_filters_and_sums_settle_on_a_few_plans():
    x, expected = lx.asarray(sample(500)), sample(500)
    with counting() as moved:
        for _ in range(60):
            x, expected = (
                np.einsum("i,->i", np.convolve(y, [0.5, 1, 0.5], "same"), 0.5) for y in (x, expected)
            )
        np.testing.assert_allclose(x, expected, 1e-12, 1e-15)
    assert moved.plans <= 6


def test_a_chain_of_products_is_taken_in_a_cheap_order(monkeypatch):
    monkeypatch.undo()
    tall, wide, narrow = lx.ones((3000, 20)), lx.ones((20, 3000)), lx.ones((3000, 10))
    with counting() as moved:
        (chain,) = as_tuple(lx.evaluate(np.einsum("ij,jk,kl->il", tall, wide, narrow)))
    assert moved.library_calls == 2 and moved.temporary_bytes < 3000 * 3000
    assert (np.asarray(chain) == 20 * 3000).all()


@pytest.mark.parametrize("xp", [lx, lnp], ids=["tensors", "lazy arrays"])
@pytest.mark.parametrize(
    ("left", "right", "is_pending", "is_fused"),
    [
        ((400, 400), (400,), True, True),
        ((200_000, 3), (3, 3), False, True),
        ((10_000, 3, 3), (10_000, 3, 3), False, True),
        ((400, 400), (400,), False, False),
        ((400, 400), (400, 400), True, False),
        ((20_000, 3), (3, 3), True, False),
    ],
)
def test_which_products_go_to_the_library(xp, left, right, is_pending, is_fused, monkeypatch):
    monkeypatch.undo()
    a, b = (xp.asarray(np.ones(shape), copy=True) for shape in (left, right))
    with counting() as moved:
        product = np.asarray((a * 1.0 if is_pending else a) @ b)
    assert (product == left[-1]).all()
    assert (moved.library_calls, moved.fallbacks) == (not is_fused, 0)


def test_the_largest_element_norm_of_nothing_is_zero(xp):
    """NumPy before 2.3 raises, so it cannot be the oracle."""
    assert_same(np.linalg.norm(xp.ones((0, 3)), np.inf, 0), np.zeros(3))
