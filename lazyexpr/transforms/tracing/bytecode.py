"""What a function's code mentions, and of which variables it asks.

A call's arguments are found from the instructions' places in the source, which mean the same in every
version of Python. Whatever is not understood is left as None, which callers take to be anything.
"""

import dis
import functools
import re
import types
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_PLUMBING = {"PUSH_NULL", "PRECALL", "KW_NAMES", "EXTENDED_ARG", "NOP"}
_GLOBAL_READS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_ATTRIBUTE_READS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"}
_CHANGERS = {"append", "extend", "insert", "pop", "update", "setdefault"}
_Position = tuple[int, int]


class Argument(NamedTuple):
    variable: str | None = None  # if it is a bare variable of the function, or a global
    text: str | None = None  # if it is a literal string


class Use(NamedTuple):
    """One mention of a global or of an attribute."""

    name: str
    line: int
    owner: str | None = None  # the variable whose attribute it is
    arguments: tuple[Argument, ...] | None = None  # if it is called
    member: str | None = None  # the attribute that is at once read from it
    ends_in_raise: bool = False  # whether the code goes on, without a branch, to raise an error


@dataclass
class Reading:
    """Of a function's code, with the functions, classes and comprehensions defined in it."""

    globals: list[Use] = field(default_factory=list)
    attributes: list[Use] = field(default_factory=list)  # those that it reads
    assigned: list[Use] = field(default_factory=list)  # the attributes that it sets or deletes
    names: set[str] = field(default_factory=set)  # of all the attributes that it may reach
    rebound: set[str] = field(default_factory=set)  # variables of any scope
    texts: set[str] = field(default_factory=set)
    numbers: list[object] = field(default_factory=list)
    imports: list[Use] = field(default_factory=list)  # of modules; a relative one starts with a dot
    matches_classes: int = 0  # the line at which it does so
    compares_identity: bool = False
    has_handlers: bool = False  # whether any code runs because of an error, as in `with` and `finally`
    catches: int = 0  # these are lines as well
    catches_everything: int = 0
    changes: int = 0  # where it first sets an attribute or an outer variable, or seems to change a container
    lines: dict[str, int] = field(default_factory=dict)  # the first at which it reads each free variable


@functools.lru_cache(maxsize=1024)
def read(code: types.CodeType) -> Reading:
    reading = Reading()
    for each in _with_nested(code):
        if each is not code:
            reading.rebound.update(each.co_varnames)  # they may hide the function's own variables
        _read_instructions([i for i in dis.get_instructions(each) if i.opname not in _PLUMBING], reading)
    reading.names.update(use.name for use in reading.attributes + reading.assigned)
    for text in reading.texts:
        reading.names.update(fields_in(text))
    return reading


def fields_in(text: str) -> list[str]:
    """The attributes that a string would read as a template, such as `"{0.scale}"`."""
    return [name for braces in re.findall(r"\{[^{}]*", text) for name in re.findall(r"\.(\w+)", braces)]


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_nested(constant)


def _read_instructions(instructions: list[dis.Instruction], reading: Reading) -> None:
    doomed = _before_a_raise(instructions)
    for place, instruction in enumerate(instructions[:-1]):  # the last one only returns, raises or jumps
        name, value = instruction.opname, instruction.argval
        before, after = instructions[place - 1], instructions[place + 1]
        line = (instruction.positions and instruction.positions.lineno) or 1
        owner = None if instruction.is_jump_target else _variable(before)
        if name in ("STORE_ATTR", "STORE_GLOBAL") or (name in _ATTRIBUTE_READS and value in _CHANGERS):
            reading.changes = reading.changes or line
        if name in _GLOBAL_READS:
            reading.globals.append(
                Use(value, line, None, _arguments(instructions, place), None, place in doomed)
            )
        elif name in _ATTRIBUTE_READS:
            member = after.argval if after.opname in _ATTRIBUTE_READS else None
            reading.attributes.append(
                Use(value, line, owner, _arguments(instructions, place), member, place in doomed)
            )
        elif name in ("STORE_ATTR", "DELETE_ATTR"):
            reading.assigned.append(Use(value, line, owner))
        elif name in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            reading.globals.append(Use(value, line))
            reading.rebound.add(value)
        elif name == "STORE_FAST_STORE_FAST":
            reading.rebound.update(value)
        elif name.startswith(("STORE_FAST", "STORE_DEREF", "STORE_NAME")):
            reading.rebound.add(value if isinstance(value, str) else value[0])
        elif name == "LOAD_CONST" and isinstance(value, str):
            reading.texts.add(value)
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT") and type(value) in (int, float, complex):
            reading.numbers.append(value)
        elif name == "MATCH_CLASS":
            reading.matches_classes = line
            reading.attributes += [Use(each, line) for each in before.argval]  # the keywords of the pattern
        elif name == "IS_OP":
            reading.compares_identity |= before.opname != "LOAD_CONST" or before.argval is not None
        elif name == "PUSH_EXC_INFO":
            reading.has_handlers = True
            if after.opname == "POP_TOP":
                reading.catches_everything = (after.positions and after.positions.lineno) or line
        elif name in ("CHECK_EXC_MATCH", "CHECK_EG_MATCH"):
            reading.catches = line
        elif name == "IMPORT_NAME":
            reading.imports.append(Use("." * instructions[place - 2].argval + value, line))
        elif name == "IMPORT_FROM":
            reading.attributes.append(Use(value, line))
        elif name == "LOAD_DEREF":
            reading.lines.setdefault(value, line)


def _before_a_raise(instructions: list[dis.Instruction]) -> set[int]:
    places: set[int] = set()
    for place, instruction in reversed(list(enumerate(instructions))):
        may_leave = any(
            mark in instruction.opname for mark in ("JUMP", "RETURN", "YIELD", "FOR_ITER", "SEND", "RERAISE")
        )
        if instruction.opname == "RAISE_VARARGS" or (place + 1 in places and not may_leave):
            places.add(place)
    return places


def _variable(instruction: dis.Instruction) -> str | None:
    """The variable that an instruction leaves on top of the stack."""
    if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF") or "LOAD_FAST" in instruction.opname:
        return str(instruction.argval[-1] if isinstance(instruction.argval, tuple) else instruction.argval)
    return None


def _span(instruction: dis.Instruction) -> tuple[_Position, _Position] | None:
    if instruction.positions is None:
        return None
    line, last_line, column, last_column = instruction.positions
    if line is None or last_line is None or column is None or last_column is None:
        return None
    return (line, column), (last_line, last_column)


def _arguments(instructions: list[dis.Instruction], place: int) -> tuple[Argument, ...] | None:
    """The arguments with which the value loaded at `place` is called. One that branches may count twice."""
    if not (callee := _span(instructions[place])):
        return None
    found: list[tuple[_Position, Argument]] = []
    for later in range(place + 1, len(instructions)):
        instruction = instructions[later]
        if not (span := _span(instruction)):
            return None
        if span[0] < callee[1]:  # it encloses the callee
            is_its_call = span[0] == callee[0] and instruction.opname == "CALL"
            return tuple(argument for _, argument in found) if is_its_call else None
        apart = [each for each in found if each[0] < span[0]]
        is_bare = len(apart) == len(found) and not isinstance(instruction.argval, tuple)
        is_text = instruction.opname == "LOAD_CONST" and isinstance(instruction.argval, str)
        bare = Argument(_variable(instruction), instruction.argval if is_text else None)
        found = [*apart, (span[0], bare if is_bare else Argument())]
        if isinstance(instruction.argval, tuple):  # it may load two variables, and has only the first's place
            found.append((span[1], Argument()))
    return None
