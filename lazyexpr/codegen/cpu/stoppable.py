"""Kernels that another thread can stop, for work that cannot be cut into short tasks.

A fifth word of the share points to a flag. Every loop looks at it on each trip, and returns if it is set.
"""

from collections.abc import Sequence

from lazyexpr.codegen.cpu.loops import CpuLowering
from lazyexpr.codegen.cpu.target import CpuTarget, InstructionSet, load_atomic, spin_while
from lazyexpr.ir.kernel import Kernel, Statement
from lazyexpr.ir.verifier import verify
from lazyexpr.ssa import POINTER, Value

_FLAG_IN_SHARE = 32


def llvm_ir(kernel: Kernel, instructions: InstructionSet) -> str:
    verify(kernel)
    target = _Target(kernel, instructions)
    _Lowering(target).run()
    return str(target.builder.module)


class _Target(CpuTarget):
    def __init__(self, kernel: Kernel, instructions: InstructionSet) -> None:
        super().__init__(kernel, instructions)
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


class _Lowering(CpuLowering):
    target: _Target

    def block(self, body: Sequence[Statement]) -> None:
        self.target.return_if_stopped()
        super().block(body)
