"""Each way that the GPU shares out a loop, at sizes that span several blocks and leave ragged edges."""

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr.engine.statements import forget
from tests.support import host

LONG = 40_003  # enough for a row to be split


@pytest.fixture
def many_lanes(monkeypatch):
    """Small arrays get the several runs of lanes for each thread that only large ones otherwise do."""
    monkeypatch.setattr("lazyexpr.compiler.plan.cuda_lanes.BUSY_THREADS", 256)
    forget()
    yield
    forget()


def integers(*shape, dtype=np.float32):
    """Sums of these are exact in any order."""
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


def schedule(*tensors):
    return " | ".join(kernel.schedule for kernel in lx.explain(*tensors).kernels)


def same(tensor, expected):
    np.testing.assert_array_equal(host(tensor), expected, strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", ">f4", "float64", "complex64", "complex128"])
def test_maps_over_any_alignment_and_direction(gpu, dtype):
    a = integers(5001, dtype=dtype)
    x = gpu.asarray(a)
    same(x[:-1] * x[1:] + x[::-1][1:], a[:-1] * a[1:] + a[::-1][1:])
    x[-2::-1] = x[:-1] * x[:-1]
    a[-2::-1] = a[:-1] * a[:-1]
    same(x, a)


def test_a_grid_with_fewer_blocks_than_tasks(gpu):
    a = integers(300_001)
    same(gpu.asarray(a) + 1, a + 1)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "complex64"])
def test_transposed_operands_go_through_tiles(gpu, dtype):
    a, b = integers(2, 70, 132, dtype=dtype), integers(2, 132, 70, dtype=dtype)
    out = gpu.empty(a.shape, dtype)
    out[...] = gpu.asarray(a) + gpu.asarray(b).mT
    same(out, a + b.mT)
    assert "transposed in tiles" in schedule(gpu.asarray(a) + gpu.asarray(b).mT)


SHAPES = [
    ((LONG,), 0),
    ((3, LONG), 1),
    ((9, 1030), 1),
    ((700, 3), 1),
    ((70, 20), 1),
    ((45, 70), 0),
    ((1101, 70), 0),
    ((LONG, 3), 0),
    ((5, 33, 7), 1),
]


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_folds(gpu, shape, axis):
    a = integers(*shape)
    x = gpu.asarray(a)
    results = lx.evaluate(x.sum(axis), x.argmax(axis), (x > 8).any(axis))
    for result, expected in zip(results, (a.sum(axis), a.argmax(axis), (a > 8).any(axis)), strict=True):
        same(result, expected)


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_scans(gpu, shape, axis):
    a = integers(*shape)
    x = gpu.asarray(a)
    same(lx.cumsum(x * 2, axis) + 1, np.cumsum(a * 2, axis) + 1)
    backwards = np.flip(np.cumsum(np.flip(a, axis), axis, np.int16), axis) - a.astype(np.int16)
    same(lx.cumsum(x, axis, np.int16, exclusive=True, reverse=True), backwards)


@pytest.mark.parametrize(("shape", "axis"), [((LONG,), 0), ((9, 1030), 1), ((1101, 70), 0)])
def test_an_operator_that_does_not_commute_keeps_its_order(gpu, shape, axis):
    a = integers(*shape, dtype=np.int32) // 9 * np.arange(shape[-1], dtype=np.int32)

    def latest(left, right):
        return lx.where(right != 0, right, left)

    rows = np.moveaxis(a, axis, 0).copy()
    for k in range(1, len(rows)):
        rows[k] = np.where(rows[k] != 0, rows[k], rows[k - 1])
    same(lx.scan(latest, gpu.asarray(a), 0, axis), np.moveaxis(rows, 0, axis))
    same(lx.reduce(latest, gpu.asarray(a), 0, axis), rows[-1])


