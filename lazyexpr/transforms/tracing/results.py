"""What a traced function returned, as a recipe for the results of each replay."""

import operator
import types
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyexpr.api.core.handle import READ_ONLY, VALUE, Access, owner, wrap
from lazyexpr.api.core.kinds import as_numpys
from lazyexpr.api.core.operands import address_of
from lazyexpr.api.core.trees import is_branch
from lazyexpr.api.functions.creation import asarray
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import is_supported
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.engine.numbers import is_traced
from lazyexpr.expression.layout import Layout, dense
from lazyexpr.expression.node import load
from lazyexpr.expression.operations import SCALAR
from lazyexpr.runtime.memory import Gift, Storage, base_of, give_away
from lazyexpr.transforms.tracing import labels
from lazyexpr.transforms.tracing.arguments import Arguments, as_tensor
from lazyexpr.transforms.tracing.labels import Labelled
from lazyexpr.transforms.tracing.library import is_immutable, is_written_in_python, slots_of
from lazyexpr.transforms.tracing.loans import Change
from lazyexpr.transforms.tracing.mirror import Mirror
from lazyexpr.transforms.tracing.recorder import Recorder
from lazyexpr.transforms.tracing.snapshot import MISSING, slot_value
from lazyexpr.transforms.tracing.steps import Region
from lazyexpr.transforms.tracing.trace import Trace
from lazyexpr.transforms.tracing.tripwires import ReturnedFloat

# From a call's leaves and then its containers, its arrays, its numbers, and the new memory by source.
Maker = Callable[[Sequence[Any], Sequence[Any], Sequence[Any], dict[int, Storage]], Any]


class Results(NamedTuple):
    make: Maker
    sources: set[int]  # that they lie in


def results_of(
    returned: Any, changes: list[Change], arguments: Arguments, mirror: Mirror, recorder: Recorder
) -> Results:
    """Records the statement that computes them. Making them also makes the changes."""
    reader = _Reader(arguments, mirror, recorder)
    assemble = reader.assembler(returned)
    assignments = [
        (len(arguments.leaves) + place, key, reader.assembler(value)) for place, key, value in changes
    ]
    evaluate([tensor._node for tensor, _ in reader.arrays])
    regions = [recorder.result(tensor._node) for tensor, _ in reader.arrays]
    uses = Counter(region.source for region in regions)
    if any(k in uses and isinstance(x, np.memmap) for k, x in enumerate(arguments.arrays)):
        recorder.refuse("it returns a view of a memmap")
    recorder.trace.has_results = returned is not None or bool(changes)
    makers = [
        _array_maker(
            region, tensor._access, sample, arguments, recorder.trace if uses[region.source] == 1 else None
        )
        for region, (tensor, sample) in zip(regions, reader.arrays, strict=True)
    ]

    def make(
        given: Sequence[Any], arrays: Sequence[Any], numbers: Sequence[Any], new: dict[int, Storage]
    ) -> Any:
        made = [each(given, arrays, numbers, new) for each in makers]
        for place, key, value in assignments:
            given[place][key] = value(given, numbers, made)
        return assemble(given, numbers, made)

    is_one_array = len(makers) == 1 and not changes and issubclass(type(returned), (Tensor, Labelled))
    return Results(makers[0] if is_one_array else make, {region.source for region in regions})


_Assembler = Callable[[Sequence[Any], Sequence[Any], list[Any]], Any]  # the last holds the arrays to return


