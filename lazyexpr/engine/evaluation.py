"""Giving pending nodes memory, and running assignments whose readers are already safe."""

from collections.abc import Collection, Iterable, Sequence

from lazyexpr import locks
from lazyexpr.engine import eager, recording
from lazyexpr.engine.repeats import Outline
from lazyexpr.engine.retention import worth_storing
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR, Reindex
from lazyexpr.expression.program import Capture
from lazyexpr.runtime import memory, threads
from lazyexpr.runtime.executable import Executable, executable

lock = locks.engine

MOST_RESULTS_PER_PLAN = 64  # planning takes more than linear time

Write = tuple[Node, Node]  # a load of the destination, and a value of its shape and dtype


def pending(nodes: Iterable[Node]) -> list[Node]:
    """The nodes that must be computed for these to have values. A view needs the whole of its base."""
    bases = (node.inputs[0] if isinstance(node.op, Reindex) else node for node in nodes)
    return [node for node in dict.fromkeys(bases) if node.op is not LOAD and node.op is not SCALAR]


def evaluate(nodes: Sequence[Node]) -> None:
    with lock:
        if len(nodes) > MOST_RESULTS_PER_PLAN:
            nodes = pending(nodes)
        for first in range(0, len(nodes), MOST_RESULTS_PER_PLAN):
            results = pending(nodes[first : first + MOST_RESULTS_PER_PLAN])
            for node in results:
                if not node.layout.size:
                    _settle(node, memory.allocate(0, node.layout.device))
            results = [node for node in results if node.op is not LOAD]
            if len(results) == 1 and not (eager.ENABLED or recording.state.recorder):
                _evaluate_one(results[0])
            elif results:
                Job((), results).run()


def _evaluate_one(node: Node) -> None:
    layout = node.layout
    outline = Outline(layout, node)
    if outline.statement:
        storage = memory.allocate(layout.nbytes, layout.device)
        outline.run(outline.statement, storage.address.to_bytes(8, "little"))
        _settle(node, storage)
        return
    job = Job((), [node])
    job.remember_as(outline)
    job.run()


class Job:
    """One plan's worth of writes and results.

    `spent` are right-hand sides whose handles need not be served, since the destination has their values.
    """

    __slots__ = ("capture", "outputs", "results", "writes")

    def __init__(self, writes: Sequence[Write], results: list[Node], spent: Collection[Node] = ()) -> None:
        self.writes = writes
        self.capture = capture = Capture([value for _, value in writes] + results)
        self.results = results = results + worth_storing(capture, results, spent)
        positions = capture.positions
        outputs = [(positions[value], destination.layout) for destination, value in writes]
        for node in results:
            outputs.append((positions[node], node.layout))
        self.outputs = tuple(outputs)

    def plan(self, thread_count: int | None = None) -> Executable:
        return executable(self.capture.entries, self.outputs, thread_count or threads.count)

    def remember_as(self, outline: Outline) -> None:
        if self.capture.only_maps and len(self.outputs) == 1:
            outline.remember(self.plan(), self.capture.leaves)

    def run(self, thread_count: int | None = None) -> None:
        for node in self.capture.positions:
            node.runs += 1
        if eager.ENABLED:
            storages = eager.run(self.capture, self.writes, self.results)
        else:
            plan = self.plan(thread_count)
            storages = [memory.allocate(node.layout.nbytes, node.layout.device) for node in self.results]
            slots = [leaf.data for leaf in self.capture.leaves]
            slots += [destination.data for destination, _ in self.writes]
            slots += [storage.address.to_bytes(8, "little") for storage in storages]
            if recorder := recording.state.recorder:
                recorder.will_run(plan, self.capture.leaves, [node for node, _ in self.writes], storages)
            plan.run(slots)
        for node, storage in zip(self.results, storages, strict=True):
            _settle(node, storage)


def _settle(node: Node, storage: memory.Storage) -> None:
    node.settle(storage, storage.address)
