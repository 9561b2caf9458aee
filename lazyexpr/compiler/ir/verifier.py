"""Checks a kernel before it is compiled, so that a fault in the planner raises instead of crashing."""

from collections.abc import Iterable, Sequence

from lazyexpr.compiler.ir import kernel as ir
from lazyexpr.dtypes import BOOL, I64, DType, native


class InvalidKernelError(Exception):
    pass


def verify(kernel: ir.Kernel) -> None:
    _Scope(kernel, {}, (), in_lanes=False).check(kernel.body)


class _Scope:
    def __init__(self, kernel: ir.Kernel, types: dict[int, DType], axes: tuple[int, ...], in_lanes: bool):
        self.kernel = kernel
        self.types = dict(types)
        self.axes = axes
        self.in_lanes = in_lanes

    def check(self, body: Sequence[ir.Statement]) -> None:
        for statement in body:
            try:
                self._statement(statement)
            except KeyError as name:
                raise InvalidKernelError(f"%{name} is not defined at {statement}") from None

    def _statement(self, statement: ir.Statement) -> None:
        match statement:
            case ir.Constant(name, dtype) | ir.Scalar(name, dtype):
                self.types[name] = dtype
            case ir.Position(name, value):
                self._linear(value)
                self.types[name] = I64
            case ir.TileNumber(name, axis):
                _require(axis in self.kernel.grid, f"axis {axis} has no tiles")
                self.types[name] = I64
            case ir.Apply(name, dtype, operator, operands):
                arity = len([self.types[operand] for operand in operands])
                _require(arity == operator.arity, f"{operator.name} has {arity} operands")
                self.types[name] = dtype
            case ir.Search(name, access, key, length):
                self._access(access)
                self._typed([key, length], [native(access.dtype), I64])
                self.types[name] = I64
            case ir.Pack(value, access, condition=condition):
                self._access(access)
                self._typed([value, condition], [access.dtype, BOOL])
            case ir.Accumulate(value, access, monoid=monoid, pitch=pitch):
                self._access(access)
                self._typed([value, pitch], [*monoid.dtypes, I64])
            case ir.Load(name, access):
                self._access(access)
                self.types[name] = native(access.dtype)
            case ir.Store(value, access):
                self._access(access)
                self._typed([value], [native(access.dtype)])
            case ir.Check(condition):
                self._typed([condition], [BOOL])
                _require(self.kernel.control is not None, "a check needs control memory")
            case ir.Fold(_, monoid, operands, shortcut, addend):
                dtypes = monoid.dtypes[:1] if shortcut else monoid.dtypes
                self._typed(operands, dtypes if addend is None else [addend])
                _require(bool(self.axes), "a fold is outside every loop")
            case ir.Carry(names, monoid, totals, axis, floor):
                self._typed(totals, monoid.dtypes)
                self._typed(floor, monoid.dtypes if monoid.hazard is ir.Hazard.RANGE else ())
                _require(axis in self.kernel.grid, "a carry runs along an axis without tiles")
                self.types.update(zip(names, monoid.dtypes, strict=True))
            case ir.Scan(names, monoid, operands, carry=carry):
                self._typed(operands, monoid.dtypes)
                self._typed(carry, monoid.dtypes if carry else ())
                _require(bool(self.axes), "a scan is outside every loop")
                _require(bool(carry) == (self.axes[-1] in self.kernel.grid), "a split scan needs a carry")
                self.types.update(zip(names, monoid.dtypes, strict=True))
            case ir.RowScan(names, monoid, operands, _, axis):
                self._typed(operands, monoid.dtypes)
                _require(self.axes[-2:-1] == (axis,), "a scan of rows is not just outside the rows")
                _require(axis not in self.kernel.grid, "a scan of rows is split")
                self.types.update(zip(names, monoid.dtypes, strict=True))
            case ir.Recurrence() | ir.While():
                self._turn(statement)
            case ir.Keep(value, place):
                self._linear(place)
                self._typed([value], [self.types[value]])
            case ir.Recall(name, dtype, place):
                self._linear(place)
                self.types[name] = dtype
            case ir.Stage(access, place):
                self._access(access, [axis for axis, _ in place.steps])
            case ir.Loop():
                self._loop(statement)

    def _turn(self, loop: ir.Recurrence | ir.While) -> None:
        self._typed(loop.initial, loop.dtypes)
        state = dict(zip(loop.previous, loop.dtypes, strict=True))
        inner = _Scope(self.kernel, self.types | state, self.axes, self.in_lanes)
        if isinstance(loop, ir.While):
            inner.check(loop.test)
            inner._typed([loop.condition], [BOOL])
        else:
            _require(bool(self.axes), "a recurrence is outside every loop")
        inner.check(loop.steps)
        inner._typed(loop.results, loop.dtypes)
        self.types.update(zip(loop.names, loop.dtypes, strict=True))

    def _loop(self, loop: ir.Loop) -> None:
        has_lanes = loop.mode is not ir.Mode.SERIAL
        for statement in loop.body:
            if isinstance(statement, ir.Recurrence):
                self._typed(statement.initial, statement.dtypes)
                is_shared = loop.axis in self.kernel.grid or self.kernel.axes[loop.axis].threads.count > 1
                _require(not (has_lanes or is_shared), "a recurrence is not run in order")
        _require(loop.axis not in self.axes, f"axis {loop.axis} is nested in itself")
        _require(not (has_lanes and self.in_lanes), "lanes are nested in lanes")
        bits = self.kernel.axes[loop.axis].threads.bits
        _require(bits < (self.kernel.block.threads if self.kernel.block else 1), "too few threads")
        is_free = not any(bits & self.kernel.axes[outer].threads.bits for outer in self.axes)
        _require(is_free, "two nested loops are dealt out among the same threads")
        _Scope(self.kernel, self.types, (*self.axes, loop.axis), self.in_lanes or has_lanes).check(loop.body)
        for statement in loop.body:
            if isinstance(statement, ir.Fold):
                self.types.update(zip(statement.names, statement.monoid.dtypes, strict=True))

    def _typed(self, names: Iterable[int], dtypes: Iterable[DType]) -> None:
        found, wanted = [self.types[name] for name in names], list(dtypes)
        _require(found == wanted, f"expected {wanted}, found {found}")

    def _linear(self, linear: ir.Linear, own_axes: Sequence[int] = ()) -> None:
        for axis, _ in linear.steps:
            _require(axis in self.axes or axis in own_axes, f"axis {axis} is used outside its loop")

    def _access(self, access: ir.Access, own_axes: Sequence[int] = ()) -> None:
        self._linear(access.offset, own_axes)
        _require(access.argument < len(self.kernel.arguments), f"there is no argument {access.argument}")
        if access.computed is not None:
            self._typed([access.computed], [I64])


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise InvalidKernelError(fault)
