"""NumPy under lazyexpr's names, refusing any computation whose result the rules leave open.

Sums may regroup and maths functions may differ in the last place, and one such difference could grow
without limit in a random program. So a statement is used only if every value in it is fully determined,
and then the comparison needs no tolerance.
"""

import functools
import math

import ml_dtypes
import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import lazyexpr as lx
from lazyexpr.dtypes import is_bfloat16, is_half, kind_of
from lazyexpr.operators import OPERATORS

_UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
_MOST_ELEMENTS_IN_PYTHON = 3000


class Unspecified(BaseException):
    """Not an Exception, so that it cannot pass for an error that the program should raise."""


def require(condition):
    if not np.all(condition):
        raise Unspecified


def _precision(dtype):
    return ml_dtypes.finfo(np.dtype(dtype).type)


def _magnitudes(x):
    """Of the finite elements, which must be whole."""
    if np.iscomplexobj(x):
        return _magnitudes(x.real) + _magnitudes(x.imag)
    x = np.nan_to_num(np.asarray(x, float), nan=1, posinf=1, neginf=1)
    require(x == np.rint(x))
    return abs(x)


def require_exact_products(x):
    """NumPy may fuse the multiplications and additions of a complex product."""
    if x.dtype.kind == "c":
        require(np.isfinite(x) & (_magnitudes(x) < 2000))


def _require_any_order(name, x, axis, dtype):
    dtype = np.dtype(dtype or x.dtype)
    x = _astype(x, dtype)
    if kind_of(dtype) in "fc" and name in ("sum", "prod"):
        sizes = np.maximum(_magnitudes(x), name == "prod")
        require(_UFUNCS[name].reduce(sizes, axis) <= 2 ** _precision(dtype).nmant)


def _require_exact_contraction(function, x1, x2, *arguments, **options):
    if kind_of(dtype := np.result_type(x1, x2)) in "fc":
        require(np.isfinite(x1).all() and np.isfinite(x2).all())
        bound = function(_magnitudes(x1), _magnitudes(x2), *arguments, **options)
        require(bound <= 2 ** _precision(dtype).nmant)


def _astype(x, dtype):
    """What does not fit an integer type saturates, and NaN gives 0."""
    dtype, result = np.dtype(dtype), x.astype(dtype)
    if is_bfloat16(dtype) and x.dtype.itemsize >= 4:  # ml_dtypes rounds twice, by way of float32
        require((x.real.astype("f4").astype(x.real.dtype) == x.real) | (x != x))
    if kind_of(x.dtype) in "fc" and dtype.kind in "iu":
        limits, wide, result = np.iinfo(dtype), np.asarray(x.real, float), np.asarray(result)
        result[wide <= limits.min], result[wide >= limits.max] = limits.min, limits.max
        result[np.isnan(wide)] = 0
        return result if isinstance(x, np.ndarray) else result[()]
    return result


def _require_castable(x, dtype):
    """For the casts that NumPy makes by itself."""
    require((_astype(x, dtype) == x.astype(dtype)) | (kind_of(np.dtype(dtype)) in "fc"))


def _scanned(accumulate, xs, identities, axis, exclusive, reverse):
    """Every option of a scan, from `accumulate`, which scans a list of arrays along their first axis."""
    if axis is None:
        xs, axis = [x.reshape(-1) for x in xs], 0
    axes = sorted(normalize_axis_tuple(axis, xs[0].ndim))
    front, step = range(len(axes)), -1 if reverse else 1
    xs = [np.moveaxis(x, axes, front) for x in xs]
    shape = xs[0].shape
    rows = accumulate([x.reshape(math.prod(shape[: len(axes)]), *shape[len(axes) :])[::step] for x in xs])
    if exclusive:
        rows = [np.roll(each, 1, 0) for each in rows]
        for each, identity in zip(rows, identities(), strict=True):
            each[:1] = identity
    return [np.moveaxis(each[::step].reshape(shape), front, axes) for each in rows]


def _identity(name, dtype):
    if name in ("sum", "prod"):
        return name == "prod"
    require(dtype.kind != "c")
    if dtype.kind == "b":
        return name == "min"
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    return ends[name == "min"]


