"""The shape of the PTX, what ptxas makes of it, and the benchmark workloads on a GPU."""

import itertools
import re

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr.compiler.codegen.cuda.allowed import check_supported
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.compiler.plan import cuda_products, cuda_scatters
from lazyexpr.expression.layout import dense
from lazyexpr.expression.operations import Scatter
from lazyexpr.runtime import jit
from lazyexpr.runtime.cuda.driver import device
from lazyexpr.runtime.cuda.ptx import llvm_ir, machine
from lx_gpu_check import timing
from lx_gpu_check.workloads import WORKLOADS
from tests import standin
from tests.support import host

ARCHS = ["sm_75", "sm_80", "sm_90"]
each_workload = pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)


def ptx(*tensors, arch="sm_90"):
    return [kernel.assembly for kernel in lx.explain(*tensors, device="cuda", arch=arch).kernels]


def unfilled(*shape, dtype="float32"):
    return lx.empty(shape, dtype)


@each_workload
@pytest.mark.parametrize("arch", ARCHS)
def test_workloads_assemble_without_spills(workload, arch):
    kernels = ptx(
        *workload.run(lx, *(lx.empty(shape, workload.dtype) for shape in workload.shapes)), arch=arch
    )
    assert 1 <= len(kernels) <= (2 if workload.group == "reduce" else 1)
    for kernel in kernels:
        assert f".target {arch}" in kernel
        assert not re.search(r"(atom|red)\.\S*f(16|32|64)|\.approx|\.ftz", kernel)
        assert standin.assemble(kernel).spill_bytes == 0


@each_workload
def test_workloads_are_right(gpu, workload):
    arrays = (timing.reduced(workload) if gpu.is_simulated else workload).inputs(np.random.default_rng(0))
    results = lx.evaluate(*workload.run(lx, *map(gpu.asarray, arrays)))
    timing.check(workload, arrays, map(host, results))


@each_workload
def test_workloads_are_right_on_the_oldest_architecture(driver, monkeypatch, workload):
    driver.reset(arch=75, seed=1)  # it now refuses PTX for any later one
    monkeypatch.setattr(device("cuda:1"), "arch", 75)
    arrays = timing.reduced(workload).inputs(np.random.default_rng(1))
    results = lx.evaluate(*workload.run(lx, *(lx.asarray(array, device="cuda:1") for array in arrays)))
    timing.check(workload, arrays, map(host, results))


def walk(x):
    return lx.while_loop(lambda x, n: (x < 99) & (n < 50), lambda x, n: (lx.exp(x) + 1, n + 1), (x, 0))


NODES = {
    "while_loop": walk,
    "search": lambda x: [lx.searchsorted(x[0], x)],
    "histogram": lambda x: np.histogram(x, 64, (0, 1))[:1],
    "weighted histogram": lambda x: np.histogram(x, 64, (0, 1), weights=x)[:1],
    "compaction": lambda x: [(x * 2)[lx.broadcast_to(lx.arange(4096) % 2 == 0, x.shape)]],
    "recurrence down columns": lambda x: [lx.recurrence(lambda s, x: lx.tanh(s + x), 0, x, 0)],
    "recurrence along rows": lambda x: [lx.recurrence(lambda s, x: lx.tanh(s + x), 0, x, 1)],
}


