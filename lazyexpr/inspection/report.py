"""What would run, and why."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from lazyexpr.api.core.devices import device_name
from lazyexpr.api.tensor import Tensor, nodes_of
from lazyexpr.compiler.codegen.cpu import builds
from lazyexpr.compiler.ir.printer import format_kernel
from lazyexpr.compiler.plan import planner
from lazyexpr.compiler.plan.schedule import Hardware
from lazyexpr.compiler.plan.steps import Account, Launch, Output, Steps
from lazyexpr.engine.evaluation import MOST_RESULTS_PER_PLAN, lock, pending
from lazyexpr.engine.statements import Statement
from lazyexpr.expression import operations
from lazyexpr.expression.layout import common_device
from lazyexpr.expression.program import Capture, Entry
from lazyexpr.inspection import pictures
from lazyexpr.runtime import compiler, jit, threads
from lazyexpr.runtime import cpu as cpu_runtime

if TYPE_CHECKING:
    from graphviz import Digraph


class _Backend(NamedTuple):
    hardware: Hardware
    llvm_ir: Callable[[Launch], str]
    machine: jit.Machine
    library: str  # what computes a matrix product


class Step:
    """A kernel or a library call."""

    def __init__(self, title: str, account: Account, steps: Steps, schedule: str) -> None:
        self.title = title
        self.fused = [operations.name(steps.entries[position].op) for position in account.computes]
        self.schedule = schedule
        self.bytes_read = account.bytes_read
        self.bytes_written = account.bytes_written
        self.cuts = [
            f"{_describe(steps.entries[position])} goes through memory: {steps.cuts[position]}"
            for position in account.stores
            if position in steps.cuts
        ]

    def __str__(self) -> str:
        lines = [
            f"{self.title}: {', '.join(self.fused) or 'combines the partial results'}",
            f"schedule: {self.schedule}",
            f"moves: {_traffic(self)}",
            *(f"cut: {cut}" for cut in self.cuts),
        ]
        return "\n  ".join(lines)


class Kernel(Step):
    """A generated kernel, at each level that it passes through."""

    def __init__(self, title: str, launch: Launch, steps: Steps, backend: _Backend) -> None:
        super().__init__(title, launch.account, steps, launch.account.schedule)
        self._launch = launch
        self._backend = backend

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

    def __init__(self, steps: Steps, backend: _Backend) -> None:
        self._steps = steps
        self.steps: list[Step] = []
        self.kernels: list[Kernel] = []
        for step in steps.steps:
            if isinstance(step, Launch):
                self.kernels.append(Kernel(f"kernel {len(self.kernels) + 1}", step, steps, backend))
                self.steps.append(self.kernels[-1])
            else:
                title = f"library call {len(self.steps) - len(self.kernels) + 1}"
                self.steps.append(Step(title, step.account, steps, backend.library))
        self.temporary_bytes = sum(steps.temporaries)

    def __str__(self) -> str:
        counts = {"kernel": len(self.kernels), "library call": len(self.steps) - len(self.kernels)}
        summary = [f"{count} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count]
        headline = f"{', '.join(summary) or 'nothing to run'}, {_size(self.temporary_bytes)} of temporaries"
        return "\n".join([headline, *map(str, self.steps)])

    __repr__ = __str__

    def graph(self) -> Digraph:
        """The expression, with a cluster for each step."""
        labels = [[step.title, *step.schedule.split("; "), _traffic(step)] for step in self.steps]
        return pictures.draw_plan(self._steps, labels)


def explain(*tensors: Tensor, device: str | None = None, arch: str | None = None) -> Plan:
    """The plan that `evaluate(*tensors)` would follow. Nothing is compiled or run.

    `device` shows the plan as if the tensors were there, and needs no GPU. `arch` is a GPU's
    architecture: by default that of the tensors' own GPU, or else "sm_90".
    """
    with lock:
        results = pending(nodes_of(tensors))
        if len(results) > MOST_RESULTS_PER_PLAN:
            raise ValueError(
                f"one plan computes at most {MOST_RESULTS_PER_PLAN} tensors, not {len(results)}: "
                "evaluate() takes them that many at a time, so explain them likewise"
            )
        statement = Statement((), [node for node in results if node.layout.size])
        entries, stores = statement.recipe.program
        addresses = [leaf.address if leaf.op is operations.LOAD else 0 for leaf in statement.program_leaves()]
    home = common_device(layout for _, layout in stores) if stores else "cpu"
    if device_name(device or home) != "cpu":
        backend = _gpu_backend(stores, addresses, home, arch)
    elif arch is not None:
        raise ValueError("arch names a GPU architecture: give device='cuda' as well")
    else:
        backend = _Backend(cpu_runtime.hardware(threads.count), _cpu_llvm_ir, jit.host(), "NumPy's BLAS")
    return Plan(planner.plan(entries, stores, backend.hardware), backend)


def _cpu_llvm_ir(launch: Launch) -> str:
    return builds.llvm_ir(launch.kernel, compiler.instructions())


def _gpu_backend(
    outputs: Sequence[Output], addresses: Sequence[int], home: str, arch: str | None
) -> _Backend:
    from lazyexpr.runtime.cuda import driver, hardware, ptx  # only those who use a GPU pay for the import

    number = ptx.arch_number(arch or "sm_90") if arch or home == "cpu" else driver.device(home).arch
    library = "cuBLAS if it is installed and takes these layouts, or else a generated kernel"
    return _Backend(hardware(outputs), partial(ptx.llvm_ir, addresses), ptx.machine(number), library)


def graph(*tensors: Tensor) -> Digraph:
    """The tensors' expression as a Graphviz graph."""
    nodes = nodes_of(tensors)
    with lock:
        capture = Capture(nodes)
    entries = [Entry(*entry) for entry in capture.entries]
    return pictures.draw_expression(entries, {capture.positions[node] for node in nodes})


def _describe(entry: Entry) -> str:
    return f"{operations.name(entry.op)} ({entry.layout})"


def _traffic(step: Step) -> str:
    return f"{_size(step.bytes_read)} in, {_size(step.bytes_written)} out"


def _size(nbytes: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if nbytes < 999.5:  # or three digits would round it to 1e+03
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1024
    return f"{nbytes:.3g} TiB"
