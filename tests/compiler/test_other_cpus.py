"""The workloads compile to good vector code for instruction sets that this machine may lack."""

import re

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr.compiler.codegen.cpu.target import InstructionSet
from lazyexpr.runtime import compiler, jit
from lx_gpu_check.workloads import WORKLOADS

AVX512 = "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl"
MACHINES = {
    "avx512": (
        jit.Machine("x86_64-unknown-linux-gnu", "skylake-avx512", AVX512),
        r"v(add|mul|fmadd\d+)p[sd]\s.*%zmm",
    ),
    "neon": (
        jit.Machine("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"),
        r"f(add|mul|mla)\s+v\d+\.(4s|2d)",
    ),
}
LANE_THROUGH_AN_INTEGER = re.compile(r"mov\s+([wx]\d+, v\d|v\d+\.\w\[\d+\], [wx])")
SCALAR_ARITHMETIC = re.compile(r"\bf(add|sub|mul|div|sqrt|madd|cmp|csel)\s+[sd]\d")


def assembly_of(name, workload, monkeypatch):
    machine, _ = MACHINES[name]
    monkeypatch.setattr(compiler, "instructions", lambda: InstructionSet.of(machine.triple, machine.features))
    inputs = [lx.asarray(np.zeros(shape, workload.dtype), copy=False) for shape in workload.shapes]
    return jit.assembly(lx.explain(*workload.run(lx, *inputs)).kernels[0].llvm_ir, machine)


@pytest.mark.parametrize("name", MACHINES)
@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_full_width_arithmetic_and_no_library_calls(name, workload, monkeypatch):
    assembly = assembly_of(name, workload, monkeypatch)
    assert re.search(MACHINES[name][1], assembly)
    assert not re.search(r"\b(exp|log|sin|cos|asin|tanh|sqrt|fma|floor|rint|roundeven)f?\b", assembly)
    if name == "neon":
        kernel = assembly.partition(".Lfunc_end0")[0]  # without the functions for rare arguments
        assert not LANE_THROUGH_AN_INTEGER.search(kernel)
        assert workload.group != "map" or not SCALAR_ARITHMETIC.search(kernel)  # a fold ends in scalars


@pytest.mark.parametrize(("name", "instruction"), [("softmax", "fmax"), ("nearest_centre", "fmin")])
def test_neon_folds_an_extremum_with_its_own_instruction(name, instruction, monkeypatch):
    (workload,) = [each for each in WORKLOADS if each.name == name]
    assert re.search(rf"{instruction}\s+v\d+\.4s", assembly_of("neon", workload, monkeypatch))
