"""Kernels as callable machine code, compiled once each."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from lazyexpr.codegen import cpu
from lazyexpr.codegen.cpu import stoppable
from lazyexpr.counters import totals
from lazyexpr.ir.kernel import Kernel
from lazyexpr.runtime import disk_cache, jit, sources


class Compiled(NamedTuple):
    call: Any  # takes two bytes objects; declared parameter types would double the cost of a call
    address: int


@functools.cache
def instructions() -> cpu.InstructionSet:
    host = jit.host()
    return cpu.InstructionSet.of(host.triple, host.features)


def load(source: str) -> jit.Library:
    return _library(source, lambda: source)


def _library(key: str, source: Callable[[], str]) -> jit.Library:
    """`key` stands for the source, which is written only if its code is not on disk."""
    key = f"{jit.version()}\n{jit.host()}\n{key}"
    return jit.Library(disk_cache.cached(key, lambda: jit.object_code(source())))


@functools.lru_cache(maxsize=1024)
def compiled(kernel: Kernel, is_stoppable: bool = False) -> Compiled:
    def source() -> str:
        totals.compiles += 1
        return (stoppable.llvm_ir if is_stoppable else cpu.llvm_ir)(kernel, instructions())

    library = _library(f"{sources.fingerprint()} {kernel.digest} {instructions()} {is_stoppable}", source)
    return Compiled(library.function(cpu.ENTRY, None), library.address(cpu.ENTRY))