@pytest.mark.parametrize("name", NODES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_kind_of_node_assembles_without_spills(name, dtype):
    for arch in ARCHS:
        kernels = ptx(*NODES[name](unfilled(4096, 4096, dtype=dtype)), arch=arch)
        assert kernels and not any(standin.assemble(kernel).spill_bytes for kernel in kernels)


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64", "complex128"])
def test_products_and_scatters_assemble_without_spills(dtype):
    matrix, index = dense((4096, 4096), np.dtype(dtype), "cuda:0"), dense((4096, 1), np.dtype("i8"), "cuda:0")
    expansions = [
        cuda_products.expansion(matrix, matrix, matrix),
        *(
            cuda_scatters.expansion(Scatter((0,), adds), [matrix, matrix, index, matrix])
            for adds in (False, True)
        ),
    ]
    launches = {launch.kernel: launch for expansion in expansions for launch in expansion.launches}
    for launch, arch in itertools.product(launches.values(), [75, 80, 90]):
        assert standin.assemble(jit.assembly(llvm_ir([], launch), machine(arch))).spill_bytes == 0


def test_maps_move_128_bits_at_a_time_where_addresses_allow():
    x = unfilled(1 << 20)
    (aligned,), (shifted,) = ptx(x[4:] * 2), ptx(x[1:] * 2)
    assert "ld.global.v4.b32" in aligned and "st.global.v4.b32" in aligned
    assert "ld.global.v4" not in shifted and "st.global.v4.b32" in shifted


@pytest.mark.parametrize("arch", ARCHS)
def test_float16_goes_in_pairs(arch):
    x, y = unfilled(4096, dtype="float16"), unfilled(4096, dtype="float16")
    (kernel,) = ptx(x * y + x, arch=arch)
    assert "mul.rn.f16x2" in kernel and "add.rn.f16x2" in kernel and "fma" not in kernel
    assert "ld.global.v4.b32" in kernel and "cvt.f32.f16" not in kernel


def test_packed_float16_has_numpys_bits(gpu):
    a = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    b = np.random.default_rng(0).permutation(a)
    x, y = gpu.asarray(a), gpu.asarray(b)
    for result, expected in zip(lx.evaluate(x + y, x - y, x * y), (a + b, a - b, a * b), strict=True):
        known = ~np.isnan(expected)
        assert np.isnan(host(result)[~known]).all()
        assert host(result)[known].tobytes() == expected[known].tobytes()


def test_a_row_that_fits_a_warp_needs_only_shuffles():
    (short,), (long,) = ptx(unfilled(1 << 14, 256).sum(1)), ptx(unfilled(1 << 14, 4096).sum(1))
    assert "shfl.sync" in short and "st.shared" not in short
    assert "shfl.sync" in long and "st.shared" in long and "bar.sync" in long


def test_column_sums_read_along_rows():
    first = lx.explain(unfilled(4096, 4096).sum(0), device="cuda").kernels[0]
    assert first.schedule.startswith("rows of 4096 over 32 threads") and "gathered" not in first.schedule
    assert "ld.global.v4.b32" in ptx(unfilled(4096, 4096, dtype="int8").sum(0))[0]


def test_a_transposed_operand_is_read_wide_into_shared_memory():
    (kernel,) = ptx(unfilled(512, 512) + unfilled(512, 512).T)
    assert "st.shared" in kernel and "ld.shared" in kernel
    assert kernel.count("ld.global.v4.b32") > kernel.count("st.global.v4.b32")


def test_indices_have_32_bits_while_every_offset_fits():
    def compares_64_bits(tensor):
        return bool(re.search(r"setp\.\w+\.[sub]64", ptx(tensor)[0]))

    assert not compares_64_bits(lx.arange(1 << 27).astype("float32"))
    assert compares_64_bits(lx.arange(1 << 29).astype("float32"))


def test_64_bit_indices_give_the_same_results(gpu, monkeypatch):
    monkeypatch.setattr("lazyexpr.compiler.plan.cuda_addressing._NARROW_LIMIT", 0)
    a = np.random.default_rng(0).integers(-9, 9, (171, 171))
    x = gpu.asarray(a)
    np.testing.assert_array_equal(host((x + x.T)[::-1]), (a + a.T)[::-1])
    np.testing.assert_array_equal(host(x.cumsum()), a.cumsum())
    np.testing.assert_array_equal(host(x.argmax(0)), a.argmax(0))


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float16", "float32", "float64", "complex64"])
def test_every_operator_has_a_gpu_form(dtype):
    x, results = unfilled(64, dtype=dtype), []
    for name, operator in OPERATORS.items():
        if operator.public and hasattr(lx, name):
            try:
                results.append(getattr(lx, name)(*[x] * operator.arity))
            except TypeError:  # not defined for this dtype
                continue
    assert len(results) > 30
    for result in results:
        assert "ptx_kernel" in lx.explain(result, device="cuda").kernels[0].llvm_ir


@pytest.mark.parametrize(
    "line",
    [
        "declare float @llvm.exp.f32(float)",
        "declare float @llvm.exp2.f32(float)",
        "declare i32 @llvm.nvvm.read.ptx.sreg.tid.w()",
        "declare i32 @sched_yield()",
        "  %v1 = frem float %a, %b",
        "  %v1 = atomicrmw fadd ptr %a, float %b monotonic",
    ],
)
def test_what_would_abort_or_approximate_is_refused(line):
    with pytest.raises(NotImplementedError, match="no GPU form"):
        check_supported(line)


@pytest.mark.parametrize("arch", ["sm_70", "ampere", 90])
def test_an_unknown_architecture(arch):
    with pytest.raises(ValueError, match="sm_75"):
        lx.explain(unfilled(4) + 1, device="cuda", arch=arch)


def test_a_later_architecture_gets_the_newest_ptx_that_it_can_run():
    assert ".target sm_80" in ptx(unfilled(4) + 1, arch="sm_89")[0]
    assert standin.assemble(ptx(unfilled(4) + 1, arch="sm_120")[0], "sm_120").registers > 0
