"""The GPU stand-in: it computes what a GPU would, and finds the faults that a GPU might hide."""

import ctypes
import threading
from fractions import Fraction

import numpy as np
import pytest

from lazyexpr.compiler.ssa import Variable, fma, select
from lazyexpr.dtypes import F32, I32, SUPPORTED
from tests import standin
from tests.standin import specimens, tools
from tests.standin.specimens import BLOCK

ARCHS = [75, 80, 90]
REALS = [dtype for dtype in SUPPORTED if dtype.kind in "iuf"]
X = np.arange(12 * BLOCK, dtype=np.int32) * 7 % 101


def samples(dtype, seed):
    """Random bits, small numbers, and the ends of the range in every pairing."""
    random = np.random.default_rng(seed)
    values = random.integers(0, 256, 1024 * dtype.itemsize, np.uint8).view(dtype)
    values[64:512] = random.uniform(0 if dtype.kind == "u" else -40, 40, 448).astype(dtype)
    if dtype.kind == "f":
        edges = [
            0.0,
            -0.0,
            np.inf,
            -np.inf,
            np.nan,
            np.finfo(dtype).max,
            np.finfo(dtype).smallest_subnormal,
            2.5,
        ]
    else:
        edges = [0, 1, 2, 3, 7, np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1]
    values[:64] = (np.repeat if seed % 2 else np.tile)(np.array(edges, dtype), 8)
    return values


def interpret(function, arrays, lanes=1, arch=90):
    ptx, dtype = specimens.elementwise(function, [a.dtype for a in arrays], lanes, arch)
    out = np.empty(len(arrays[0]), dtype)
    standin.run(ptx, "k", len(out) // lanes // BLOCK, BLOCK, out, *arrays, unwritten=[0])
    return out


def assert_same_bits(actual, expected):
    numbers = expected == expected
    np.testing.assert_array_equal(actual == actual, numbers)
    np.testing.assert_array_equal(*(a[numbers].view(f"u{a.itemsize}") for a in (actual, expected)))


def with_flag(name):
    return lambda a, b, c: a.builder.call(
        f"llvm.{name}.{a.suffix}", [a, a.builder.constant(0, np.dtype(bool))], a.dtype, a.lanes
    )


def intrinsic(name, arity):
    return lambda *values: values[0].intrinsic(name, *values[1:arity])


def several_roundings(a, b, c):
    return (a * b + c) / (a - b)


INTEGER_CASES = [
    lambda a, b, c: (a * b + c - (a ^ ~b)).min(c) | a.max(b) & abs(c),
    lambda a, b, c: a // (b & 63 | 1) + a % (b & 63 | 1) + c // 7 + c % 10,
    lambda a, b, c: (a << (b & a.bits - 1)) ^ (c >> (b & a.bits - 1)) ^ (a >> 3 & 15) ^ (c << 2 >> 5),
    *map(with_flag, ["ctlz", "cttz"]),
    *(intrinsic(name, 1) for name in ("ctpop", "bitreverse")),
    *(intrinsic(name, 3) for name in ("fshl", "fshr")),
]
FLOAT_CASES = [
    several_roundings,
    lambda a, b, c: select((a < b) | ~(b >= c) & a.ne(c), -a, abs(b)),
    *(intrinsic(name, 1) for name in ("sqrt", "floor", "ceil", "trunc", "roundeven")),
    *(intrinsic(name, 2) for name in ("copysign", "minimum", "maximum")),
]


@pytest.mark.parametrize(("lanes", "arch"), [(1, 75), (2, 80), (4, 90), (16, 90)])
@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_arithmetic_has_the_same_bits_as_on_the_cpu(dtype, lanes, arch):
    arrays = [samples(dtype, seed) for seed in range(3)]
    if dtype == np.float16:  # the CPU may lack float16; NumPy or float32 gives the same answers
        for case in FLOAT_CASES:
            with np.errstate(all="ignore"):
                wide = [a.astype(F32) for a in arrays]
                expected = case(*arrays) if case is several_roundings else specimens.on_cpu(case, wide, 1)
                expected = expected.astype(dtype)
            assert_same_bits(interpret(case, arrays, lanes, arch), expected)
        return
    for case in FLOAT_CASES if dtype.kind == "f" else INTEGER_CASES:
        assert_same_bits(interpret(case, arrays, lanes, arch), specimens.on_cpu(case, arrays, 1))


@pytest.mark.parametrize("old", REALS, ids=str)
def test_casts_match_numpy(old):
    for new in REALS:
        values = samples(old, 0)
        with np.errstate(all="ignore"):
            if old.kind == "f" and new.kind != "f":
                wide = values.astype(np.float64)
                values = np.where((wide >= np.iinfo(new).min) & (wide < np.iinfo(new).max), values, 0)
            expected = values.astype(new)
        assert_same_bits(interpret(lambda a, new=new: a.to(new), [values], 2), expected)


@pytest.mark.parametrize("dtype", [dtype for dtype in REALS if dtype.kind == "f"], ids=str)
def test_fma_rounds_once(dtype):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 256)).astype(dtype)
    exact = [
        Fraction(float(x)) * Fraction(float(y)) - Fraction(float(x * y)) for x, y in zip(a, b, strict=True)
    ]
    assert any(exact)
    assert_same_bits(interpret(fma, [a, b, -(a * b)], 2), np.array([*map(float, exact)], dtype))


