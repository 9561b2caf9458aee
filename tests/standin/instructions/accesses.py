"""Loads, stores, atomics and fences. A strong access is one with a scope, and volatile ones count."""

from typing import NamedTuple

import numpy as np

from tests.standin import memory
from tests.standin.decoding import TYPES, instruction
from tests.standin.instructions.integers import BINARY
from tests.standin.ordering import BLOCK_SCOPE, DEVICE_SCOPE, WEAK
from tests.standin.parser import Register
from tests.standin.rounding import canonical

_QUALIFIERS = (
    r"((?:\.(?:weak|volatile|relaxed|acquire|release|acq_rel|cta|gpu|sys"
    r"|global|shared|local|const|param|nc|ca|cg|cs|lu|cv|wb|wt))*)"
)
_DATA = r"(?:\.v([24]))?\.([bsu](?:8|16|32|64)|f32|f64)"


def _update(name, space, old, *operands):
    if name == "add" and old.dtype == np.float32:
        flushed = _flushed if space == "global" else np.asarray  # shared memory keeps subnormals
        return flushed(canonical(flushed(old) + flushed(*operands)))
    return _UPDATES[name](old, *operands)


def _flushed(value):
    return np.where(abs(value) < np.finfo(np.float32).smallest_normal, value * 0, value)


_UPDATES = {
    **{name: BINARY[name] for name in ("add", "min", "max", "and", "or", "xor")},
    "exch": lambda old, value: value,
    "cas": lambda old, expected, value: np.where(old == expected, value, old),
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
}


class _Access(NamedTuple):
    space: str | None
    scope: int
    acquires: bool
    releases: bool
    non_coherent: bool


def _access(site, qualifiers, atomic=False):
    words = set(qualifiers.split("."))
    strong = atomic or words & {"volatile", "relaxed", "acquire", "release"}
    scope = WEAK if not strong else BLOCK_SCOPE if "cta" in words else DEVICE_SCOPE
    space = next((word for word in words if word in memory.WINDOWS), None)
    if strong and space in (None, "global"):
        site.program.blocks_communicate = True
    acquires, releases = (bool(words & {word, "acq_rel"}) for word in ("acquire", "release"))
    return _Access(space, scope, acquires, releases, "nc" in words)


def _addresses(site, operand, space):
    """`read(wave)`, which gives a generic address for each active thread."""
    base, offset = site.address(operand)
    named = site.named(base)
    if space is None and not isinstance(named, Register):
        space = getattr(named, "space", None)
    read = site.source(base, f"u{getattr(named, 'bits', 64)}")
    offset += memory.WINDOWS[space]
    return lambda wave: wave.spread(read(wave).astype(np.int64) + offset)


def _observe(wave, access, region, positions, offsets, size, writes):
    if wave.launch.traffic:
        wave.launch.traffic.count(wave, region, positions, offsets, size, writes)
    if region.space in ("global", "shared") and not region.read_only:
        history = wave.history(region)
        history.access(wave, positions, offsets, size, access.scope, writes)
        if access.non_coherent:
            history.check_unwritten(positions, offsets, size)


def _parties(wave, region, positions, offsets):
    """The threads of a strong access, and their locations."""
    return wave.numbers[wave.active[positions]].tolist(), [(region, offset) for offset in offsets.tolist()]


def _parameter(site, operand, dtype, count):
    """`cells(wave)` for a named parameter: a writable row for each thread, or one for all."""
    base, offset = site.address(operand)
    variable = site.named(base)
    size = dtype.itemsize * count
    if variable is None or not 0 <= offset <= variable.size - size or offset % dtype.itemsize:
        raise ValueError(f"{size} bytes at offset {offset} are not an aligned part of a parameter {base}")
    return lambda wave: wave.parameter(variable)[:, offset : offset + size].view(dtype)


@instruction(rf"ld{_QUALIFIERS}{_DATA}")
def load(site, qualifiers, count, t):
    access, count, dtype = _access(site, qualifiers), int(count or 1), TYPES[t]
    writers = [site.target(name, t, wider=True) for name in site.members(0, count)]
    size = dtype.itemsize * count

    def deliver(wave, rows):
        for k, write in enumerate(writers):
            write(wave, rows[:, k].copy())

    if access.space == "param" and not isinstance(site.named(site.address(1)[0]), Register):
        cells = _parameter(site, 1, dtype, count)
        return lambda wave: deliver(wave, wave.of_active(cells(wave)))
    addresses_of = _addresses(site, 1, access.space)

    def step(wave):
        addresses = addresses_of(wave)
        rows = np.empty((len(addresses), count), dtype)
        for region, positions, offsets in memory.locate(wave, access.space, addresses, size):
            _observe(wave, access, region, positions, offsets, size, writes=False)
            values = memory.read(region, positions, offsets, size).view(dtype).reshape(-1, count)
            if len(values) == len(rows):
                rows = values
            else:
                rows[positions] = values
            if access.scope and wave.launch.ordering.messages:
                parties = _parties(wave, region, positions, offsets)
                wave.launch.ordering.observe(*parties, access.scope, access.acquires)
        if access.scope:
            wave.polled(addresses, rows)
        deliver(wave, rows)

    return step


