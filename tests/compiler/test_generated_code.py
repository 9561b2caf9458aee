"""The CPU's kernels are vector code of their own, and the verifier refuses malformed ones."""

import dataclasses
import platform
import re

import pytest

import lazyexpr as lx
from lazyexpr.api.functions import monoids
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ir.verifier import InvalidKernelError, verify
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.dtypes import BOOL, F32, F64
from lazyexpr.runtime.compiler import instructions
from lx_gpu_check.workloads import WORKLOADS

if platform.machine() == "x86_64":
    REGISTER = {16: "xmm", 32: "ymm", 64: "zmm"}[instructions().vector_bytes]
    VECTOR_ARITHMETIC = rf"(add|sub|mul|div)\d*p[sd]\s.*{REGISTER}"
else:
    VECTOR_ARITHMETIC = r"f(add|sub|mul|div|mla)\b.*\.(4s|2d)"

# A kernel's only business with the C library is to give way while it waits for another thread.
ALLOWED_CALLS = {"system_yield"}


def assert_own_vector_code(kernel):
    assembly = kernel.assembly
    assert re.search(VECTOR_ARITHMETIC, assembly)
    called = re.findall(r"(?:\bcallq?[ \t]+|\bbl[ \t]+|movabsq[ \t]+\$)([A-Za-z_]\w*)", assembly)
    assert set(called) - set(re.findall(r"^(\w+):", assembly, re.MULTILINE)) <= ALLOWED_CALLS
    assert not re.search(r"\b(fast|reassoc|contract|nnan|ninf|nsz|arcp|afn)\b", kernel.llvm_ir)


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_workloads(workload):
    tensors = [lx.empty(shape, workload.dtype) for shape in workload.shapes]
    assert_own_vector_code(lx.explain(*workload.run(lx, *tensors)).kernels[0])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "names",
    [
        "exp expm1 log log1p log2 erf",
        "sin cos tan asin atan",
        "sinh tanh asinh cbrt",
        "pow atan2 hypot fmod",
        "erfc ndtr ndtri logit gammaln xlogy xlog1py",
    ],
)
def test_maths_functions(names, dtype):
    x = lx.empty(1000, dtype)
    for name in names.split():
        x = getattr(lx, name)(*[x] * OPERATORS[name].arity)
    assert_own_vector_code(*lx.explain(x).kernels)


def element(axis=0, argument=0):
    return ir.Access(argument, F32, ir.Linear(0, ((axis, 4),)))


def loop(*body, axis=0, mode=ir.Mode.LANES):
    return ir.Loop(axis, mode, body)


def kernel_of(*body):
    axes = ir.Axis(ir.Size(0), ir.Size(1), True), ir.Axis(ir.Size(2), None, True)
    return ir.Kernel(axes, grid=(0,), lanes=4, sizes=3, arguments=(8,), control=None, body=body)


LOAD, STORE, SUM = ir.Load(0, element()), ir.Store(0, element()), monoids.builtin("sum", F32)
MALFORMED = {
    "%0 is not defined": [loop(STORE)],
    "is not defined": [loop(loop(LOAD, axis=1, mode=ir.Mode.SERIAL), STORE)],
    "outside its loop": [loop(ir.Load(0, element(axis=1)))],
    "no argument 3": [loop(ir.Load(0, element(argument=3)))],
    "add has 1 operands": [loop(LOAD, ir.Apply(1, F32, OPERATORS["add"], (0,)))],
    "expected": [loop(ir.Constant(0, F64, bytes(8)), STORE)],
    "nested in itself": [loop(loop(mode=ir.Mode.SERIAL))],
    "nested in lanes": [loop(loop(axis=1))],
    "outside every loop": [ir.Constant(0, F32, bytes(4)), ir.Fold((1,), SUM, (0,))],
    "needs a carry": [loop(LOAD, ir.Scan((1,), SUM, (0,), exclusive=False, ordered=False))],
    "control memory": [ir.Constant(0, BOOL, bytes(1)), ir.Check(0, 0)],
}


@pytest.mark.parametrize("fault", MALFORMED)
def test_the_verifier_names_the_fault(fault):
    sound = kernel_of(
        loop(loop(LOAD, ir.Fold((1,), SUM, (0,)), axis=1, mode=ir.Mode.SERIAL), ir.Store(1, element()))
    )
    verify(sound)
    with pytest.raises(InvalidKernelError, match=fault):
        verify(dataclasses.replace(sound, body=tuple(MALFORMED[fault])))