@pytest.mark.parametrize(("shape", "axis"), [((LONG,), 0), ((9, 1028), 1), ((31, 501), 1), ((1101, 70), 0)])
@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_several_runs_of_lanes_keep_their_order(gpu, many_lanes, shape, axis, dtype):
    a = integers(*shape, dtype=dtype)
    x, signs = gpu.asarray(a), np.where(a > 0, 1, -1).astype(dtype)
    same(lx.cumsum(x, axis, dtype, exclusive=True), np.cumsum(a, axis, dtype) - a)
    same(x.argmax(axis), a.argmax(axis))
    same(x[::-1] * gpu.arange(shape[-1]), a[::-1] * np.arange(shape[-1]))

    def compose(first, second):
        return first[0] * second[0], first[1] * second[0] + second[1]

    products = np.cumprod(signs, axis, dtype)
    expected = np.cumsum(a * products, axis, dtype) * products
    same(lx.scan(compose, (gpu.asarray(signs), x), (1, 0), axis)[1], expected)
    same(lx.reduce(compose, (gpu.asarray(signs), x), (1, 0), axis)[1], expected.take(-1, axis))


@pytest.mark.parametrize("gap", [1, 4, 128, 512, 4096])  # lanes, threads, runs, warps and tiles
def test_several_runs_of_lanes_invent_no_overflow(gpu, many_lanes, gap):
    a = np.ones(5 * 4096, np.float32)
    a[: 5 * gap : gap] = 1e30, 1, 1e-21, 1e-21, 1e30
    np.testing.assert_allclose(host(lx.cumprod(gpu.asarray(a))), np.cumprod(a), rtol=1e-6)


@pytest.mark.parametrize("length", [3, 768, 1000, 1024, 1025])
def test_a_row_that_fits_in_registers_is_read_once(gpu, length):
    a = integers(5, length)
    x = gpu.asarray(a)
    centred = (x - x.max(1, keepdims=True)) * x.sum(1, keepdims=True)
    (kernel,) = lx.explain(centred).kernels
    assert kernel.ir.count("= arg0[") == 1 and "in one" in kernel.ir
    same(centred, (a - a.max(1, keepdims=True)) * a.sum(1, keepdims=True))


def test_tiles_look_back_through_several_levels(gpu):
    a = integers(600, 32)
    totals = lx.cumsum(gpu.asarray(a), 0)
    assert "split sweep of 600 over 8 threads; 75 tasks" in schedule(totals)  # more than 8 * 8
    same(totals, np.cumsum(a, 0))


def test_a_long_scan_is_one_pass(gpu):
    plan = lx.explain(lx.exp(lx.cumsum(gpu.empty(LONG) * 2)))
    assert len(plan.kernels) == 1 and "split sweep" in plan.kernels[0].schedule
    assert plan.temporary_bytes == 0


# Within a thread, between threads, between warps and between tiles.
@pytest.mark.parametrize("gap", [1, 8, 300, 8192])
@pytest.mark.parametrize(
    ("function", "neutral", "values"),
    [
        ("cumprod", 1, [0, 1, 1e30, 1e30]),
        ("cumprod", 1, [1, 1e30, 1e-30, 1e-30, 1e30]),
        ("cumprod", 1, [1e30, 1, 1e-21, 1e-21, 1e30]),
        ("cumsum", 0, [0, -3e38, 3e38, 3e38, -3e38]),
    ],
)
def test_scans_invent_no_overflow_or_underflow(gpu, gap, function, neutral, values):
    a = np.full(max(5 * gap, 1500), neutral, np.float32)
    a[: len(values) * gap : gap] = values
    np.testing.assert_allclose(
        host(getattr(lx, function)(gpu.asarray(a))), getattr(np, function)(a), rtol=1e-6
    )


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize(
    "dip", [{0: 1e-30, 1: 1e-30, 2: 1e30, 3: 1e30}, {0: 1e-30, 17_000: 1e-20, 17_001: 1e20}]
)
def test_a_product_that_underflows_within_a_tile_stays_zero(xp, dtype, dip):
    a = np.ones(xp.size(300_000, 30_000), dtype)
    a[list(dip)] = list(dip.values())
    a[-3:] = 1e30
    result = host(lx.cumprod(xp.asarray(a)))
    assert np.isfinite(result).all() and not result[17_000:].any()


