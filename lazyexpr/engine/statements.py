"""A statement: results to compute and writes to make, as one program. Every kernel is launched from here.

Turning a graph into a program orders it, merges its equal parts and decides what else to store. All that
is done once for each *outline*: the nodes listed as they come, which takes a single short loop.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

from lazyexpr import callers
from lazyexpr.compiler.operators import Operator
from lazyexpr.counters import profiler, spends
from lazyexpr.engine import eager, failures, recording, seals
from lazyexpr.engine.overlap import overlaps
from lazyexpr.engine.retention import element_cost, standing, worth_storing
from lazyexpr.expression.node import Node
from lazyexpr.expression.operations import LOAD, SCALAR
from lazyexpr.expression.program import Capture, Program
from lazyexpr.runtime import memory, threads
from lazyexpr.runtime.executable import Executable, executable, forget_plans
from lazyexpr.runtime.runner import Run

Write = tuple[Node, Node]  # a load of the destination, and a value of its shape and dtype

_MOST_RECIPES = 1024
_RUNS_WITH_ORIGINS = 1000  # of a small statement; see `callers.keeps_origins`
_SMALL_WORK = 1 << 19  # in the units of Operator.cost


class Recipe:
    """All that follows from an outline. It names nodes by their places in that."""

    __slots__ = (
        "extras",
        "leaf_order",
        "only_maps",
        "patience",
        "plan",
        "program",
        "run",
        "thread_count",
        "work",
    )

    @spends("planning")
    def __init__(self, statement: "Statement", spent: Collection[Node], thread_count: int) -> None:
        capture = statement.capture()
        extras = worth_storing(capture, statement.results, spent)
        stores = [(value, destination.layout) for destination, value in statement.writes]
        stores += [(node, node.layout) for node in (*statement.results, *extras)]
        self.program = Program(capture.entries, tuple((capture.positions[x], layout) for x, layout in stores))
        places = {
            node: place for nodes in (statement.leaves, statement.pending) for place, node in enumerate(nodes)
        }
        self.leaf_order = [places[leaf] for leaf in capture.leaves]
        self.extras = [places[node] for node in extras]  # results that are stored on the way
        self.work = sum(node.layout.size * (element_cost(node) or 1) for node in capture.positions)
        self.only_maps = capture.only_maps  # so it cannot fail, and computing it twice gives one value
        self.patience = _RUNS_WITH_ORIGINS if self.work < _SMALL_WORK else math.inf
        self.thread_count = thread_count
        self.plan: Executable | None = None  # until it is first run, as `explain` must compile nothing
        self.run: Run  # takes the data of the outline's leaves, and then the addresses of the stores

    def prepare(self, leaf_count: int) -> Executable:
        plan = executable(*self.program, self.thread_count)
        stores = range(leaf_count, leaf_count + len(self.program.stores))
        self.run = plan.rearranged([*self.leaf_order, *stores])
        self.plan = plan
        return plan


_recipes: dict[tuple[Any, ...], Recipe] = {}


def forget() -> None:
    """For those who change the constants of the engine, the planner or a backend."""
    _recipes.clear()
    forget_plans()


class Statement:
    """`spent` are right-hand sides that need not be kept, since their destinations have their values."""

    __slots__ = ("data", "leaves", "pending", "recipe", "results", "writes")

    def __init__(
        self,
        writes: Sequence[Write],
        results: list[Node],
        spent: Collection[Node] = (),
        thread_count: int = 0,
    ) -> None:
        thread_count = thread_count or threads.count
        outline: list[Any] = [thread_count, len(writes), len(results)]
        queue = []
        for destination, value in writes:
            outline.append(destination.layout)
            queue.append(value)
        queue += results
        leaves, data = [], []
        pending: dict[Node, int] = {}
        is_plain = True  # whether it is all maps that have never been computed, so that nothing is kept
        for node in queue:
            op = node.op
            if op is LOAD or op is SCALAR:
                outline.append(node.layout)
                leaves.append(node)
                data.append(node.data)
            elif node in pending:
                outline.append(pending[node])
            else:
                pending[node] = len(outline)
                outline += (op, node.layout)
                queue += node.inputs
                if node.runs or type(op) is not Operator:
                    is_plain = False
        if len(set(data)) < len(data):
            outline.append(tuple(map(dict(zip(data, range(len(data)), strict=True)).get, data)))
        if not is_plain:
            outline += [standing(node, pending, spent) for node in pending]
        self.writes, self.results = writes, results
        self.leaves, self.data, self.pending = leaves, data, pending
        recipe = _recipes.get(key := tuple(outline))
        if recipe is None:
            if len(_recipes) >= _MOST_RECIPES:
                del _recipes[next(iter(_recipes))]
            recipe = _recipes[key] = Recipe(self, spent, thread_count)
        self.recipe = recipe
        if recipe.extras:
            nodes = list(pending)
            self.results = results + [nodes[place] for place in recipe.extras]

    def capture(self) -> Capture:
        return Capture([value for _, value in self.writes] + self.results)

    def program_leaves(self) -> list[Node]:
        return [self.leaves[place] for place in self.recipe.leaf_order]

    def hazard(self) -> str | None:
        """Why the plan cannot write straight into its destinations, if there is a reason."""
        if recording.recorder():  # it sees to that itself, once it has merged the statements
            return None
        recipe = self.recipe
        plan = recipe.plan or recipe.prepare(len(self.leaves))
        if plan.may_fail:
            return "an error in the data must leave the destination untouched"
        for number, (destination, _) in enumerate(self.writes):
            extent = destination.storage.extent
            for place, among_leaves in enumerate(recipe.leaf_order):
                if (leaf := self.leaves[among_leaves]).op is LOAD and leaf.storage.extent is extent:
                    pair = number, place
                    is_in_step = leaf.address == destination.address and pair in plan.steps.read_in_step
                    if not is_in_step and pair not in plan.steps.read_earlier and overlaps(leaf, destination):
                        return "the destination overlaps an operand that is read in another order"
        return None

    def run(self) -> None:
        """The caller holds the engine's lock, and has seen to the readers of the destinations."""
        recipe, writes, results, slots = self.recipe, self.writes, self.results, self.data
        # Seals are best checked afterwards, in case of a writer at work now. But a write cannot be undone.
        if sealed := seals.among(self.leaves) if seals.live else ():
            seals.verify(sealed, only_mapping=not writes)
        if recorder := recording.recorder():
            callers.keeps_origins = True
        elif profile := profiler():
            profile.will_run(self)
        elif recipe.patience:
            recipe.patience -= 1
            callers.keeps_origins = True
        elif callers.keeps_origins:
            callers.keeps_origins = False
        try:
            if recorder:
                storages = recorder.record(self)
            elif eager.ENABLED:
                storages = eager.run(self.capture(), writes, results)
            else:
                if not recipe.plan:
                    recipe.prepare(len(slots))
                storages = []
                for destination, _ in writes:
                    slots.append(destination.data)
                for node in results:
                    storages.append(storage := memory.allocate(node.layout.nbytes, node.layout.device))
                    slots.append(storage.address.to_bytes(8, "little"))
                recipe.run(slots)
        except (IndexError, ValueError) as error:
            self._explain(error)
            raise
        if sealed and not writes:
            seals.verify(sealed)
        for node in self.pending:
            node.runs += 1
        for place, node in enumerate(results) if results else ():
            node.settle(storages[place], storages[place].address)

    def _explain(self, error: Exception) -> None:
        seals.verify(seals.among(self.leaves))  # which may be why the data is bad
        failures.explain(error, self.capture().positions)
