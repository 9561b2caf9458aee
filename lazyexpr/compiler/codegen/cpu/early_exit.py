"""Loops that end as soon as their folds are decided.

The tiles of a split search race. One that finds what is sought leaves its number in control memory, and any
later tile of that row gives up when it sees that. How far such a tile gets is a matter of timing, but nothing
that follows a decided tile can change the result.
"""

from lazyexpr.compiler.codegen.folds import Accumulator
from lazyexpr.compiler.codegen.items import identity, registers
from lazyexpr.compiler.codegen.lowering import Lowering
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ir.stopping import FINDING_BYTES, racing_loop
from lazyexpr.compiler.ssa import Value
from lazyexpr.dtypes import BOOL, I64


def run_until_decided(lowering: Lowering, loop: ir.Loop) -> None:
    builder, kernel, has_lanes = lowering.builder, lowering.kernel, loop.mode is ir.Mode.LANES
    states = lowering.open_states(loop, kernel.lanes if has_lanes else 1, has_lanes)
    folds = [state for state in states.values() if isinstance(state, Accumulator)]
    finding = _finding(lowering, loop.axis) if loop is racing_loop(kernel.body, kernel.grid) else None
    tile = lowering.spans[loop.axis].tile_number

    def is_decided() -> Value:
        decided = builder.constant(True, BOOL)
        for fold in folds:
            so_far, *_ = registers(fold.cells[0].get())
            decided &= so_far.ne(next(registers(identity(builder, fold.monoid, 1)))).any()
        return decided

    def is_beaten() -> Value:
        if finding is None:
            return builder.constant(False, BOOL)
        finder = builder.emit(f"load atomic i64, {finding} monotonic, align 8", I64)  # its number plus one
        return (finder > 0) & (finder <= tile)

    with builder.escape() as leave_if:

        def body() -> None:
            lowering.block(loop.body)
            if not has_lanes:
                leave_if(is_decided() | is_beaten())

        def end_block() -> None:
            for fold in folds:
                if fold.in_blocks:
                    fold.end_block()
            leave_if(is_decided() | is_beaten())

        leave_if(is_beaten())
        is_long = has_lanes and not kernel.axes[loop.axis].short
        lowering.traverse(loop.axis, has_lanes, body, end_block if is_long else None)
    if finding is not None:
        with builder.when(is_decided() & ~is_beaten()):
            builder.do(f"store atomic {tile + 1}, {finding} monotonic, align 8")
    lowering.close_states(states)


def _finding(lowering: Lowering, axis: int) -> Value:
    return lowering.control.offset(lowering.row_of_task(axis) * FINDING_BYTES + ir.CONTROL_HEADER)
