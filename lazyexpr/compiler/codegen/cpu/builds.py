"""From a kernel to LLVM IR for the CPU, in any of its builds."""

from lazyexpr.compiler.codegen.cpu.loops import CpuLowering
from lazyexpr.compiler.codegen.cpu.stoppable import StoppableLowering, StoppableTarget
from lazyexpr.compiler.codegen.cpu.target import CpuTarget, InstructionSet
from lazyexpr.compiler.ir.kernel import Kernel
from lazyexpr.compiler.ir.verifier import verify


def llvm_ir(
    kernel: Kernel, instructions: InstructionSet, is_quick: bool = False, is_stoppable: bool = False
) -> str:
    """A module that defines `void ENTRY(arguments, share)`. A quick build is short rather than fast.

    A worker's share is four words: its scratch memory, its range of tasks, and the number of threads.
    """
    verify(kernel)
    target = (StoppableTarget if is_stoppable else CpuTarget)(kernel, instructions, is_quick)
    (StoppableLowering if is_stoppable else CpuLowering)(target).run()
    return str(target.builder.module)
