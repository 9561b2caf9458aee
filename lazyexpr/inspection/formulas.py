"""Operations as text, in Python's notation."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lazyexpr.compiler.operators import Operator
from lazyexpr.dtypes import DType
from lazyexpr.expression import operations as ops

_MOST_LOOP_LINES = 16
_MOST_PARTS_IN_A_LINE = 24

# Python's operators, from those that bind least.
_LEVELS = [
    {
        "equal": "==",
        "not_equal": "!=",
        "less": "<",
        "less_equal": "<=",
        "greater": ">",
        "greater_equal": ">=",
    },
    {"bitwise_or": "|"},
    {"bitwise_xor": "^"},
    {"bitwise_and": "&"},
    {"bitwise_left_shift": "<<", "bitwise_right_shift": ">>"},
    {"add": "+", "subtract": "-"},
    {"multiply": "*", "divide": "/", "floor_divide": "//", "remainder": "%", "matmul": "@"},
    {"negative": "-", "bitwise_invert": "~"},
    {"pow": "**", "square": "** 2"},
]
_SIGNS = {name: (sign, level) for level, signs in enumerate(_LEVELS) for name, sign in signs.items()}
UNARY, _POWER, ATOM = range(len(_LEVELS) - 2, len(_LEVELS) + 1)


class Formula(NamedTuple):
    parts: list[str | int]  # text, and the positions of operands that lie outside the box
    level: int = ATOM

    def tighter_than(self, level: int) -> list[str | int]:
        return self.parts if self.level > level else ["(", *self.parts, ")"]

    def followed_by(self, suffix: str) -> "Formula":
        return Formula([*self.tighter_than(_POWER), suffix])


def called(name: str, arguments: Sequence[Formula]) -> Formula:
    return Formula([f"{name}(", *_listed(arguments), ")"])


def applied(op: ops.Operation, operands: Sequence[Formula], dtype: DType) -> Formula:
    if isinstance(op, ops.Compact) and len(operands) == 2:
        return Formula([*operands[0].tighter_than(_POWER), "[", *operands[1].parts, "]"])
    name, settings = _signature(op)
    if name == "cast":
        return operands[0].followed_by(f".astype({dtype.name})")
    if name not in _SIGNS or not isinstance(op, Operator | ops.Extern):
        return called(name, [*operands, *(Formula([setting]) for setting in settings)])
    sign, level = _SIGNS[name]
    if level == UNARY:
        return Formula([sign, *operands[0].tighter_than(level)], level)
    left = operands[0].tighter_than(level if level in (0, _POWER) else level - 1)
    right = [" ", *operands[1].tighter_than(level)] if operands[1:] else []
    return Formula([*left, f" {sign}", *right], level)


def _listed(formulas: Sequence[Formula]) -> list[str | int]:
    return [part for formula in formulas for part in (", ", *formula.parts)][1:]


def loop(op: ops.Loop, operands: Sequence[Formula], names: Sequence[str]) -> Formula:
    """Several lines, in which the state has these names, and a value that is used twice is t1, t2."""
    routine, count = op.routine, len(op.routine.results)
    state = [Formula([name]) for name in names]
    values = [*state, *operands[count:]]
    uses = Counter(
        [routine.condition, *routine.results, *(x for step in routine.steps for x in step.operands)]
    )
    turn: list[list[str | int]] = []
    temporaries = 0
    for name, step in enumerate(routine.steps, len(values)):
        formula = applied(step.operator, [values[x] for x in step.operands], step.dtype)
        if uses[name] > 1 or len(formula.parts) > _MOST_PARTS_IN_A_LINE:
            temporaries += 1
            turn.append([f"t{temporaries} = ", *formula.parts])
            formula = Formula([f"t{temporaries}"])
        values.append(formula)
        if name == routine.condition:
            turn.append(["stop unless ", *formula.parts])
    if routine.condition is not None and routine.condition < len(operands):
        turn.insert(0, ["stop unless ", *values[routine.condition].parts])
    turn.append([*_listed(state), " = ", *_listed([values[x] for x in routine.results])])
    if len(turn) > _MOST_LOOP_LINES:
        left_out = [x for line in turn[_MOST_LOOP_LINES - 1 : -1] for x in line if isinstance(x, int)]
        reads = _listed([Formula([x]) for x in dict.fromkeys(left_out)])
        turn[_MOST_LOOP_LINES - 1 : -1] = [["… which reads " if reads else "…", *reads]]
    direction = " backwards" if isinstance(op, ops.Recurrence) and op.reverse else ""
    lines: list[list[str | int]] = [
        [ops.name(op) + direction],
        ["from ", *_listed(state), " = ", *_listed(operands[:count])],
        *(["    ", *line] for line in turn),
    ]
    return Formula([part for line in lines for part in ("\n", *line)][1:])


def _signature(op: ops.Operation) -> tuple[str, list[str]]:
    match op:
        case ops.Reduce(monoid, axes):
            return monoid.name, [f"axis={axes[0] if len(axes) == 1 else axes}"]
        case ops.Scan(monoid, axis, exclusive, reverse):
            return f"running {monoid.name}", [
                f"axis={axis}",
                *["exclusive"] * exclusive,
                *["reverse"] * reverse,
            ]
        case ops.Concat(axis):
            return "concat", [f"axis={axis}"]
        case ops.Scatter(adds=True):
            return "scatter-add", []
    return ops.name(op), []
