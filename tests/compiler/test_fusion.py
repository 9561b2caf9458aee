"""What shares a kernel on the CPU, what does not, and the reason given."""

import math

import numpy as np
import pytest

import lazyexpr as lx
from lx_gpu_check.workloads import WORKLOADS
from tests.checks import as_tuple, assert_like_numpy, counting, noise
from tests.support import host

ROWS = {"axis": 1, "keepdims": True}

FUSED = {
    "map chain": lambda xp, a, b: xp.where(a > b, xp.sqrt(a * b + 1), xp.exp(-b)).astype("f4"),
    "views of a map": lambda xp, a, b: xp.flip((a * b).T[1:, ::2])[None] + 1,
    "reshape of a map": lambda xp, a, b: (a * b).reshape(8, -1) + 1,
    "stencil": lambda xp, a, b: (y := a * b)[:-2, 1:] + y[1:-1, :-1] + y[2:, 1:],
    "map into reduce": lambda xp, a, b: xp.sqrt(((a - b) ** 2).sum()),
    "sibling reductions": lambda xp, a, b: (a.sum(axis=0), (a * b).max(axis=0), a.argmin(axis=0)),
    "reduce then map": lambda xp, a, b: (a - a.min(**ROWS)) / a.std(**ROWS),
    "reduce then map, down columns": lambda xp, a, b: a / (a * b).sum(axis=0),
    "reduce into reduce": lambda xp, a, b: (a[:, None] * b).sum(axis=2).min(axis=1),
    "map, scan, map": lambda xp, a, b: xp.log((a * b).cumsum(axis=1) + 1) * b,
    "scan into reduce": lambda xp, a, b: (a.cumsum(axis=1) * b).max(axis=1),
    "scan into scan": lambda xp, a, b: a.cumsum(axis=1).cumsum(axis=1),
    "scan over its total": lambda xp, a, b: a.cumsum(axis=1) / a.sum(**ROWS),
    "reversed scan": lambda xp, a, b: a[:, ::-1].cumsum(axis=1)[:, ::-1] * b,
    "several outputs": lambda xp, a, b: (y := a * b, y + 1, y.sum(axis=1)),
}
CUT = {
    "rows are not the rows": lambda xp, a, b: a / a.sum(axis=0) / a.sum(**ROWS),
    "read at 2 different places": lambda xp, a, b: (s := a.sum(axis=1))[1:] + s[:-1],
    "not read from its start": lambda xp, a, b: a.cumsum(axis=1)[:, 5:] * 2,
    "out of step": lambda xp, a, b: a.cumsum(axis=1)[:, ::2] * 2,
    "runs the other way": lambda xp, a, b: a.cumsum(axis=1) + b.cumsum(axis=1)[:, ::-1],
    "through a reshape": lambda xp, a, b: a.cumsum(axis=0).reshape(-1) * 2,
    "costly and is read at 3 offsets": lambda xp, a, b: (y := xp.sin(a) ** b)[2:] + y[1:-1] + y[:-2],
    "by broadcasting": lambda xp, a, b: xp.sin(a[0]) ** a[1] * b,
}


def plan_of(program):
    arrays = noise((48, 80)), noise((48, 80), seed=1)
    assert_like_numpy(lx, program, *arrays, rtol=1e-7)
    return lx.explain(*as_tuple(program(lx, *map(lx.asarray, arrays))))


@pytest.mark.parametrize("name", FUSED)
def test_one_kernel_and_no_temporary(name):
    plan = plan_of(FUSED[name])
    assert (len(plan.steps), plan.temporary_bytes) == (1, 0), plan


@pytest.mark.parametrize("reason", CUT)
def test_a_cut_gives_its_reason(reason):
    with counting() as work:
        plan = plan_of(CUT[reason])
    assert len(plan.kernels) == 2 and plan.temporary_bytes, plan
    assert reason in str(plan) and any(reason in counted for counted in work.reasons)


def test_a_library_call_cuts_on_both_sides():
    plan = plan_of(lambda xp, a, b: xp.tanh((a / 80) @ b.T))
    assert [step.fused for step in plan.steps] == [["divide"], ["matmul"], ["tanh"]]


def test_a_sum_that_all_threads_share_finishes_before_it_is_read():
    x = lx.ones(1_000_000)
    plan = lx.explain(x / x.sum())
    assert "all threads share its long axis" in str(plan) and plan.temporary_bytes < x.nbytes / 1000


def test_a_common_subexpression_is_computed_once():
    x = lx.ones((48, 80))
    (kernel,) = lx.explain(lx.exp(x * 2) / lx.exp(x * 2).sum(**ROWS)).kernels
    assert kernel.fused.count("exp") == 1 and kernel.ir.count("exp") == 1


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_a_workload_is_one_kernel_with_no_full_size_temporary(workload):
    tensors = [lx.empty(shape, workload.dtype) for shape in workload.shapes]
    plan = lx.explain(*workload.run(lx, *tensors))
    first, *combining = plan.steps
    is_one_long_axis = workload.group != "map" and tensors[0].ndim == 1
    assert first.fused and not first.cuts, plan
    assert len(combining) <= is_one_long_axis and not any(step.fused for step in combining), plan
    assert plan.temporary_bytes <= tensors[0].nbytes / 1000 * is_one_long_axis


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_a_workload_is_right(xp, workload):
    """On smaller inputs, against NumPy in double precision."""
    most, rng = xp.size(400_000, 3000), np.random.default_rng(0)
    shapes = [
        [min(n, most if len(workload.shapes[0]) == 1 else math.isqrt(most)) for n in s]
        for s in workload.shapes
    ]
    arrays = [rng.uniform(workload.low, workload.high, shape).astype(workload.dtype) for shape in shapes]
    with counting() as work:
        results = lx.evaluate(*workload.run(lx, *map(xp.asarray, arrays)))
    assert work.copies == work.fallbacks == 0
    exacts = workload.run(np, *(array.astype(float) for array in arrays))
    tolerance = 1e-5 if workload.dtype == np.float32 else 1e-12
    for result, expected, exact in zip(results, workload.run(np, *arrays), exacts, strict=True):
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        # Where a result cancels to nearly zero, NumPy's own error in this dtype is the yardstick.
        floor = max(2 * abs(expected - exact).max(), tolerance * abs(exact).mean())
        np.testing.assert_allclose(host(result), exact, rtol=tolerance, atol=floor)