@instruction(rf"st{_QUALIFIERS}{_DATA}")
def store(site, qualifiers, count, t):
    access, count, dtype = _access(site, qualifiers), int(count or 1), TYPES[t]
    readers = [site.source(name, t, wider=True) for name in site.members(1, count)]
    size = dtype.itemsize * count

    def collect(wave):
        rows = np.empty((len(wave.active), count), dtype)
        for k, read in enumerate(readers):
            rows[:, k] = read(wave)
        return rows

    if access.space == "param":
        cells = _parameter(site, 0, dtype, count)

        def pass_argument(wave):
            cells(wave)[wave.active] = collect(wave)

        return pass_argument
    addresses_of = _addresses(site, 0, access.space)

    def step(wave):
        rows = collect(wave)
        for region, positions, offsets in memory.locate(wave, access.space, addresses_of(wave), size):
            _observe(wave, access, region, positions, offsets, size, writes=True)
            memory.write(
                region, positions, offsets, size, rows if len(offsets) == len(rows) else rows[positions]
            )
            if access.scope:
                parties = _parties(wave, region, positions, offsets)
                wave.launch.ordering.publish(*parties, access.scope, access.releases, extends=False)
                wave.gives_way = True

    return step


def _turns(offsets, random):
    """Split an atomic into turns in which no address repeats, taking contenders in a random order."""
    order = random.permutation(len(offsets))
    order = order[np.argsort(offsets[order], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(offsets[order], offsets[order])
    return (order[ranks == rank] for rank in range(ranks.max() + 1))


@instruction(rf"(atom|red){_QUALIFIERS}\.({'|'.join(_UPDATES)})\.([bsu](?:32|64)|b16)")
@instruction(rf"(atom|red){_QUALIFIERS}\.(add)\.(f32|f64)")
def atomic(site, form, qualifiers, name, t):
    access, dtype, size = _access(site, qualifiers, atomic=True), TYPES[t], TYPES[t].itemsize
    destination, address, *operands = site.operands if form == "atom" else ["_", *site.operands]
    write, addresses_of = site.target(destination, t), _addresses(site, address, access.space)
    readers = [site.source(operand, t) for operand in operands]

    def step(wave):
        addresses, ordering = addresses_of(wave), wave.launch.ordering
        arguments = [wave.spread(read(wave)) for read in readers]
        old = np.empty(len(addresses), dtype)
        for region, all_positions, all_offsets in memory.locate(wave, access.space, addresses, size):
            for turn in _turns(all_offsets, wave.launch.random):
                positions, offsets = all_positions[turn], all_offsets[turn]
                parties = _parties(wave, region, positions, offsets)
                if form == "atom":
                    ordering.observe(*parties, access.scope, access.acquires)
                _observe(wave, access, region, positions, offsets, size, writes=True)
                old[positions] = memory.read(region, positions, offsets, size).view(dtype)
                new = _update(name, region.space, old[positions], *(each[positions] for each in arguments))
                memory.write(region, positions, offsets, size, new)
                ordering.publish(*parties, access.scope, access.releases, extends=True)
        wave.polled(addresses, old)
        write(wave, old)

    return step


@instruction(r"fence(?:\.(sc|acq_rel|acquire|release))?\.(cta|gpu|sys)")
@instruction(r"membar()\.(cta|gl|sys)")
def fence(site, kind, level):
    scope = BLOCK_SCOPE if level == "cta" else DEVICE_SCOPE
    return lambda wave: wave.launch.ordering.fence(
        wave.numbers[wave.active].tolist(), scope, acquires=kind != "release", releases=kind != "acquire"
    )


@instruction(r"cvta(\.to)?\.(global|shared|local|const|param)\.u64")
def convert_address(site, to_space, space):
    window = np.uint64(memory.WINDOWS[space])
    return site.compute(lambda address: address - window if to_space else address + window, "u64", "u64")


@instruction(r"nanosleep\.u32")
def sleep(site):
    def step(wave):
        wave.gives_way = True

    return step
