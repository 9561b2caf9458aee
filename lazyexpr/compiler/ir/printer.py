"""The kernel IR as text, for people."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from lazyexpr.compiler.ir import kernel as ir


def format_kernel(kernel: ir.Kernel) -> str:
    return "\n".join(_block(kernel, kernel.body, ""))


def _block(kernel: ir.Kernel, body: Sequence[ir.Statement], indent: str) -> Iterator[str]:
    for statement in body:
        yield indent + _statement(kernel, statement)
        if isinstance(statement, ir.Loop):
            yield from _block(kernel, statement.body, indent + "  ")
        elif isinstance(statement, ir.Recurrence | ir.While):
            yield from _turn(kernel, statement, indent + "  ")


def _turn(kernel: ir.Kernel, loop: ir.Recurrence | ir.While, indent: str) -> Iterator[str]:
    if isinstance(loop, ir.While):
        yield from _block(kernel, loop.test, indent)
        yield f"{indent}stop unless %{loop.condition}"
    yield from _block(kernel, loop.steps, indent)
    yield f"{indent}next {_names(loop.results)}"


def _statement(kernel: ir.Kernel, statement: ir.Statement) -> str:
    match statement:
        case ir.Loop(axis, mode):
            extent, tile = kernel.axes[axis].extent, kernel.axes[axis].tile
            tiles = f" in tiles of {_number(tile)}" if tile else ""
            lanes = "" if mode is ir.Mode.SERIAL else f", {mode.value} of {kernel.lanes}"
            count = kernel.axes[axis].threads.count
            threads = f", over {count} threads" * (count > 1)
            steps = kernel.axes[axis].steps
            once = f", in {steps.value} step" * (steps is not ir.Steps.ANY)
            return f"for i{axis} < {_number(extent)}{tiles}{lanes}{threads}{once}:"
        case ir.Constant(name, dtype, value):
            return f"%{name}: {dtype} = {np.frombuffer(value, dtype)[0]}"
        case ir.Scalar(name, dtype, argument):
            return f"%{name}: {dtype} = arg{argument}"
        case ir.Position(name, value):
            return f"%{name}: int64 = {_linear(value)}"
        case ir.TileNumber(name, axis):
            return f"%{name}: int64 = tile of i{axis}"
        case ir.Apply(name, dtype, operator, operands):
            return f"%{name}: {dtype} = {operator.name}({_names(operands)})"
        case ir.Search(name, access, key, length, after_equals):
            side = "right" if after_equals else "left"
            return f"%{name}: int64 = search {side} for %{key} in %{length} from {_access(access)}"
        case ir.Pack(value, access, condition=condition):
            return f"{_access(access)} = %{value} if %{condition}"
        case ir.Accumulate(value, access, monoid=monoid, pitch=pitch):
            return f"{_access(access)} + worker*%{pitch} takes {monoid.name}(%{value})"
        case ir.Load(name, access, streaming=streaming):
            return f"%{name}: {access.dtype} = {_access(access)}" + " (streaming)" * streaming
        case ir.Store(value, access, streaming):
            return f"{_access(access)} = %{value}" + " (streaming)" * streaming
        case ir.Check(condition, failure):
            return f"fail {failure} if %{condition}"
        case ir.Fold(names, monoid, operands, shortcut):
            manner = f"{shortcut.value} " if shortcut else ""
            return f"{_names(names)} = {manner}fold {monoid.name}({_names(operands)})"
        case ir.Carry(names, monoid, totals, axis, floor):
            return f"{_names(names)} = carry {monoid.name}({_names(totals + floor)}) along i{axis}"
        case ir.Scan(names, monoid, operands, exclusive, ordered, carry, only_last):
            manner = "exclusive " * exclusive + "ordered " * ordered + "end of " * only_last
            start = f" from {_names(carry)}" if carry else ""
            return f"{_names(names)} = {manner}scan {monoid.name}({_names(operands)}){start}"
        case ir.RowScan(names, monoid, operands, exclusive, axis):
            manner = "exclusive " * exclusive
            return f"{_names(names)} = {manner}scan {monoid.name}({_names(operands)}) of rows along i{axis}"
        case ir.Recurrence(names, _, initial, previous) | ir.While(names, _, initial, previous):
            kind = type(statement).__name__.lower()
            return f"{_names(names)} = {kind} of {_names(previous)} from {_names(initial)}:"
        case ir.Keep(value, place):
            return f"scratch[{_linear(place)}] = %{value}"
        case ir.Recall(name, dtype, place):
            return f"%{name}: {dtype} = scratch[{_linear(place)}]"
        case ir.Stage(access, place):
            return f"scratch[{_linear(place)}] = {_access(access)} for the whole tile"


def _names(names: Iterable[int]) -> str:
    return ", ".join(f"%{name}" for name in names)


def _number(number: int | ir.Size) -> str:
    return f"n{number.argument}" if isinstance(number, ir.Size) else str(number)


def _linear(linear: ir.Linear) -> str:
    terms = [f"{_number(step)}*i{axis}" for axis, step in linear.steps]
    return " + ".join(terms if terms and linear.constant == 0 else [*terms, _number(linear.constant)])


def _access(access: ir.Access) -> str:
    computed = "" if access.computed is None else f" + %{access.computed}"
    manner = " (interleaved)" * bool(access.interleaved)
    return f"arg{access.argument}[{_linear(access.offset)}{computed}]{manner}"
