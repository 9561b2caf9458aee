"""Random functions of several statements that write to their arguments: `fuse(f)` beside `f`, on ndarrays.

The arguments are views of two buffers, so they coincide and overlap, and an object that lasts from call to
call. Integers wrap and floats are only added, multiplied and compared, so both give the same bits.
"""

import random
import textwrap
import types
import warnings

import numpy as np

import lazyexpr as lx

_SIDE = 6
_CUTS = [
    "...",
    "::-1",
    "1:-1, 1:-1",
    ":-2, 2:",
    "2:, :-2",
    "::2",
    "1::2",
    "0",
    "-1",
    ":, 1",
    ":, 2:",
    ":, :-2",
]
_CUTS += ["..., ::-1", ":3", "3:", "1, 2", "2, ::-1"]
_VIEWS = [
    lambda buffer, start: buffer[start : start + _SIDE**2].reshape(_SIDE, _SIDE),
    lambda buffer, start: buffer[start : start + _SIDE**2].reshape(_SIDE, _SIDE).T,
    lambda buffer, start: buffer[start : start + 2 * _SIDE**2 : 2].reshape(_SIDE, _SIDE),
    lambda buffer, start: buffer[start : start + _SIDE**2][::-1].reshape(_SIDE, _SIDE),
]
_VALUES = [
    *("{a} + {b}", "{a} * {b}", "{a} - k", "{a} * 3", "np.maximum({a}, {b})", "{a}", "{a} + {b} * {c}"),
    *("np.where({a} > {b}, {a}, {c})", "{a} + {whole}.max()", "{a} - {whole}[2, 3]", "k", "0"),
]
_NEW = [
    *("{v}", "np.array({whole})", "np.asarray({whole})", "{whole}.copy()", "{whole}.T", "{whole}[::-1]"),
    *(
        "np.zeros((6, 6), dtype)",
        "np.full((6, 6), k, dtype)",
        "np.ones_like({whole})",
        "np.eye(6, dtype=dtype)",
    ),
    *("np.arange(36).reshape(6, 6).astype(dtype)", "{whole} + {whole}.min(axis=0)", "np.roll({whole}, 1, 1)"),
    *("{whole}[order]", "np.maximum.accumulate({whole})", "np.concatenate([{whole}[3:], {whole}[:3]])"),
    *(
        "np.array([{whole}[1], {whole}[0]] * 3)",
        "{whole}.ravel().reshape(6, 6)",
        "{whole}.astype('>f8').astype(dtype)",
    ),
]
_WRITES = [
    *("{whole}[{cut}] = {part}", "{whole}[{cut}] += {part}", "{whole}[{cut}] *= {part}") * 3,
    *("{whole}[...] = {v}", "{target} += {v}", "{target} -= {v}") * 2,
    *("{whole}[{whole} > {whole}] = k", "np.add({whole}, {v}, out={whole})", "{whole}[order] = {v}"),
    *("{whole}.fill(2)", "np.copyto({whole}, {v}, where={whole} > 0)", "np.add.at({whole}, order, {v})"),
]
_ASSIGNMENTS = [
    "own.a = {whole}",
    "own.b = {v}",
    "own.a, own.b = own.b, own.a",
    "own.n += 1",
    "k = own.n % 3",
]


