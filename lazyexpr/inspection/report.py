"""What would run, and why."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from lazyexpr.api.core.devices import device_name
from lazyexpr.api.tensor import Tensor, nodes_of
from lazyexpr.compiler.codegen.cpu import builds
from lazyexpr.compiler.ir.printer import format_kernel
from lazyexpr.compiler.plan import planner
from lazyexpr.compiler.plan.schedule import Hardware
from lazyexpr.compiler.plan.steps import Account, Call, Launch, Output, Steps
from lazyexpr.engine.evaluation import MOST_RESULTS_PER_PLAN, lock, pending
from lazyexpr.engine.statements import Statement
from lazyexpr.expression import operations
from lazyexpr.expression.layout import common_device
from lazyexpr.expression.program import Capture, Entry
from lazyexpr.inspection import pictures, source, words
from lazyexpr.inspection.sketch import Item, Memory, Names, sketch
from lazyexpr.runtime import compiler, jit, threads
from lazyexpr.runtime import cpu as cpu_runtime

if TYPE_CHECKING:
    from graphviz import Digraph

_WIDEST_CAPTION = 72  # characters
_MOST_QUOTED_LINES = 8


class _Backend(NamedTuple):
    hardware: Hardware
    llvm_ir: Callable[[Launch], str]
    machine: jit.Machine
    library: Callable[[Call], str]  # what computes a call


class Part(NamedTuple):
    """One statement's share of a plan."""

    steps: Steps
    backend: _Backend
    items: list[Item]  # for each of the steps' entries
    destinations: list[tuple[Memory, str]]
    kept: int  # results that it stores unasked


class Step:
    """A kernel or a library call."""

    def __init__(self, title: str, account: Account, part: Part, schedule: str) -> None:
        entries, cuts = part.steps.entries, part.steps.cuts
        self.title = title
        self.fused = [operations.name(entries[position].op) for position in account.computes]
        self.lines = sorted({found.line for p in account.computes if (found := part.items[p].source)})
        self.schedule = schedule
        self._chore = pictures.chore(account)
        self.bytes_read = account.bytes_read
        self.bytes_written = account.bytes_written
        self.cuts = [
            f"{_describe(entries[position])} goes through memory: {cuts[position]}"
            for position in account.stores
            if position in cuts
        ]

    def __str__(self) -> str:
        lines = [
            f"{self.title}: {', '.join(self.fused) or self._chore}",
            *([f"from: {words.places(self.lines)}"] if self.lines else []),
            f"schedule: {self.schedule}",
            f"moves: {_traffic(self)}",
            *(f"cut: {cut}" for cut in self.cuts),
        ]
        return "\n  ".join(lines)


class Kernel(Step):
    """A generated kernel, at each level that it passes through."""

    def __init__(self, title: str, launch: Launch, part: Part) -> None:
        super().__init__(title, launch.account, part, launch.account.schedule)
        self._launch = launch
        self._backend = part.backend

    @property
    def ir(self) -> str:
        """Its loops and statements, in lazyexpr's own notation."""
        return format_kernel(self._launch.kernel)

    @property
    def llvm_ir(self) -> str:
        """What LLVM is given, before any of its passes."""
        return self._backend.llvm_ir(self._launch)

    @property
    def assembly(self) -> str:
        """What LLVM makes of it: machine code as text, or PTX for a GPU."""
        return jit.assembly(self.llvm_ir, self._backend.machine)


