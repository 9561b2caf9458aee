"""The operators, methods and protocols of `Array`. Each does what an ndarray's does."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lazyexpr.api.core.handle import export, export_pointer
from lazyexpr.api.core.numpy_calls import Function, parameters_of
from lazyexpr.api.protocols import misreadings, numpy_ufuncs
from lazyexpr.api.protocols.registry import LAZY, SLOW_TO_BUILD, WORK, Work
from lazyexpr.api.tensor import Tensor
from lazyexpr.engine.eager import is_checking_floats
from lazyexpr.expression.operations import LOAD
from lazyexpr.numpy import _adapters, _sizes, _subscripts
from lazyexpr.numpy._array import Array, array_of, present
from lazyexpr.numpy._calls import REFUSALS, Call, is_transformed
from lazyexpr.numpy._products import is_for_blas

_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
_COMPARISONS = "lt le gt ge eq ne".split()  # noqa: SIM905
_COUNT: type = type(np.count_nonzero(0))  # older NumPy gives an int
_NUMBERS = frozenset({int, float, np.float32, np.float64})
_UNARY = "neg pos abs invert".split()  # noqa: SIM905

# What the functions and methods that the engine has do, by name. The others may do anything.
_WORK = {
    name: work
    for work, names in {
        Work.COMPUTES: "clip round around where isclose cumsum cumprod diff roll pad tile repeat concatenate",
        Work.MULTIPLIES: "dot matmul",
        Work.REDUCES: "sum prod mean var std max min amax amin ptp norm allclose count_nonzero reduce "
        "nansum nanprod nanmean nanvar nanstd nanmax nanmin any all argmax argmin",
        Work.SWEEPS: "copy flatten",
        Work.WRITES: "copyto fill",
    }.items()
    for name in names.split()
} | WORK
_LEFT_TO_NUMPY = {"take", "take_along_axis"}  # an index must be checked at once, so these cannot wait
_SLOW_BUILDS_COST = 4  # times as much as a plain operation
_FUSED_METHODS = {
    *(
        "all",
        "any",
        "argmax",
        "argmin",
        "max",
        "mean",
        "min",
        "prod",
        "std",
        "sum",
        "var",
        "cumprod",
        "cumsum",
    ),
    *("astype", "clip", "copy", "fill", "flatten", "repeat", "round"),
    *("ravel", "reshape", "squeeze", "swapaxes", "transpose"),
    *("diagonal", "dot", "trace"),
}
_compress = _adapters.function("numpy.compress", np.compress)
_OF_THE_TENSOR = {"setflags", "to_device", "tolist"}


def _work(name: str, function: Function, arguments: Sequence[Any], options: Mapping[str, Any]) -> Work:
    if name in _LEFT_TO_NUMPY or (
        (work := _WORK.get(name, Work.ANYTHING)) in (Work.REDUCES, Work.SWEEPS) and options.get("keepdims")
    ):
        work = Work.COMPUTES
    elif name in ("any", "all") and arguments and getattr(arguments[0], "dtype", None) == np.bool_:
        work = Work.SWEEPS  # NumPy may have its answer before a statement is built
    elif work is Work.SWEEPS and any(map(_is_strided, arguments[:1])):
        work = Work.REDUCES  # NumPy is quick only at copying a block
    return Work.WRITES if len(arguments) > 1 and "out" in parameters_of(function)[: len(arguments)] else work


def _is_strided(x: Any) -> bool:
    return type(x) is Array and type(x._inner) is Tensor and not x._inner._node.layout.c_contiguous


def _can_gain(function: Function, call: Call) -> bool:
    """For one of NumPy's that we have."""
    if function in SLOW_TO_BUILD:
        return any(x.size >= _SLOW_BUILDS_COST * _sizes.SMALLEST_LAZY for x in (*call.arrays, *call.ndarrays))
    return function.__name__ not in _LEFT_TO_NUMPY and not is_for_blas(function.__name__, call.arguments)


