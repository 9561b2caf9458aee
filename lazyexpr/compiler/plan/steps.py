"""A plan as plain data: the steps to run, and the memory that they pass between them.

A step names memory by *slot*. The program's leaves come first, then its outputs, then temporaries.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from lazyexpr.compiler.ir.kernel import Failure, Kernel
from lazyexpr.compiler.records import record
from lazyexpr.dtypes import U8, DType
from lazyexpr.expression.layout import Layout, Shape, dense_strides
from lazyexpr.expression.program import Entry

Output = tuple[int, Layout]  # an entry's position, and the layout of the memory that receives it


class BareLayout(Layout):
    """As much of a layout as the planner uses. It goes through no cache, so its sizes may be symbols."""

    __slots__ = ()

    def __init__(self, shape: Shape, dtype: DType, strides: Shape, device: str) -> None:
        self.shape = shape
        self.dtype = dtype
        self.strides = strides
        self.device = device
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize

    @classmethod
    def dense(cls, shape: Shape, dtype: DType = U8, device: str = "", order: Shape | None = None) -> Layout:
        return cls(shape, dtype, dense_strides(shape, dtype.itemsize, order), device)

    def with_axes(self, shape: Iterable[int], strides: Iterable[int]) -> Layout:
        return BareLayout(tuple(shape), self.dtype, tuple(strides), self.device)


@record
class Account:
    """What `explain` says about a step. Numbers are positions in the program."""

    computes: tuple[int, ...]
    reads: tuple[int, ...]
    stores: tuple[int, ...]
    schedule: str  # empty for a library call, which the backend describes
    bytes_read: int
    bytes_written: int


@record
class Launch:
    kernel: Kernel
    sizes: bytes
    slots: tuple[int, ...]
    tasks: int
    work: int  # in the units of Operator.cost
    control_bytes: int
    failures: tuple[Failure, ...]
    account: Account


@record
class Call:
    function: Callable[..., Any]
    arrays: tuple[tuple[int, int, Layout], ...]  # slot, byte offset and layout; the result comes last
    account: Account
    failures: tuple[Failure, ...] = ()


@dataclass
class Steps:
    entries: list[Entry]  # the program, and after it any copies that its outputs need
    outputs: list[int]
    steps: list[Launch | Call] = field(default_factory=list)
    temporaries: list[int] = field(default_factory=list)  # the bytes of each
    cuts: dict[int, str] = field(default_factory=dict)  # why each entry is read from memory
    # Pairs of an output's number and a leaf's that may share memory: in any way, because the leaf is
    # no longer needed, or only element for element.
    read_earlier: set[tuple[int, int]] = field(default_factory=set)
    read_in_step: set[tuple[int, int]] = field(default_factory=set)
