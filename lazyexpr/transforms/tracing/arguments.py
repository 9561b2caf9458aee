"""One call's arguments, taken apart."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from lazyexpr.api.core.handle import VALUE, owner, wrap
from lazyexpr.api.core.kinds import Converter, as_numpys, converter_for
from lazyexpr.api.core.operands import is_writable, shared_node, shared_tensor, tensor_of
from lazyexpr.api.core.trees import is_branch, leaves, map_items
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import is_supported
from lazyexpr.engine import eager, failures, recording, writes
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.engine.numbers import WEAK
from lazyexpr.expression import observers
from lazyexpr.expression.node import load
from lazyexpr.expression.operations import SCALAR
from lazyexpr.runtime import memory, threads
from lazyexpr.transforms.tracing import checks, labels
from lazyexpr.transforms.tracing.aliasing import share_a_file, span, stretches
from lazyexpr.transforms.tracing.library import is_immutable
from lazyexpr.transforms.tracing.parts import Parts
from lazyexpr.transforms.tracing.questions import NOTHING, Kind, kind_of
from lazyexpr.transforms.tracing.refusals import UnwatchableError
from lazyexpr.transforms.tracing.state import State

_ARRAYS = (Tensor, np.ndarray, np.number, np.bool_)


class Arguments:
    """Raises UnwatchableError for those that no trace could serve."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], opens_records: bool) -> None:
        self.tree = args, kwargs
        self.parts = parts = Parts(args, kwargs, opens_records)
        self.leaves, self.containers = parts.leaves, parts.containers
        self.labelled = list(filter(labels.is_labelled, self.leaves))
        self.numbers = [x for x in self.leaves if type(x) in WEAK]
        self.holders = list(filter(_holds_elements, self.leaves))  # of the arrays, as the function gets them
        self.objects = [x for x in self.leaves if not (_holds_elements(x) or is_immutable(x))]
        self.objects += parts.objects
        self.arrays: list[Any] = []  # for each holder; the rest is set by `prepare`
        self.tensors: list[Tensor] = []
        self.convert: Converter = None
        self.has_one_kind = False  # whether every array that it makes is of the kind that `convert` gives

    def prepare(self, state: State) -> None:
        """Add the arrays that the function reaches by other means, and give all of them memory."""
        if not state.containers.isdisjoint(map(id, self.containers)):
            raise UnwatchableError("it can also reach a list or dict that it was given")
        if not set(map(id, state.survey.sentinels)).isdisjoint(map(id, self.numbers)):
            raise UnwatchableError("it may compare a number by identity")
        labels.require_aligned(self.labelled)
        given = [labels.values_of(x) if labels.is_labelled(x) else x for x in self.holders]
        if any(isinstance(x, np.ndarray) and not _is_plain(x) for x in given):
            raise UnwatchableError("it was given an ndarray that no tensor can stand for")
        self.convert = converter_for(given) if given or state.survey.uses_tensors else as_numpys
        self.has_one_kind = _are_of_one_kind([*given, *state.arrays], state.survey.uses_tensors)
        if self.parts.has_records and not self.has_one_kind:
            raise UnwatchableError("it has both ndarrays and tensors")
        if self.convert is not None and eager.is_checking_floats():
            raise UnwatchableError("its caller acts on floating-point errors, which kernels do not report")
        self.holders, self.arrays = self.holders + state.arrays, given + state.arrays
        tensors = {id(x): as_tensor(x) for x in self.arrays}
        self.tensors = [tensors[id(x)] for x in self.arrays]
        if observers.is_followed(*(tensor._node for tensor in self.tensors)):
            raise UnwatchableError("another thread is differentiating one of its tensors")
        for tensor in self.tensors:
            if tensor._node.op is SCALAR:  # it would be folded into the trace. Its value stays the same.
                tensor._node = owner(tensor)._node
        evaluate([tensor._node for tensor in self.tensors])
        if share_a_file([tensor._node for tensor in self.tensors]):
            raise UnwatchableError("it was given two maps of one file")

    def kinds(self, function: Any, parameter: str | None) -> Kind:
        """The kinds of the argument for one of the function's parameters, or of all the arguments."""
        if parameter is None:
            return functools.reduce(operator.or_, map(kind_of, self.leaves), NOTHING)
        (args, kwargs), code = self.tree, function.__code__
        given = kwargs | dict(zip(code.co_varnames[: code.co_argcount], args, strict=False))
        return kind_of(given.get(parameter))

    def signature(self) -> tuple[Any, ...]:
        """All that a trace depends on, but for the values of numbers."""
        kinds = tuple(map(_kind, self.leaves))
        arrays = tuple((tensor._node.layout, tensor._access) for tensor in self.tensors)
        repeats = tuple(_first_places(self.holders))
        return threads.count, tuple(self.parts.structure), repeats, kinds, arrays, self.aliasing()

    def aliasing(self) -> tuple[tuple[int, int, int], ...]:
        """For each array that has company in its memory: the first of them, and how far away that is."""
        nodes = [tensor._node for tensor in self.tensors]
        return tuple(
            sorted(
                (place, first, nodes[place].address - nodes[first].address)
                for first, *others in stretches(list(map(span, nodes)))
                for place in others
            )
        )

    def has_repeats(self) -> bool:
        """Whether two arrays are alike in all but identity, or are one."""
        return len({(x._node.address, x._node.layout) for x in self.tensors}) < len(self.tensors)