def _laid_out_like_cumsum(x, axis, dtype):
    if not isinstance(axis, tuple):
        return np.cumsum(x, axis, dtype)
    axes = sorted(normalize_axis_tuple(axis, x.ndim))
    first, stop = axes[0], axes[0] + len(axes)
    x = np.moveaxis(x, axes, range(first, stop))
    joined = x.reshape(*x.shape[:first], math.prod(x.shape[first:stop]), *x.shape[stop:])
    return np.moveaxis(np.cumsum(joined, first, dtype).reshape(x.shape), range(first, stop), axes)


def _builtin_scan(name):
    def scan(x, axis=None, dtype=None, out=None, exclusive=False, reverse=False, ordered=False):
        if dtype is None:
            dtype = np.sum(np.zeros(0, x.dtype)).dtype if name in ("sum", "prod") else x.dtype.name
        dtype = np.dtype(dtype)
        wide = np.dtype("f4") if is_half(dtype) and name == "sum" and not ordered else dtype
        operand = _astype(x, dtype).astype(wide)
        if not ordered or dtype.kind == "c":
            _require_any_order(name, operand, axis, wide)
        (values,) = _scanned(
            lambda rows: [_UFUNCS[name].accumulate(rows[0], 0, wide)],
            [operand],
            lambda: [_identity(name, dtype)],
            axis,
            exclusive,
            reverse,
        )
        out = _laid_out_like_cumsum(x, axis, dtype) if out is None else out
        out[...] = values
        return out

    return staticmethod(scan)


def _reduction(name):
    def reduce(x, axis=None, dtype=None, **options):
        if dtype is not None:
            _require_castable(x, dtype)
        if name == "sum" and dtype is None and is_half(x.dtype):  # we accumulate these in float32
            return reduce(x, axis, "f4", **options).astype(x.dtype.name)
        _require_any_order(name, x, axis, dtype)
        return getattr(np, name)(x, axis, dtype, **options)

    return staticmethod(reduce)


def _contraction(function):
    def contract(x1, x2, *arguments, **options):
        _require_exact_contraction(function, x1, x2, *arguments, **options)
        return function(x1, x2, *arguments, **options)

    return staticmethod(contract)


def _cumulative(name):
    def scan(x, axis, include_initial=False):
        _require_any_order(name, x, axis, None)
        return getattr(np, f"cumulative_{name}")(x, axis=axis, include_initial=include_initial)

    return staticmethod(scan)


def _by_doubling(combine, rows):
    """An associative operator's scan, in as many steps as the length has bits."""
    rows, distance = [each.copy() for each in rows], 1
    while distance < len(rows[0]):
        combined = combine([each[:-distance] for each in rows], [each[distance:] for each in rows])
        for each, values in zip(rows, [np.array(values) for values in combined], strict=True):
            each[distance:] = values
        distance *= 2
    return rows


def _on_tuples(function):
    """Lets `function` take one array, and an operator on one, as a tuple of one."""

    def general(combine, xs, identity, axis, ordered=False, commutes=False, **options):
        if isinstance(xs, tuple):
            return function(combine, np.broadcast_arrays(*xs), identity, axis, **options)
        return function(
            lambda a, b: [combine(*a, *b)], [np.asarray(xs, xs.dtype.name)], [identity], axis, **options
        )[0]

    return staticmethod(general)


def _scan(combine, xs, identity, axis, exclusive=False, reverse=False):
    return _scanned(functools.partial(_by_doubling, combine), xs, lambda: identity, axis, exclusive, reverse)


def _reduce(combine, xs, identity, axis, keepdims=False, reverse=False):
    require(xs[0].size)
    axes = normalize_axis_tuple(range(xs[0].ndim) if axis is None else axis, xs[0].ndim)
    end = slice(0, 1) if reverse else slice(-1, None)
    key = tuple(end if each in axes else slice(None) for each in range(xs[0].ndim))
    ends = [x[key] for x in _scan(combine, xs, identity, axes, reverse=reverse)]
    return ends if keepdims else [x.squeeze(axes)[()] for x in ends]


def _in_python(name):
    """An operator that NumPy lacks, by its slow definition."""

    def function(*operands):
        require(np.broadcast(*operands).size <= _MOST_ELEMENTS_IN_PYTHON)
        require([not is_bfloat16(np.asarray(x).dtype) for x in operands])
        values = OPERATORS[name].reference(*operands)
        result = np.nditer(
            [*operands, None], ["zerosize_ok"], op_dtypes=[None] * len(operands) + [values.dtype]
        )
        result.operands[-1][...] = values  # for a ufunc's layout
        return result.operands[-1][()]

    return staticmethod(function)