class _Reader:
    def __init__(self, arguments: Arguments, mirror: Mirror, recorder: Recorder) -> None:
        self.arrays: list[tuple[Tensor, Any]] = []  # each with its sample, if it has labels
        self._places: dict[int, int] = {}  # so that what is returned twice is one object
        self._built: dict[int, Any] = {}
        self._given = {id(x): place for place, x in enumerate([*arguments.leaves, *arguments.containers])}
        self._mirror, self._recorder = mirror, recorder
        self._gives_ndarrays = arguments.convert is as_numpys

    def assembler(self, value: Any) -> _Assembler:
        if type(value) is ReturnedFloat:
            element = self.assembler(object.__getattribute__(value, "tensor"))
            return lambda given, numbers, arrays: float(element(given, numbers, arrays))
        original = self._mirror.original(value)
        if original is not MISSING and (place := self._given.get(id(original))) is not None:
            return lambda given, numbers, arrays: given[place]
        if is_traced(value):
            number = value.place
            return lambda given, numbers, arrays: numbers[number]
        if original is not MISSING or is_immutable(value):
            constant = value if original is MISSING else original
            return lambda given, numbers, arrays: constant
        if is_branch(value) or self._is_record(value):
            if id(value) in self._built and not isinstance(value, tuple):
                self._recorder.refuse(f"it returns one {type(value).__name__} twice")
            self._built[id(value)] = value
            return self._branch(value) if is_branch(value) else self._record(value)
        if id(value) not in self._places:
            self._places[id(value)] = len(self.arrays)
            self.arrays.append(self._array(value))
        position = self._places[id(value)]
        return lambda given, numbers, arrays: arrays[position]

    def _branch(self, branch: Any) -> _Assembler:
        kind = self._mirror.original(type(branch), type(branch))
        make = getattr(kind, "_make", kind)
        items = list(map(self.assembler, branch.items() if isinstance(branch, dict) else branch))
        if kind is tuple and (places := [self._places.get(id(x)) for x in branch]) and None not in places:
            pick = operator.itemgetter(*places, 0)  # the last makes a tuple even of one
            return lambda given, numbers, arrays: pick(arrays)[:-1]
        return lambda given, numbers, arrays: make([item(given, numbers, arrays) for item in items])

    def _is_record(self, value: Any) -> bool:
        """Whether it is a new instance that consists of its attributes."""
        kind = type(value)
        if kind is types.SimpleNamespace:
            return True
        return self._mirror.original(kind) is not MISSING and all(
            map(is_written_in_python, kind.__mro__[:-1])
        )

    def _record(self, record: Any) -> _Assembler:
        kind = self._mirror.original(type(record), type(record))
        attributes = self._branch(dict(getattr(record, "__dict__", {})))
        held = zip(slots_of(kind), (slot_value(record, slot) for slot in slots_of(type(record))), strict=True)
        slots = [(slot, self.assembler(value)) for slot, value in held if value is not MISSING]
        base: Any = kind if kind is types.SimpleNamespace else object

        def assemble(*parts: Any) -> Any:
            new = base.__new__(kind)
            getattr(new, "__dict__", {}).update(attributes(*parts))
            for slot, value in slots:
                slot.__set__(new, value(*parts))
            return new

        return assemble

    def _array(self, value: Any) -> tuple[Tensor, Any]:
        tensor, sample = (value.tensor, value.sample) if type(value) is Labelled else (value, None)
        is_constant = type(value) is np.ndarray and value.base is None and is_supported(value.dtype)
        if is_constant and value.flags.writeable and self._gives_ndarrays:
            tensor = asarray(value, copy=True)
        if not isinstance(tensor, Tensor):
            self._recorder.refuse(f"it returns a {type(value).__name__}")
        tensor = tensor._as_tensor()
        if tensor._node.op is SCALAR:
            tensor._node = owner(tensor)._node
        return tensor, sample


def _array_maker(
    region: Region, access: Access, sample: Any, arguments: Arguments, sole_in: Trace | None
) -> Maker:
    """`sole_in` is the trace, if no other of its results lies in the same source."""
    (source, offset, layout), convert = region, arguments.convert
    is_new = source >= len(arguments.arrays)

    def through_tensor(given: Any, arrays: Sequence[Any], numbers: Any, new: dict[int, Storage]) -> Any:
        if is_new:
            node = load(layout, new[source], new[source].address + offset)
        else:
            base = as_tensor(arrays[source])._node
            node = load(layout, base.storage, base.address + offset)
        return convert(wrap(node, access)) if convert else wrap(node, access)

    def directly(given: Any, arrays: Any, numbers: Any, new: dict[int, Storage]) -> Any:
        array = give_away(layout, new[source], offset, access is not READ_ONLY)
        return array[()] if access is VALUE else array

    def as_a_view(given: Any, arrays: Any, numbers: Any, new: dict[int, Storage]) -> Any:
        view = _view_of(arrays[source], layout, offset, access is not READ_ONLY)
        return through_tensor(given, arrays, numbers, new) if view is None else view

    def as_it_is(given: Any, arrays: Any, numbers: Any, new: dict[int, Any]) -> Any:
        return new[source].array[()] if access is VALUE else new[source].array

    def with_labels(given: Sequence[Any], *rest: Any) -> Any:
        return labels.labelled_like(sample, make(given, *rest), list(filter(labels.is_labelled, given)))

    is_numpys = convert is as_numpys or sample is not None
    make = directly if is_new and is_numpys and layout.device == "cpu" else through_tensor
    if is_numpys and not is_new and access is not VALUE and type(arguments.arrays[source]) is np.ndarray:
        make = as_a_view
    if make is directly and sole_in and access is not READ_ONLY and layout.size:
        local = sole_in.locals[source - sole_in.argument_count]
        if local.layout is layout and not offset and layout is dense(layout.shape, layout.dtype, "cpu"):
            local.is_numpys, make = True, as_it_is
    return make if sample is None else with_labels


def _view_of(array: Any, layout: Layout, offset: int, is_writable: bool) -> Any:
    """Based on the memory's owner, as in NumPy, so that views form no chain. None if that is unknown."""
    root = base_of(array)
    if isinstance(root, Gift) and layout.size:
        root = np.frombuffer(root, np.uint8)  # type: ignore[call-overload]
    elif not (
        type(root) is np.ndarray and root.dtype.kind in "biufc" and root.flags.writeable and layout.size
    ):
        return None
    flat = root.ravel("K")
    if (start := address_of(flat)) != address_of(root):
        return None
    view = np.ndarray(layout.shape, layout.dtype, flat, address_of(array) + offset - start, layout.strides)  # type: ignore[operator]
    view.flags.writeable = is_writable
    return view
