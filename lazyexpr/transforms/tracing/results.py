"""What a traced function returned, as a recipe for the results of each replay."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyexpr.api.core.handle import READ_ONLY, VALUE, Access, owner, wrap
from lazyexpr.api.core.kinds import as_numpys
from lazyexpr.api.core.trees import is_branch
from lazyexpr.api.functions.creation import asarray
from lazyexpr.api.tensor import Tensor
from lazyexpr.dtypes import is_supported
from lazyexpr.engine.evaluation import evaluate
from lazyexpr.engine.numbers import is_traced
from lazyexpr.expression.node import load
from lazyexpr.expression.operations import SCALAR
from lazyexpr.runtime.memory import Storage, give_away
from lazyexpr.transforms.tracing import labels
from lazyexpr.transforms.tracing.arguments import Arguments, as_tensor
from lazyexpr.transforms.tracing.labels import Labelled
from lazyexpr.transforms.tracing.library import is_immutable
from lazyexpr.transforms.tracing.mirror import Mirror
from lazyexpr.transforms.tracing.recorder import Recorder
from lazyexpr.transforms.tracing.snapshot import MISSING
from lazyexpr.transforms.tracing.steps import Region

# From a call's leaves and then its containers, its arrays, its numbers, and the new memory by source.
Maker = Callable[[Sequence[Any], Sequence[Any], Sequence[Any], dict[int, Storage]], Any]


class Results(NamedTuple):
    make: Maker
    sources: set[int]  # that they lie in


def results_of(returned: Any, arguments: Arguments, mirror: Mirror, recorder: Recorder) -> Results:
    """Records the statement that computes them."""
    reader = _Reader(arguments, mirror, recorder)
    assemble = reader.assembler(returned)
    evaluate([tensor._node for tensor, _ in reader.arrays])
    regions = [recorder.result(tensor._node) for tensor, _ in reader.arrays]
    makers = [
        _array_maker(region, tensor._access, sample, arguments)
        for region, (tensor, sample) in zip(regions, reader.arrays, strict=True)
    ]

    def make(
        given: Sequence[Any], arrays: Sequence[Any], numbers: Sequence[Any], new: dict[int, Storage]
    ) -> Any:
        return assemble(given, numbers, [each(given, arrays, numbers, new) for each in makers])

    is_one_array = len(makers) == 1 and not is_branch(returned)
    return Results(makers[0] if is_one_array else make, {region.source for region in regions})


_Assembler = Callable[[Sequence[Any], Sequence[Any], list[Any]], Any]  # the last holds the arrays to return


class _Reader:
    def __init__(self, arguments: Arguments, mirror: Mirror, recorder: Recorder) -> None:
        self.arrays: list[tuple[Tensor, Any]] = []  # each with its sample, if it has labels
        self._places: dict[int, int] = {}  # so that what is returned twice is one object
        self._given = {id(x): place for place, x in enumerate([*arguments.leaves, *arguments.containers])}
        self._mirror, self._recorder = mirror, recorder
        self._gives_ndarrays = arguments.convert is as_numpys

    def assembler(self, value: Any) -> _Assembler:
        original = self._mirror.original(value)
        if original is not MISSING and (place := self._given.get(id(original))) is not None:
            return lambda given, numbers, arrays: given[place]
        if original is not MISSING or is_immutable(value):
            if is_traced(value):
                number = value.place
                return lambda given, numbers, arrays: numbers[number]
            constant = value if original is MISSING else original
            return lambda given, numbers, arrays: constant
        if is_branch(value):
            return self._branch(value)
        if id(value) not in self._places:
            self._places[id(value)] = len(self.arrays)
            self.arrays.append(self._array(value))
        position = self._places[id(value)]
        return lambda given, numbers, arrays: arrays[position]

    def _branch(self, branch: Any) -> _Assembler:
        kind = self._mirror.original(type(branch), type(branch))
        make = getattr(kind, "_make", kind)
        items = list(map(self.assembler, branch.items() if isinstance(branch, dict) else branch))
        return lambda given, numbers, arrays: make([item(given, numbers, arrays) for item in items])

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


def _array_maker(region: Region, access: Access, sample: Any, arguments: Arguments) -> Maker:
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

    def with_labels(given: Sequence[Any], *rest: Any) -> Any:
        return labels.labelled_like(sample, make(given, *rest), list(filter(labels.is_labelled, given)))

    is_numpys = convert is as_numpys or sample is not None
    make = directly if is_new and is_numpys and layout.device == "cpu" else through_tensor
    return make if sample is None else with_labels
