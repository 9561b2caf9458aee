"""Programs through `lazyexpr.numpy`, which must give NumPy's values, errors, types and aliasing."""

import numpy as np

import lazyexpr.numpy
from lazyexpr.numpy import _sizes
from lazyexpr.numpy._array import Array
from tests.fuzz.outside.sides import Judge

# Within a template, ` ;; ` separates statements.
_OPENING = """
{new} = xp.array({data})
{new} = xp.array({data})
{new} = xp.array({data})
{new} = xp.array({data}) + 1
{new} = xp.array({data}, order='F')
{new} = xp.ones({shape}, {dtype})
{new_a} = {data} ;; {new} = xp.asarray({new_a})
{new_a} = {data} ;; {new} = xp.array({data2})
{new_a} = np.frombuffer(bytearray({data}.astype(float))) ;; {new} = xp.frombuffer({new_a}.base)
"""
_VIEWS = """
{new} = {v}[{key}]
{new} = {v}[{key}]
{new} = {v}[{row}]
{new} = {v}[{element}, ...]
{new} = {v}[None]
{new} = {v}.T
{new} = {v}.real
{new} = {v}.reshape(-1)
{new} = {v}.ravel()
{new} = {v}.view()
{new} = {v}.conj()
{new} = {v}.imag
{new} = {v}.swapaxes(0, -1)
{new} = {v}.ravel('K')
{new} = {v}.reshape(2, -1, order='F')
{new} = {v}.squeeze()
{new} = {v}.astype({dtype}, copy=False)
{new} = xp.asarray({v})
{new} = xp.ascontiguousarray({v})
{new} = xp.flip({v}, {axis})
{new} = xp.moveaxis({v}, 0, -1)
{new} = xp.expand_dims({v}, 0)
{new} = xp.atleast_2d({v})
{new} = xp.broadcast_to({v}, (2, *{v}.shape))
{new} = xp.diagonal({v})
{new} = xp.array_split({v}, 2, {axis})[1]
{new} = xp.lib.stride_tricks.sliding_window_view({v}, 2, {axis})
{new} = next(iter({v}))
{new} = xp.reshape({a}, -1)
{new} = xp.transpose({a})
{new} = xp.broadcast_arrays({v}, {peer})[1]
del {any}
del {any}
del {any}
"""
_EXPORTS = """
{new_a} = np.asarray({v})
{new_a} = np.asarray({v}[{key}])
{new_a} = np.asarray({v})[{key}]
{new_a} = np.array({v})
{new_a} = np.from_dlpack({v})
{new_a} = np.asarray({v}.data)
{new_a} = {a}[{key}]
del {a}
"""
_EXPRESSIONS = """
{new} = {v} * 2
{new} = {v} {operator} {operand}
{new} = {operand} {operator} {v}
{new} = {v} * 2 - {operand}
{new} = {v} / 2
{new} = -{v}
{new} = {v}[1:] - {v}[:-1]
{new} = {v}[{key}] + 1
{new} = {v} - {v}[{row}]
{new} = {v} + {v}[{element}]
{new} = {v}.real > 0
{new} = {v}.real % 3
{new} = xp.add({v}, {operand})
{new} = xp.add({a}, {operand})
{new} = xp.maximum({v}.real, {number})
{new} = xp.where({v}.real > 0, {v}, {operand})
{new} = xp.clip({v}.real, -1, 2)
{new} = xp.rint(xp.sin({v}.real.astype(float)) * 4)
{new} = xp.rint(xp.sin({a}.real.astype(float)) * 4)
{new} = {v}.astype({dtype})
{new} = {v}.copy()
{new} = {v}.flatten()
{new} = xp.zeros_like({v})
{new} = xp.round({v})
{new} = xp.tile({v}, 2)
{new} = xp.repeat({v}, 2, {axis})
{new} = xp.isclose({v}, {operand})
{new} = xp.where({v}.real > 0, {v}.real.astype('int8'), 300)
{new} = divmod({v}.real, 2)[0]
{new} = ({v} != 0) & ({peer} != 1)
{new} = {v} @ xp.ones({v}.shape[-1], 'int8') * 0
{new} = xp.roll({v}, 1, {axis})
{new} = xp.diff({v}, axis={axis})
{new} = xp.concatenate([{v}, {peer}], {axis})
{new} = xp.stack([{v}, {peer}])
{new} = xp.pad({v}, 1)
{new} = xp.outer({v}.ravel()[:200], {v}.ravel()[:190])
{new} = xp.outer({v}.flat[:7], {v}.flat[:9])
{new} = xp.add({v}.flat[:7][:, None], {v}.flat[:9])
{new} = xp.meshgrid({v}.flat[:7], {v}.flat[:9])[0]
{new} = xp.select([{v}.real > 0], [{v}], {peer})
{new} = xp.nan_to_num({v} * 2)
{new} = xp.gradient({v}.real * 1.0, axis={axis})
{new} = xp.polyval([1, -2], {v}.real)
{new} = xp.convolve({summable}.ravel(), [1, -1], 'same')
{new} = xp.einsum('...i->i...', {v})
{new} = xp.einsum('...i,i', {summable} * 2, xp.ones({summable}.shape[-1], 'int8'))
{new} = ({summable} * 2) @ xp.ones({summable}.shape[-1], 'int8')
{new} = xp.rot90({v})
look({v}.real / abs(xp.real({operand})))
look(xp.sqrt({v}.real * 1.0))
"""
_REDUCTIONS = """
{new} = {summable}.sum({axis})
{new} = {summable}.sum({axis}, keepdims=True)
{new} = xp.sum({summable} * 2, axis={axis}, keepdims=True)
{new} = xp.add.reduce({summable} + 1, {axis})
{new} = {summable}.cumsum({axis})
{new} = {v}.real.max()
{new} = {v}.real.max(keepdims=True)
{new} = {v}.real.min({axis})
{new} = {v} - {v}.real.max({axis}, keepdims=True)
{new} = ({v}.real + 1).max({axis}, keepdims=True)
{new} = ({v} != 0).any({axis})
look({summable}.sum(), ({summable} + 1).sum(), xp.sum({summable}, {axis}))
look({summable}.real.mean({axis}))
look({v}.real.argmax(), ({v}.real * 2).argmin({axis}))
look(({v} == {operand}).all(), xp.count_nonzero({v}))
"""
_SELECTIONS = """
{new} = {v}.real < {number}
{new} = {v}.real.T[0].T != {number}
{new} = {v}[{mask}]
{new} = {v}[{mask}] * 2
{new} = {v}[{mask}] + {peer}[{mask}]
{new} = {v}[{rows}]
{new} = {v}[{rows}, ...] + 1
{new} = xp.take({v}, {rows}, 0)
{new} = {v}[xp.nonzero({mask})]
{new} = {v}[[len({v})]]
{new} = xp.flatnonzero({mask})
{new} = xp.extract({mask}, {v})
{new} = ({v} * 2).compress(({mask}).ravel())
{new} = {v}[{mask}].real > 1
look({summable}[{summable}.real > 0].sum(), {summable}.sum(where={summable}.real > 0, initial=1))
look({v}.real[{mask}].max())
{new} = xp.searchsorted([-1, 0, 2], {v}.real * 2)
{new} = xp.interp({v}.real, [-1, 0, 2], [3, 1, 2]) + 1
{new} = xp.histogram({v}.real * 1.0, 5, (-2, 3))[0]
{new} = xp.bincount(({mask}).ravel() * 3)
{new} = xp.zeros(2, int) ;; xp.add.at({new}, ({mask}).ravel() * 1, 2)
{v}[{mask}] = {number}
{v}[{mask}] {operator}= {number}
{v}[{mask}] = {v}[{mask}] * 2 - {peer}[{mask}]
{new} = {mask} ;; {v}[{new}] = {v}[{new}] + {peer}[{new}]
{new} = {mask} ;; {new2} = {v}[{new}] ;; {new2} += 1 ;; {v}[{new}] = {new2}
{new} = {mask} ;; {new2} = {v}[{new}] * 2 ;; {peer}[{key}] = 1 ;; {v}[{new}] = {new2}
{v}[{rows}] = {number}
{v}[{rows}] += 1
"""
_WRITES = """
{v}[{element}] = {number}
{v}[{element}] += 1
{v}[{key}] = {number}
{v}[{key}] {operator}= {number}
{v}[{key}] = {peer}[{key}] + 1
{v}[{row}] = {v}[{row2}]
{v}[...] = {operand}
{v}[...] = {v} {operator} {operand}
{v}[1:] = {v}[:-1]
{v}[1:] += {v}[:-1] * 2
{v} {operator}= {operand}
{v} {operator}= {w} * 2
{v} /= 2
{new} = {v} + 1 ;; {v}[...] = {new}
{new} = xp.add({v}, {operand}, out={peer})
{new} = xp.multiply({v} + 1, 2, {peer})
{new} = xp.clip({v}, -1, 2, out={peer})
xp.add({v}, 1, out={peer}, where={v} != 0)
xp.cumsum({summable}, {axis}, out={peer})
xp.copyto({v}, {operand} * 1)
xp.add.at({v}, {rows}, 1)
{v}.fill({number})
{v}.real = {number}
{v}.flat[-1] = {number}
for row in {v}[:3]: row += 1
"""
_FOREIGN_WRITES = """
{a}[{element}] += 1
{a}[...] = {refill}
{a}[{key}] = {number}
{a} {operator}= {operand}
{a}[...] = {w}
np.asarray({v})[{element}] += 1
np.from_dlpack({v})[{key}] = {number}
{a}[{element}] += 1 ;; {new} = {w} + {a} ;; {a}[{element}] -= 1
"""
_FALLBACKS = """
{new} = xp.sort({v}, {axis})
{new} = xp.unique({v})
{new} = xp.tril({v})
{new} = xp.nan_to_num({v}, copy=False)
{new} = xp.einsum('...->...', {v})
{v}.sort({axis})
xp.put({v}, [0, -1], {number})
xp.putmask({v}, {v} != 1, {number})
xp.fill_diagonal({v}, {number})
xp.random.default_rng(0).shuffle({v})
look(xp.median({v}.real), xp.array_equal({v}, {peer}))
"""
_ERRSTATES = """
with xp.errstate(all='raise'): {new} = xp.select([{v}.real > 0], [{v}], {peer})
{new} = xp.nan_to_num({v} * 2)
{new} = xp.gradient({v}.real * 1.0, axis={axis})
{new} = xp.polyval([1, -2], {v}.real)
{new} = xp.convolve({summable}.ravel(), [1, -1], 'same')
{new} = xp.einsum('...i->i...', {v})
{new} = xp.einsum('...i,i', {summable} * 2, xp.ones({summable}.shape[-1], 'int8'))
{new} = ({summable} * 2) @ xp.ones({summable}.shape[-1], 'int8')
{new} = xp.rot90({v})
look({v}.real / abs(xp.real({operand})))
with xp.errstate(divide='raise'): {new} = xp.floor_divide(4, {v}.real)
with xp.errstate(invalid='raise'): look(xp.sqrt({v}.real * 1.0))
{new} = {v}.real * 0.0 ;; with xp.errstate(divide='raise'): look(1 / abs({new}))
with xp.errstate(all='raise'): {v} {operator}= {operand}
with xp.errstate(all='raise'): {new} = {v} {operator} {operand}
"""
_LOOKS = """
look({v})
look({v}[{element}])
look({v}[{key}])
look({v}.tolist()[-1], {v}.flags.c_contiguous, 1 in {v})
look({v}.item(-1), len({v}), {v}.flags.writeable)
"""


