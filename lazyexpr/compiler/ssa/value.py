"""Typed SSA values. Each operator emits one LLVM instruction, with LLVM's meaning, not NumPy's.

So `//` and `%` truncate and must not see a zero divisor, and a shift must stay under the bit
width. No instruction carries a fast-math flag. Python numbers take the other operand's type,
and a single value is spread over the other operand's lanes.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from lazyexpr.dtypes import BOOL, F32, DType

if TYPE_CHECKING:
    from lazyexpr.compiler.ssa.builder import Builder

Operand: TypeAlias = "Value | int | float"

POINTER = np.dtype("V8")
RARE = ', !prof !{!"branch_weights", i32 1, i32 2000}'  # ends a branch or a select
_FLOAT_NAMES = {2: "half", 4: "float", 8: "double"}


@functools.lru_cache(maxsize=256)
def llvm_type(dtype: DType, lanes: int = 1) -> str:
    if dtype.kind == "f":
        name = _FLOAT_NAMES[dtype.itemsize]
    else:
        name = {"b": "i1", "V": "ptr"}.get(dtype.kind) or f"i{dtype.itemsize * 8}"
    return name if lanes == 1 else f"<{lanes} x {name}>"


def literal(number: int | float, dtype: DType) -> str:
    """`number`, rounded or wrapped to `dtype`, as LLVM spells it."""
    if dtype.kind == "b":
        return "true" if number else "false"
    if dtype.kind == "f":
        if dtype == F32:
            number = struct.unpack("f", struct.pack("f", number))[0]
        return "0x" + struct.pack(">d", number).hex().upper()
    half_range = 1 << (dtype.itemsize * 8 - 1)
    return str((int(number) + half_range) % (2 * half_range) - half_range)


def _binary(floating: str, signed: str, unsigned: str = "", result: DType | None = None) -> _Method:
    """An operator method, given its instruction for each kind of number."""
    opcodes = {"f": floating, "i": signed, "u": unsigned or signed, "b": unsigned or signed}

    def method(self: Value, other: Operand) -> Value:
        left, right = self, self.like(other)
        if left.lanes != right.lanes or left.dtype is not right.dtype:
            left, right = unify(left, right)
        opcode = opcodes[left.dtype.kind]
        if not opcode:
            raise TypeError(f"{floating or signed} does not apply to {left.dtype}")
        dtype = left.dtype if result is None else result
        return self.builder.emit(f"{opcode} {left.type} {left.ref}, {right.ref}", dtype, left.lanes)

    return method


def _reflected(method: _Method) -> _Method:
    return lambda self, other: method(self.like(other), self)


class Value:
    """A boolean, integer, float or pointer in a register: one, or a vector of `lanes`."""

    __slots__ = ("builder", "dtype", "lanes", "ref", "type")

    def __init__(self, builder: Builder, ref: str, dtype: DType, lanes: int = 1) -> None:
        self.builder = builder
        self.ref = ref
        self.dtype = dtype
        self.lanes = lanes
        self.type = llvm_type(dtype, lanes)

    @property
    def bits(self) -> int:
        return self.dtype.itemsize * 8

    @property
    def suffix(self) -> str:
        """The type as the names of overloaded intrinsics spell it."""
        element = f"f{self.bits}" if self.dtype.kind == "f" else llvm_type(self.dtype)
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    def __bool__(self) -> bool:
        raise TypeError("a value is known only at run time: use select() or Builder.when()")

    def like(self, number: Operand) -> Value:
        """A constant of this value's type and lanes. A value passes through."""
        if isinstance(number, Value):
            return number
        return self.builder.constant(number, self.dtype, self.lanes)

    __add__ = _binary("fadd", "add")
    __sub__ = _binary("fsub", "sub")
    __mul__ = _binary("fmul", "mul")
    __truediv__ = _binary("fdiv", "")
    __floordiv__ = _binary("", "sdiv", "udiv")
    __mod__ = _binary("", "srem", "urem")
    __and__ = _binary("", "and")
    __or__ = _binary("", "or")
    __xor__ = _binary("", "xor")
    __lshift__ = _binary("", "shl")
    __rshift__ = _binary("", "ashr", "lshr")
    __radd__ = _reflected(__add__)
    __rsub__ = _reflected(__sub__)
    __rmul__ = _reflected(__mul__)
    __rtruediv__ = _reflected(__truediv__)
    __rand__ = _reflected(__and__)
    __ror__ = _reflected(__or__)
    __rlshift__ = _reflected(__lshift__)
    __rrshift__ = _reflected(__rshift__)
    __lt__ = _binary("fcmp olt", "icmp slt", "icmp ult", BOOL)
    __le__ = _binary("fcmp ole", "icmp sle", "icmp ule", BOOL)
    __gt__ = _binary("fcmp ogt", "icmp sgt", "icmp ugt", BOOL)
    __ge__ = _binary("fcmp oge", "icmp sge", "icmp uge", BOOL)
    eq = _binary("fcmp oeq", "icmp eq", result=BOOL)
    ne = _binary("fcmp une", "icmp ne", result=BOOL)
    unordered = _binary("fcmp uno", "", result=BOOL)  # whether either is NaN

    def __neg__(self) -> Value:
        if self.dtype.kind == "f":
            return self.builder.emit(f"fneg {self}", self.dtype, self.lanes)
        return 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return self.intrinsic("fabs")
        return select(self < 0, -self, self)

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """`llvm.<name>` on operands of one type: sqrt, floor, roundeven, copysign, smin, ctpop..."""
        operands = unify(self, *others)
        first = operands[0]
        return self.builder.call(f"llvm.{name}.{first.suffix}", operands, first.dtype, first.lanes)

    def is_nan(self) -> Value:
        return self.ne(self)

    def min(self, other: Operand) -> Value:
        """The smaller one; `other` if either is NaN, as x86's own instruction has it."""
        return select(self < other, self, other)

    def max(self, other: Operand) -> Value:
        """The larger one; `other` if either is NaN."""
        return select(self > other, self, other)

    def to(self, dtype: DType) -> Value:
        """The same number in another type. A float must be in an integer type's range."""
        old, new = self.dtype, dtype
        if old == new:
            return self
        if new.kind == "b":
            return self.ne(0)
        grows = new.itemsize > old.itemsize
        if old.kind == "f" and new.kind == "f":
            opcode = "fpext" if grows else "fptrunc"
        elif old.kind == "f":
            opcode = "fptosi" if new.kind == "i" else "fptoui"
        elif new.kind == "f":
            opcode = "sitofp" if old.kind == "i" else "uitofp"
        elif grows or old.kind == "b":
            opcode = "sext" if old.kind == "i" else "zext"
        elif new.itemsize == old.itemsize:
            return self.view(new)
        else:
            opcode = "trunc"
        return self.builder.emit(f"{opcode} {self} to {llvm_type(new, self.lanes)}", new, self.lanes)

    def view(self, dtype: DType) -> Value:
        """The same bits as another type; the number of lanes follows from the two widths."""
        lanes = self.lanes * self.dtype.itemsize // dtype.itemsize
        if llvm_type(dtype, lanes) == self.type:
            return Value(self.builder, self.ref, dtype, lanes)
        return self.builder.emit(f"bitcast {self} to {llvm_type(dtype, lanes)}", dtype, lanes)

    def spread(self, lanes: int) -> Value:
        """This value in every one of `lanes`. A vector passes through."""
        if self.lanes >= lanes:
            return self
        vector = llvm_type(self.dtype, lanes)
        first = self.builder.emit(f"insertelement {vector} poison, {self}, i32 0", self.dtype, lanes)
        return first.shuffle([0] * lanes)

    def lane(self, position: Value | int) -> Value:
        if self.lanes == 1:
            return self
        index = position if isinstance(position, Value) else f"i32 {position}"
        return self.builder.emit(f"extractelement {self}, {index}", self.dtype)

    def with_lane(self, position: Value | int, element: Value) -> Value:
        if self.lanes == 1:
            return element
        index = position if isinstance(position, Value) else f"i32 {position}"
        return self.builder.emit(f"insertelement {self}, {element}, {index}", self.dtype, self.lanes)

    def shuffle(self, order: Sequence[int], other: Value | None = None) -> Value:
        """The given lanes, where those of `other` are numbered after this value's own."""
        if len(order) == 1:
            source = self if other is None or order[0] < self.lanes else other
            return source.lane(order[0] % self.lanes)
        if self.lanes == 1:
            pair = self.spread(2)
            return (pair if other is None else pair.with_lane(1, other)).shuffle(order)
        second = f"{self.type} poison" if other is None else other
        picks = _picks(tuple(order))
        return self.builder.emit(f"shufflevector {self}, {second}, {picks}", self.dtype, len(order))

    def any(self) -> Value:
        """One boolean: whether any lane is true."""
        if self.lanes == 1:
            return self
        return self.builder.call(f"llvm.vector.reduce.or.{self.suffix}", [self], BOOL)

    def offset(self, distance: Value | int) -> Value:
        """This pointer moved by `distance` bytes; a vector of distances gives a vector of pointers."""
        lanes = distance.lanes if isinstance(distance, Value) else 1
        step = distance if isinstance(distance, Value) else f"i64 {distance}"
        return self.builder.emit(f"getelementptr i8, {self}, {step}", POINTER, max(lanes, self.lanes))

    def load(self, dtype: DType, lanes: int = 1, align: int = 1) -> Value:
        return self.builder.emit(f"load {llvm_type(dtype, lanes)}, {self}, align {align}", dtype, lanes)

    def store(self, value: Value, align: int = 1) -> None:
        self.builder.do(f"store {value}, {self}, align {align}")


