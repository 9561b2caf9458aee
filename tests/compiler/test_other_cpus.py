"""The workloads compile to good vector code for instruction sets that this machine may lack."""

import re

import numpy as np
import pytest

import lazyexpr as lx
from benchmarks.workloads import WORKLOADS
from lazyexpr.compiler.codegen.cpu.target import InstructionSet
from lazyexpr.runtime import compiler, jit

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


@pytest.mark.parametrize("name", MACHINES)
@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_full_width_arithmetic_and_no_library_calls(name, workload, monkeypatch):
    machine, vector_arithmetic = MACHINES[name]
    monkeypatch.setattr(compiler, "instructions", lambda: InstructionSet.of(machine.triple, machine.features))
    inputs = [lx.asarray(np.zeros(shape, workload.dtype)) for shape in workload.shapes]
    assembly = jit.assembly(lx.explain(*workload.run(lx, *inputs)).kernels[0].llvm_ir, machine)
    assert re.search(vector_arithmetic, assembly)
    assert not re.search(r"\b(exp|log|sin|cos|asin|tanh|sqrt|fma|floor|rint|roundeven)f?\b", assembly)
