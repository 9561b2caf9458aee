"""Small kernels for testing the stand-in. Each is correct unless it is asked for a named fault."""

import ctypes

import numpy as np

from lazyexpr.compiler.ssa import POINTER, Features, Module, Value, Variable, select
from lazyexpr.dtypes import BOOL, I32, I64, U8
from lazyexpr.runtime import jit

BLOCK = 64


def ptx(module, arch=90):
    return jit.assembly(str(module), jit.Machine("nvptx64-nvidia-cuda", f"sm_{arch}", ""))


def _kernel(pointers):
    module = Module(Features(half_conversions=True))
    b = module.function("k", [(POINTER, 1)] * pointers, "ptx_kernel")
    thread, block = (b.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", [], I32) for name in ("tid", "ctaid"))
    return module, b, thread, block


def _shared(b, name, count):
    b.module.globals[name] = f"@{name} = internal addrspace(3) global [{count} x i32] undef, align 4"
    return Value(b, f"addrspacecast (ptr addrspace(3) @{name} to ptr)", POINTER)


def _get(pointer, index):
    return pointer.offset(index * 4).load(I32, align=4)


def _set(pointer, index, value):
    pointer.offset(index * 4).store(value, align=4)


def _barrier(b):
    b.call_void("llvm.nvvm.barrier.cta.sync.aligned.all", [b.constant(0, I32)])


def _shuffle(mode, value, distance):
    operands = [value.like(-1), value, value.like(distance), value.like(0 if mode == "up" else 31)]
    return value.builder.call(f"llvm.nvvm.shfl.sync.{mode}.i32", operands, I32)


def _apply(function, index, out, inputs, dtypes, lanes):
    def place(pointer, dtype):
        return pointer.offset(index.to(I64) * (lanes * dtype.itemsize)), min(16, lanes * dtype.itemsize)

    values = []
    for pointer, dtype in zip(inputs, dtypes, strict=True):
        address, align = place(pointer, dtype)
        values.append(address.load(U8 if dtype == BOOL else dtype, lanes, align).to(dtype))
    result = function(*values).spread(lanes)
    address, align = place(out, result.dtype)
    address.store(result.to(U8) if result.dtype == BOOL else result, align)
    return result.dtype


def elementwise(function, dtypes, lanes=1, arch=90):
    """PTX for `k(out, *inputs)`, where each thread has `lanes` elements, and the dtype of `out`."""
    module, b, thread, block = _kernel(1 + len(dtypes))
    dtype = _apply(function, block * BLOCK + thread, b.parameters[0], b.parameters[1:], dtypes, lanes)
    return ptx(module, arch), dtype


def on_cpu(function, arrays, lanes):
    module = Module(Features(half_conversions="+f16c" in jit.host().features))
    b = module.function("k", [(POINTER, 1)] * (1 + len(arrays)))
    with b.count(b.constant(0, I64), len(arrays[0]) // lanes) as index:
        dtype = _apply(function, index, b.parameters[0], b.parameters[1:], [a.dtype for a in arrays], lanes)
    out = np.empty(len(arrays[0]), dtype)
    kernel = jit.Library(jit.object_code(str(module))).function(
        "k", None, *[ctypes.c_void_p] * len(b.parameters)
    )
    kernel(*(array.ctypes.data for array in (out, *arrays)))
    return out


def doubling(fault=None, arch=90):
    """`k(out, x)`: out = 2 * x, by way of an array in local memory."""
    module, b, thread, block = _kernel(2)
    (out, x), index, local = b.parameters, block * BLOCK + thread, b.allocate("[4 x i32]", 4)
    value = _get(x.offset({"overrun": 4, "underrun": -4, "misaligned": 2}.get(fault, 0)), index)
    with b.count(index.like(0), 3 if fault == "unwritten local" else 4) as k:
        _set(local, k, value * 2)
    doubled = _get(local, thread % (5 if fault == "local overrun" else 4))
    _set(out, thread if fault == "blocks collide" else index, doubled)
    return ptx(module, arch)


def block_sums(fault=None, arch=90):
    """`k(out, x)`: the sum of each block's elements, by shuffles and shared memory."""
    module, b, thread, block = _kernel(2)
    (out, x), partials = b.parameters, _shared(b, "partials", 2)
    total = Variable(_get(x, block * BLOCK + thread))
    with b.when(thread < (48 if fault == "divergent shuffle" else BLOCK)):
        for distance in (16, 8, 4, 2, 1):
            total.set(total.get() + _shuffle("down", total.get(), distance))
    with b.when(thread.eq(0) if fault == "unwritten shared" else (thread & 31).eq(0)):
        _set(partials, (thread >> 5) + int(fault == "shared overrun"), total.get())
    if fault != "no barrier":
        _barrier(b)
    result = _get(partials, thread & 1) + _get(partials, ~thread & 1)
    with b.when(thread.eq(0)):
        _set(out, block, result)
    if fault == "early reuse":
        with b.when(thread.eq(33)):
            _set(partials, 0, result)
    return ptx(module, arch)


def look_back_scan(fault=None, fences=False, arch=90):
    """`k(out, x, counter, flags, totals)`: an inclusive scan in one pass. Tiles wait for those before."""
    module, b, thread, block = _kernel(5)
    out, x, counter, flags, totals = b.parameters
    ticket, carry, first_warp = (_shared(b, name, 1) for name in ("ticket", "carry", "first_warp"))
    scope = 'syncscope("block")' if fault == "narrow scope" else 'syncscope("device")'

    def order(name):
        if fences and fault != f"no {name}":
            b.do(f"fence {scope} acq_rel")
        return "monotonic" if fences or fault == f"no {name}" else name

    with b.when(thread.eq(0)):
        drawn = b.emit(f"atomicrmw add {counter}, i32 1 monotonic", I32)
        _set(ticket, 0, block if fault == "no ticket" else drawn)
    _barrier(b)
    tile = _get(ticket, 0)
    value = _get(x, tile * BLOCK + thread)
    for distance in (1, 2, 4, 8, 16):
        value += select((thread & 31) >= distance, _shuffle("up", value, distance), 0)
    with b.when(thread.eq(31)):
        _set(first_warp, 0, value)
    _barrier(b)
    value += select(thread >= 32, _get(first_warp, 0), 0)
    with b.when(thread.eq(BLOCK - 1)):
        _set(totals, tile, value)
        b.do(f"store atomic i32 1, {flags.offset(tile * 4)} {scope} {order('release')}, align 4")
        before = Variable(tile.like(0))
        with b.count(tile.like(0), tile) as other:
            reading = "monotonic" if fences or fault == "no acquire" else "acquire"
            poll = f"load atomic i32, {flags.offset(other * 4)} {scope} {reading}, align 4"
            with b.loop(lambda: b.emit(poll, I32).eq(0)):
                pass
            order("acquire")
            before.set(before.get() + _get(totals, other))
        _set(carry, 0, before.get())
    _barrier(b)
    _set(out, tile * BLOCK + thread, value + _get(carry, 0))
    return ptx(module, arch)
