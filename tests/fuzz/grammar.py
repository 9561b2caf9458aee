"""The statements that programs are made of, in families. Each family is a rule of the machine.

In a template, `{a|b}` is a choice, and `$name` is a phrase from `PHRASES` or else a method of
`writer.Blanks`. A name has one meaning throughout a statement, and `$name2` is a second one of its kind.
`$x` is the variable that the statement is about, and `$new` the one that it makes. The first choice
should be the simplest, as that is where a failing program shrinks to.
"""

from collections.abc import Callable
from typing import NamedTuple

from tests.fuzz import everyday, masks


class Family(NamedTuple):
    suits: Callable  # whether an array can be `$x`
    templates: list[str]
    on_the_host: tuple[str, ...] = ()  # further templates, which need memory that NumPy can reach
    has_effects: bool = False


def _anything(x):
    return True


def _has_axes(x):
    return x.ndim


def _has_elements(x):
    return x.ndim and x.size


def _is_writable(x):
    return _has_elements(x) and x.flags.writeable


def _is_short(x):
    return _has_axes(x) and x.shape[-1] <= 300


def _is_complex(x):
    return x.dtype.kind == "c"


def _is_integral(x):
    return x.dtype.kind in "biu"


PHRASES = {
    **everyday.PHRASES,
    **masks.PHRASES,
    "sign": "{+|-|*|+}",
    "comparison": "{<|>=|==|!=|>|<=}",
    "keepdims": "{|, keepdims=True}",
    "order": "{|||, reverse=True}{|||, ordered=True}",
    "scan_options": "{|||, exclusive=True}$order",
    "on_device": "device=device",
    "mask": "($like $comparison 1)",
    "whole": "xp.astype($x, '{int64|int32|uint8}')",
    "double": "xp.astype($x.real, 'float64')",
    "scanned": "xp.{cumsum|cummax}($x, $along$scan_options)",
    "centred": "($x - xp.{max|sum}($x, $axes, keepdims=True))",
    "turned": "xp.{roll($x, 1, $along)|flip($x * 2, $axes)|take($x, $shuffle, $along)}",
    "joined": "xp.concat([$x[$before 1:], $x[$before :1] * 2], axis=$along)",
    "temporary": "{$scanned|$centred|$turned|$joined|($x * $t)}",
    "last_nonzero": "lambda a, b: xp.where(b != 0, b, a), $x, 0",
    "first_nonzero": "lambda a, b: xp.where(a != 0, a, b), $x, 0",
    "parity": "lambda a, b: a ^ b, $whole, 0",
    "direction": "$along{|, reverse=True}",
    "peaks": "xp.recurrence(lambda s, x: xp.where(x > s, x, s - 1), 0.0, $double, $direction)",
    "counted": "lambda s, x: (xp.maximum(s[0], x[0]), s[1] * 3 + x[1]), (xp.min($x, $along), 1)",
    "halved": "xp.while_loop(lambda a, n: a > 1, lambda a, n: (a // 2, n + 1), ($whole, 0))",
    "affine": "lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), ($whole, $whole + 1), (1, 0)",
}

INPUTS = Family(
    _anything,
    [
        "$new = $input",
        "$new = $input",
        "$new = xp.{zeros|ones}($shape, $dtype, '{C|F}', $on_device)",
        "$new = xp.full($shape, {3|0|1}, $dtype, $on_device)",
        "$new = xp.{zeros_like|ones_like}($x{|, $dtype})",
        "$new = xp.full_like($x, 2)",
        "$new = xp.{empty($shape, $own_dtype, $on_device)|empty_like($x)}; $new[...] = $x",
        "$new = xp.arange($size, $on_device).reshape($shape) % 7",
        "$new = xp.arange({0|-3|5}, $extent, {1|2}, dtype='{int64|float64|int32}', $on_device)",
        "$new = settled(xp.linspace(-3, 4, $extent, $on_device))",
        "$new = xp.eye({3|17}, {None|5|40}, {0|1|-2}, $dtype, $on_device)",
        "$new = drawn($seed, 'integers', 0, 5, size=$shape)",
        "$new = drawn($seed, '{uniform|normal}', size=$shape, dtype='{float64|float32}')",
    ],
)

