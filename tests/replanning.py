"""Comparing templates, and whatever else the caches give, with fresh planning."""

import collections
import contextlib
import dataclasses
import math
import random
from unittest import mock

from lazyexpr.compiler.ir.encoding import decoded, encoded
from lazyexpr.compiler.ir.kernel import Kernel
from lazyexpr.compiler.plan import generalise, planner, templates
from lazyexpr.expression.layout import Layout
from lazyexpr.runtime import plans


def plain(value):
    """Steps in a form that compares by content, and in which a symbol differs from its value."""
    if isinstance(value, Layout):
        return plain((value.shape, value.dtype, value.strides, value.device))
    if isinstance(value, Kernel):
        return value.digest, repr(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type) and value.__dataclass_params__.eq:
        return type(value), [plain(getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    return (
        plain(list(value.items()))
        if isinstance(value, dict)
        else (isinstance(value, int | str | bytes), value)
    )


def resized(sized, dice):
    """Other sizes for a program. A template answers for any that it accepts, even impossible ones."""
    extents = [extent for layout in sized.layouts for extent in layout.shape]
    chosen, reach = dice.choice(extents or [0]), dice.choice([0, 0, 3])
    distance = dice.choice([-1, 1, 2, 16, chosen, 64 * chosen])
    sizes = sized.sizes[: len(sized.sizes) - 2 * len(extents)]
    for layout in sized.layouts:
        shape = [n + distance * (n > 1 and abs(n - chosen) <= reach) for n in layout.shape]
        strides = []
        for stride in layout.strides:
            faster = [axis for axis, other in enumerate(layout.strides) if 0 < abs(other) < abs(stride)]
            new, old = (math.prod(each[axis] for axis in faster) for each in (shape, layout.shape))
            strides.append(stride // old * new if old and not stride % old else stride)
        sizes += shape + strides
    return sizes


@contextlib.contextmanager
def checked_plans(tries=4):
    """Check each plan that is asked for, and its template at other sizes. Yields how those fared."""
    steps_of, outcomes = plans.steps_of, collections.Counter()

    def checked(program, outputs, hardware):
        steps = steps_of(program, outputs, hardware)
        fresh = plain(planner.plan(program, outputs, hardware))
        assert plain(steps) == fresh, "plan: the caches gave other steps than the planner does"
        structure, sized = templates.separate(program, outputs)
        template = decoded(encoded(generalise.template(structure, sized, hardware)))
        assert template, "plan: it cannot be traced"
        assert plain(template.steps(*sized)) == fresh, "plan: its template gives other steps"
        dice = random.Random(sum(sized.sizes))
        for sizes in {tuple(resized(sized, dice)) for _ in range(tries)} - {tuple(sized.sizes)}:
            other, other_outputs = templates.combine(structure, sized.failures, sizes)
            if reused := template.steps(*other):
                expected = plain(planner.plan(other.program, other_outputs, hardware))
                assert plain(reused) == expected, f"plan: its template is wrong for the sizes {sizes}"
            outcomes["accepted" if reused else "refused"] += 1
        return steps

    with mock.patch.object(plans, "steps_of", checked):
        yield outcomes
