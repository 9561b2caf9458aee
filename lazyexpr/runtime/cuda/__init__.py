"""The runtime for NVIDIA GPUs. Importing it needs neither a driver nor cuda-bindings."""

from collections.abc import Sequence
from typing import Any

from lazyexpr.compiler.plan.cuda_scatters import with_sorted_scatters
from lazyexpr.compiler.plan.cuda_schedule import Gpu
from lazyexpr.compiler.plan.steps import Launch, Output, Steps
from lazyexpr.runtime.cuda import calls, driver, launches
from lazyexpr.runtime.cuda.allocators import allocator
from lazyexpr.runtime.cuda.buffers import allocate
from lazyexpr.runtime.runner import Runner

__all__ = ["allocate", "hardware", "lowered", "release_memory", "runners", "synchronize"]


def hardware(outputs: Sequence[Output]) -> Gpu:
    return Gpu(in_order=any(layout.overlaps_itself for _, layout in outputs))


def lowered(program: tuple[Any, ...], outputs: Sequence[Output]) -> tuple[Any, ...]:
    """The program that a GPU plans. Its entries keep their positions."""
    return program if hardware(outputs).in_order else with_sorted_scatters(program)


def runners(steps: Steps, device: str) -> list[Runner]:
    gpu = driver.device(device)
    return [
        launches.Launcher(step, gpu) if isinstance(step, Launch) else calls.runner(step, gpu)
        for step in steps.steps
    ]


def synchronize() -> None:
    for gpu in list(driver.opened.values()):
        gpu.synchronize()


def release_memory() -> None:
    for gpu in list(driver.opened.values()):
        allocator(gpu).release()