ARITHMETIC = Family(
    _anything,
    [
        "$new = $x $sign $y",
        "$new = $y $sign $x",
        "$new = $x $sign $y $sign2 $y2",
        "$new = $x $comparison $y",
        "$new = {-$x|+$x|abs($x.real)|$x * $x|$x ** 2}",
        "$new = $x.real {/|//|%} (abs($x.real) % 3 + 1)",
        "$new = $x[..., None] $sign $t[..., None, :$few]",
    ],
)

BITS = Family(_is_integral, ["$new = $x $bitwise $y", "$new = $y $bitwise $x", "$new = ~$x"])

PARTS = Family(_is_complex, ["$new = $x.{real|imag}"])

OPERATORS = Family(_anything, ["$new = $operation"])

CHOICES = Family(
    _anything,
    [
        "$new = xp.astype($x, $dtype)",
        "$new = xp.where($t > 0, {$x, $y|$y, $x})",
        "$new = xp.{maximum|minimum}($x, $y)",
        "$new = xp.clip($x, {1, 3|$y, 4|0, $y})",
        "$new = {xp.round($x).copy()|xp.real($x)|xp.imag($x).copy()}",
        "$new = $x.copy('{K|C|F}')",
    ],
)

# A result that meets its own reduction is what makes the planner nest and share sweeps.
NORMALISATIONS = Family(
    _has_axes,
    [
        "$new = $x $sign $sibling",
        "$new = $x $sign xp.{sum|max|min}({$x|$sibling}, $axes, keepdims=True)",
        "$new = xp.{sum|max}($x $sign $sibling, $axes$keepdims)",
        "$new = xp.cumsum($x, $axis) $sign xp.sum($x, $axis2, keepdims=True)",
    ],
)

# A result that no variable holds is never stored for its own sake, so these fuse the most.
COMPOSITIONS = Family(
    _has_elements,
    [
        "$new = $temporary[$key] + 1",
        "$new = {$scanned|$temporary}[$before {1:|:-1|::-1|1::2}] + 1",
        "$new = $temporary $sign $temporary2",
        "$new = xp.{sum|max|cumsum}($temporary[{...|$key}], {0|-1|None})",
        "$new = $temporary{|.T}.reshape($factors) * 2",
        "$new = $temporary[$before 1:] $sign $temporary[$before :-1]",
    ],
)

SLICES = Family(_has_axes, ["$new = $x[$key]", "$new = $x[$key]", "$new = $x[$key] $sign $x[$key]"])

VIEWS = Family(
    _anything,
    [
        "$new = xp.reshape($x, $factors{||, order='F'})",
        "$new = xp.reshape($x, $factors)",
        "$new = xp.{permute_dims|transpose}($x, $permutation)",
        "$new = {$x.T|xp.matrix_transpose($x)|xp.ravel($x)|xp.squeeze($x)}",
        "$new = xp.{moveaxis|swapaxes}($x, $axis, $axis2)",
        "$new = xp.flip($x, $axes)",
        "$new = xp.expand_dims($x, $axis)",
        "$new = xp.broadcast_to($x, $wider)",
        "$new = xp.broadcast_arrays($t, $x)[0] + 0",
    ],
    on_the_host=("$new = xp.{asarray(np.asarray|from_dlpack(xp.asarray}($x[...]))",),
)

REDUCTIONS = Family(
    _has_axes,
    [
        "$new = xp.sum($x, $axes$keepdims)",
        "$new = xp.{sum|prod}($x, $axes{|, $dtype}$keepdims)",
        "$new = xp.{max|min|mean|any|all|count_nonzero}($x, axis=$axes$keepdims)",
        "$new = xp.{argmax|argmin}($x, {$axis|None}$keepdims)",
        "$new = settled(xp.{var|std}(xp.clip($double, -99, 99), $axes{|, ddof=1}$keepdims))",
    ],
)

SCANS = Family(
    _has_axes,
    [
        "$new = xp.cumsum($x, $axes$scan_options)",
        "$new = xp.{cumsum|cumprod|cummax|cummin}($x, $axes{|||, $dtype}$scan_options)",
        "$new = xp.{cummax|cummin}($x, $axes$scan_options)",
        "$new = xp.{cumulative_sum|cumulative_prod}($x, axis=$axis{)|, include_initial=True).copy()}",
    ],
)

