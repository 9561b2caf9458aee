"""Into and out of a fused function: arrays become tensors, and results go back as the kind that came."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from lazyexpr.api.core.handle import READ_ONLY, VALUE, owner, wrap
from lazyexpr.api.core.kinds import Converter, as_numpys, converter_for
from lazyexpr.api.core.operands import is_writable, shared_node, tensor_of
from lazyexpr.api.core.trees import is_branch, leaves, map_leaves, subtrees
from lazyexpr.api.functions.creation import asarray
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import is_supported
from lazyexpr.engine import failures, recording, writes
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.engine.numbers import WEAK, is_traced
from lazyexpr.expression import observers
from lazyexpr.expression.node import load
from lazyexpr.expression.operations import SCALAR
from lazyexpr.runtime.memory import Storage, give_away, is_exposed
from lazyexpr.transforms.tracing import checks
from lazyexpr.transforms.tracing.aliasing import Stretches
from lazyexpr.transforms.tracing.containers import Loan, containers_in, with_leaves
from lazyexpr.transforms.tracing.escapes import Replacer
from lazyexpr.transforms.tracing.library import UntraceableError, is_immutable
from lazyexpr.transforms.tracing.questions import NOTHING, Kind, kind_of
from lazyexpr.transforms.tracing.recorder import Recorder
from lazyexpr.transforms.tracing.state import State
from lazyexpr.transforms.tracing.trace import Container, Number, Returned, Trace

_ARRAYS = (Tensor, np.ndarray, np.number, np.bool_)


class Arguments:
    """One call's arguments, taken out of any tuples, lists and dicts."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._tree = args, kwargs
        self.originals: list[Any] = []
        self._structure = repr(map_leaves(self.originals.append, self._tree))
        given = [x for x in self.originals if isinstance(x, _ARRAYS)]
        if any(isinstance(x, np.ndarray) and not _is_plain(x) for x in given):
            raise UntraceableError("it was given an ndarray that no tensor can stand for")
        tensors = {id(x): _as_tensor(x) for x in given}  # so that `is` holds inside where it holds outside
        self.arrays = [tensors[id(x)] for x in given]
        self.containers = containers_in(self._tree)
        self.numbers = [x for x in self.originals if type(x) in WEAK]
        self.objects = [x for x in self.originals if not (isinstance(x, _ARRAYS) or is_immutable(x))]
        self.objects += _objects_in_branches(self._tree)
        self._convert = converter_for(given)
        self._given = {id(tensor): x for tensor, x in zip(self.arrays, given, strict=True)}

    def prepare(self, captured: Sequence[Tensor]) -> None:
        """Add the tensors that the function reaches by other means, and give all of them memory."""
        self.arrays += captured
        self._given |= {id(tensor): tensor for tensor in captured}
        self.arrays = [_in_memory(tensor) for tensor in self.arrays]
        evaluate([tensor._node for tensor in self.arrays])

    def copied_containers(self) -> Iterator[int]:
        """The identities of the lists and dicts of which a traced call gets copies."""
        for container in self.containers:
            if any(type(x) in WEAK or isinstance(x, np.ndarray | np.generic) for x in leaves(container)):
                yield id(container)

    def kinds(self, function: Any, parameter: str | None) -> Kind:
        """The kinds of the argument for one of the function's parameters, or of all the arguments."""
        if parameter is None:
            return functools.reduce(operator.or_, map(kind_of, self.originals), NOTHING)
        (args, kwargs), code = self._tree, function.__code__
        given = kwargs | dict(zip(code.co_varnames[: code.co_argcount], args, strict=False))
        return kind_of(given.get(parameter))

    def signature(self) -> tuple[Any, ...]:
        """All that a trace depends on, but for the values of numbers."""
        kinds = tuple(map(_kind, self.originals))
        arrays = tuple((tensor._node.layout, tensor._access) for tensor in self.arrays)
        places = {id(container): place for place, container in enumerate(self.containers)}
        repeats = tuple(places[id(container)] for container in self.containers)
        return self._structure, repeats, kinds, arrays, self._aliasing()

    def _aliasing(self) -> tuple[tuple[int, int, int, int], ...]:
        """For each array that has company in its memory: how far it is from the first, and its first name."""
        nodes, found = [tensor._node for tensor in self.arrays], []
        names: dict[int, int] = {}
        for first, *others in Stretches(nodes).groups:
            names[id(self.arrays[first])] = first
            for place in others:
                name = names.setdefault(id(self.arrays[place]), place)
                found.append((place, first, nodes[place].address - nodes[first].address, name))
        return tuple(sorted(found))

    def record(self, function: Callable[..., Any], state: State, recorder: Recorder, pins: bool) -> Any:
        """Call the function on stand-ins. With `pins` it gets the real numbers, which join the key."""
        tensors, formulas = iter(self.arrays), recorder.trace.formulas

        def substitute(x: Any) -> Any:
            if type(x) in WEAK:
                number = formulas.argument(x)
                return number.pin() if pins else number
            return next(tensors) if isinstance(x, _ARRAYS) else x

        loan = Loan(self._tree, substitute)
        args, kwargs = loan.tree
        token = recording.current.set(recorder)
        try:
            with failures.checked_by(recorder.check):
                returned = function(*args, **kwargs)
            nodes = [_in_memory(x)._node for x in leaves(returned) if isinstance(x, Tensor)]
            recorder.will_compute(nodes)
            evaluate(nodes)
            recorder.finish(loan.marked(returned))
            if not state.containers.isdisjoint(map(id, containers_in(returned))):
                recorder.refusal = "it returns a list or dict that outlives the call"
        finally:
            recording.current.reset(token)
            formulas.is_open = False
            # A tensor that it stored is an ndarray in truth, unless it has other tensors than the stand-ins.
            convert = None if state.survey.uses_tensors else self._convert
            replace = Replacer(functools.partial(self._restored, convert), loan.originals())
            if loan.changed():
                recorder.refusal = "it changes a list or dict that it was given"
                loan.write_back(replace)
            if not state.snapshot.is_unchanged():
                recorder.refusal = "it changes Python objects as it runs"
                state.snapshot.rewrite(replace)
            for tensor in self.arrays:
                if tensor._node.storage.is_shared:
                    writes.protect(tensor._node)  # for what escaped while it was pending
        returned = replace(returned)
        return _converted(returned, self._convert, self._given.values())

    def _restored(self, convert: Converter, x: Any) -> Any:
        if is_traced(x):
            return x.value
        return self._given[id(x)] if id(x) in self._given else convert(x) if convert else x


