"""The one way in which NumPy does work that no kernel of ours does.

The arguments are evaluated and lent to NumPy as read-only arrays, so pending expressions that read
them stay pending, and a write that nobody announced fails instead of changing those expressions.
Arguments that are announced as written are protected first. A result that lies in an argument's memory
comes back as a view of that tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lazyexpr.api.core.handle import READ_ONLY, VALUE, Handle, export, on_host, peek, view
from lazyexpr.api.core.operands import (
    address_of,
    announce_fallback,
    is_fresh,
    own_tensor,
    shared_node,
    shared_tensor,
    tensor_of,
    tensors_in,
)
from lazyexpr.counters import count_fallback, timed
from lazyexpr.dtypes import is_supported
from lazyexpr.engine import recording, writes
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.engine.numbers import plain
from lazyexpr.expression import observers
from lazyexpr.expression.layout import strided
from lazyexpr.expression.observers import is_followed
from lazyexpr.runtime import memory

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

_NO_OPTIONS: Mapping[str, Any] = {}


def fall_back(
    name: str,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    options: Mapping[str, Any] = _NO_OPTIONS,
    *,
    written: Sequence[Any] = (),
    views_are_read_only: bool = False,
) -> Any:
    """`function(*arguments, **options)` with ndarrays for tensors going in, and the reverse coming out.

    `written` are the arguments that it may change, besides the option `out`. `name` goes into `stats()`.
    """
    tensors = list(tensors_in((*arguments, *options.values())))
    for tensor in filter(is_on_gpu, tensors):
        on_host(tensor)  # raises, before anything has been computed
    out = options.get("out")
    written = [x for x in (*written, *(out if isinstance(out, tuple) else (out,))) if x is not None]
    if written:
        announce_fallback(name, tensors)
    elif (recorder := recording.recorder()) and not observers.is_inside.get():
        deferred = recorder.fall_back(name, function, arguments, options)
        if deferred is not NotImplemented:
            return deferred
    evaluate([tensor._node for tensor in tensors])

    loan = _Loan(tensors, written, views_are_read_only)
    with np.errstate(all="ignore" if tensors else None):
        lent_options = {key: loan.lent(x) for key, x in options.items()}
        results = timed("numpy", function)(*loan.lent(arguments), **lent_options)
    loan.arguments = [*arguments, *options.values()]
    results = loan.returned(results)
    if not loan.is_transparent:
        announce_fallback(name, tensors)
    if loan.escaped:
        # A view that no tensor can stand for is an export. Taking a view twice does no harm.
        return fall_back(name, function, arguments, options, written=[*written, *loan.escaped])
    if tensors or loan.made_tensors:
        count_fallback(name)
    return results


def by_numpy(function: Callable[..., Any], *arguments: Any, **options: Any) -> Tensor:
    """Fall back to a function of NumPy's that writes to no argument, and has one result."""
    return tensor_of(several_by_numpy(function, *arguments, **options))


def several_by_numpy(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The same for one that may return a tuple."""
    return fall_back(f"{function.__module__}.{function.__name__}", function, arguments, options)


def is_on_gpu(tensor: Handle) -> bool:
    return tensor._node.layout.device not in ("", "cpu")


def can_fall_back(*values: Any) -> bool:
    """For a choice between our way and NumPy's: whether NumPy's would serve at all."""
    tensors = list(tensors_in(values))
    return not any(map(is_on_gpu, tensors)) and not is_followed(*(tensor._node for tensor in tensors))


class _Loan:
    """The arrays that stand for tensors during one call."""

    def __init__(self, tensors: Sequence[Any], written: Sequence[Any], views_are_read_only: bool) -> None:
        self.escaped: list[Any] = []
        self.arguments: Sequence[Any] = ()
        self.made_tensors = False
        self.is_transparent = True  # whether all results are views or whole numbers, which hide no slope
        self._tensors = tensors
        self._view_access = READ_ONLY if views_are_read_only else None
        self._written = {id(x) for x in written}
        self._arrays = {id(tensor): self._array_for(tensor) for tensor in tensors}
        self._originals = {id(self._arrays[id(tensor)]): tensor for tensor in tensors}
        for array in written:
            if isinstance(array, np.ndarray):
                self._originals[id(array)] = array
                if is_supported(array.dtype):  # pending expressions may be reading it through a tensor
                    writes.protect(shared_node(np.asarray(array)))

    def _array_for(self, tensor: Handle) -> Any:
        if tensor._access is VALUE:
            return peek(tensor)[()]
        if id(tensor) in self._written:
            if tensor._access is READ_ONLY:  # `ufunc.at` writes to it all the same
                writes.protect(tensor._node)
            return export(tensor)
        array = peek(tensor)
        array.flags.writeable = False
        return array

    def lent(self, value: Any) -> Any:
        if isinstance(value, Handle):
            return self._arrays[id(value)]
        if isinstance(value, list) and id(value) in self._written:
            return value  # to be shuffled, say
        if isinstance(value, list | tuple) and self._tensors:
            return _rebuilt(value, self.lent)
        return plain(value)

    def returned(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return _rebuilt(value, self.returned)
        if not isinstance(value, np.ndarray):
            self.is_transparent &= isinstance(value, int | str | np.integer | np.bool_ | None)
            is_ours = self._tensors and isinstance(value, np.generic) and is_supported(value.dtype)
            return tensor_of(value) if is_ours else value
        if id(value) in self._originals:
            return self._originals[id(value)]
        base = self._base_of(value)
        self.is_transparent &= value.dtype.kind in "biu" or (base is not None and base.dtype == value.dtype)
        if type(value) is not np.ndarray or not is_supported(value.dtype):
            if base is not None and id(base) not in self._written:
                self.escaped.append(base)
            return value
        self.made_tensors = True
        if base is None:
            if not is_fresh(value, self.arguments):
                return shared_tensor(value)
            tensor = own_tensor(value)
            memory.expose(tensor._node.storage)  # it may be one of several views of a new array
            return tensor
        layout = strided(value.shape, value.dtype, value.strides, "cpu")
        return view(base, layout, (address_of(value) or 0) - base._node.address, self._view_access)

    def _base_of(self, array: NDArray[Any]) -> Any:
        """The argument that the array is a view of, if any."""
        owner: Any = array
        while owner is not None and id(owner) not in self._originals:
            owner = getattr(owner, "base", None)
        base = self._originals.get(id(owner))
        return base if isinstance(base, Handle) else None


def _rebuilt(items: Any, change: Callable[[Any], Any]) -> Any:
    """The list or tuple with its items changed: the same one, if none is."""
    changed = list(map(change, items))
    if all(new is old for new, old in zip(changed, items, strict=True)):
        return items
    return items._make(changed) if hasattr(items, "_make") else type(items)(changed)
