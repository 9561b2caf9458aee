"""Contractions and compositions, which a program reaches through NumPy's own functions, as `everyday`.

On our side that name is NumPy. On the oracle's it refuses what `exactness` says the rules leave open.
"""

import numpy as np

from lazyexpr.dtypes import is_bfloat16, is_half
from tests.fuzz.exactness import require, require_exact_products, require_exact_sums

_LONGEST_SIDE = 300

CONTRACTIONS = [
    "$new = everyday.einsum('...i,...i->...{|i}', $x, $like)",
    "$new = everyday.einsum('...i,...i,...i{|->...i}', $x, $like, $like2)",
    "$new = everyday.einsum('{...i|i...|...ii|...ij}{->...||->...i}', $x)",
    "$new = everyday.einsum('...ij,...{kj|ik|ij}', $x, $like).copy()",
    "$new = everyday.einsum('...ij,...kj,...kl->...{il|li|l}', $x, $like, $x).copy()",
    "$new = everyday.{inner($x, $like[..., :3, :]).copy()|vdot($x, $like)|vecdot($x, $like, axis=$axis)}",
    "$new = everyday.{matvec($x, $like[..., 0, :])|vecmat($like[..., 0], $x)}.copy()",
    "$new = everyday.linalg.multi_dot([$x, $like.T, $x])",
    "$new = everyday.trace($x, {0|1|-2}, $axis, $axis2)",
    "$new = everyday.cross($x[..., :3], $like[..., -3:]{|, axisc=0})",
    "$new = everyday.kron($x[..., :5], xp.ravel($t)[:$few]).copy()",
    "$new = everyday.{convolve|correlate}({$line, $taps|$taps, $line}, '{full|same|valid}')",
]

COMPOSITIONS = [
    "$new = everyday.average($x, $axes{|, abs($like.real) + 1}$keepdims).copy()",
    "$new = everyday.select([$mask, $mask2], [$x, $t]{|, $y})",
    "$new = everyday.nan_to_num($x{|, nan=2|, posinf=3, neginf=-1.0})",
    "$new = everyday.gradient($x{|, 2|, 0.5}, axis=$axis{|, edge_order=2})",
    "$new = everyday.polyval({[1, -2, 3]|[0.5, 1]|xp.ravel($t)[:3]}, $x).copy()",
    "$new = everyday.trapezoid($x{|, $like|, dx=2}, axis=$along).copy()",
    "$new = everyday.{diag($x, |diag($line[:40], |diagonal($x, }{0|1|-2})",
    "$new = everyday.{array_split($x * 2, 3, $along)|split($x, [1, -1], $along)}[{1|0|2}]",
    "$new = everyday.{rot90($x)|rot90($x, 2)|atleast_3d($x)|dstack([$x, $like])}",
    "$new = everyday.{isposinf|isneginf}($x)",
    "$new = settled(everyday.{sinc($x)|angle($x + False)})",
    "$new = settled(everyday.linalg.norm($double.clip(-9, 9), {None|1|3|np.inf}, $axes$keepdims)).copy()",
    "$new = settled(everyday.linalg.matrix_norm($double.clip(-9, 9), ord={'fro'|1|-1|np.inf})).copy()",
    "$new = settled(everyday.{cov|corrcoef}($double.clip(-9, 9)[:5])).copy()",
]

PHRASES = {"line": "xp.ravel($x)", "taps": "xp.ravel($t)[:$few]"}

_SUMS = {"einsum", "inner", "vdot", "vecdot", "matvec", "vecmat", "trace", "convolve", "correlate"}
_SUMS |= {"average", "trapezoid", "multi_dot"}


def _arrays(values):
    for x in values:
        if isinstance(x, list):
            yield from _arrays(x)
        elif isinstance(x, np.ndarray | np.generic):
            yield x


class Guarded:
    def __init__(self, module=np):
        self._module = module

    def __getattr__(self, name):
        if name == "linalg":
            return Guarded(np.linalg)

        def call(*arguments, **options):
            arrays = list(_arrays(arguments))
            require([not is_bfloat16(x.dtype) for x in arrays])  # which NumPy takes for raw bytes here
            if name in ("einsum", "inner", "multi_dot"):
                require(max(arrays[0].shape[-2:], default=0) <= _LONGEST_SIDE)
            if name in ("diag", "cross"):  # a vector becomes a square; NumPy computes those of two elements
                require(arrays[0].ndim != 1 or arrays[0].size <= _LONGEST_SIDE)
                require(name == "diag" or arrays[0].shape[-1] != 2)
            if name == "average":  # we raise later than NumPy for a total weight of zero
                require(arrays[0].size and all((x > 0).all() and x.dtype.kind in "fb" for x in arrays[1:]))
            if name in ("cov", "corrcoef"):
                require(arrays[0].size and arrays[0].shape[-1] > 1)
            if name in ("cross", "kron", "polyval"):
                for x in arrays:
                    require_exact_products(x)
            if name in ("gradient", "average"):  # complex quotients are approximate
                require([x.dtype.kind != "c" for x in arrays])
            if name == "sinc":  # NumPy rounds each step
                require(not is_half(np.sinc(arrays[0]).dtype))
            result = getattr(self._module, name)(*arguments, **options)
            if name in _SUMS:
                require_exact_sums(arrays, np.asarray(result).dtype)
            return result

        return call
