"""Giving pending nodes memory, and running assignments whose readers are already safe."""

from collections.abc import Collection, Iterable, Sequence

from lazyexpr import locks
from lazyexpr.engine import eager, failures, recording, seals
from lazyexpr.engine.repeats import Outline
from lazyexpr.engine.retention import worth_storing
from lazyexpr.expression.layout import copy_order, dense
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR, Reindex
from lazyexpr.expression.program import Capture
from lazyexpr.operators import OPERATORS
from lazyexpr.runtime import memory, threads
from lazyexpr.runtime.executable import Executable, executable

lock = locks.engine

MOST_RESULTS_PER_PLAN = 64  # planning takes more than linear time
COPY = OPERATORS["cast"]
DATA_ERRORS = IndexError, ValueError, seals.ChangedMemoryError  # what evaluating a sound graph can raise

Write = tuple[Node, Node]  # a load of the destination, and a value of its shape and dtype


def pending(nodes: Iterable[Node]) -> list[Node]:
    """The nodes that must be computed for these to have values. A view needs the whole of its base."""
    bases = (node.inputs[0] if isinstance(node.op, Reindex) else node for node in nodes)
    return [node for node in dict.fromkeys(bases) if node.op is not LOAD and node.op is not SCALAR]


def copy_of(node: Node) -> Node:
    layout = node.layout
    return Node(COPY, (node,), dense(layout.shape, layout.dtype, layout.device, copy_order(layout)))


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
    if outline.statement and not (seals.live and seals.among(outline.leaves)):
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
        # Seals are best checked afterwards, in case of a writer at work now. But a write cannot be undone.
        sealed = seals.among(self.capture.positions) if seals.live else ()  # the leaves omit merged loads
        seals.verify(sealed, only_mapping=not self.writes)
        try:
            storages = self._compute(thread_count)
        except (IndexError, ValueError) as error:
            seals.verify(sealed)
            failures.explain(error, self.capture.positions)
            raise
        if not self.writes:
            seals.verify(sealed)
        for node, storage in zip(self.results, storages, strict=True):
            _settle(node, storage)

    def _compute(self, thread_count: int | None) -> list[memory.Storage]:
        if eager.ENABLED:
            return eager.run(self.capture, self.writes, self.results)
        plan = self.plan(thread_count)
        storages = [memory.allocate(node.layout.nbytes, node.layout.device) for node in self.results]
        slots = [leaf.data for leaf in self.capture.leaves]
        slots += [destination.data for destination, _ in self.writes]
        slots += [storage.address.to_bytes(8, "little") for storage in storages]
        if recorder := recording.state.recorder:
            recorder.will_run(plan, self.capture.leaves, [node for node, _ in self.writes], storages)
        plan.run(slots)
        return storages


def _settle(node: Node, storage: memory.Storage) -> None:
    node.settle(storage, storage.address)