def handwritten(body):
    return f""".version 7.8\n.target sm_90\n.address_size 64\n.extern .shared .align 4 .b8 dynamic[];
        .visible .entry k(.param .u64 out, .param .align 4 .b8 blob[8]) {{
        .reg .pred %p; .reg .b16 %h<2>; .reg .b32 %r<3>; .reg .b64 %rd<3>;
        mov.u32 %r1, %tid.x; ld.param.u64 %rd0, [out]; mad.wide.u32 %rd0, %r1, 4, %rd0;
        {body};
        st.global.b32 [%rd0], %r0; ret; }}"""


def run_warp(body, **options):
    out = np.zeros(32, np.uint32)
    standin.run(handwritten(body), "k", 1, 32, out, bytes(range(8)), **options)
    return out


LANE = np.arange(32)
EXCHANGE = """mov.u32 %r2, dynamic; mad.lo.u32 %r0, %r1, 4, %r2; st.shared.u32 [%r0], %r1; {}
    xor.b32 %r0, %r1, 1; mad.lo.u32 %r0, %r0, 4, %r2; ld.shared.u32 %r0, [%r0]"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("cvt.rzi.s32.f32 %r0, 0f7F000000", 2**31 - 1),
        ("cvt.rzi.u32.f32 %r0, 0fC0000000", 0),
        ("cvt.rzi.s32.f32 %r0, 0f7FC00000", 0),
        ("cvt.rz.f32.u32 %r0, 0xFFFFFFFF", 0x4F7FFFFF),
        ("cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5F000001),
        ("cvt.rz.f32.f64 %r0, 0d7FE0000000000000", 0x7F7FFFFF),
        ("cvt.rp.f32.f64 %r0, 0d0000000000000001", 1),
        ("cvt.sat.u8.s32 %r0, 300", 255),
        ("cvt.rn.bf16x2.f32 %r0, 0f3F818000, 0f3F808000", 0x3F823F80),
        ("mov.b32 %r2, 0x3C004000; add.rn.f16x2 %r0, %r2, %r2", 0x40004400),
        ("sqrt.rn.f32 %r0, 0fBF800000", 0x7FFFFFFF),
        ("prmt.b32 %r0, 0x33221180, 0x77665544, 0x7183", 0x7711FF33),
        ("lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x1A", 0x1A),
        ("bfi.b32 %r0, 0xAB, 0xFFFFFFFF, 28, 8", 0xBFFFFFFF),
        ("bfe.s32 %r0, 0xA00, 8, 4", 2**32 - 6),
        ("shr.s32 %r0, -8, 200", 2**32 - 1),
        ("mov.u64 %rd1, blob; ld.param.u8 %r0, [%rd1+5]", 5),
        ("shfl.sync.bfly.b32 %r0, %r1, 5, 31, -1", LANE ^ 5),
        ("shfl.sync.idx.b32 %r0, %r1, 3, 0x181F, -1", LANE & 24 | 3),
        ("setp.lt.u32 %p, %r1, 5; vote.sync.ballot.b32 %r0, %p, -1", 31),
        ("setp.lt.u32 %p, %r1, 5; bar.red.popc.u32 %r0, 0, %p", 5),
        ("redux.sync.add.u32 %r0, %r1, -1", LANE.sum()),
        ("setp.lt.u32 %p, %r1, 5; mov.u32 %r0, 1; @%p add.u32 %r0, %r0, %r1", 1 + LANE * (LANE < 5)),
        (EXCHANGE.format("bar.warp.sync -1;"), LANE ^ 1),
    ],
)
def test_instruction(body, expected):
    standin.assemble(handwritten(body))
    np.testing.assert_array_equal(run_warp(body, shared=128), expected)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (EXCHANGE.format(""), "race"),
        ("again: bra again", "endless loop"),
        ("div.u32 %r0, 1, %r1", "division by zero"),
        ("ld.shared.u32 %r0, [dynamic+128]", "out of bounds"),
        ("st.global.u32 [%rd0], 1; ld.global.nc.u32 %r0, [%rd0]", "race"),
        ("shfl.sync.bfly.b32 %r0, %r1, 1, 31, 0xFFFF", "divergent warp"),
    ],
)
def test_faulty_instruction(body, kind):
    with pytest.raises(standin.KernelFault, match=f"^{kind}"):
        run_warp(body, shared=128, step_limit=100)


@pytest.mark.parametrize("opcode", ["frobnicate.b32", "ex2.approx.f32", "neg.ftz.f32", "ld.mmio.b32"])
def test_unknown_instructions_are_refused(opcode):
    with pytest.raises(standin.PtxError, match=f"function k, PTX line 8 `{opcode}"):
        run_warp(f"{opcode} %r0, %r1")


@pytest.mark.parametrize("lanes", [1, 4])
def test_divergent_loops_calls_and_tables(lanes):
    def digit(n):
        return [n // 10, n.builder.lookup("weights", [k * k / 4 for k in range(10)], F32, n % 10)]

    def weigh(n):
        b, rest, total = n.builder, Variable(n), Variable(n.to(F32))
        with b.loop(lambda: (rest.get() > 0).any()):
            shorter, weight = b.outline(digit, rest.get())
            with b.when((weight > 10).any(), rare=True):
                total.set(total.get() - b.outline(digit, shorter)[1])
            rest.set(shorter)
            total.set(total.get() + weight)
        return total.get()

    numbers = (np.arange(512) ** 3 % 10 ** (np.arange(512) // 4 % 7)).astype(I32)
    assert_same_bits(interpret(weigh, [numbers], lanes), specimens.on_cpu(weigh, [numbers], lanes))


def launch(ptx, size=X.size, scratch=(), **options):
    out = np.empty(size, np.int32)
    standin.run(ptx, "k", X.size // BLOCK, BLOCK, out, X, *scratch, unwritten=[0, 4], **options)
    return out


def scan(ptx, seed):
    return launch(ptx, scratch=[np.zeros(size, np.int32) for size in (1, 12, 12)], seed=seed)


@pytest.mark.parametrize("arch", ARCHS)
def test_correct_kernels_pass(arch):
    np.testing.assert_array_equal(launch(specimens.doubling(arch=arch)), 2 * X)
    np.testing.assert_array_equal(launch(specimens.block_sums(arch=arch), 12), X.reshape(12, -1).sum(1))
    for fences in (False, True):
        ptx = specimens.look_back_scan(fences=fences, arch=arch)
        assembled = standin.assemble(ptx)
        assert assembled.registers > 0 and assembled.spill_bytes == 0
        for seed in range(4):
            np.testing.assert_array_equal(scan(ptx, seed), X.cumsum())


@pytest.mark.parametrize(
    ("kernel", "fault", "kind", "detail"),
    [
        (
            specimens.doubling,
            "overrun",
            "out of bounds",
            r"block \(11, 0, 0\) thread \(63, 0, 0\).*byte 3072 of",
        ),
        (specimens.doubling, "underrun", "out of bounds", "byte -4 of argument 1"),
        (specimens.doubling, "misaligned", "misaligned", "global address 0x"),
        (specimens.doubling, "unwritten local", "uninitialised", "local address"),
        (specimens.doubling, "local overrun", "out of bounds", "local address"),
        (specimens.doubling, "blocks collide", "race", "global address.*after the write by block"),
        (specimens.block_sums, "no barrier", "race", "this read of shared.*after the write"),
        (specimens.block_sums, "early reuse", "race", "this write of shared.*after the read"),
        (specimens.block_sums, "unwritten shared", "uninitialised", "byte 4 of partials"),
        (specimens.block_sums, "shared overrun", "out of bounds", "byte 8 of partials"),
        (specimens.block_sums, "divergent shuffle", "divergent warp", "16 threads never arrive"),
    ],
)
def test_planted_fault(kernel, fault, kind, detail):
    with pytest.raises(standin.KernelFault, match=rf"^({kind}): kernel k, PTX line \d+ .*{detail}"):
        launch(kernel(fault))


def test_barrier_that_some_threads_skip():
    with pytest.raises(standin.KernelFault, match=r"^divergent barrier.*\(5, 0, 0\) has exited"):
        run_warp("setp.lt.u32 %p, %r1, 5; @%p bar.sync 0")


def test_reading_unwritten_global_memory():
    with pytest.raises(standin.KernelFault, match=r"^uninitialised.*argument 0"):
        run_warp("ld.global.u32 %r0, [%rd0]", unwritten=[0])


@pytest.mark.parametrize("fences", [False, True])
@pytest.mark.parametrize("fault", ["no release", "no acquire", "narrow scope", "no ticket"])
def test_planted_fault_between_blocks(fault, fences):
    ptx = specimens.look_back_scan(fault, fences)
    for seed in range(3):
        with pytest.raises(
            standin.KernelFault, match="^deadlock.*spins" if fault == "no ticket" else "^race"
        ):
            scan(ptx, seed)


@pytest.mark.parametrize(("required", "outcome"), [("0", pytest.skip), ("1", pytest.fail)])
def test_missing_tools(monkeypatch, required, outcome):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("LAZYEXPR_REQUIRE_GPU_TOOLS", required)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="C compiler") as raised:
        tools.compiler()
    assert raised.type is outcome.Exception


def ok(answer):
    status, *results = answer
    assert status.name == "CUDA_SUCCESS", standin.install().last_error
    return results[0] if len(results) == 1 else results


def error(answer):
    return answer[0].name.removeprefix("CUDA_ERROR_")


@pytest.fixture
def driver():
    driver = standin.install()
    driver.reset()
    yield driver
    driver.reset()


@pytest.fixture
def cu(driver):
    from cuda.bindings import driver as cu

    ok(cu.cuInit(0))
    ok(cu.cuCtxPushCurrent(ok(cu.cuDevicePrimaryCtxRetain(0))))
    yield cu
    ok(cu.cuCtxPopCurrent())
    ok(cu.cuDevicePrimaryCtxRelease(0))


def upload(cu, array, stream):
    address = ok(cu.cuMemAllocAsync(array.nbytes, stream))
    ok(cu.cuMemcpyHtoDAsync(address, array, array.nbytes, stream))
    return int(address)


def download(cu, address, stream):
    out = np.zeros_like(X)
    ok(cu.cuMemcpyDtoHAsync(out, address, out.nbytes, stream))
    assert not out.any()
    ok(cu.cuStreamSynchronize(stream))
    return out


def double(cu, out, x, stream, block=BLOCK, shared=0, buffer_bytes=None):
    module = ok(cu.cuModuleLoadData(specimens.doubling().encode() + b"\0"))
    values, size = np.array([out, x], np.uint64), ctypes.c_size_t(buffer_bytes or 0)
    pointers = values.ctypes.data + np.array([0, 8], np.uint64)
    extra = np.array([1, values.ctypes.data, 2, ctypes.addressof(size), 0], np.uint64)
    parameters = (0, extra.ctypes.data) if buffer_bytes else (pointers.ctypes.data, 0)
    function = ok(cu.cuModuleGetFunction(module, b"k"))
    return cu.cuLaunchKernel(function, 12, 1, 1, block, 1, 1, shared, stream, *parameters)


@pytest.mark.parametrize("buffer_bytes", [None, 16])
@pytest.mark.parametrize("waits", [False, True])
def test_work_is_ordered_only_by_streams_and_events(cu, waits, buffer_bytes):
    first, second, event = ok(cu.cuStreamCreate(1)), ok(cu.cuStreamCreate(1)), ok(cu.cuEventCreate(0))
    x, out = upload(cu, X, first), upload(cu, X, first)
    ok(cu.cuStreamSynchronize(first))
    ok(double(cu, out, x, first, buffer_bytes=buffer_bytes))
    ok(cu.cuEventRecord(event, first))
    assert error(cu.cuEventQuery(event)) == "NOT_READY"
    if waits:
        ok(cu.cuStreamWaitEvent(second, event, 0))
    np.testing.assert_array_equal(download(cu, out, second), 2 * X if waits else X)


def test_a_fault_is_sticky_until_reset(cu, driver):
    x, out = upload(cu, X, 0), upload(cu, X, 0)
    ok(cu.cuMemFreeAsync(x, 0))
    ok(double(cu, out, x, 0))
    (status,) = cu.cuCtxSynchronize()
    assert ok(cu.cuGetErrorName(status)) == b"CUDA_ERROR_ILLEGAL_ADDRESS"
    assert b"use after free: kernel k, PTX line" in ok(cu.cuGetErrorString(status))
    assert error(cu.cuMemAlloc(8)) == "ILLEGAL_ADDRESS"
    assert driver.reset().kind == "use after free"
    np.testing.assert_array_equal(download(cu, out, 0), X)


@pytest.mark.parametrize("bad", [{"block": 1025}, {"block": 0}, {"shared": 49153}, {"buffer_bytes": 12}])
def test_launches_are_validated(cu, bad):
    assert error(double(cu, 0, 0, 0, **bad)) == "INVALID_VALUE"


def test_bad_ptx_fills_the_error_log(cu):
    log, option = bytearray(200), cu.CUjit_option
    options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    image = handwritten("frobnicate %r0").encode() + b"\0"
    assert error(cu.cuModuleLoadDataEx(image, 2, options, [log, len(log)])) == "INVALID_PTX"
    assert b"frobnicate %r0`: unknown instruction" in log


def test_devices_and_contexts(cu, driver):
    driver.reset(arch=75)
    assert ok(cu.cuDeviceGetCount()) == 2 and error(cu.cuDeviceGet(2)) == "INVALID_DEVICE"
    assert ok(cu.cuDeviceGetName(40, 1)).startswith(b"Stand-in sm_75 1\0")
    minor = cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
    assert ok(cu.cuDeviceGetAttribute(minor, 0)) == 5
    assert error(cu.cuModuleLoadData(specimens.doubling(arch=80).encode() + b"\0")) == "INVALID_PTX"
    answers = []
    thread = threading.Thread(target=lambda: answers.append(error(cu.cuMemAlloc(8))))
    thread.start()
    thread.join()
    assert answers == ["INVALID_CONTEXT"]


def test_the_pool_holds_memory_until_it_is_trimmed(cu, driver):
    pool = ok(cu.cuDeviceGetDefaultMemPool(0))
    threshold = cu.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
    ok(cu.cuMemPoolTrimTo(pool, 0))
    before = ok(cu.cuMemPoolGetAttribute(pool, threshold))
    ok(cu.cuMemPoolSetAttribute(pool, threshold, cu.cuuint64_t(2**60)))
    driver.capacity -= ok(cu.cuMemGetInfo())[0] - 1000
    ok(cu.cuMemFreeAsync(ok(cu.cuMemAllocAsync(800, 0)), 0))
    ok(cu.cuCtxSynchronize())
    assert error(cu.cuMemAlloc(800)) == "OUT_OF_MEMORY"
    ok(cu.cuMemPoolTrimTo(pool, 0))
    address = ok(cu.cuMemAlloc(800))
    ok(cu.cuMemFree(address))
    assert error(cu.cuMemFree(address)) == "INVALID_VALUE"
    ok(cu.cuMemPoolSetAttribute(pool, threshold, before))


def test_peer_copies_rectangles_and_memsets(cu, driver):
    here, there = ok(cu.cuCtxGetCurrent()), ok(cu.cuDevicePrimaryCtxRetain(1))
    ok(cu.cuCtxSetCurrent(there))
    far = int(ok(cu.cuMemAlloc(X.nbytes)))
    ok(cu.cuCtxSetCurrent(here))
    assert (
        ok(cu.cuPointerGetAttribute(cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, far + 4)) == 1
    )
    near = upload(cu, X, 0)
    ok(cu.cuMemsetD32Async(near + 4, 999, 2, 0))
    ok(cu.cuMemcpyPeerAsync(far, there, near, here, X.nbytes, 0))
    assert error(cu.cuMemcpyDtoD(far + 4, near, X.nbytes)) == "INVALID_VALUE"
    copy, out = cu.CUDA_MEMCPY2D(), np.zeros((2, 3), np.int32)
    copy.srcMemoryType, copy.srcDevice, copy.srcPitch = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE, far, 40
    copy.dstMemoryType, copy.dstHost, copy.dstPitch = cu.CUmemorytype.CU_MEMORYTYPE_HOST, out.ctypes.data, 12
    copy.srcXInBytes, copy.WidthInBytes, copy.Height = 4, 12, 2
    ok(cu.cuMemcpy2D(copy))
    np.testing.assert_array_equal(out, [[999, 999, X[3]], X[11:14]])
    ok(double(cu, near, far, 0))
    assert error(cu.cuStreamSynchronize(0)) == "ILLEGAL_ADDRESS" and driver.fault.kind == "wrong device"
    ok(cu.cuDevicePrimaryCtxRelease(1))
