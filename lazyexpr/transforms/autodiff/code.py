"""The backward pass over straight-line code, such as a monoid's `combine` or a recurrence's step."""

from collections.abc import Callable, Container, Mapping, Sequence

from lazyexpr.api.tensor import Tensor
from lazyexpr.compiler.ir.scalars import Apply
from lazyexpr.dtypes import kind_of, native
from lazyexpr.expression.observers import no_derivative
from lazyexpr.transforms.autodiff.maps import times_slope


def pulled_back(
    what: str,
    steps: Sequence[Apply],
    values: Mapping[int, Tensor] | Sequence[Tensor],
    seeds: Sequence[tuple[int, Tensor]],
    varying: Container[int],
) -> dict[int, Tensor]:
    """The gradient of each value among `varying` that the seeds reach. Values go by their names."""
    found: dict[int, Tensor] = {}

    def deliver(name: int, g: Tensor) -> None:
        g = g.astype(native(values[name].dtype), copy=False)
        found[name] = found[name] + g if name in found else g

    for seed in seeds:
        deliver(*seed)
    for step in reversed(steps):
        if step.name not in found:
            continue
        known: Callable[[int], Tensor] = [values[x] for x in (*step.operands, step.name)].__getitem__
        for place, name in enumerate(step.operands):
            if name not in varying:
                continue
            if values[name].dtype.kind == "c":
                raise no_derivative(f"{what} of complex numbers")
            if kind_of(values[name].dtype) == "f":
                share = times_slope(
                    step.operator, place, found[step.name], known
                )  # the result is at place -1
                if share is not None:
                    deliver(name, share)
    return found