class DropIn(Judge):
    TEMPLATES = (
        (_OPENING, 2),
        (_VIEWS, 5),
        (_EXPORTS, 2),
        (_EXPRESSIONS, 8),
        (_REDUCTIONS, 3),
        (_SELECTIONS, 4),
        (_WRITES, 6),
        (_FOREIGN_WRITES, 3),
        (_FALLBACKS, 1),
        (_ERRSTATES, 1),
        (_LOOKS, 2),
    )
    REAL_SIZES = (_sizes.SMALLEST_LAZY,) * 5 + (_sizes.SMALLEST_ALONE,)
    LOW_SIZES = (32, 64, 512)

    def __init__(self):
        super().__init__(lazyexpr.numpy)

    def step(self, statement, code):
        self.compare(statement, self.theirs.run(statement), self.ours.run(code))
        for (expected, value), (actual, _) in zip(self.theirs.seen, self.ours.seen, strict=True):
            _require_type(expected, actual, value.shape, f"`{statement}`")
        for name, x in self.theirs.variables.items():
            _require_type(type(x), type(self.ours.names[name]), np.shape(x), name)


def _require_type(expected, actual, shape, name):
    # A small result that keeps its axes may stay pending, on its way back into large work.
    may_be_lazy = np.prod(shape) >= _sizes.SMALLEST_LAZY or (len(shape) > 1 and 1 in shape)
    is_right = actual is expected or (actual is Array and expected is np.ndarray and may_be_lazy)
    assert is_right, f"type: {actual.__name__} for {name}, but NumPy has {expected.__name__} of shape {shape}"