def as_tensor(x: Any) -> Tensor:
    if isinstance(x, np.generic):
        return wrap(load(*memory.adopt(np.array(x))), VALUE)
    return shared_tensor(np.asarray(x)) if isinstance(x, np.ndarray) else tensor_of(x)


def call_as_given(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call the function on its real arguments."""
    if recording.recorder():
        return function(*args, **kwargs)  # as a part of the outer function
    if observers.is_inside.get():  # the results must stay in the gradient's graph
        with failures.checked_by(checks.check_now):
            return function(*args, **kwargs)
    parts = Parts(args, kwargs, opens_records=False)
    given = [x for x in parts.leaves if isinstance(x, _ARRAYS)]
    for x in given:
        if (
            isinstance(x, np.ndarray)
            and _is_plain(x)
            and is_writable(x)
            and memory.is_exposed(*byte_bounds(x))
        ):
            writes.protect(shared_node(x))  # NumPy may write it, under expressions that read it
    with failures.checked_by(checks.check_now):
        returned = function(*args, **kwargs)
    evaluate([x._node for x in leaves(returned) if isinstance(x, Tensor)])
    if (convert := converter_for(given)) is None:
        return returned
    arrays = {id(x): x for x in given}

    def exported(x: Any) -> Any:
        if isinstance(x, Tensor) and id(x) not in arrays:
            arrays[id(x)] = convert(x)
        return arrays.get(id(x), x)

    return _with_leaves(exported, returned)


def _with_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """As `map_leaves`, but a branch in which no leaf changes is the same object."""
    if not is_branch(tree):
        return function(tree)
    copy = map_items(lambda item: _with_leaves(function, item), tree)
    old, new = (each.values() if isinstance(each, dict) else each for each in (tree, copy))
    return tree if all(map(operator.is_, old, new)) else copy


def _holds_elements(x: Any) -> bool:
    return isinstance(x, _ARRAYS) or labels.is_labelled(x)


def _first_places(values: Sequence[Any]) -> Iterator[int]:
    places: dict[int, int] = {}
    return (places.setdefault(id(value), place) for place, value in enumerate(values))


def _kind(x: Any) -> Any:
    """What a signature says of one argument. Layouts and other objects are described elsewhere."""
    if isinstance(x, _ARRAYS) or type(x) in WEAK:
        return type(x)
    if labels.is_labelled(x):
        return type(x), labels.description(x)
    return (type(x), repr(x)) if is_immutable(x) else "object"


def _is_plain(array: NDArray[Any]) -> bool:
    """A subclass has operators of its own."""
    return type(array) in (np.ndarray, np.memmap) and is_supported(array.dtype)


def _are_of_one_kind(arrays: list[Any], uses_tensors: bool) -> bool:
    kinds = {converter_for([x]) for x in arrays}
    return not uses_tensors if kinds <= {as_numpys} else len(kinds) == 1