class Plan:
    """The steps that evaluating some tensors would take. It holds none of their memory."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self.steps: list[Step] = []
        self.kernels: list[Kernel] = []
        self.temporary_bytes = 0
        self._stages: list[pictures.Stage] = []
        for part in parts:
            captions = [_caption(self._add(step, part)) for step in part.steps.steps]
            self._stages.append(
                pictures.Stage(part.steps, part.items, part.destinations, part.kept, captions)
            )
            self.temporary_bytes += sum(part.steps.temporaries)

    def _add(self, step: Launch | Call, part: Part) -> Step:
        if isinstance(step, Launch):
            self.kernels.append(Kernel(f"kernel {len(self.kernels) + 1}", step, part))
            self.steps.append(self.kernels[-1])
        else:
            title = f"library call {len(self.steps) - len(self.kernels) + 1}"
            self.steps.append(Step(title, step.account, part, part.backend.library(step)))
        return self.steps[-1]

    def __str__(self) -> str:
        counts = {"kernel": len(self.kernels), "library call": len(self.steps) - len(self.kernels)}
        summary = ", ".join(words.counted(count, noun) for noun, count in counts.items() if count)
        headline = f"{summary or 'nothing to run'}, {words.size(self.temporary_bytes)} of temporaries"
        return "\n".join([headline, *map(str, self.steps)])

    __repr__ = __str__

    def graph(self, expand: bool = False) -> Digraph:
        """The expression, with a cluster for each step. `expand` opens the compositions."""
        return pictures.draw_plan(self._stages, expand)

    def _repr_html_(self) -> str:
        """For a notebook: the text, and the picture if Graphviz is installed."""
        from graphviz import ExecutableNotFound

        text = f"<pre>{html.escape(str(self))}</pre>"
        try:
            drawing: str = self.graph().pipe(format="svg", encoding="utf-8")
        except ExecutableNotFound:
            return text
        return f'{text}<div class="{words.NOT_MATHS}">{drawing[drawing.index("<svg") :]}</div>'


def explain(*tensors: Tensor, device: str | None = None, arch: str | None = None, **names: Tensor) -> Plan:
    """The plan that `evaluate(*tensors)` would follow. Nothing is compiled or run.

    `device` shows the plan as if the tensors were there, and needs no GPU. `arch` is a GPU's
    architecture: by default that of the tensors' own GPU, or else "sm_90". Other keywords name tensors
    in the plan's picture.
    """
    with lock:
        results = pending(nodes_of(tensors))
        if len(results) > MOST_RESULTS_PER_PLAN:
            raise ValueError(
                f"one plan computes at most {MOST_RESULTS_PER_PLAN} tensors, not {len(results)}: "
                "evaluate() takes them that many at a time, so explain them likewise"
            )
        statement = Statement((), [node for node in results if node.layout.size])
        return Plan([part_of(statement, names, device, arch)])


def part_of(
    statement: Statement, names: Mapping[str, Tensor], device: str | None = None, arch: str | None = None
) -> Part:
    """What a statement adds to a `Plan`. It must not have run yet, and the caller holds the engine's lock."""
    entries, stores = statement.recipe.program
    addresses = [leaf.address if leaf.op is operations.LOAD else 0 for leaf in statement.program_leaves()]
    home = common_device(layout for _, layout in stores) if stores else "cpu"
    if device_name(device or home) != "cpu":
        from lazyexpr.runtime import cuda  # only those who use a GPU pay for the import

        backend, entries = _gpu_backend(stores, addresses, home, arch), cuda.lowered(entries, stores)
    elif arch is not None:
        raise ValueError("arch names a GPU architecture: give device='cuda' as well")
    else:
        backend = _Backend(
            cpu_runtime.hardware(threads.count), _cpu_llvm_ir, jit.host(), lambda _: "NumPy's BLAS"
        )
    steps, known = planner.plan(entries, stores, backend.hardware), Names(names)
    roots = {*statement.results, *(value for _, value in statement.writes)}
    items = sketch(statement.capture(), roots, known)
    items += [Item(*entry) for entry in steps.entries[len(items) :]]
    destinations = [known.locate(destination) for destination, _ in statement.writes]
    return Part(steps, backend, items, destinations, len(statement.recipe.extras))


def _cpu_llvm_ir(launch: Launch) -> str:
    return builds.llvm_ir(launch.kernel, compiler.instructions())


def _gpu_backend(
    outputs: Sequence[Output], addresses: Sequence[int], home: str, arch: str | None
) -> _Backend:
    from lazyexpr.runtime.cuda import calls, driver, hardware, ptx

    number = ptx.arch_number(arch or "sm_90") if arch or home == "cpu" else driver.device(home).arch
    return _Backend(hardware(outputs), partial(ptx.llvm_ir, addresses), ptx.machine(number), calls.described)


def graph(*tensors: Tensor, expand: bool = False, **names: Tensor) -> Digraph:
    """The tensors' expression as a Graphviz graph. Keywords name tensors, and `expand` opens compositions."""
    nodes = nodes_of(tensors)
    with lock:
        capture = Capture(nodes)
        items = sketch(capture, set(nodes), Names(names))
    return pictures.draw_expression(items, sorted({capture.positions[node] for node in nodes}), expand)


def _caption(step: Step) -> list[str]:
    quoted, others = step.lines[:_MOST_QUOTED_LINES], step.lines[_MOST_QUOTED_LINES:]
    return [
        f"{step.title}: {_traffic(step)}",
        *textwrap.wrap(step.schedule, _WIDEST_CAPTION),
        *(f"{words.places([line])}  {source.text_of(line, _WIDEST_CAPTION)}" for line in quoted),
        *textwrap.wrap(words.places(others), _WIDEST_CAPTION, initial_indent="and "),
    ]


def _describe(entry: Entry) -> str:
    return f"{operations.name(entry.op)} ({entry.layout})"


def _traffic(step: Step) -> str:
    return f"{words.size(step.bytes_read)} in, {words.size(step.bytes_written)} out"
