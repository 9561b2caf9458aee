"""The thread pool's own machine code, so that starting a job costs no Python and takes no lock.

A job's tasks are dealt into queues of consecutive ones. Each thread starts on a queue of its own, so that a
repeated launch finds its data in the same core's cache, and then helps with the others. A split scan has one
queue: the tile that it waits for has then always been started. An idle worker spins briefly and then sleeps.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from lazyexpr.compiler.codegen.cpu.target import InstructionSet, load_atomic, pause, spin_while
from lazyexpr.compiler.ssa import POINTER, Builder, Features, Module, Operand, Value, Variable
from lazyexpr.dtypes import I32, I64

# Byte offsets in the shared state. What threads write often has a cache line to itself.
_GENERATION, _HELPERS, _KERNEL, _ARGUMENTS, _QUEUE_COUNT, _THREADS, _SLEEPERS = range(0, 56, 8)
_BUSY, MUTEX, CONDITION, _QUEUES = 128, 256, 384, 512
_NEXT, _LAST, _QUEUE_BYTES = 0, 8, 128
MOST_QUEUES = 32  # since every thread ends by looking at them all
STATE_BYTES = _QUEUES + MOST_QUEUES * _QUEUE_BYTES

# About 0.2 ms, to bridge the Python that builds a long formula. A wake-up doubles a short kernel's time.
_IDLE_SPINS = 12_000


def llvm_ir(instructions: InstructionSet) -> str:
    module = Module(Features())
    _define_run(module, instructions)
    _define_worker(module, instructions)
    return str(module)


def _define_run(module: Module, instructions: InstructionSet) -> None:
    """run(arguments, job): the caller works too.

    A job is a share, and then the state, the kernel and the number of queues.
    """
    builder = module.function("run", [(POINTER, 1)] * 2)
    arguments, job = builder.parameters
    scratch, state, kernel = (job.offset(8 * field).load(POINTER) for field in (0, 4, 5))
    first, last, threads, queues = (job.offset(8 * field).load(I64) for field in (1, 2, 3, 6))
    with builder.count(queues.like(0), queues) as number:
        for offset, end in ((_NEXT, number), (_LAST, number + 1)):
            _queue(state, number).offset(offset).store(first + (last - first) * end // queues, align=8)
    for offset, value in ((_KERNEL, kernel), (_ARGUMENTS, arguments), (_QUEUE_COUNT, queues)):
        state.offset(offset).store(value, align=8)
    state.offset(_THREADS).store(threads, align=8)
    _update(state, _HELPERS, "xchg", threads - 1)
    _update(state, _GENERATION, "add", 1)
    with builder.when(load_atomic(state.offset(_SLEEPERS)) > 0), _locked(state):
        builder.call_void("system_wake_all", [state.offset(CONDITION)])
    _work(builder, state, scratch, queues.like(0))
    # Close the job first: a worker that wakes late then either is counted as busy or sees it closed.
    _update(state, _HELPERS, "xchg", 0)
    spin_while(builder, instructions, lambda: load_atomic(state.offset(_BUSY)) > 0)


def _define_worker(module: Module, instructions: InstructionSet) -> None:
    """worker(seat), where the seat holds the state's address, the worker's scratch and its number."""
    builder = module.function("worker", [(POINTER, 1)])
    (seat,) = builder.parameters
    state, scratch, number = seat.load(POINTER), seat.offset(8).load(POINTER), seat.offset(16).load(I64)
    seen = Variable(number.like(0))

    def is_idle() -> Value:
        return load_atomic(state.offset(_GENERATION)).eq(seen.get())

    with builder.loop(lambda: number >= 0):
        spins = Variable(number.like(0))
        with builder.loop(lambda: is_idle() & (spins.get() < _IDLE_SPINS)):
            pause(builder, instructions)
            spins.set(spins.get() + 1)
        with builder.when(is_idle()), _locked(state):
            _update(state, _SLEEPERS, "add", 1)
            with builder.loop(is_idle):
                _wait(state)
            _update(state, _SLEEPERS, "sub", 1)
        seen.set(load_atomic(state.offset(_GENERATION)))
        _update(state, _BUSY, "add", 1)
        with builder.when(number < load_atomic(state.offset(_HELPERS))):
            _work(builder, state, scratch, number + 1)
        _update(state, _BUSY, "sub", 1)


def _queue(state: Value, number: Value) -> Value:
    return state.offset(number * _QUEUE_BYTES + _QUEUES)


def _work(builder: Builder, state: Value, scratch: Value, thread: Value) -> None:
    kernel, arguments = (state.offset(offset).load(POINTER, align=8) for offset in (_KERNEL, _ARGUMENTS))
    queues, threads = (state.offset(offset).load(I64, align=8) for offset in (_QUEUE_COUNT, _THREADS))
    share = builder.allocate("[4 x i64]")
    with builder.count(thread, thread + queues) as turn:
        queue, task = _queue(state, turn % queues), Variable(turn)

        def claim() -> Value:
            task.set(_update(queue, _NEXT, "add", 1))
            return task.get() < queue.offset(_LAST).load(I64, align=8)

        with builder.loop(claim):
            for field, value in enumerate([scratch, task.get(), task.get() + 1, threads]):
                share.offset(8 * field).store(value)
            builder.do(f"call void {kernel.ref}({arguments}, {share})")


def _update(state: Value, offset: int, operation: str, operand: Operand) -> Value:
    """An atomic update of a word of the state, which gives its old value."""
    builder = state.builder
    value = builder.constant(0, I64).like(operand)
    return builder.emit(f"atomicrmw {operation} {state.offset(offset)}, {value} seq_cst", I64)


def _wait(state: Value) -> None:
    """Windows takes the last two arguments. Every C calling convention lets the other systems ignore them."""
    for_ever, no_flags = (state.builder.constant(number, I32) for number in (-1, 0))
    state.builder.call_void("system_wait", [state.offset(CONDITION), state.offset(MUTEX), for_ever, no_flags])


@contextmanager
def _locked(state: Value) -> Iterator[None]:
    state.builder.call_void("system_lock", [state.offset(MUTEX)])
    yield
    state.builder.call_void("system_unlock", [state.offset(MUTEX)])