def test_a_split_scan_down_columns_invents_no_nan(gpu):
    a = np.ones((1101, 70), np.float32)
    a[3, 5], a[600:602, 5], a[700, 9] = 0, 1e30, np.inf
    same(lx.cumprod(gpu.asarray(a), 0), np.cumprod(a, 0))


def test_ordered_scans_have_numpys_bits(gpu):
    a = np.random.default_rng(1).standard_normal((37, 90), np.float32)
    for axis in (0, 1):
        same(lx.cumsum(gpu.asarray(a), axis, ordered=True), np.cumsum(a, axis))


def test_sums_are_as_accurate_as_pairwise_ones(gpu):
    a = np.full((600, 520), 0.1, np.float32)
    x, exact = gpu.asarray(a), a.astype(np.float64)
    for axis in (None, 0):
        np.testing.assert_allclose(host(x.sum(axis)), exact.sum(axis), rtol=4e-7)


def test_results_do_not_depend_on_block_order_or_alignment(driver):
    a = np.random.default_rng(2).standard_normal(LONG, np.float32)
    outcomes = set()
    for seed in range(3):
        driver.reset(seed=seed, resident_blocks=1 + 2 * seed)
        x = lx.asarray(np.concatenate([a[:seed], a]), device="cuda")[seed:]
        outcomes.add((host(x.sum()).tobytes(), host(x.cumsum()).tobytes()))
    assert len(outcomes) == 1


def test_assignments_in_place_around_folds(gpu):
    a, b = integers(9, 300), integers(9)
    x, y = gpu.asarray(a), gpu.asarray(b)
    y += x.sum(1)
    x -= x.max(1, keepdims=True)
    same(y, b + a.sum(1))
    same(x, a - a.max(1, keepdims=True))


def test_nested_folds(gpu):
    a = integers(6, 50, 40)
    x = gpu.asarray(a)
    same(x.sum(2).min(1), a.sum(2).min(1))
    same(x.max(1).sum(), a.max(1).sum())
    same(x[:, ::2, 1:].sum(), a[:, ::2, 1:].sum())


@pytest.mark.parametrize(
    "fold",
    [
        lambda x: x[:, :, 1:].sum(),
        lambda x: x[:, ::-1, 1:].argmax(),
        lambda x: x[:, :, 1:].sum((1, 2)).max(),
        lambda x: x.sum(2).min(),
    ],
)
def test_a_long_axis_inside_short_ones_is_shared_among_blocks(gpu, fold):
    a = integers(2, 2, LONG)
    assert f"split sweep of {LONG // 10}" in schedule(fold(gpu.asarray(a)))
    same(fold(gpu.asarray(a)), fold(a))


def test_arguments_beyond_the_limit_on_parameters(driver):
    a = integers(*[2] * 13, 30)
    x, views = lx.asarray(a, device="cuda"), [(*range(k % 13, 13), *range(k % 13)) for k in range(39)]
    total = sum(x[..., k % 30].transpose(axes) for k, axes in enumerate(views))
    assert "byval" not in lx.explain(total).kernels[0].llvm_ir
    same(total, sum(a[..., k % 30].transpose(axes) for k, axes in enumerate(views)))


@pytest.mark.parametrize("dtype", ["bool", "int32", "float16", "float32", "complex128"])
def test_generated_matrix_products(gpu, dtype):
    a, b = integers(2, 1, 9, 33, dtype=dtype), integers(3, 20, 33, dtype=dtype)
    same(gpu.asarray(a) @ gpu.asarray(b).mT, a @ b.mT)


def test_products_with_vectors(gpu):
    a, v = integers(2, 5, 5), integers(5)
    x, y = gpu.asarray(a), gpu.asarray(v)
    same(x @ y, a @ v)
    same(y @ x, v @ a)
    same(y @ y, v @ v)
    same(lx.outer(y, y[::-1]), np.outer(v, v[::-1]))