_Method = Callable[[Value, "Value | int | float"], Value]


@functools.lru_cache(maxsize=256)
def _picks(order: tuple[int, ...]) -> str:
    return f"<{len(order)} x i32> <{', '.join(f'i32 {lane}' for lane in order)}>"


def unify(*operands: Operand, lanes: int = 1) -> list[Value]:
    """The operands as values of one type and one number of lanes."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    first = values[0]
    for value in values:
        if value.dtype != first.dtype:
            raise TypeError(f"operands differ in type: {first.dtype} and {value.dtype}")
        lanes = max(lanes, value.lanes)
    return [
        operand.spread(lanes)
        if isinstance(operand, Value)
        else first.builder.constant(operand, first.dtype, lanes)
        for operand in operands
    ]


def select(condition: Value, if_true: Operand, if_false: Operand, *, rare: bool = False) -> Value:
    """Lane by lane, one or the other. At least one of the two must be a value.

    For a single `rare` condition a CPU branches, so that the next step of a chain need not wait for it.
    """
    yes, no = unify(if_true, if_false, lanes=condition.lanes)
    weights = RARE if rare and condition.lanes == 1 else ""
    return condition.builder.emit(f"select {condition}, {yes}, {no}{weights}", yes.dtype, yes.lanes)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a * b + c with one rounding, on every target."""
    first, *others = unify(a, b, c)
    return first.intrinsic("fma", *others)
