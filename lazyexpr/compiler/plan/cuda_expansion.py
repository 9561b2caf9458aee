"""The launches that stand for one library call on a GPU. Its arrays have the first slots."""

import dataclasses
import struct
from collections.abc import Callable, Sequence
from typing import Any

from lazyexpr.compiler.codegen.cuda.routines import Routine
from lazyexpr.compiler.ir.kernel import Apply, Block, Monoid, Size
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.compiler.plan import planner
from lazyexpr.compiler.plan.cuda_schedule import Gpu
from lazyexpr.compiler.plan.steps import Account, Launch
from lazyexpr.dtypes import DType
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.program import Entry


class Expansion:
    def __init__(self, array_count: int) -> None:
        self.launches: list[Launch] = []
        self.temporaries: list[int] = []  # the bytes of each
        self._array_count = array_count

    def temporary(self, nbytes: int) -> int:
        self.temporaries.append(nbytes)
        return self._array_count + len(self.temporaries) - 1

    def planned(self, entries: Sequence[Entry], home: Layout, slots: Sequence[int]) -> None:
        """Store the last entry. `slots` are those of the loads, and then that of the result."""
        steps = planner.plan(entries, [(len(entries) - 1, home)], Gpu())
        slots = [*slots, *map(self.temporary, steps.temporaries)]
        for step in steps.steps:
            assert isinstance(step, Launch)
            self.launches.append(dataclasses.replace(step, slots=tuple(slots[slot] for slot in step.slots)))

    def routine(
        self,
        write: Callable[..., None],
        slots: Sequence[int],
        parameters: Sequence[Any],
        block: Block,
        *,
        tasks: int,
        work: int,
        traffic: tuple[int, int],
        most_watched_tasks: int | None = None,
    ) -> None:
        """The integers among the parameters, at any depth, are arguments. The kernel knows all the rest."""
        sizes: list[int] = []

        def general(parameter: Any) -> Any:
            if isinstance(parameter, tuple | list):
                return tuple(map(general, parameter))
            if type(parameter) is not int:
                return parameter
            sizes.append(parameter)
            return Size(len(sizes) - 1)

        parameters = general(parameters)
        kernel = Routine(
            axes=(),
            grid=(),
            lanes=1,
            sizes=len(sizes),
            arguments=(8,) * len(slots),
            control=None,
            body=(),
            block=block,
            write=write,
            parameters=parameters,
            most_watched_tasks=most_watched_tasks,
        )
        account = Account((), (), (), write.__name__.replace("_", " "), *traffic)
        words = struct.pack(f"{len(sizes)}q", *sizes)
        self.launches.append(Launch(kernel, words, tuple(slots), tasks, work, 0, (), account))


def sum_of(dtype: DType) -> Monoid:
    step = Apply(2, dtype, OPERATORS["add"], (0, 1))
    return Monoid("sum", (dtype,), (bytes(dtype.itemsize),), (step,), (2,), True, dtype.kind in "fc")