# NumPy has no layout for these, so a copy gives them one.
MONOIDS = Family(
    _has_axes,
    [
        "$new = xp.scan({$last_nonzero|$first_nonzero|$parity}, $axes$scan_options).copy()",
        "$new = xp.scan($affine, $axes$scan_options)[{1|0}].copy()",
        "$new = xp.reduce({$last_nonzero|$first_nonzero}, $axes$keepdims$order).copy()",
        "$new = xp.reduce($parity, $axes$keepdims{|, commutes=True}).copy()",
        "$new = xp.reduce($affine, $axes$keepdims$order)[1].copy()",
        "$new = xp.linear_recurrence(xp.sign($double), $double + 1, $axis$scan_options).copy()",
        "$new = settled(xp.logcumsumexp($double, $axes$scan_options)).copy()",
    ],
)

RECURRENCES = Family(
    _has_elements,
    [
        "$new = $peaks.copy()",
        "$new = ($peaks $sign {$x.real|$peaks2|xp.max($double, $axes, keepdims=True)}).copy()",
        "$new = xp.{max|argmin}($peaks, {$axis|None}).copy()",
        "$new = $peaks[$key].copy()",
        "$new = ($peaks[$before {-1:|:1}] $sign {2|$peaks2|$scanned}).copy()",
        "$new = xp.recurrence($counted, ($x, $whole), $direction)[{0|1}].copy()",
        "$new = xp.recurrence(lambda s, x: x - s * s / 99, 0.5, xp.clip($peaks, -9, 9), $direction2).copy()",
        "$new = xp.recurrence(lambda s, x: s + x + $x[$before 0], $x[$before -1], $x, $direction).copy()",
    ],
)

WHILE_LOOPS = Family(
    _anything,
    [
        "$new = $halved[{0|1}].copy()",
        "$new = xp.{max|sum|cumsum}($halved[1] $sign $halved[0], {None|$axis}).copy()",
        "$new = ($halved[1] $sign $sibling).copy()",
        "$new = xp.while_loop(lambda a, n: (a < 9) & (n < 5), lambda a, n, y=$y: (a + a + y, n + 1), "
        "($double, 0))[{0|1}].copy()",
    ],
)

JOINS = Family(
    _has_elements,
    [
        "$new = xp.{concat|concatenate|stack}([$x, $like{||, $x|, $x, $like2, $x}], axis=$axis)",
        "$new = xp.concat([$x[$before 1:], $like[$before :1]], axis=$along)",
        "$new = xp.pad($x, $widths{|, constant_values=3|, 'edge'|, 'wrap'|, 'reflect'|, 'symmetric'})",
        "$new = xp.roll($x, {1|-1|5|-40}, {$axis|None})",
        "$new = xp.repeat($x, {2|3}, $axis)",
        "$new = xp.tile($x, {2|(2, 1)})",
        "$new = xp.diff($x, {1|2}, $axis)",
        "$new = xp.{tril|triu}($x, {0|1|-1})",
        "$new = xp.sliding_window_view($x, {2|3}, $axis)",
        "$new = xp.unstack($x[$before :3], axis=$along)[-1]",
        "$new = xp.meshgrid(xp.ravel($x)[:40], xp.ravel($t)[:$few], indexing='{xy|ij}')[{0|1}].copy()",
    ],
)

GATHERS = Family(
    _has_elements,
    [
        "$new = $x[$before $positions]",
        "$new = xp.take($x, $positions, $along)",
        "$new = xp.take($x, $positions * 3 - 2, $along, mode='{wrap|clip}')",
        "$new = xp.take_along_axis($x, xp.argmax($like, $along, keepdims=True), $along)",
        "$new = $x[$before [0, -1, 0]{|, None|, ...}]",
        "$new = $x[$points]",
    ],
)

MASKS = Family(_has_axes, masks.MASKS)

TABLES = Family(_has_axes, masks.TABLES)

HISTOGRAMS = Family(_has_axes, masks.HISTOGRAMS)

PRODUCTS = Family(
    _is_short,
    [
        "$new = xp.{matmul|dot}($x, $factor)",
        "$new = xp.matmul($x, xp.swapaxes($x, -1, -2)[..., :17])",
        "$new = xp.tensordot($x, $factor, 1)",
        "$new = xp.vecdot($x, $like)",
        "$new = xp.outer(xp.ravel($x)[:300], xp.ravel($t)[:$few])",
    ],
)

CONTRACTIONS = Family(_has_axes, everyday.CONTRACTIONS)