def call_as_given(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call the function on its real arguments."""
    if recording.recorder():
        return function(*args, **kwargs)  # as a part of the outer function
    given = [x for x in leaves((args, kwargs)) if isinstance(x, _ARRAYS)]
    if observers.is_inside.get():  # the results must stay in the gradient's graph
        with failures.checked_by(checks.check_now):
            return function(*args, **kwargs)
    for x in given:
        if isinstance(x, np.ndarray) and _is_plain(x) and is_writable(x) and is_exposed(*byte_bounds(x)):
            writes.protect(shared_node(x))  # NumPy may write it, under expressions that read it
    with failures.checked_by(checks.check_now):
        returned = function(*args, **kwargs)
    evaluate([x._node for x in leaves(returned) if isinstance(x, Tensor)])
    return _converted(returned, converter_for(given), given)


def _converted(returned: Any, convert: Converter, kept: Iterable[Any]) -> Any:
    """The results with their tensors converted, but for those that the caller had already."""
    if convert is None:
        return returned
    arrays = {id(x): x for x in kept}

    def exported(x: Any) -> Any:
        if isinstance(x, Tensor) and id(x) not in arrays:
            arrays[id(x)] = convert(x)
        return arrays.get(id(x), x)

    return with_leaves(exported, returned)


Results = Callable[[Sequence[Any], dict[int, Storage]], Any]  # from the arguments, and what a replay gives


def results(
    trace: Trace,
    originals: Sequence[Any],
    numbers: Sequence[Any],
    captured: Sequence[Tensor],
    containers: Sequence[Any],
) -> Results:
    """What makes the function's results after a replay, on any arguments of the same kinds as these."""
    positions = [place for place, x in enumerate(originals) if isinstance(x, _ARRAYS)]
    convert = converter_for(originals[place] for place in positions)

    def argument(source: int, given: Sequence[Any]) -> Any:
        return given[positions[source]] if source < len(positions) else captured[source - len(positions)]

    def maker(result: Any) -> Results:
        if type(result) is Container:
            result = containers[result.place]
        elif type(result) is Number:
            result = numbers[result.place]
        if type(result) is not Returned:
            return lambda given, storages: result
        (source, offset), layout, access = result.pointer, result.layout, result.access
        if layout is None:
            return lambda given, storages: argument(source, given)
        is_new = source >= trace.argument_count

        def through_tensor(given: Sequence[Any], storages: dict[int, Storage]) -> Any:
            if is_new:
                node = load(layout, storages[source], storages[source].address + offset)
            else:
                base = _as_tensor(argument(source, given))._node
                node = load(layout, base.storage, base.address + offset)
            return convert(wrap(node, access)) if convert else wrap(node, access)

        def directly(given: Sequence[Any], storages: dict[int, Storage]) -> Any:
            array = give_away(layout, storages[source], offset, access is not READ_ONLY)
            return array[()] if access is VALUE else array

        return directly if is_new and convert is as_numpys and layout.device == "cpu" else through_tensor

    tree = trace.results
    if not is_branch(tree):
        return maker(tree)
    makers = {id(result): maker(result) for result in leaves(tree)}  # what is returned twice is one object
    if type(tree) is tuple and list(makers) == list(map(id, tree)):
        return lambda given, storages: tuple([make(given, storages) for make in makers.values()])

    def assemble(given: Sequence[Any], storages: dict[int, Storage]) -> Any:
        made = {key: make(given, storages) for key, make in makers.items()}
        return map_leaves(lambda result: made[id(result)], tree)

    return assemble


def _kind(x: Any) -> Any:
    """What a signature says of one argument. Arrays and other objects are described elsewhere."""
    if isinstance(x, _ARRAYS):
        return "array"
    if type(x) in WEAK:
        return type(x)
    return (type(x), repr(x)) if is_immutable(x) else "object"


def _is_plain(array: NDArray[Any]) -> bool:
    """A subclass has operators of its own."""
    return type(array) in (np.ndarray, np.memmap) and is_supported(array.dtype)


def _as_tensor(x: Any) -> Tensor:
    return asarray(x) if isinstance(x, np.ndarray) else tensor_of(x)


def _in_memory(tensor: Tensor) -> Tensor:
    """A known scalar would be folded into the trace, so it moves to memory. Its value stays the same."""
    if tensor._node.op is SCALAR:
        tensor._node = owner(tensor)._node
    return tensor


def _objects_in_branches(tree: Any) -> list[Any]:
    """What a tree holds besides its leaves: the classes of named tuples, and keys that are objects."""
    found: list[Any] = []
    for each in filter(is_branch, subtrees(tree)):
        if isinstance(each, dict):
            found += [key for key in each if not is_immutable(key)]
        elif type(each) not in (tuple, list):
            found.append(type(each))
    return found
