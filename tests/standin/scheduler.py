"""Runs a grid. Blocks start in a seeded random order, as nothing in CUDA promises a better one.

Blocks that cannot communicate run many to a wave, for speed. If a kernel has a strong access to
global memory, each block is a wave, only a few are resident, and they take turns at such accesses.
"""

import math
from dataclasses import dataclass

import numpy as np

from tests.standin.errors import DriverError, KernelFault, PtxError
from tests.standin.ordering import Ordering
from tests.standin.parser import most_threads, parse
from tests.standin.program import Program
from tests.standin.traffic import Traffic
from tests.standin.wave import Wave

_WAVE_THREADS = 8192  # enough to hide Python's overhead, while the registers still fit in cache


@dataclass
class Schedule:
    seed: int = 0
    resident_blocks: int = 4
    patience: int = 300  # polls that see nothing new, by every resident block, before it is a deadlock
    step_limit: int = 1_000_000  # basic blocks that one wave may run
    watchdog: int = 0  # if given, the instructions that all the threads of a launch may run
    counts_traffic: bool = False


class LoadedModule:
    """Decoded kernels, and their module's variables in a device's memory."""

    def __init__(self, ptx, memory, device, arch):
        self.ptx, self.device = ptx, device
        module = parse(ptx)
        if module.arch > arch:
            raise PtxError(f"PTX for sm_{module.arch} cannot run on sm_{arch}")
        self.programs = {name: Program(module, f) for name, f in module.functions.items() if f.is_kernel}
        self.globals = {}
        for variable in module.variables:
            if variable.space in ("global", "const"):
                region = memory.allocate(variable.name, variable.size, device, variable.space)
                region.fill(variable.contents).read_only = variable.space == "const"
                self.globals[variable] = region


class Launch:
    """`arguments` holds the bytes of each parameter, and `reachable` the devices whose memory it may use."""

    def __init__(self, module, program, grid, block, dynamic_shared, arguments, memory, reachable):
        self.program, self.globals, self.memory = program, module.globals, memory
        self.grid, self.block, self.block_size = grid, block, math.prod(block)
        self.dynamic_shared, self.reachable = dynamic_shared, {None, *reachable}
        self.arguments = {
            variable: np.frombuffer(argument, np.uint8)[None]
            for variable, argument in zip(program.kernel.parameters, arguments, strict=True)
        }
        self.schedule = self.random = self.ordering = self.traffic = None
        self.histories, self.instructions = {}, 0
        required = (*program.kernel.bounds.get("reqntid", block), 1, 1)[:3]
        if not 0 < self.block_size <= most_threads(program.kernel) or block[2] > 64 or block != required:
            allowed = program.kernel.bounds or "at most 1024 threads"
            raise DriverError("INVALID_VALUE", f"{program.kernel.name}: a block of {block}, but {allowed}")
        if min(grid) < 1 or grid[0] >= 2**31 or max(grid[1:]) > 65535:
            raise DriverError("INVALID_VALUE", f"{program.kernel.name}: a grid of {grid}")

    def name_thread(self, number):
        block, thread = (
            tuple(map(int, np.unravel_index(flat, shape, order="F")))
            for flat, shape in zip(divmod(int(number), self.block_size), (self.grid, self.block), strict=True)
        )
        return f"block {block} thread {thread}"

    def run(self, schedule, random):
        blocks = random.permutation(math.prod(self.grid))
        self.schedule, self.random, self.ordering = schedule, random, Ordering(len(blocks), self.block_size)
        self.traffic = Traffic() if schedule.counts_traffic else None
        if self.program.blocks_communicate:
            per_wave, room = 1, schedule.resident_blocks
        else:
            per_wave, room = _WAVE_THREADS // self.block_size, 1
        waiting = [blocks[start : start + per_wave] for start in range(0, len(blocks), per_wave)]
        resident = []
        with np.errstate(all="ignore"):
            while waiting or resident:
                while waiting and len(resident) < room:
                    resident.append(Wave(self, waiting.pop()))
                wave = resident[random.integers(len(resident))]
                if not wave.advance():
                    resident.remove(wave)
                    wave.idle_polls = 0
                if not wave.idle_polls:  # it got somewhere, which may release the others
                    for other in resident:
                        other.idle_polls = min(other.idle_polls, 1)
                elif all(other.idle_polls > schedule.patience for other in resident):
                    spins = "; ".join(other.last_spin for other in resident)
                    detail = (
                        f"kernel {self.program.kernel.name}, {len(waiting)} blocks not yet started: {spins}"
                    )
                    raise KernelFault("deadlock", detail)
        self.histories.clear()
