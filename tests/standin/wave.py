"""Blocks that run together, all their converged threads in one NumPy operation."""

import numpy as np

from tests.standin.errors import KernelFault, ThreadFault
from tests.standin.memory import AddressSpace, Region
from tests.standin.races import History


def _join(groups, rank, threads):
    if rank in groups:
        threads = np.concatenate([groups[rank], threads])
        threads.sort(kind="stable")
    groups[rank] = threads


class Wave:
    """Threads are known by their index here, and `active` lists, in order, those that run this step."""

    def __init__(self, launch, blocks):
        self.launch, program, block_size = launch, launch.program, launch.block_size
        self.size = len(blocks) * block_size
        self.active = self.everyone = np.arange(self.size)
        self.slots, self._in_block = np.divmod(self.everyone, block_size)
        self._blocks = blocks[self.slots]
        self.numbers = self._blocks * block_size + self._in_block
        self.lanes = self._in_block & 31
        self.warps = self.slots * -(-block_size // 32) + (self._in_block >> 5)
        self.lane_bits = (1 << self.lanes).astype(np.uint32)
        self.existing_lanes = np.bincount(self.warps, self.lane_bits).astype(np.uint32)[self.warps]
        self.registers = program.initial_registers.copy()
        self.statement = None
        self.variables = AddressSpace(0)
        for variable, base in sorted(program.bases.items(), key=lambda item: item[1]):
            self.variables.add(self._region(variable, base, len(blocks)))
        self._parameters, self._histories, self._specials = dict(launch.arguments), {}, {}
        # Threads by the rank of their next block: free to run, held at a gate, or spinning on memory.
        self._ready, self._held, self._spinning = {program.entry.rank: self.everyone}, {}, {}
        self._polls, self._blocks_run = set(), 0
        self.gives_way = self._spins = False
        self.last_spin = None
        self.idle_polls = 0  # those in a row that saw nothing new

    def _region(self, variable, base, blocks):
        size = self.launch.dynamic_shared if variable.size is None else variable.size
        copies = {"shared": blocks, "local": self.size, "param": 1}[variable.space]
        region = Region(variable.name, variable.space, base, size, copies)
        if variable.space == "param":
            region.fill(self.launch.arguments[variable].tobytes()).read_only = True
        return region

    def of_active(self, values):
        return values if len(self.active) == self.size or len(values) == 1 else values[self.active]

    def spread(self, values):
        return values if len(values) == len(self.active) else values.repeat(len(self.active))

    def parameter(self, variable):
        if variable not in self._parameters:
            self._parameters[variable] = np.zeros((self.size, variable.size), np.uint8)
        return self._parameters[variable]

    def history(self, region):
        histories = self.launch.histories if region.space == "global" else self._histories
        if region not in histories:
            histories[region] = History(region, self.launch)
        return histories[region]

    def special(self, name):
        if name not in self._specials:
            self._specials[name] = np.atleast_1d(self._special(name.lstrip("%")))
        return self._specials[name]

    def _special(self, name):
        launch, bit = self.launch, self.lane_bits
        name, _, axis = name.partition(".")
        if axis:
            shape, flat = (launch.grid, self._blocks) if "cta" in name else (launch.block, self._in_block)
            k = "xyz".index(axis)
            return shape[k] if name[0] == "n" else np.unravel_index(flat, shape, order="F")[k]
        return {
            "laneid": self.lanes,
            "warpid": self._in_block >> 5,
            "WARP_SZ": 32,
            "dynamic_smem_size": launch.dynamic_shared,
            "lanemask_eq": bit,
            "lanemask_lt": bit - 1,
            "lanemask_le": bit | bit - 1,
            "lanemask_gt": ~(bit | bit - 1),
            "lanemask_ge": ~(bit - 1),
        }[name]

    def polled(self, addresses, values):
        """Note a strong read. Threads that see just what they saw before are spinning."""
        poll = hash((self.statement, self.active.tobytes(), addresses.tobytes(), values.tobytes()))
        self.gives_way, self._spins = True, poll in self._polls
        self._polls.add(poll)
        self.idle_polls = self.idle_polls + 1 if self._spins else 0
        if self._spins:
            self.last_spin = f"{self._where(0)} spins on address {int(addresses[0]):#x}"

    def _where(self, position):
        return f"{self.statement}, {self.launch.name_thread(self.numbers[self.active[position]])}"

    def advance(self):
        """Run until other blocks should have a turn. False when every thread has exited."""
        try:
            while self._ready or self._spinning:
                if not self._ready:
                    self._ready, self._spinning = self._spinning, {}
                self._run_block()
                if self.gives_way:
                    self.gives_way = False
                    return True
            if self._held:
                self._report_divergence()
            return False
        except ThreadFault as fault:
            where = f"kernel {self.launch.program.kernel.name}, {self._where(fault.position)}"
            raise KernelFault(fault.kind, f"{where}: {fault}") from None

    def _run_block(self):
        rank = min(self._ready)
        block, self.active = self.launch.program.blocks[rank], self._ready.pop(rank)
        if block.gate:
            _join(self._held, rank, self.active)
            self.active, self.statement = self._held.pop(rank), block.statements[0]
            if not (passes := block.gate(self)).all():
                self._held[rank], self.active = self.active[~passes], self.active[passes]
                if not len(self.active):
                    return
        for self.statement, step in block.steps:
            step(self)
        self.statement = block.ending or self.statement
        self._blocks_run += 1
        if self._blocks_run > self.launch.schedule.step_limit:
            raise ThreadFault("endless loop", 0, f"still running after {self._blocks_run - 1} basic blocks")
        self.launch.instructions += len(self.active) * len(block.steps)
        if 0 < self.launch.schedule.watchdog < self.launch.instructions:
            raise ThreadFault("watchdog", 0, f"still running after {self.launch.instructions} instructions")
        groups, self._spins = self._spinning if self._spins else self._ready, False
        for successor, threads in block.leave(self):
            _join(groups, successor.rank, threads)

    def _report_divergence(self):
        """Nothing can run, yet threads are held. A stuck warp comes first, as it strands barriers."""
        places = {self.launch.program.blocks[rank].statements[0]: held for rank, held in self._held.items()}
        of_block = {place: place.opcode.startswith("bar") and "warp" not in place.opcode for place in places}
        self.statement = min(places, key=of_block.get)
        self.active = places[self.statement]
        kind, teams = ("barrier", self.slots) if of_block[self.statement] else ("warp", self.warps)
        absent = np.setdiff1d(np.flatnonzero(teams == teams[self.active[0]]), self.active)
        fate = next(
            (f"waits at {place}" for place, held in places.items() if absent[0] in held), "has exited"
        )
        first = self.launch.name_thread(self.numbers[absent[0]])
        raise ThreadFault(f"divergent {kind}", 0, f"{len(absent)} threads never arrive; {first} {fate}")
