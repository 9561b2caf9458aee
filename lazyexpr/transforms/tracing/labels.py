"""A pandas Series or an xarray DataArray as an argument: its values go to kernels, and its labels round them.

A trace serves only arguments whose labels agree, since aligning those changes nothing. The name, attributes,
dimensions and dtype of each result are the library's own answer for a *sample* of one element.
"""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyexpr.api.core.handle import READ_ONLY, VALUE, view
from lazyexpr.api.core.numpy_calls import Function
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import is_supported
from lazyexpr.engine import recording
from lazyexpr.engine.numbers import WEAK, is_traced
from lazyexpr.transforms.tracing.library import is_immutable
from lazyexpr.transforms.tracing.refusals import UnwatchableError

# pandas has rules of its own for these, such as for division by zero.
_UNLIKE_NUMPY = {operator.floordiv, operator.mod, np.floor_divide, np.remainder, np.matmul}
_BITWISE = {operator.and_, operator.or_, operator.xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor}


def _is_a(value: Any, module: str, name: str) -> bool:
    return type(value) is getattr(sys.modules.get(module), name, None)


def _is_series(value: Any) -> bool:
    return _is_a(value, "pandas", "Series")


def is_labelled(value: Any) -> bool:
    return _is_series(value) or _is_a(value, "xarray", "DataArray")


def values_of(x: Any) -> Any:
    """Raises UnwatchableError unless they are an ndarray that a kernel can read."""
    values = x.values if _is_series(x) else x.data
    if type(values) is not np.ndarray or not is_supported(values.dtype) or not values.size:
        raise UnwatchableError(f"it was given a {type(x).__name__} whose values no kernel can read")
    return values


def description(x: Any) -> Any:
    """All that the sample of an argument depends on."""
    if not all(map(is_immutable, [x.name, *x.attrs, *x.attrs.values()])):
        raise UnwatchableError(f"it was given a {type(x).__name__} whose name or attrs hold objects")
    if _is_series(x):
        return repr((x.name, x.attrs, x.flags.allows_duplicate_labels))
    coordinates = {name: (each.dims, name in x.xindexes) for name, each in x.coords.variables.items()}
    return repr((x.name, x.attrs, x.dims, coordinates, sys.modules["xarray"].get_options()))


def require_aligned(arguments: Sequence[Any]) -> None:
    known: dict[Any, Any] = {}
    for x in arguments:
        for name, labels in ({None: x.index} if _is_series(x) else x.coords.variables).items():
            first = known.setdefault(name, labels)
            if first is not labels and not (first.dtype == labels.dtype and first.identical(labels)):
                raise UnwatchableError("the labels of its arguments differ, and must be aligned")


def labelled_like(sample: Any, values: Any, arguments: Sequence[Any]) -> Any:
    """A result, with the labels of the arguments that have them."""
    if _is_series(sample):
        index = next(filter(_is_series, arguments)).index
        return type(sample)(values, index, name=sample.name, copy=False).__finalize__(sample)
    variables: dict[Any, Any] = {}
    indexes: dict[Any, Any] = {}
    for x in itertools.filterfalse(_is_series, arguments):
        variables |= x.coords.variables
        indexes |= x.xindexes
    coordinates = sys.modules["xarray"].Coordinates(
        {name: variables[name] for name in sample.coords}, {name: indexes[name] for name in sample.xindexes}
    )
    result = type(sample)(values, coordinates, sample.dims, attrs=dict(sample.attrs))
    result.name = sample.name
    return result