def array_ufunc(x: Array, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    theirs = ufunc if method == "__call__" else getattr(ufunc, method)
    name = f"numpy.{ufunc.__name__}" + f".{method}" * (method != "__call__")
    if method == "at":
        ours, work = None, Work.WRITES
    elif ufunc in LAZY:
        call = Call(inputs, options)
        return call.run(name, theirs if _can_gain(ufunc, call) else None, theirs, _WORK[ufunc.__name__])
    elif not numpy_ufuncs.operator_of(ufunc) or method == "reduceat":
        ours, work = None, Work.COMPUTES
    elif method == "__call__":
        ours, work = theirs, Work.COMPUTES if options else Work.ELEMENTWISE
    else:
        ours, work = (
            theirs,
            Work.REDUCES if method == "reduce" and not options.get("keepdims") else Work.COMPUTES,
        )
    return Call(inputs, options).run(name, ours, theirs, work)


def array_function(
    x: Array, function: Any, types: Collection[type], arguments: Sequence[Any], options: Mapping[str, Any]
) -> Any:
    call, name = Call(arguments, options), f"{function.__module__}.{function.__name__}"
    if not call.arrays:  # it lies in a container that we do not look into, so NumPy must convert it
        return getattr(function, "_implementation", function)(*arguments, **options)
    is_ours = function in LAZY and _can_gain(function, call)
    result = call.run(
        name, function if is_ours else None, function, _work(function.__name__, function, arguments, options)
    )
    if function is np.count_nonzero and type(result) is np.intp and call.axis is None:
        return _COUNT(result)
    return result


def _operator(name: str, function: Function, work: Work, is_reflected: bool = False) -> Function:
    label, ours = f"operator.{name}", None if name in ("imatmul", "divmod") else function

    def method(x: Array, *others: Any) -> Any:
        operands = (*others, x) if is_reflected else (x, *others)
        return Call(operands).run(label, None if is_for_blas(name, operands) else ours, function, work)

    return method


def _arithmetic(name: str, is_reflected: bool = False) -> Function:
    """`_operator`, with a short cut for the commonest case: lazy arrays of one shape, or one and a number."""
    general = _operator(name, getattr(operator, f"__{name}__"), Work.ELEMENTWISE, is_reflected)
    on_tensors, compares = getattr(Tensor, f"__{'r' * is_reflected}{name}__"), name in _COMPARISONS

    def method(x: Array, other: Any) -> Any:
        left, right = x._inner, other
        if (
            type(left) is not Tensor
            or (node := left._node).is_unguarded
            or node.layout.size < _sizes.SMALLEST_LAZY
        ):
            return general(x, other)
        if type(other) is Array and name != "pow":  # an exponent may need a check
            right = other._inner
            if type(right) is not Tensor or right._node.is_unguarded or right.shape != node.layout.shape:
                return general(x, other)
        elif type(other) not in _NUMBERS or (name == "pow" and is_reflected):
            return general(x, other)
        may_give_a_key = node.layout.ndim == 1 and (compares or node.layout.dtype.kind != "f")
        if may_give_a_key or is_transformed() or is_checking_floats():
            return general(x, other)
        try:
            return array_of(on_tensors(left, right))
        except REFUSALS:
            return general(x, other)

    return method


def _method(name: str) -> Function:
    label, theirs = f"ndarray.{name}", getattr(np.ndarray, name)

    def either(x: Any, *arguments: Any, **options: Any) -> Any:
        return getattr(x, name)(*arguments, **options)

    ours = either if name in _FUSED_METHODS else None

    @functools.wraps(theirs)
    def method(*arguments: Any, **options: Any) -> Any:
        work = _work(name, theirs, arguments, options)
        return Call(arguments, options).run(
            label, None if is_for_blas(name, arguments) else ours, either, work
        )

    return method


def _view(name: str) -> property:
    label, get = f"ndarray.{name}", operator.attrgetter(name)
    return property(
        lambda x: Call((x,)).run(label, get, get, Work.ANYTHING),
        lambda x, value: Call((x, name, value)).run(label, None, setattr, Work.WRITES),
    )


def _state(name: str) -> property:
    """What the functions of `lazyexpr` see. The engine may act on it, so NumPy's short cuts are dropped."""
    return property(
        lambda x: getattr(x._as_tensor(), name), lambda x, value: setattr(x._as_tensor(), name, value)
    )


def _of_the_layout(name: str) -> property:
    return property(lambda x: getattr(x._picked_out(), name), _state(name).fset)


def _reading(function: Function) -> Function:
    """A conversion that keeps no hold on the memory."""

    def method(x: Array, *arguments: Any) -> Any:
        return function(x._as_tensor() if is_transformed() else x._for_reading(), *arguments)

    return method


def _length(x: Array) -> int:
    shape = x._picked_out().shape
    if len(shape) > 1:
        misreadings.note("len", x, sys._getframe().f_back)
    return shape[0] if shape else len(x._inner)


def _items(x: Array) -> Iterator[Any]:
    if is_transformed():
        return iter(x._as_tensor())
    return iter(x._ndarray()) if x.ndim == 1 else map(x.__getitem__, range(len(x._picked_out())))


def _resize(x: Array, *shape: Any, refcheck: bool = True) -> None:
    node = x._as_tensor()._node
    if x._parent is not None or (refcheck and node.op is LOAD and node.storage.is_open()):
        raise ValueError("cannot resize an array that is a view, or has views: use np.resize")
    x._as_tensor().resize(*shape)


def _for_a_library(x: Array, caller: FrameType | None) -> NDArray[Any]:
    """pandas copies an ndarray that it is to keep, but trusts that anything else has just been converted."""
    if is_transformed():
        return export(x._as_tensor())
    if misreadings.is_pandas(caller) and misreadings.pandas_copies_ndarrays():
        return x._for_reading().copy("K")
    return x._ndarray()


def _to_numpy(x: Array, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
    return np.array(_for_a_library(x, sys._getframe().f_back), dtype, copy=copy)


def _interface(x: Array) -> dict[str, Any]:
    """With strides even if it is contiguous, or Pillow would expect a buffer."""
    array = export_pointer(x._as_tensor())
    return {**array.__array_interface__, "strides": array.strides}


def _members() -> Iterator[tuple[str, Any]]:
    for name in _BINARY:
        yield f"__{name}__", _arithmetic(name)
        yield f"__r{name}__", _arithmetic(name, is_reflected=True)
    for name, function in (("matmul", operator.matmul), ("divmod", divmod)):
        yield f"__{name}__", _operator(name, function, _WORK.get(name, Work.ELEMENTWISE))
        yield f"__r{name}__", _operator(name, function, _WORK.get(name, Work.ELEMENTWISE), is_reflected=True)
    for name in (*_BINARY, "matmul"):
        yield f"__i{name}__", _operator(f"i{name}", getattr(operator, f"__i{name}__"), Work.UPDATES)
    yield from ((f"__{name}__", _arithmetic(name)) for name in _COMPARISONS)
    for name in _UNARY:
        yield f"__{name}__", _operator(name, getattr(operator, f"__{name}__"), Work.ELEMENTWISE)
    for name, member in vars(np.ndarray).items():
        if name[0] != "_" and callable(member) and name not in _OF_THE_TENSOR:
            yield name, _method(name)
    yield from ((name, _view(name)) for name in ("T", "mT", "real", "imag"))
    yield from ((name, _state(name)) for name in ("_node", "_base", "_access"))
    yield from ((name, _of_the_layout(name)) for name in ("shape", "strides", "ndim", "size", "nbytes"))
    for convert in (bool, int, float, complex, bytes, str, repr, format, operator.index, operator.contains):
        yield f"__{convert.__name__}__", _reading(convert)
    yield from {
        "dtype": property(lambda x: x._inner.dtype),
        "base": property(lambda x: x._parent),
        "flat": property(
            lambda x: (x._as_tensor() if is_transformed() else x._ndarray()).flat, vars(Tensor)["flat"].fset
        ),
        "item": _reading(lambda x, *index: x.item(*index)),
        "resize": _resize,
        "nonzero": _adapters.function("numpy.nonzero", np.nonzero),
        "searchsorted": _adapters.function("numpy.searchsorted", np.searchsorted),
        "compress": lambda x, condition, *rest, **options: _compress(condition, x, *rest, **options),
        "_converter": staticmethod(present),
        "__getitem__": _subscripts.getitem,
        "__setitem__": _subscripts.setitem,
        "__len__": _length,
        "__iter__": _items,
        "__hash__": None,
        "__copy__": lambda x: x.copy("K"),
        "__reduce_ex__": lambda x, protocol: x._ndarray().__reduce_ex__(protocol),
        "__array__": _to_numpy,
        # NumPy tries these in this order. The first two tell us when it has let go, and the third cannot.
        "__buffer__": lambda x, flags: _for_a_library(x, sys._getframe().f_back).data,
        "__array_struct__": property(lambda x: _for_a_library(x, sys._getframe().f_back).__array_struct__),
        "__array_interface__": property(_interface),
        "__array_ufunc__": array_ufunc,
        "__array_function__": array_function,
        "__array_namespace__": lambda x, api_version=None: np.empty(0).__array_namespace__(
            api_version=api_version
        ),
    }.items()


def install() -> None:
    for name, member in _members():
        setattr(Array, name, member)
