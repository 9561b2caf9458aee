"""Kernels that another thread can stop, for work that cannot be cut into short tasks.

A fifth word of the share points to a flag. Every loop looks at it on each trip, and returns if it is set.
"""

from collections.abc import Sequence

from lazyexpr.compiler.codegen.cpu.loops import CpuLowering
from lazyexpr.compiler.codegen.cpu.target import CpuTarget, InstructionSet, load_atomic, spin_while
from lazyexpr.compiler.ir.kernel import Kernel, Statement
from lazyexpr.compiler.ssa import POINTER, Value

_FLAG_IN_SHARE = 32


class StoppableTarget(CpuTarget):
    def __init__(self, kernel: Kernel, instructions: InstructionSet, is_quick: bool) -> None:
        super().__init__(kernel, instructions, is_quick)
        _, share = self.builder.parameters
        self._stop = share.offset(_FLAG_IN_SHARE).load(POINTER)

    def return_if_stopped(self) -> None:
        with self.builder.when(load_atomic(self._stop).ne(0), rare=True):
            self.builder.do("ret void")

    def wait_for(self, flag: Value) -> None:
        def must_wait() -> Value:
            self.return_if_stopped()  # the task that would have raised the flag may have returned
            return load_atomic(flag).eq(0)

        spin_while(self.builder, self.instructions, must_wait)


class StoppableLowering(CpuLowering):
    target: StoppableTarget

    def block(self, body: Sequence[Statement]) -> None:
        self.target.return_if_stopped()
        super().block(body)
