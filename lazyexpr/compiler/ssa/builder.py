"""Modules, functions and structured control flow."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from lazyexpr.compiler.ssa.value import POINTER, RARE, Operand, Value, literal, llvm_type
from lazyexpr.dtypes import I64, DType


class Features(NamedTuple):
    """What the maths must know about its target."""

    half_conversions: bool = False  # float16 to and from float32 is an instruction, not a library call
    attributes: str = "nounwind"  # shared by every function, so that they agree on how vectors are passed
    nan_extrema: bool = False  # a maximum that passes on a NaN is one instruction


class Module:
    """A unit of compilation; `str` gives its LLVM IR."""

    def __init__(self, features: Features) -> None:
        self.features = features
        self.functions: list[Builder] = []
        self.globals: dict[str, str] = {}
        self._outlined: dict[Hashable, tuple[Builder, list[Value]]] = {}

    def function(
        self, name: str, parameters: Sequence[tuple[DType, int]], linkage: str = "", attributes: str = ""
    ) -> Builder:
        """Begin a function whose parameters have the given (dtype, lanes)."""
        self.functions.append(Builder(self, name, parameters, linkage, attributes))
        return self.functions[-1]

    def outline(
        self, body: Callable[..., Sequence[Value]], parameters: tuple[tuple[DType, int], ...]
    ) -> tuple[Builder, list[Value]]:
        """The function that `body` writes for these parameters, and its results."""
        if (body, parameters) not in self._outlined:
            name = f"{body.__name__}_{len(self.functions)}"
            callee = self.function(name, parameters, "internal", "noinline")
            results = list(body(*callee.parameters))
            callee.returns(*results)
            self._outlined[body, parameters] = callee, results
        return self._outlined[body, parameters]

    def __str__(self) -> str:
        return "\n".join([*map(str, self.functions), *self.globals.values(), ""])


class Variable:
    """A value that branches and loops may replace. LLVM turns the stack slot back into a register."""

    def __init__(self, initial: Value) -> None:
        self._initial = initial
        self._slot = initial.builder.allocate(initial.type)
        self.set(initial)

    def get(self) -> Value:
        like = self._initial
        return like.builder.emit(f"load {like.type}, {self._slot}", like.dtype, like.lanes)

    def set(self, value: Operand) -> None:
        like = self._initial
        value = like.like(value).spread(like.lanes)
        if value.type != like.type:
            raise TypeError(f"a variable of {like.type} cannot hold {value.type}")
        like.builder.do(f"store {value}, {self._slot}")


class Builder:
    """One function, written from top to bottom."""

    def __init__(
        self,
        module: Module,
        name: str,
        parameters: Sequence[tuple[DType, int]],
        linkage: str,
        attributes: str,
    ) -> None:
        self.module = module
        self.name = name
        self.parameters = [Value(self, f"%arg{k}", *kind) for k, kind in enumerate(parameters)]
        self.parameter_attributes = ""
        self._linkage = linkage
        self._attributes = f"{attributes} {module.features.attributes}"
        self._returns = "void"
        self._result = ""
        self._slots: list[str] = []
        self._lines: list[str] = []
        self._names = 0

    def __str__(self) -> str:
        parameters = ", ".join(f"{p.type} {self.parameter_attributes} {p.ref}" for p in self.parameters)
        head = f"define {self._linkage} {self._returns} @{self.name}({parameters}) {self._attributes} {{"
        end = f"  ret {self._returns} {self._result}"
        return "\n".join([head, "entry:", *self._slots, *self._lines, end, "}"])

    def _fresh(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def do(self, instruction: str) -> None:
        """Append an instruction that has no result."""
        self._lines.append(f"  {instruction}")

    def emit(self, instruction: str, dtype: DType, lanes: int = 1) -> Value:
        """Append an instruction and return its result."""
        self._names += 1
        ref = f"%v{self._names}"
        self._lines.append(f"  {ref} = {instruction}")
        return Value(self, ref, dtype, lanes)

    def constant(self, number: int | float, dtype: DType, lanes: int = 1) -> Value:
        text = literal(number, dtype)
        return Value(self, text if lanes == 1 else f"splat ({llvm_type(dtype)} {text})", dtype, lanes)

    def vector(self, numbers: Sequence[int | float], dtype: DType) -> Value:
        """A constant with one number in each lane."""
        if len(numbers) == 1:
            return self.constant(numbers[0], dtype)
        spell = _elements if dtype.kind == "f" else _whole_elements  # a cache would take -0.0 for 0.0
        return Value(self, f"<{spell(tuple(numbers), dtype)}>", dtype, len(numbers))

    def allocate(self, type_name: str, align: int = 0) -> Value:
        """A pointer to stack memory that lasts as long as the call."""
        ref = self._fresh("%slot")
        self._slots.append(f"  {ref} = alloca {type_name}" + (f", align {align}" if align else ""))
        return Value(self, ref, POINTER)

    def lookup(self, name: str, table: Sequence[int | float], dtype: DType, index: Value) -> Value:
        """`table[index]` in each lane. Every lane's index must be in range."""
        array = f"[{len(table)} x {llvm_type(dtype)}]"
        if name not in self.module.globals:
            self.module.globals[name] = f"@{name} = private constant {array} [{_elements(table, dtype)}]"
        start = Value(self, f"@{name}", POINTER)
        result = self.constant(0, dtype, index.lanes)
        for lane in range(index.lanes):
            address = start.offset(index.lane(lane).to(I64) * dtype.itemsize)
            result = result.with_lane(lane, address.load(dtype, align=dtype.itemsize))
        return result

    def _declare(self, name: str, arguments: Sequence[Value], returns: str) -> str:
        self.module.globals[name] = f"declare {returns} @{name}({', '.join(a.type for a in arguments)})"
        return f"call {returns} @{name}({', '.join(map(str, arguments))})"

    def call(self, name: str, arguments: Sequence[Value], dtype: DType, lanes: int = 1) -> Value:
        """Call an intrinsic that has a result."""
        return self.emit(self._declare(name, arguments, llvm_type(dtype, lanes)), dtype, lanes)

    def call_void(self, name: str, arguments: Sequence[Value]) -> None:
        self.do(self._declare(name, arguments, "void"))

    def returns(self, *results: Value) -> None:
        """End the function with these results: one as it is, several as a struct."""
        if len(results) == 1:
            self._returns, self._result = results[0].type, results[0].ref
            return
        self._returns, self._result = "{" + ", ".join(result.type for result in results) + "}", "poison"
        for position, result in enumerate(results):
            packed = self._fresh("%v")
            self.do(f"{packed} = insertvalue {self._returns} {self._result}, {result}, {position}")
            self._result = packed

    def outline(self, body: Callable[..., Sequence[Value]], *arguments: Value) -> list[Value]:
        """Call `body`, compiled once per module and argument types as a function of its own.

        This keeps long or rarely run code out of the loop, and out of the compile time when it
        is used more than once. `body` must use only its arguments.
        """
        callee, results = self.module.outline(body, tuple((a.dtype, a.lanes) for a in arguments))
        returns = callee._returns
        call = f"call {returns} @{callee.name}({', '.join(map(str, arguments))})"
        if len(results) == 1:
            return [self.emit(call, results[0].dtype, results[0].lanes)]
        packed = self._fresh("%v")
        self.do(f"{packed} = {call}")
        return [
            self.emit(f"extractvalue {returns} {packed}, {position}", result.dtype, result.lanes)
            for position, result in enumerate(results)
        ]

    def _begin(self, label: str) -> None:
        self._lines.append(f"{label}:")

    def _branch(self, condition: Value, yes: str, no: str, rare: bool = False) -> None:
        self.do(f"br {condition}, label %{yes}, label %{no}{RARE * rare}")
        self._begin(yes)

    @contextmanager
    def when(self, condition: Value, rare: bool = False) -> Iterator[None]:
        """Run the block if one boolean is true. Results leave it through variables."""
        then, after = self._fresh("then"), self._fresh("after")
        self._branch(condition, then, after, rare)
        yield
        self.do(f"br label %{after}")
        self._begin(after)

    def either(
        self, condition: Value, yes: Callable[[], None], no: Callable[[], None], rare: bool = False
    ) -> None:
        """An if and its else."""
        then, otherwise, after = self._fresh("then"), self._fresh("else"), self._fresh("after")
        self._branch(condition, then, otherwise, rare)
        for arm, following in ((yes, otherwise), (no, after)):
            arm()
            self.do(f"br label %{after}")
            self._begin(following)

    @contextmanager
    def loop(self, condition: Callable[[], Value], rolled: bool = False) -> Iterator[None]:
        """Run the block while `condition`, emitted at the top, is true. A `rolled` loop is never unrolled."""
        head, body, after = self._fresh("head"), self._fresh("body"), self._fresh("after")
        self.do(f"br label %{head}")
        self._begin(head)
        self._branch(condition(), body, after)
        yield
        if rolled:
            self.module.globals["rolled"] = '!0 = distinct !{!0, !{!"llvm.loop.unroll.disable"}}'
        self.do(f"br label %{head}" + ", !llvm.loop !0" * rolled)
        self._begin(after)

    @contextmanager
    def escape(self) -> Iterator[Callable[[Value], None]]:
        """Gives a function that leaves the block, from any depth of loops, if one boolean is true."""
        after = self._fresh("after")

        def leave_if(condition: Value) -> None:
            stay = self._fresh("stay")
            self.do(f"br {condition}, label %{after}, label %{stay}")
            self._begin(stay)

        yield leave_if
        self.do(f"br label %{after}")
        self._begin(after)

    @contextmanager
    def count(self, start: Value, stop: Operand, step: Operand = 1, rolled: bool = False) -> Iterator[Value]:
        """`for index in range(start, stop, step)`, with a positive step."""
        counter = Variable(start)
        with self.loop(lambda: counter.get() < stop, rolled):
            index = counter.get()
            yield index
            counter.set(index + step)


def _elements(numbers: Sequence[int | float], dtype: DType) -> str:
    name = llvm_type(dtype)
    return ", ".join(f"{name} {literal(number, dtype)}" for number in numbers)


_whole_elements = functools.lru_cache(maxsize=256)(_elements)