class Labelled:
    """The stand-in. Whatever it does not define ends the trace."""

    __slots__ = ("_is_lent", "sample", "tensor")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, tensor: Tensor, sample: Any, is_lent: bool = False) -> None:
        self.tensor, self.sample = tensor, sample
        self._is_lent = is_lent  # whether anything else would see a change in place

    @classmethod
    def of(cls, x: Any, tensor: Tensor) -> Labelled:
        first = x.iloc[:1] if _is_series(x) else x[(slice(1),) * x.ndim]
        ones = np.ones(first.shape, first.dtype)  # on which no operation fails or warns
        sample = (
            type(x)(ones, first.index, name=x.name).__finalize__(x)
            if _is_series(x)
            else first.copy(data=ones)
        )
        return cls(tensor, sample, is_lent=True)

    shape = property(lambda self: self.tensor.shape)
    ndim = property(lambda self: self.tensor.ndim)
    size = property(lambda self: self.tensor.size)
    dtype = property(lambda self: self.tensor.dtype)

    @property
    def values(self) -> Tensor:
        self._is_lent = True
        if self.tensor._access is VALUE:
            self._refuse("values")
        is_writable = self.sample.values.flags.writeable
        return self.tensor if is_writable else view(self.tensor, self.tensor._node.layout, 0, READ_ONLY)

    def to_numpy(self) -> Tensor:
        return self.values

    def __len__(self) -> int:
        return len(self.tensor)

    def abs(self) -> Any:
        return abs(self) if _is_series(self.sample) else self._refuse("abs")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse(name)

    def _refuse(self, name: str) -> Any:
        recording.refuse(f"it uses {name} on a {type(self.sample).__name__}")

    def __array__(self, *arguments: Any, **options: Any) -> Any:
        self._refuse("another library")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.nout != 1 or ufunc.signature:
            self._refuse(f"numpy.{ufunc.__name__}")
        return self._mapped(ufunc, inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where:  # which knows nothing of labels
            return np.where(*(x.tensor if type(x) is Labelled else x for x in arguments), **options)
        if function is np.clip and arguments[0] is self:
            return self.clip(*arguments[1:], **options)
        if function.__name__ in _SKIPPING_NANS and len(arguments) == 1 and not options:
            is_spread = function in (np.std, np.var)
            return getattr(self, function.__name__)(**{"ddof": 0} if is_spread else {})
        return self._refuse(f"numpy.{function.__name__}")

    def clip(self, *bounds: Any, **options: Any) -> Any:
        if options or len(bounds) != 2 or not all(x.__class__ in (int, float) for x in bounds):
            self._refuse("clip")
        if not bounds[0] <= bounds[1]:  # pandas swaps them, and ignores a NaN
            self._refuse("clip")
        return self._mapped(lambda x, low, high: x.clip(low, high), (self, *bounds))

    def _mapped(self, function: Function, operands: Sequence[Any], on_samples: Function | None = None) -> Any:
        labelled = [x for x in operands if type(x) is Labelled]
        name = function.__name__
        is_unlike = function in _UNLIKE_NUMPY or (function in _BITWISE and self.dtype.kind != "b")
        if len({type(x.sample) for x in labelled}) > 1 or (is_unlike and _is_series(self.sample)):
            self._refuse(name)
        with np.errstate(all="ignore"):
            sample = (on_samples or function)(*map(self._sample_of, operands))
        tensor = function(*(x._over(sample) if type(x) is Labelled else x for x in operands))
        extents: dict[Any, int] = {}
        for x in labelled:
            for dimension, extent in zip(_dimensions(x.sample), x.shape, strict=True):
                if extents.setdefault(dimension, extent) != extent:
                    self._refuse(name)
        if (tensor.dtype, tensor.shape) != (sample.dtype, tuple(extents[d] for d in _dimensions(sample))):
            self._refuse(name)
        return Labelled(tensor, sample)

    def _sample_of(self, x: Any) -> Any:
        if type(x) is Labelled:
            return x.sample
        if isinstance(x, Tensor | np.ndarray):
            ones = np.ones((1,) * x.ndim, x.dtype)
            return ones[()] if isinstance(x, Tensor) and x._access is VALUE else ones
        if x.__class__ not in WEAK and not isinstance(x, bool | np.generic):
            self._refuse(f"a {type(x).__name__}")
        return x.value if is_traced(x) else x

    def _over(self, sample: Any) -> Tensor:
        """The tensor, ready to broadcast over another's dimensions."""
        own, wanted = _dimensions(self.sample), _dimensions(sample)
        if own == wanted or not own:
            return self.tensor
        ordered = self.tensor.transpose([own.index(each) for each in wanted if each in own])
        return ordered[tuple(slice(None) if each in own else None for each in wanted)]


def _dimensions(sample: Any) -> tuple[Any, ...]:
    return ("index",) if _is_series(sample) else tuple(sample.dims)


def _operator(function: Function, is_reflected: bool = False) -> Callable[..., Any]:
    return lambda self, *others: self._mapped(function, (*others, self) if is_reflected else (self, *others))


def _in_place(function: Function, in_place: Function) -> Callable[..., Any]:
    def method(self: Labelled, other: Any) -> Any:
        result = self._mapped(function, (self, other), lambda x, y: in_place(x.copy(), y))
        if self._is_lent:
            self._refuse("an operator in place")
        self.tensor, self.sample = result.tensor, result.sample
        return self

    return method


def _reduction(name: str) -> Callable[..., Any]:
    """Both libraries leave out NaNs, and pandas alone takes a sample's spread."""

    def method(self: Labelled, *arguments: Any, **options: Any) -> Any:
        is_series, is_spread = _is_series(self.sample), name in ("std", "var")
        allowed = {"ddof"} if is_spread else set[str]()
        if not is_series and arguments:
            options, arguments = {"dim": arguments[0], **options}, arguments[1:]
        if (
            arguments
            or options.keys() - allowed - (set() if is_series else {"dim"})
            or self.dtype != np.float64
        ):
            self._refuse(name)
        with np.errstate(all="ignore"):
            sample = getattr(self.sample, name)(
                **{key: 0 if key == "ddof" else x for key, x in options.items()}
            )
        kept = () if is_series else sample.dims
        axes = tuple(axis for axis, each in enumerate(_dimensions(self.sample)) if each not in kept)
        spread = {"ddof": options.get("ddof", int(is_series))} if is_spread else {}
        tensor = _SKIPPING_NANS[name](self.tensor, axes, **spread)
        return tensor if is_series else Labelled(tensor, sample)

    return method


_SKIPPING_NANS = {name: getattr(np, f"nan{name}") for name in ("sum", "mean", "min", "max", "std", "var")}

for _name in _SKIPPING_NANS:
    setattr(Labelled, _name, _reduction(_name))
for _name in "add sub mul truediv floordiv mod pow and or xor".split():  # noqa: SIM905
    _function = getattr(operator, f"__{_name}__")
    setattr(Labelled, f"__{_name}__", _operator(_function))
    setattr(Labelled, f"__r{_name}__", _operator(_function, is_reflected=True))
    setattr(Labelled, f"__i{_name}__", _in_place(_function, getattr(operator, f"__i{_name}__")))
for _name in "lt le gt ge eq ne neg abs invert".split():  # noqa: SIM905
    setattr(Labelled, f"__{_name}__", _operator(getattr(operator, f"__{_name}__")))
for _name in "bool float int iter contains getitem setitem repr str format".split():  # noqa: SIM905
    setattr(Labelled, f"__{_name}__", lambda self, *_, name=_name: self._refuse(f"__{name}__"))
