"""Calls that only NumPy can make, as steps of a trace: a replay makes them again, between its kernels.

That takes results whose shapes and dtypes follow from those of the arguments, whatever the elements.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyexpr.api.core.handle import VALUE, WRITABLE, Handle, peek, wrap
from lazyexpr.api.core.trees import leaves, map_leaves
from lazyexpr.counters import count_fallback, timed
from lazyexpr.dtypes import is_supported
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.engine.numbers import plain
from lazyexpr.expression.layout import Layout, copy_order, dense
from lazyexpr.expression.node import Node, load
from lazyexpr.expression.operations import SCALAR
from lazyexpr.runtime import memory
from lazyexpr.transforms.tracing.library import is_immutable

_OF_FIXED_SHAPE = {
    *("sort", "argsort", "partition", "argpartition", "lexsort", "searchsorted", "digitize", "isin"),
    *("median", "nanmedian", "percentile", "nanpercentile", "quantile", "nanquantile"),
    *("average", "cov", "corrcoef", "interp", "convolve", "correlate", "gradient", "trapezoid", "unwrap"),
    *("fft", "ifft", "rfft", "irfft", "hfft", "ihfft", "fft2", "ifft2", "rfft2", "irfft2"),
    *("fftn", "ifftn", "rfftn", "irfftn", "fftshift", "ifftshift", "nanargmax", "nanargmin"),
    *("solve", "inv", "pinv", "det", "slogdet", "eigh", "eigvalsh", "svd", "svdvals", "qr", "cholesky"),
    *("matrix_power", "multi_dot", "dot", "vdot", "inner", "kron", "tensordot", "einsum", "cross", "trace"),
    *("linspace", "logspace", "geomspace", "polyval", "vander", "diag", "dstack", "block", "select"),
    *("choose", "norm", "sinc", "i0", "angle", "nan_to_num", "isposinf", "isneginf", "fix", "ediff1d"),
}
_SHAPED_BY_POSITIONS = {"insert", "delete"}  # which are their second argument


@dataclass(frozen=True)
class _Operand:
    place: int
    is_value: bool


@dataclass(frozen=True)
class Fallback:
    name: str
    function: Callable[..., Any]
    tree: Any  # of the arguments and options, with operands in place of tensors

    def results(self, operands: Sequence[Any]) -> Any:
        def lent(x: Any) -> Any:
            return operands[x.place][() if x.is_value else ...] if type(x) is _Operand else x

        arguments, options = map_leaves(lent, self.tree)
        with np.errstate(all="ignore"):
            return self.function(*arguments, **options)

    def run(self, layouts: Sequence[Layout], operand_count: int, slots: list[bytes]) -> None:
        arrays = [
            memory.as_ndarray(layout, None, int.from_bytes(slot, "little"), place >= operand_count)
            for place, (layout, slot) in enumerate(zip(layouts, slots, strict=True))
        ]
        count_fallback(self.name)
        results = timed("numpy", self.results)(arrays)
        for target, result in zip(arrays[operand_count:], leaves(results), strict=True):
            if (target.shape, target.dtype) != (result.shape, result.dtype):
                raise ValueError(
                    f"the result of {self.name} has another shape or dtype than when it was traced"
                )
            target[...] = result


def deferred(
    name: str,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    options: Mapping[str, Any],
    allocate: Callable[[Layout], memory.Storage],
) -> tuple[Any, Fallback, list[Node], list[Node]] | None:
    """What the call returns, in tensors that it will fill; the call; its operands; and its results."""
    is_ufunc = isinstance(getattr(function, "__self__", function), np.ufunc)
    if not (is_ufunc or _has_fixed_shape(name.rpartition(".")[2], arguments)):
        return None
    operands: list[Node] = []

    def held(x: Any) -> Any:
        if not isinstance(x, Handle):
            return x.copy("K") if type(x) is np.ndarray else plain(x)
        if x._node.op is SCALAR:
            return peek(x)[()]
        operands.append(x._node)
        return _Operand(len(operands) - 1, x._access is VALUE)

    call = Fallback(name, function, map_leaves(held, (tuple(arguments), dict(options))))
    may_set_a_shape = any(not x.layout.shape and x.layout.dtype.kind in "biu" for x in operands)
    if may_set_a_shape or not operands or not all(map(_is_plain, leaves(call.tree))):
        return None
    samples = [_sample(node.layout) for node in operands]
    try:
        results = call.results(samples)
    except (ArithmeticError, ValueError, IndexError):
        return None
    if not all(_is_new_array(result, samples) for result in leaves(results)):
        return None
    evaluate(operands)
    targets: list[Node] = []

    def awaited(result: Any) -> Any:
        order = copy_order(memory.adopt(np.asarray(result))[0])
        storage = allocate(layout := dense(result.shape, result.dtype, "cpu", order))
        targets.append(load(layout, storage, storage.address))
        return wrap(targets[-1], VALUE if isinstance(result, np.generic) else WRITABLE)

    return map_leaves(awaited, results), call, operands, targets


def _has_fixed_shape(name: str, arguments: Sequence[Any]) -> bool:
    if name in _SHAPED_BY_POSITIONS:
        return len(arguments) > 1 and not any(isinstance(x, Handle) for x in leaves(arguments[1]))
    return name in _OF_FIXED_SHAPE


def _is_plain(x: Any) -> bool:
    is_numpys_type = isinstance(x, type) and (issubclass(x, np.generic) or x in (bool, int, float, complex))
    return type(x) in (_Operand, np.ndarray) or is_immutable(x) or is_numpys_type or x is np._NoValue


def _is_new_array(result: Any, operands: Sequence[Any]) -> bool:
    if not (type(result) is np.ndarray or isinstance(result, np.generic)) or not is_supported(result.dtype):
        return False
    return not any(np.may_share_memory(result, x) for x in operands)


def _sample(layout: Layout) -> Any:
    """Elements that any of the functions takes: ones, or for a square matrix the identity."""
    sample = np.ones(layout.shape, layout.dtype).transpose(copy_order(layout)).copy()
    sample = sample.transpose(np.argsort(copy_order(layout)))
    if layout.ndim > 1 and layout.shape[-1] == layout.shape[-2]:
        sample[...] = np.eye(layout.shape[-1], dtype=bool)
    sample.flags.writeable = False  # as the operands will be
    return sample
