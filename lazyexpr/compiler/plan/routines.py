"""A routine as a statement of a kernel, in the kernel's own names."""

from collections.abc import Callable

from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.ir.scalars import Routine


def instantiated(
    routine: Routine, operands: tuple[int, ...], name: Callable[[int], int]
) -> ir.Recurrence | ir.While:
    """`name` gives a name of this loop's own for each number. The first few stand for its components."""
    count = len(routine.results)
    components, previous = (tuple(name(first + k) for k in range(count)) for first in (0, count))
    names = [*previous, *operands[count:], *(name(count + step.name) for step in routine.steps)]
    steps = tuple(
        ir.Apply(names[step.name], step.dtype, step.operator, tuple(names[x] for x in step.operands))
        for step in routine.steps
    )
    state = components, routine.state_dtypes, operands[:count], previous
    results = tuple(names[result] for result in routine.results)
    if routine.condition is None:
        return ir.Recurrence(*state, steps, results)
    tested = sum(step.name <= routine.condition for step in routine.steps)
    return ir.While(*state, steps[tested:], results, steps[:tested], names[routine.condition])