def _of_signs(function):
    """A NaN's sign is as open as its payload."""

    def guarded(*operands):
        require(operands[-1] == operands[-1])
        return function(*operands)

    return staticmethod(guarded)


class Oracle:
    def __getattr__(self, name):
        return getattr(np, name)

    astype = staticmethod(_astype)
    sliding_window_view = staticmethod(np.lib.stride_tricks.sliding_window_view)
    add_at = staticmethod(np.add.at)
    bitwise_not = np.invert
    erf, sigmoid, fma = map(_in_python, ("erf", "sigmoid", "fma"))
    signbit, copysign = map(_of_signs, (np.signbit, np.copysign))
    sum, prod = map(_reduction, ("sum", "prod"))
    cumsum, cumprod, cummax, cummin = map(_builtin_scan, _UFUNCS)
    cumulative_sum, cumulative_prod = map(_cumulative, ("sum", "prod"))
    scan, reduce = map(_on_tuples, (_scan, _reduce))
    matmul, dot, tensordot, vecdot = map(_contraction, (np.matmul, np.dot, np.tensordot, np.vecdot))

    @staticmethod
    def mean(x, axis=None, **options):
        require(x.dtype.kind != "c")
        _require_any_order("sum", x, axis, x.dtype if kind_of(x.dtype) == "f" else float)
        return np.mean(x, axis, **options)

    @staticmethod
    def count_nonzero(x, axis=None, **options):
        return np.asarray(np.count_nonzero(x, axis, **options))[()]

    @staticmethod
    def argsort(x, axis=-1):
        return np.argsort(x, axis, stable=True)

    @staticmethod
    def linear_recurrence(a, b, axis, ordered=False, **options):
        normalize_axis_index(axis, b.ndim)
        require(np.isin(a, (-1, 0, 1)).all() and np.isfinite(b).all())
        _require_any_order("sum", b, axis, None)

        def compose(first, second):
            return first[0] * second[0], first[1] * second[0] + second[1]

        return _scan(compose, np.broadcast_arrays(a, b), (1, 0), axis, **options)[1]

    @staticmethod
    def logcumsumexp(x, axis, ordered=False, exclusive=False, reverse=False):
        require(np.isfinite(x))

        def accumulate(rows):
            return [np.logaddexp.accumulate(rows[0])]

        return _scanned(accumulate, [x], lambda: [-np.inf], axis, exclusive, reverse)[0]

    @staticmethod
    def where(condition, x1, x2):
        """NumPy's `where` wraps a Python integer that does not fit. We raise, as its ufuncs do."""
        result = np.where(condition, x1, x2)
        require([np.array(x).astype(result.dtype) == x for x in (x1, x2) if type(x) is int])
        return result

    @staticmethod
    def assign(*pairs):
        values = [np.full_like(destination, value) for destination, value in pairs]
        for (destination, _), value in zip(pairs, values, strict=True):
            destination[...] = value

    @staticmethod
    def fuse(function):
        return function

    @staticmethod
    def evaluate(*arrays):
        return arrays


def drawn(seed, method, *arguments, **options):
    """NumPy has other random numbers. Ours, made alone on the CPU, must not change when they are fused."""
    return np.array(getattr(lx.random.Generator(seed), method)(*arguments, **options))


def settled(xp, y):
    """An approximate value rounded to quarters, which makes it exact unless it was near a tie."""
    kind = kind_of(y.dtype)
    if kind not in "fc":
        return y
    return xp.rint((y if kind == "c" else xp.clip(y, y.dtype.type(-16), y.dtype.type(16))) * 4)


def require_no_ties(y):
    if kind_of(y.dtype) in "fc":
        wide = np.asarray(y, complex) * 4
        margin = (2 if is_half(y.dtype) else 64) * float(_precision(y.dtype).eps) * (abs(wide) + 1)
        is_clear = (abs(wide.real % 1 - 0.5) > margin) & (abs(wide.imag % 1 - 0.5) > margin)
        require(is_clear if y.dtype.kind == "c" else is_clear | ~(abs(np.asarray(y, float)) < 17))
