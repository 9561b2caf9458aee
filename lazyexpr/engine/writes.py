"""Assignment: every pending expression keeps its value, and a destination may overlap its operands."""

from collections.abc import Collection, Sequence

from lazyexpr.counters import count_copy, totals
from lazyexpr.engine import eager, guards, recording, seals
from lazyexpr.engine.evaluation import COPY, Job, Write, copy_of, evaluate, lock, pending
from lazyexpr.engine.overlap import any_overlap, overlaps
from lazyexpr.engine.readers import secure
from lazyexpr.engine.repeats import Outline
from lazyexpr.engine.retention import element_cost
from lazyexpr.expression import observers, views
from lazyexpr.expression.node import Node, load, reachable
from lazyexpr.expression.operations import LOAD
from lazyexpr.runtime import interrupts
from lazyexpr.runtime.executable import Executable

_MOST_WRITES_IN_ONE_PLAN = 256
_MOST_UNINTERRUPTIBLE_WORK = 1 << 28  # in the units of Operator.cost


def write(writes: Sequence[Write], spent: Collection[Node] = ()) -> None:
    """Perform the writes as if every value had been computed first.

    The values in `spent` may go on as readers of their destinations, instead of being protected.
    """
    with lock:
        if observers.active or recording.state.recorder:
            announce(writes)
        if len(writes) > 1:
            spent = () if any_overlap(destination for destination, _ in writes) else set(spent)
        for destination, _ in writes:
            if destination.storage.extent.watched:
                _perform_among_readers(writes, spent)
                return
        _perform(writes, spent, [], ())


def announce(writes: Sequence[Write]) -> None:
    for observer in observers.active:
        observer.will_write(writes)
    if recorder := recording.state.recorder:
        recorder.will_compute([value for _, value in writes])


def protect(destination: Node) -> None:
    """Make pending expressions independent of this memory, which something else is about to write."""
    with lock:
        announce([(destination, destination)])
        evaluate(secure([(destination, destination)], ())[0])


def _perform_among_readers(writes: Sequence[Write], spent: Collection[Node]) -> None:
    """A write that stopped halfway would take with it the values of whatever still reads its destination."""
    readers, outdated = secure(writes, spent)
    dependents = readers + [value for value in outdated if value.has_handle or value.users]
    if not dependents or recording.state.recorder:  # a traced function's tensors end with it
        _perform(writes, spent, readers, outdated)
    elif is_brief(writes, readers):
        with interrupts.Deferred():
            _perform(writes, spent, readers, outdated)
    else:
        totals.reasons["cut: readers of a long write are computed first, in case it is interrupted"] += 1
        evaluate(dependents)
        _perform(writes, spent, [], outdated)


def is_brief(writes: Sequence[Write], readers: list[Node]) -> bool:
    """Whether Ctrl-C can wait for the writes and their readers."""
    if writes[0][0].layout.device != "cpu":
        return True  # a launch returns at once
    graph = reachable(readers + [value for _, value in writes])
    return sum([node.layout.size * (element_cost(node) or 1) for node in graph]) <= _MOST_UNINTERRUPTIBLE_WORK


def _perform(
    writes: Sequence[Write], spent: Collection[Node], readers: list[Node], outdated: Collection[Node]
) -> None:
    """Compute the readers with the writes. The outdated values read their destinations afterwards."""
    if len(writes) > _MOST_WRITES_IN_ONE_PLAN:
        _write_through_temporaries(writes, readers, "one plan cannot take so many destinations")
        return
    if readers or len(writes) > 1 or eager.ENABLED or recording.state.recorder:
        only_maps = _run(Job(writes, readers, spent))
    else:
        only_maps = _write_one(writes, spent)
    if outdated or not only_maps:
        # A value with several destinations ends up in a private one, if it has any.
        for destination, value in sorted(writes, key=lambda pair: not pair[0].storage.is_shared):
            is_private = not destination.storage.is_shared
            if value in spent and value.op is not LOAD and (is_private or value in outdated):
                value.redefine(COPY, destination)
                if value.is_unguarded and (value.has_handle or value.users):
                    guards.guard(value)


def _write_one(writes: Sequence[Write], spent: Collection[Node]) -> bool:
    """As `_run`, but quicker for a statement that has run before."""
    ((destination, value),) = writes
    outline = Outline(destination.layout, value)
    if (statement := outline.statement) and not (seals.live and seals.among(outline.leaves)):
        extent, leaves = destination.storage.extent, outline.leaves
        for leaf in leaves:
            if leaf.op is LOAD and leaf.storage.extent is extent:
                if _hazard(statement.plan, writes, [leaves[place] for place in statement.order]):
                    return _run(Job(writes, [], spent))
                break
        outline.run(statement, destination.data)
        return True
    job = Job(writes, [], spent)
    if not destination.layout.overlaps_itself:
        job.remember_as(outline)
    return _run(job)


def _run(job: Job) -> bool:
    """Returns whether the job's graph was all maps."""
    writes, reason = job.writes, None
    if not eager.ENABLED:
        if any(destination.layout.overlaps_itself for destination, _ in writes):
            reason = "the destination overlaps itself"
        elif len(writes) > 1 and any_overlap(destination for destination, _ in writes):
            reason = "two destinations overlap"
        else:
            reason = _hazard(job.plan(), writes, job.capture.leaves)
    if reason:
        _write_through_temporaries(writes, job.results, reason)
    else:
        job.run()
    return job.capture.only_maps


def _hazard(plan: Executable, writes: Sequence[Write], leaves: Sequence[Node]) -> str | None:
    """Why the plan cannot write straight into its destinations, if there is a reason."""
    if plan.may_fail:
        return "an error in the data must leave the destination untouched"
    for number, (destination, _) in enumerate(writes):
        for place, leaf in enumerate(leaves):
            if leaf.op is LOAD and leaf.storage.extent is destination.storage.extent:
                is_in_step = (
                    leaf.address == destination.address and (number, place) in plan.steps.read_in_step
                )
                if (
                    not is_in_step
                    and (number, place) not in plan.steps.read_earlier
                    and overlaps(leaf, destination)
                ):
                    return "the destination overlaps an operand that is read in another order"
    return None


def _write_through_temporaries(writes: Sequence[Write], readers: list[Node], reason: str) -> None:
    values = [value if value in pending([value]) else copy_of(value) for _, value in writes]
    evaluate(values + readers)
    for (destination, _), value in zip(writes, values, strict=True):
        count_copy(reason)
        if destination.layout.overlaps_itself:
            # The last element to reach a place must win: skip those that repeat, and use one thread.
            last = tuple(slice(None) if stride else slice(-1, None) for stride in destination.layout.strides)
            Job([(_sliced(destination, last), _sliced(value, last))], []).run(thread_count=1)
        else:
            Job([(destination, value)], []).run()


def _sliced(node: Node, key: tuple[slice, ...]) -> Node:
    layout, offset = views.sliced(node.layout, key)
    return load(layout, node.storage, node.address + offset)
