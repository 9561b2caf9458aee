"""Which values are better kept in scratch memory than computed or read again."""

from lazyexpr.compiler.ir.kernel import Steps
from lazyexpr.compiler.plan import terms
from lazyexpr.compiler.plan.schedule import Schedule
from lazyexpr.compiler.plan.terms import ROOT, Term, in_order

_WORTH_KEEPING = 8  # in the units of Operator.cost


def is_worth_keeping(schedule: Schedule, term: Term) -> bool:
    """For a later sweep that needs it again."""
    if _accumulates(term):
        return False  # its parts are kept instead
    if _has_one_step(schedule, term.home):
        return True
    cone = list(in_order([term], lambda other: other.home < term.home))
    if any(_accumulates(other) or _is_gathered(schedule, other) for other in cone):
        return True
    return sum(other.cost for other in cone) >= _WORTH_KEEPING


def is_worth_hoisting(schedule: Schedule, read: Term, axis: int) -> bool:
    """Whether loops between `axis` and the read's own repeat it, though it is costly or free to keep."""
    path = schedule.tree.paths[read.home]
    between = path[path.index(axis) + 1 : -1] if axis in path else ()
    if not between or read.axes.intersection(between):
        return False
    if _has_one_step(schedule, read.home):
        return not all(_has_one_step(schedule, outer) for outer in between)
    return axis in schedule.modes and _is_gathered(schedule, read)


def _accumulates(term: Term) -> bool:
    return isinstance(term.op, terms.Fold | terms.Scan | terms.RowScan | terms.Loop)


def _has_one_step(schedule: Schedule, axis: int) -> bool:
    return axis != ROOT and schedule.steps(axis) is not Steps.ANY


def _is_gathered(schedule: Schedule, term: Term) -> bool:
    lane_axis = schedule.lane_axis_around(term)
    return lane_axis is not None and isinstance(term.op, terms.Read) and schedule.is_gathered(term, lane_axis)