class _Writer:
    def __init__(self, dice):
        self.dice, self.names = dice, ["x", "y", "z", "table", "own.a", "own.b"]

    def _part(self, cut):
        """Of any array, in the shape that this cut gives."""
        shape = np.empty((_SIDE, _SIDE))[eval(f"np.s_[{cut}]")].shape
        alike = [each for each in _CUTS if np.empty((_SIDE, _SIDE))[eval(f"np.s_[{each}]")].shape == shape]
        name = self.dice.choice(self.names)
        return name if cut == "..." and self.dice.random() < 0.8 else f"{name}[{self.dice.choice(alike)}]"

    def _filled(self, template, cut="..."):
        makers = {
            **dict.fromkeys("abc", lambda: self._part(cut)),
            "whole": lambda: self.dice.choice(self.names),
            "target": lambda: self.dice.choice([name for name in self.names if name != "table"]),
            "cut": lambda: cut,
            "part": lambda: self._filled(self.dice.choice(_VALUES), cut),
            "v": lambda: f"({self._filled(self.dice.choice(_VALUES[:-2]))})",
        }
        text, *fields = template.split("{")
        return text + "".join(makers[name]() + rest for name, rest in (each.split("}") for each in fields))

    def _write(self):
        template = self.dice.choice(_WRITES)
        return self._filled(template, self.dice.choice(_CUTS) if "{cut}" in template else "...")

    def statement(self, may_loop=True):
        chance = self.dice.random()
        if chance < 0.1 and may_loop:
            body = "\n".join(self.statement(may_loop=False) for _ in range(self.dice.randint(1, 3)))
            return f"for _ in range({self.dice.choice([2, 3, 30])}):\n{textwrap.indent(body, '    ')}"
        if chance < 0.6:
            return self._write()
        if chance < 0.65:
            return f"if {self.dice.choice(['k > 0', 'k - 2', 'k * k < 5'])}:\n    {self._write()}"
        if chance < 0.7:
            return self._filled(self.dice.choice(_ASSIGNMENTS))
        value = self._filled(self.dice.choice(_NEW))
        name = self.dice.choice([f"t{len(self.names)}"] * 3 + self.names[6:])
        self.names += [name] * (name not in self.names)
        return f"{name} = {value}"

    def function(self):
        lines = [self.statement() for _ in range(self.dice.randint(2, 9))]
        returned = self.dice.sample(self.names, self.dice.randint(0, 2))
        returned += [self._filled("{v}")] * self.dice.randint(0, 1)
        body = "\n".join([*lines, f"return [{', '.join(returned)}]"])
        return f"def f(x, y, z, order, k, own):\n{textwrap.indent(body, '    ')}\n"


class _Side:
    """The function, with memory of its own."""

    def __init__(self, source, dtype, wrap):
        self.buffers = np.zeros((2, 5 * _SIDE**2), dtype)
        self.table = self.buffers[1, -(_SIDE**2) :].reshape(_SIDE, _SIDE)
        exec(source, variables := {"np": np, "table": self.table, "dtype": dtype})
        self.function = wrap(variables["f"])
        self.own = types.SimpleNamespace(a=np.eye(_SIDE, dtype=dtype), b=np.ones((_SIDE, _SIDE), dtype), n=0)

    def outcome(self, contents, places, order, k):
        """What it returns or raises, what it leaves in memory, and which of those arrays share any."""
        self.buffers[...] = contents
        arrays = [_VIEWS[view](self.buffers[buffer], start) for view, buffer, start in places]
        try:
            with np.errstate(all="ignore"):
                results = self.function(*arrays, order, k, self.own)
        except IndexError:
            results = [np.array("IndexError")]
        results += [self.own.a, self.own.b]
        others = [*arrays, self.table, *results]
        ties = [(x is other, np.shares_memory(x, other)) for x in results for other in others]
        values = [(type(x), x.dtype, np.nan_to_num(x).tolist()) for x in (*results, self.buffers)]
        return values, ties, self.own.n


def compare(seed):
    """Returns how many calls were compared. Raises with the function's text if one differs."""
    dice = random.Random(seed)
    source, dtype = _Writer(dice).function(), np.dtype(dice.choice(["int64", "int64", "int16", "float64"]))
    if dtype.kind == "i":  # large integers would not come back from floats
        source = source.replace(">f8", f">i{dtype.itemsize}")
    is_strict = not (
        "order" in source.partition("\n")[2] and "own." in source
    )  # an error may cut assignments short
    theirs, ours = _Side(source, dtype, lambda f: f), _Side(source, dtype, lx.fuse(strict=is_strict))
    numbers, calls = np.random.default_rng(dice.getrandbits(32)), 0
    for spread in (False, True):
        starts = [0, 0, 1, _SIDE, 2 * _SIDE**2 + 5, 3 * _SIDE**2]
        places = [
            (dice.choice([0, 0, 0, 1, 2, 3]), dice.randint(0, 1), dice.choice(starts)) for _ in range(3)
        ]
        places = [(0, 0, _SIDE**2 * place) for place in range(3)] if spread else places
        for turn in range(3):
            order = numbers.permutation(_SIDE)
            order[4] += 9 * (turn == 1 and dice.random() < 0.5)
            call = numbers.integers(-3, 4, theirs.buffers.shape), places, order, dice.choice([2, 2, -1, 3])
            with warnings.catch_warnings(action="ignore"):
                wanted = theirs.outcome(*call)
                assert repr(ours.outcome(*call)) == repr(wanted), (
                    f"seed {seed!r}, {dtype}, {call[1:]}:\n{source}"
                )
            calls += 1
    return calls
