"""Tasks, memory accesses and flags on a GPU."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple

from lazyexpr.compiler.codegen.cuda.teams import SharedMemory, Team
from lazyexpr.compiler.codegen.items import joined
from lazyexpr.compiler.codegen.target import Lanes, Place, Target
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ssa import POINTER, Features, Module, Value, Variable
from lazyexpr.dtypes import I32, I64, U32, DType

ENTRY = "kernel"
PARAMETER_LIMIT = 4096  # bytes; longer arguments wait in global memory, and the parameter points at them

_Move = Callable[[Value, list[int], int], None]  # a pointer, which numbers lie there in order, its alignment


class Assumptions(NamedTuple):
    fits_32_bits: bool
    alignments: frozenset[tuple[ir.Access, int]]  # of each run of lanes, for the accesses where it is known


def argument_bytes(kernel: ir.Kernel) -> int:
    """Of the sizes, the arguments and the range of tasks."""
    return 8 * kernel.sizes + sum(kernel.arguments) + 16


class CudaTarget(Target):
    def __init__(self, kernel: ir.Kernel, assumptions: Assumptions) -> None:
        assert kernel.block is not None
        self.kernel, self.block = kernel, kernel.block
        self.index_type = I32 if assumptions.fits_32_bits else I64
        self.alignments = dict(assumptions.alignments)
        nbytes = argument_bytes(kernel)
        self._task_range_at = nbytes - 16
        module = Module(Features(half_conversions=True))
        # No launch bounds: given them, ptxas spills to fit more blocks, and any block here fits as it is.
        self.builder = module.function(ENTRY, [(POINTER, 1)], "ptx_kernel")
        if nbytes <= PARAMETER_LIMIT:
            self.builder.parameter_attributes = f"byval([{nbytes // 8} x i64]) align 8"
        (self._words,) = self.builder.parameters
        self.thread = self._special("tid.x")
        self.shared = SharedMemory(self.builder, self.block.scratch_bytes)
        self.scratch = self.shared.scratch

    def _special(self, register: str) -> Value:
        return self.builder.call(f"llvm.nvvm.read.ptx.sreg.{register}", [], U32)

    def size(self, size: ir.Size) -> Value:
        return self._words.offset(8 * size.argument).load(I64, align=8)

    def argument(self, number: int) -> Value:
        return self._words.offset(8 * self.kernel.sizes + sum(self.kernel.arguments[:number]))

    def pointer(self, number: int) -> Value:
        address = self.argument(number).load(I64, align=8)
        generic = "addrspacecast ptr addrspace(1) {} to ptr"
        in_global = self.builder.emit(f"inttoptr {address} to ptr addrspace(1)", POINTER)
        return self.builder.emit(generic.format(in_global.ref), POINTER)

    def team_of(self, threads: ir.Threads) -> Team:
        return Team(self.thread, threads, self.block.threads, self.shared)

    def task_range(self) -> list[Value]:
        """The first task of this launch, and the end. Tickets need neither, as their count goes on."""
        words = (self._words.offset(self._task_range_at + at) for at in (0, 8))
        return [word.load(I64, align=8).to(self.index_type) for word in words]

    @contextmanager
    def tasks(self) -> Iterator[Value]:
        if any(isinstance(statement, ir.Carry) for statement in ir.walk(self.kernel.body)):
            yield self._ticket().to(self.index_type)
            return
        first, stop = self.task_range()
        block, step = (self._special(register).to(self.index_type) for register in ("ctaid.x", "nctaid.x"))
        with self.builder.count(first + block, stop, step) as task:
            yield task

    def _ticket(self) -> Value:
        """Blocks may start in any order. This way a task only ever waits for tasks that have begun."""
        assert self.kernel.control is not None
        counter, ticket = self.pointer(self.kernel.control).offset(ir.TASKS_BEGUN), Variable(self.thread)
        with self.builder.when(self.thread.eq(0)):
            ticket.set(self.builder.emit(f"atomicrmw add {counter}, i32 1 monotonic", U32))
        (number,) = self.team_of(ir.Threads(self.block.threads)).pick([ticket.get()], self.thread.like(0))
        assert isinstance(number, Value)
        return number

    def report(self, failure: Value, control: Value) -> None:
        self.builder.emit(f"atomicrmw umax {control}, {failure} monotonic", I32)

    def read(self, place: Place, dtype: DType, parts: int, lanes: Lanes) -> list[Value]:
        """Lanes that do not exist get zeros."""
        numbers = [Variable(self.builder.constant(0, dtype)) for _ in range(lanes.width * parts)]

        def load(pointer: Value, order: list[int], align: int) -> None:
            loaded = pointer.load(dtype, len(order), align)
            for position, number in enumerate(order):
                numbers[number].set(loaded.lane(position))

        self._access(place, dtype, parts, lanes, load)
        return [joined([number.get() for number in numbers[part::parts]]) for part in range(parts)]

    def write(self, place: Place, parts: list[Value], lanes: Lanes, streaming: bool) -> None:
        numbers = [part.lane(lane) for lane in range(lanes.width) for part in parts]

        def store(pointer: Value, order: list[int], align: int) -> None:
            pointer.store(joined([numbers[number] for number in order]), align)

        self._access(place, parts[0].dtype, len(parts), lanes, store)

    def _access(self, place: Place, dtype: DType, parts: int, lanes: Lanes, move: _Move) -> None:
        """One access for each run that is aligned and complete, and otherwise one for each lane."""
        offsets, active = lanes.offsets, lanes.active

        def at_once(members: range, align: int) -> None:
            pointer = place.pointer.offset(place.stride * offsets[members[0]])
            if place.scatter is not None:
                pointer = pointer.offset(place.scatter.lane(members[0]))
            move(pointer, [lane * parts + part for lane in members for part in range(parts)], align)

        def exists(lane: int) -> Value | None:
            return both(lanes.alive, None if active is None else active > offsets[lane])

        def alone(lane: int, condition: Value | None) -> None:
            with self._when(condition):
                at_once(range(lane, lane + 1), dtype.itemsize)

        if place.align <= dtype.itemsize:
            for lane in range(lanes.width):
                alone(lane, exists(lane))
            return
        assert isinstance(place.stride, int)
        runs = [range(first, first + lanes.run) for first in range(0, lanes.width, lanes.run)]
        for run in runs:
            with self._when(exists(run[-1])):
                at_once(run[::-1] if place.stride < 0 else run, place.align)
        if active is not None and lanes.run > 1:
            ends_in_a_run = (active & (lanes.run - 1)).ne(0) & (active > 0) & (active <= offsets[-1])
            with self.builder.when(ends_in_a_run & (True if lanes.alive is None else lanes.alive), rare=True):
                for run in runs:
                    for lane in run[:-1]:
                        alone(lane, (active > offsets[lane]) & (active <= offsets[run[-1]]))

    def _when(self, condition: Value | None) -> AbstractContextManager[None]:
        return nullcontext() if condition is None else self.builder.when(condition)


def both(first: Value | None, second: Value | None) -> Value | None:
    """None stands for a condition that always holds."""
    return first if second is None else second if first is None else first & second