EVERYDAY = Family(_has_axes, everyday.COMPOSITIONS)

FALLBACKS = Family(
    _has_elements,
    [],
    on_the_host=(
        "$new = xp.{sort|argsort}($x, axis=$axis)",
        "$new = xp.searchsorted(xp.sort(xp.ravel($x)), $x)",
        "$new = xp.sort(xp.unique_values($whole))",
        "$new = xp.{unique_all|unique_counts|unique_inverse}($whole)[1]",
        "$new = np.{diagonal|fliplr|rot90|atleast_3d|cumsum|ptp}($whole)",
        "$new = np.{maximum|add}.{reduce|accumulate}($whole, $axis)",
    ),
)

WRITES = Family(
    _is_writable,
    [
        "$target = $value",
        "$target = $named",
        "$target = $mixture",
        "$x[$before 1:] = $x[$before :-1]{| * 2}",
        "$x[...] = xp.flip($x, $axes){| + $x}",
    ],
    has_effects=True,
)

UPDATES = Family(
    _is_writable,
    [
        "$target $sign= $part",
        "$x $sign= $y",
        "xp.{add|maximum|multiply}($part, $part2, out=$window)",
        "xp.{cumsum|cummax}({$x|xp.astype($like, $own_dtype)}, $along, $own_dtype, out=$x$scan_options)",
        "xp.max(xp.astype($like, $own_dtype), $along, out=$x[$before 0, ...])",
        "xp.assign(($window, $value), ($x2[...], $x2 $sign $x2))",
        "xp.assign(($x, xp.flip($x)), ($x2, $x2 + $x2))",
    ],
    has_effects=True,
)

SCATTERS = Family(
    _is_writable,
    [
        "$x[$before $positions] {=|+=} $x[$before -1:]",
        "$x[$points] {=|+=} {1|xp.ravel($x)[0]}",
        "xp.add_at($x, $first_positions, {1|$x[-1].copy()})",
        "$x[$mask] = {2|xp.ravel($x)[-1]}",
        "$x[$mask] {=|+=|*=} $x[$mask]{| * 2| + $x[$mask]}",
        "$new = $x[$mask]; $new {+=|*=} 2; $x[$mask] = $new",
    ],
    on_the_host=(
        "np.copyto($x, $like, 'same_kind', $mask)",
        "$x.sort($axis)",
    ),
    has_effects=True,
)

# Single elements and short slices, on which NumPy computes directly.
WALKS = Family(
    _is_writable,
    [
        "$new = $x[$element] $sign {$x[$element2]|$y|2}",
        "$x[$element] {=|+=} {$x[$element2]|$x[$element2] * 2|1}",
        "for i in range(1, min(len($x), 4)): $x[i] {=|+=} $x[i - 1]{| + $x[i]| * $x[0]}",
        "$new = $x[$key]; $new += $x[$element]",
        "$new = $x[$key].{max()|argmin()|copy()|T}",
    ],
    has_effects=True,
)

OBSERVATIONS = Family(
    _anything,
    ["look($x)", "xp.evaluate($x, $x2{|, $x3})", "look($x $sign $y)"],
    on_the_host=("np.asarray($x)",),
)

# For functions that are differentiated, in which the values are fractions and need not be exact.
CURVES = Family(
    _anything,
    [
        "$new = xp.{sin|tanh|sigmoid}($x) * $y",
        "$new = xp.var($x{|, $axes}$keepdims)",
        "$new = $x * xp.stop_gradient($t)",
        "$new = xp.linear_recurrence(xp.tanh($like), $x, $axis$scan_options).copy()",
        "$new = xp.recurrence(lambda s, x: xp.sin(s * x + $x[$before 0]), 1.0, $x, $direction).copy()",
        "$new = xp.logcumsumexp($x, $axes{|, reverse=True}).copy()",
        "xp.evaluate($x, $x2)",
        "str($x)",
    ],
)

GRADIENTS = [
    "xp.grad($f)",
    "xp.fuse(xp.grad($f))",
    "xp.grad(xp.fuse($f))",
    "xp.fuse(lambda x: xp.value_and_grad($f)(x)[1])",
    "lambda x: xp.vjp($f, x)[1](2.0)[0]",
]

FAMILIES = {name.lower(): family for name, family in globals().items() if isinstance(family, Family)}
del FAMILIES["curves"]
