"""Kernels as callable machine code, compiled once each."""

import functools
from typing import Any, NamedTuple

from lazyexpr.codegen import cpu
from lazyexpr.codegen.cpu import stoppable
from lazyexpr.counters import totals
from lazyexpr.ir.kernel import Kernel
from lazyexpr.runtime import disk_cache, jit


class Compiled(NamedTuple):
    call: Any  # takes two bytes objects; declared parameter types would double the cost of a call
    address: int


@functools.cache
def instructions() -> cpu.InstructionSet:
    host = jit.host()
    return cpu.InstructionSet.of(host.triple, host.features)


def load(source: str, is_kernel: bool = False) -> jit.Library:
    def compile_now() -> bytes:
        totals.compiles += is_kernel
        return jit.object_code(source)

    # The source stands for the code generator: whatever changes in one shows in the other.
    return jit.Library(disk_cache.cached(f"{jit.version()}\n{jit.host()}\n{source}", compile_now))


@functools.lru_cache(maxsize=1024)
def compiled(kernel: Kernel, is_stoppable: bool = False) -> Compiled:
    lower = stoppable.llvm_ir if is_stoppable else cpu.llvm_ir
    library = load(lower(kernel, instructions()), is_kernel=True)
    return Compiled(library.function(cpu.ENTRY, None), library.address(cpu.ENTRY))
