"""Which results the rules determine.

Sums may regroup and maths functions may differ in the last place, and one such difference could grow
without limit in a random program. So a statement is used only if every value in it is fully determined,
and then the comparison needs no tolerance.
"""

import contextlib
import contextvars

import ml_dtypes
import numpy as np

from lazyexpr.dtypes import is_bfloat16, is_half, kind_of

UFUNCS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
_is_exact = contextvars.ContextVar("is_exact", default=True)


class Unspecified(BaseException):
    """Not an Exception, so that it cannot pass for an error that the program should raise."""


def require(condition):
    if not np.all(condition):
        raise Unspecified


@contextlib.contextmanager
def approximately():
    """Lets sums and products round, for a result that will be compared with a tolerance."""
    token = _is_exact.set(False)
    try:
        yield
    finally:
        _is_exact.reset(token)


def _precision(dtype):
    return ml_dtypes.finfo(np.dtype(dtype).type)


def _magnitudes(x):
    """Of the finite elements, which must be whole."""
    if not _is_exact.get():
        return np.zeros(np.shape(x))
    if np.iscomplexobj(x):
        return _magnitudes(x.real) + _magnitudes(x.imag)
    x = np.nan_to_num(np.asarray(x, float), nan=1, posinf=1, neginf=1)
    require(x == np.rint(x))
    return abs(x)


def require_exact_products(x):
    """NumPy may fuse the multiplications and additions of a complex product."""
    if x.dtype.kind == "c":
        require(np.isfinite(x) & (_magnitudes(x) < 2000))


def require_any_order(name, x, axis, dtype):
    dtype = np.dtype(dtype or x.dtype)
    x = cast(x, dtype)
    if kind_of(dtype) in "fc" and name in ("sum", "prod"):
        sizes = np.maximum(_magnitudes(x), name == "prod")
        require(UFUNCS[name].reduce(sizes, axis) <= 2 ** _precision(dtype).nmant)


def require_exact_contraction(function, x1, x2, *arguments, **options):
    if kind_of(dtype := np.result_type(x1, x2)) in "fc":
        require(np.isfinite(x1).all() and np.isfinite(x2).all())
        bound = function(_magnitudes(x1), _magnitudes(x2), *arguments, **options)
        require(bound <= 2 ** _precision(dtype).nmant)


def require_exact_sums(factors, dtype):
    """Of any products that take an element from each of the arrays. A NaN stays one in any order."""
    if kind_of(dtype) in "fc":
        require([not np.isinf(x).any() and (dtype.kind != "c" or not np.isnan(x).any()) for x in factors])
        sizes = [_magnitudes(x) for x in factors]
        terms = max(x.size for x in factors) * (factors[0].shape[-1] if len(factors) > 2 else 1)
        bound = 4 * terms * np.prod([x.max(initial=0) for x in sizes])
        require(bound <= 2 ** _precision(dtype).nmant)


def cast(x, dtype):
    """A float wraps through int32 into a narrower integer, and saturates the others. NaN gives 0."""
    dtype, result = np.dtype(dtype), x.astype(dtype)
    if is_bfloat16(dtype) and x.dtype.itemsize >= 4:  # ml_dtypes rounds twice, by way of float32
        require((x.real.astype("f4").astype(x.real.dtype) == x.real) | (x != x))
    if kind_of(x.dtype) in "fc" and dtype.kind in "iu":
        limits, wide, result = np.iinfo(dtype), np.asarray(x.real, float), np.asarray(result)
        if dtype.itemsize < 4:
            result[...] = np.where(abs(wide) < 2**31, wide, 0).astype("i4")
        else:
            result[wide <= limits.min], result[wide >= limits.max] = limits.min, limits.max
        result[np.isnan(wide)] = 0
        return result if isinstance(x, np.ndarray) else result[()]
    return result


def require_castable(x, dtype):
    """For the casts that NumPy makes by itself."""
    require((cast(x, dtype) == x.astype(dtype)) | (kind_of(np.dtype(dtype)) in "fc"))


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
