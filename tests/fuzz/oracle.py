"""NumPy under lazyexpr's names, refusing any computation whose result the rules leave open."""

import functools
import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import lazyexpr as lx
from lazyexpr.compiler.operators import OPERATORS
from lazyexpr.dtypes import is_bfloat16, is_half, kind_of
from tests.fuzz.differences import Differences
from tests.fuzz.exactness import (
    UFUNCS,
    cast,
    require,
    require_any_order,
    require_castable,
    require_exact_contraction,
)
from tests.numpy_loops import looped, masked_loop

_MOST_ELEMENTS_IN_PYTHON = 3000
_LONGEST_SIDE = 2000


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
        if not x.ndim and not isinstance(axis, tuple):  # as numpy.cumsum does
            x = x.reshape(1)
        if dtype is None:
            dtype = np.sum(np.zeros(0, x.dtype)).dtype if name in ("sum", "prod") else x.dtype.name
        dtype = np.dtype(dtype)
        wide = np.dtype("f4") if is_half(dtype) and name == "sum" and not ordered else dtype
        operand = cast(x, dtype).astype(wide)
        if not ordered or dtype.kind == "c":
            require_any_order(name, operand, axis, wide)
        (values,) = _scanned(
            lambda rows: [UFUNCS[name].accumulate(rows[0], 0, wide)],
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
            require_castable(x, dtype)
        if name == "sum" and dtype is None and is_half(x.dtype):  # we accumulate these in float32
            return reduce(x, axis, "f4", **options).astype(x.dtype.name)
        require_any_order(name, x, axis, dtype)
        return getattr(np, name)(x, axis, dtype, **options)

    return staticmethod(reduce)


def _contraction(function):
    def contract(x1, x2, *arguments, **options):
        require_exact_contraction(function, x1, x2, *arguments, **options)
        return function(x1, x2, *arguments, **options)

    return staticmethod(contract)


def _cumulative(name):
    def scan(x, axis, include_initial=False):
        require_any_order(name, x, axis, None)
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


def _triangle(function):
    """A vector becomes a square, which NumPy would allocate before the program could weigh it."""

    def guarded(x, k):
        require(x.ndim > 1 or x.size <= _LONGEST_SIDE)
        return function(x, k)

    return staticmethod(guarded)


class Oracle(Differences):
    def __getattr__(self, name):
        return getattr(np, name)

    astype = staticmethod(cast)
    sliding_window_view = staticmethod(np.lib.stride_tricks.sliding_window_view)
    bitwise_not = np.invert
    erf, erfc, ndtr, ndtri = map(_in_python, ("erf", "erfc", "ndtr", "ndtri"))
    sigmoid, expit, logit, gammaln = map(_in_python, ("sigmoid", "sigmoid", "logit", "gammaln"))
    xlogy, xlog1py, fma = map(_in_python, ("xlogy", "xlog1py", "fma"))
    signbit, copysign = map(_of_signs, (np.signbit, np.copysign))
    tril, triu = map(_triangle, (np.tril, np.triu))
    sum, prod = map(_reduction, ("sum", "prod"))
    cumsum, cumprod, cummax, cummin = map(_builtin_scan, UFUNCS)
    cumulative_sum, cumulative_prod = map(_cumulative, ("sum", "prod"))
    scan, reduce = map(_on_tuples, (_scan, _reduce))
    matmul, dot, tensordot, vecdot = map(_contraction, (np.matmul, np.dot, np.tensordot, np.vecdot))

    @staticmethod
    def max(x, axis=None, out=None, **options):
        if out is not None:
            require_castable(x, out.dtype)
        return np.max(x, axis, out, **options)

    @staticmethod
    def mean(x, axis=None, **options):
        require(x.dtype.kind != "c")
        require_any_order("sum", x, axis, x.dtype if kind_of(x.dtype) == "f" else float)
        return np.mean(x, axis, **options)

    @staticmethod
    def clip(x, low, high):
        """NumPy has no loop for bfloat16, and widens it."""
        return np.clip(x, low, high).astype(np.result_type(x, low, high).name, copy=False)

    @staticmethod
    def add_at(x, key, values):
        np.add.at(x, key, values)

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
        require_any_order("sum", b, axis, None)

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
    def recurrence(step, initial, xs, axis, reverse=False):
        x = xs[0] if isinstance(xs, tuple) else xs
        require(0 < x.shape[normalize_axis_index(axis, x.ndim)] <= _MOST_ELEMENTS_IN_PYTHON)
        return looped(step, initial, xs, axis, reverse)

    @staticmethod
    def while_loop(cond, body, state):
        """Even if it takes no turn, the state has the shape and the dtypes that a turn would give it."""
        *turned, _ = np.broadcast_arrays(*body(*state), cond(*state))
        first = [np.full(like.shape, x, like.dtype.name) for x, like in zip(state, turned, strict=True)]
        return [x[()] for x in masked_loop(cond, body, first)]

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
