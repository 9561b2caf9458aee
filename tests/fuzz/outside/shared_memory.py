"""Writes behind the engine's back: a pending expression gives its old value, or has good cause to raise."""

import collections
import re

import numpy as np

import lazyexpr as lx
from lazyexpr.engine import guards
from lazyexpr.engine.seals import ChangedMemoryError
from lazyexpr.runtime.memory import base_of
from tests.fuzz.outside.sides import VARIABLE, Judge

# Within a template, ` ;; ` separates statements.
_OPENING = """
{new_a} = {data} ;; {new} = xp.asarray({new_a})
{new_a} = {data} ;; {new} = xp.asarray({new_a})
{new_a} = {data}.copy('F') ;; {new} = xp.asarray({new_a})
{new_a} = {data} ;; {new} = xp.from_dlpack({new_a})
{new_a} = {data} ;; {new} = xp.asarray(memoryview({new_a}))
{new_a} = {data} ;; {new} = xp.asarray(np.broadcast_to({new_a}, {new_a}.shape))
{new} = xp.asarray({data}, copy=True) ;; {new_a} = np.asarray({new})
{new} = xp.asarray({data}, copy=True)
"""
_SHARING = """
{new} = xp.asarray({a})
{new} = xp.asarray({a}[{key}])
{new} = xp.asarray({a}, copy=True)
{new} = xp.from_dlpack({a})
{new_a} = np.asarray({v})
{new_a} = np.asarray({v}[{key}])
{new_a} = np.asarray({v})[{key}]
{new_a} = np.from_dlpack({v})
{new_a} = np.asarray({v}.data)
{new_a} = {a}[{key}]
{new_a} = {a}.T
{new} = {v}[{key}]
{new} = {v}.T
{new} = {v}.reshape(-1)
del {any}
del {any}
del {a}
"""
_EXPRESSIONS = """
{new} = {v} * 2
{new} = {v} {operator} {operand}
{new} = {v} {operator} {w}
{new} = {v} + {b}
{new} = {v} * 2 - {w}
{new} = {v}[1:] - {v}[:-1]
{new} = {v}[{key}] + 1
{new} = {v}[{element}]
{new} = xp.asarray({a}) + 1
{new} = xp.where({v}.real > 0, {v}, {w})
{new} = {v}.astype('complex128')
{new} = {v}.copy()
{new} = {v}.real.max({axis}, keepdims=True)
{new} = {v}[{rows}]
{new} = {v}[{mask}]
{new} = {v}[{mask}] + 1
{new} = xp.concatenate([{v}, {v}])[::2]
{new} = xp.roll({v}, 1, {axis})
{new} = {summable}.sum({axis})
{new} = {summable}.sum()
{new} = xp.cumsum({summable}, {axis})
"""
_BEHIND_ITS_BACK = """
{a}[{element}] += 1
{a}[{element}] = {number}
{a}[{element}], {a}[{element2}] = {a}[{element2}], {a}[{element}]
{a}[...] = {a}[::-1].copy()
{a}[...] = {refill}
{a}[{key}] = {number}
{a} *= -1
np.asarray({v})[{element}] += 1
np.from_dlpack({v})[{key}] = {number}
{a}[{element}] += 1 ;; {new} = xp.asarray({a}) * 2 ;; {a}[{element}] -= 1
{new} = {v} * 2 ;; {b}.flat[-1] += 1 ;; {new2} = {v} * 2 ;; {b}.flat[-1] -= 1
{new} = {v} * 2 ;; {new2} = {new} + 1 ;; {b}.flat[0] += 1 ;; {new} = {v} * 2 ;; {b}.flat[0] -= 1
{new} = {v} * 0 ;; {new} = {new} + {v} ;; {b}[...] = 1 ;; {new} = {new} + {v} ;; {b}[...] = 2
"""
_THROUGH_TENSORS = """
{v}[{element}] = {number}
{v}[{element}] += 1
{v}[{key}] = {number}
{v}[{key}] += 1
{v}[...] = {w}
{v}[...] = {v} {operator} {operand}
{new} = {v} + 1 ;; {v}[...] = {new}
{v} {operator}= {operand}
{v}[1:] = {v}[:-1]
{new} = {v}[1:] + 1 ;; {v}[0] = {number}
{new} = {v}[:-1] * 2 ;; {v}[-1] += 1
{v}[{mask}] = {number}
{v}[{mask}] += 1
{v}[{rows}] = {number}
xp.add({v}, {w}, out={v})
xp.asarray({a})[{key}] = {number}
xp.asarray({a}, copy=False)[{key}] += 1
"""
_LOOKS = """
look({v})
look({v}[{element}])
look({v} + {w})
evaluate({v}, {v2})
"""
_IS_THROUGH_TENSORS = re.compile(r"v\d|xp\.|del ")
_DEFINITION = re.compile(r"(v\d+) = ")
_EVALUATION = re.compile(r"(look|evaluate)\([v\d, ]+\)")


