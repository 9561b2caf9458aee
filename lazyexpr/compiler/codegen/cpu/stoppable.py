"""Kernels that another thread can stop, for work that cannot be cut into short tasks.

A fifth word of the share points to a flag. Every loop looks at it on each trip, and returns if it is set.
A sixth points to a count of the tasks begun. Every thread is given all the tasks, and they go in order.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lazyexpr.compiler.codegen.cpu.loops import CpuLowering
from lazyexpr.compiler.codegen.cpu.target import CpuTarget, InstructionSet, load_atomic, spin_while
from lazyexpr.compiler.ir.kernel import Kernel, Statement
from lazyexpr.compiler.ssa import POINTER, Value, Variable
from lazyexpr.dtypes import I64

_FLAG_IN_SHARE, _COUNT_IN_SHARE = 32, 40


class StoppableTarget(CpuTarget):
    def __init__(self, kernel: Kernel, instructions: InstructionSet, is_quick: bool) -> None:
        super().__init__(kernel, instructions, is_quick)
        _, share = self.builder.parameters
        self._stop = share.offset(_FLAG_IN_SHARE).load(POINTER)
        self._begun = share.offset(_COUNT_IN_SHARE).load(POINTER)

    @contextmanager
    def tasks(self) -> Iterator[Value]:
        task, last = Variable(self._first), self._last

        def claim() -> Value:
            task.set(self.builder.emit(f"atomicrmw add {self._begun}, i64 1 seq_cst", I64))
            return task.get() < last

        self._last = self._first + 1  # the usual loop runs once, around this one
        with super().tasks(), self.builder.loop(claim):
            yield task.get()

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
