"""Assignment: every pending expression keeps its value, and a destination may overlap its operands."""

from collections.abc import Collection, Sequence

from lazyexpr.counters import count_copy, count_reason
from lazyexpr.engine import eager, guards, recording
from lazyexpr.engine.evaluation import COPY, copy_of, evaluate, lock, pending
from lazyexpr.engine.overlap import any_overlap
from lazyexpr.engine.readers import secure
from lazyexpr.engine.statements import Statement, Write
from lazyexpr.expression import observers, views
from lazyexpr.expression.node import Node, load
from lazyexpr.expression.operations import LOAD
from lazyexpr.runtime import interrupts

_MOST_WRITES_IN_ONE_PLAN = 256
_MOST_UNINTERRUPTIBLE_WORK = 1 << 28  # in the units of Operator.cost


def write(writes: Sequence[Write], spent: Collection[Node] = ()) -> None:
    """Perform the writes as if every value had been computed first.

    The values in `spent` may go on as readers of their destinations, instead of being protected.
    """
    with lock:
        if observers.active:
            announce(writes)
        obstacle, has_readers = None, False
        for destination, value in writes:
            if destination.layout.overlaps_itself:
                obstacle = "the destination overlaps itself"
            extent = destination.storage.extent
            if extent.watched or (value.op is LOAD and value.storage.extent is extent):
                has_readers = True
        if len(writes) > 1:
            spent = set(spent)
            if any_overlap(destination for destination, _ in writes):
                spent, obstacle = (), obstacle or "two destinations overlap"
            if len(writes) > _MOST_WRITES_IN_ONE_PLAN:
                obstacle = "one plan cannot take so many destinations"
        if has_readers:
            _perform_among_readers(writes, spent, obstacle)
        else:
            statement = Statement(writes, [], spent)
            if statement.recipe.only_maps and not obstacle:  # nothing can fail, overlap or need keeping
                statement.run()
            else:
                _perform(statement, spent, (), obstacle)


def announce(writes: Sequence[Write]) -> None:
    for observer in observers.active:
        observer.will_write(writes)


def protect(destination: Node) -> None:
    """Make pending expressions independent of this memory, which something else is about to write."""
    with lock:
        announce([(destination, destination)])
        evaluate(secure([(destination, destination)], ())[0])


def is_brief(write: Write) -> bool:
    """Whether Ctrl-C can wait for it."""
    with lock:
        return _is_brief(Statement([write], []))


def _is_brief(statement: Statement) -> bool:
    is_on_gpu = statement.writes[0][0].layout.device != "cpu"  # where a launch returns at once
    return is_on_gpu or statement.recipe.work <= _MOST_UNINTERRUPTIBLE_WORK


def _perform_among_readers(writes: Sequence[Write], spent: Collection[Node], obstacle: str | None) -> None:
    """A write that stopped halfway would take with it the values of whatever still reads its destination."""
    readers, outdated = secure(writes, spent)
    dependents = readers + [value for value in outdated if value.has_handle or value.users]
    statement = Statement(writes, readers, spent)
    if not dependents or recording.recorder():  # a traced function's tensors end with it
        _perform(statement, spent, outdated, obstacle)
    elif _is_brief(statement):
        with interrupts.Deferred():
            _perform(statement, spent, outdated, obstacle)
    else:
        count_reason("cut: readers of a long write are computed first, in case it is interrupted")
        evaluate(dependents)
        _perform(Statement(writes, [], spent), spent, outdated, obstacle)


def _perform(
    statement: Statement, spent: Collection[Node], outdated: Collection[Node], obstacle: str | None
) -> None:
    """The outdated values read their destinations afterwards."""
    if reason := obstacle or (not eager.ENABLED and statement.hazard()):
        _write_through_temporaries(statement.writes, statement.results, reason)
    else:
        statement.run()
    if outdated or not statement.recipe.only_maps:
        # A value with several destinations ends up in a private one, if it has any.
        writes = statement.writes
        for destination, value in writes if len(writes) == 1 else sorted(writes, key=_is_private):
            can_move_in = value in outdated or not destination.storage.is_shared
            if can_move_in and value in spent and value.op is not LOAD and (value.has_handle or value.users):
                value.redefine(COPY, destination)
                if value.is_unguarded:
                    guards.guard(value)


def _is_private(write: Write) -> bool:
    return not write[0].storage.is_shared


def _write_through_temporaries(writes: Sequence[Write], readers: list[Node], reason: str) -> None:
    values = [value if value in pending([value]) else copy_of(value) for _, value in writes]
    evaluate(values + readers)
    for (destination, _), value in zip(writes, values, strict=True):
        count_copy(reason)
        if destination.layout.overlaps_itself:
            # The last element to reach a place must win: skip those that repeat, and use one thread.
            last = tuple(slice(None) if stride else slice(-1, None) for stride in destination.layout.strides)
            Statement([(_sliced(destination, last), _sliced(value, last))], [], thread_count=1).run()
        else:
            Statement([(destination, value)], []).run()


def _sliced(node: Node, key: tuple[slice, ...]) -> Node:
    layout, offset = views.sliced(node.layout, key)
    return load(layout, node.storage, node.address + offset)