class _Result:
    """What is known of some memory of the oracle's. On our side it may be pending."""

    def __init__(self, memory=None):
        self.memory = memory  # held, so that no other takes its id
        self.reads = set()  # the other results that it is made from, directly or not
        self.may_raise = False

    def define(self, operands):
        self.reads = {*operands}.union(*(operand.reads for operand in operands))
        self.may_raise = any(operand.may_raise for operand in operands)


class SharedMemory(Judge):
    TEMPLATES = (
        (_OPENING, 1),
        (_SHARING, 4),
        (_EXPRESSIONS, 7),
        (_BEHIND_ITS_BACK, 3),
        (_THROUGH_TENSORS, 3),
        (_LOOKS, 1),
    )
    REAL_SIZES = (guards._MOST_COPIED_BYTES // 8, guards._MOST_COPIED_BYTES // 4)
    LOW_SIZES = (32, 64)

    def __init__(self):
        super().__init__(lx, evaluate=lx.evaluate)
        self._results = collections.defaultdict(_Result)
        self._unmade = set()  # variables whose statements raised

    def _result(self, name):
        memory = base_of(x := self.theirs.names[name])
        if isinstance(x, np.ndarray) and not isinstance(memory, np.ndarray):  # DLPack hides the owner
            known = (result.memory for result in self._results.values())
            memory = next((each for each in known if np.may_share_memory(each, x)), x)
        result = self._results[id(memory) if isinstance(memory, np.ndarray) else name]
        result.memory = memory
        return result

    def step(self, statement, code):
        names = set(VARIABLE.findall(statement))
        if names & self._unmade:
            self._unmade |= names - self.theirs.names.keys()
            return
        mentioned = {name: self._result(name) for name in names if name in self.theirs.names}
        error = self.ours.run(code)
        if isinstance(error, ChangedMemoryError):
            has_cause = any(result.may_raise for name, result in mentioned.items() if name[0] == "v")
            assert has_cause, f"alarm: `{statement}` raised, though nothing that it reads was changed"
            self._unmade |= names - self.theirs.names.keys()
            return  # the oracle skips it, so a destination must be untouched
        watched = [] if _IS_THROUGH_TENSORS.match(statement) else mentioned.values()
        before = [(result, result.memory.tobytes()) for result in watched]
        self.compare(statement, self.theirs.run(statement), error)
        self._note_changes([result for result, data in before if result.memory.tobytes() != data])
        if error is None:
            self._note_dependence(statement, mentioned)

    def _note_changes(self, changed):
        for result in self._results.values():
            result.may_raise |= not result.reads.isdisjoint(changed)

    def _note_dependence(self, statement, mentioned):
        if _EVALUATION.fullmatch(statement):
            for result in mentioned.values():
                result.define([])
        elif definition := _DEFINITION.match(statement):
            result = self._result(definition[1])
            if result not in mentioned.values():  # or it is a view
                result.define([mentioned[name] for name in VARIABLE.findall(statement)[1:]])

    def comparable_variables(self):
        return [name for name in super().comparable_variables() if not self._result(name).may_raise]
