"""Kernels that are no tree of loops, such as a sort's. They are written straight on the target."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import Any

from lazyexpr.compiler.codegen import storage
from lazyexpr.compiler.codegen.cuda.target import CudaTarget
from lazyexpr.compiler.codegen.target import Place
from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.compiler.maths.elements import Element
from lazyexpr.compiler.operators import OPERATORS, apply
from lazyexpr.compiler.records import record
from lazyexpr.compiler.ssa import Value
from lazyexpr.dtypes import DType, native


@record
class Routine(ir.Kernel):
    """`write` takes the target, the pointers and then `parameters`, in which each `Size` becomes a value."""

    _: KW_ONLY
    write: Callable[..., None]
    parameters: tuple[Any, ...]
    most_watched_tasks: int | None = None  # in one launch under a watchdog, if one thread may do them all

    __eq__, __hash__ = ir.Kernel.__eq__, ir.Kernel.__hash__

    def emit(self, target: CudaTarget) -> None:
        def known(parameter: Any) -> Any:
            if isinstance(parameter, tuple):
                return tuple(map(known, parameter))
            return target.size(parameter) if isinstance(parameter, ir.Size) else parameter

        self.write(target, *map(target.pointer, range(len(self.arguments))), *known(self.parameters))


def unravelled(index: Value, extents: Sequence[Value]) -> list[Value]:
    """The position that comes at `index` in C order."""
    position = []
    for extent in reversed(extents[1:]):
        index, whole = index // extent, index
        position.append(whole - index * extent)
    return [index, *reversed(position)][: len(extents)]


def dot(position: Sequence[Value], steps: Sequence[Value]) -> Value | int:
    return sum(place * step for place, step in zip(position, steps, strict=True))


def read(target: CudaTarget, pointer: Value, dtype: DType) -> Element:
    return storage.read(target, Place(pointer, 0), dtype, storage.ONE_LANE)


def write(target: CudaTarget, pointer: Value, dtype: DType, element: Element) -> None:
    storage.write(target, Place(pointer, 0), dtype, element, storage.ONE_LANE)


def cast(element: Element, old: DType, new: DType) -> Element:
    return apply(OPERATORS["cast"], [element], [native(old)], native(new))


def compute(name: str, dtype: DType, *operands: Element) -> Element:
    return apply(OPERATORS[name], operands, [dtype] * len(operands), dtype)
