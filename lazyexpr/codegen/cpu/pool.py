"""The thread pool's own machine code, so that starting a job costs no Python and takes no lock.

Threads claim tasks in increasing order from one counter, which a split scan relies on: the tile
that it waits for has always been started. An idle worker spins briefly and then sleeps.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from lazyexpr.codegen.cpu.target import InstructionSet, load_atomic, pause, spin_while
from lazyexpr.dtypes import I32, I64
from lazyexpr.ssa import POINTER, Builder, Features, Module, Operand, Value, Variable

# Byte offsets in the shared state. What threads write often has a cache line to itself.
_GENERATION, _HELPERS, _KERNEL, _ARGUMENTS, _LAST, _THREADS, _SLEEPERS = range(0, 56, 8)
_NEXT, _BUSY = 128, 256
MUTEX, CONDITION, STATE_BYTES = 384, 512, 640

# Some tens of microseconds: enough to bridge the Python between two statements.
_IDLE_SPINS = 3000


def llvm_ir(instructions: InstructionSet) -> str:
    module = Module(Features())
    _define_run(module, instructions)
    _define_worker(module, instructions)
    return str(module)


def _define_run(module: Module, instructions: InstructionSet) -> None:
    """run(arguments, job): the caller works too. A job is a share, then the state and the kernel."""
    builder = module.function("run", [(POINTER, 1)] * 2)
    arguments, job = builder.parameters
    scratch, state, kernel = (job.offset(8 * field).load(POINTER) for field in (0, 4, 5))
    first, last, threads = (job.offset(8 * field).load(I64) for field in (1, 2, 3))
    for offset, value in ((_KERNEL, kernel), (_ARGUMENTS, arguments), (_LAST, last), (_NEXT, first)):
        state.offset(offset).store(value, align=8)
    state.offset(_THREADS).store(threads, align=8)
    _update(state, _HELPERS, "xchg", threads - 1)
    _update(state, _GENERATION, "add", 1)
    with builder.when(load_atomic(state.offset(_SLEEPERS)) > 0), _locked(state):
        builder.call("pthread_cond_broadcast", [state.offset(CONDITION)], I32)
    _work(builder, state, scratch)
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
                builder.call("pthread_cond_wait", [state.offset(CONDITION), state.offset(MUTEX)], I32)
            _update(state, _SLEEPERS, "sub", 1)
        seen.set(load_atomic(state.offset(_GENERATION)))
        _update(state, _BUSY, "add", 1)
        with builder.when(number < load_atomic(state.offset(_HELPERS))):
            _work(builder, state, scratch)
        _update(state, _BUSY, "sub", 1)


def _work(builder: Builder, state: Value, scratch: Value) -> None:
    kernel, arguments = (state.offset(offset).load(POINTER, align=8) for offset in (_KERNEL, _ARGUMENTS))
    last = state.offset(_LAST).load(I64, align=8)
    threads = state.offset(_THREADS).load(I64, align=8)
    share = builder.allocate("[4 x i64]")
    task = Variable(_update(state, _NEXT, "add", 1))
    with builder.loop(lambda: task.get() < last):
        for field, value in enumerate([scratch, task.get(), task.get() + 1, threads]):
            share.offset(8 * field).store(value)
        builder.do(f"call void {kernel.ref}({arguments}, {share})")
        task.set(_update(state, _NEXT, "add", 1))


def _update(state: Value, offset: int, operation: str, operand: Operand) -> Value:
    """An atomic update of a word of the state, which gives its old value."""
    builder = state.builder
    value = builder.constant(0, I64).like(operand)
    return builder.emit(f"atomicrmw {operation} {state.offset(offset)}, {value} seq_cst", I64)


@contextmanager
def _locked(state: Value) -> Iterator[None]:
    state.builder.call("pthread_mutex_lock", [state.offset(MUTEX)], I32)
    yield
    state.builder.call("pthread_mutex_unlock", [state.offset(MUTEX)], I32)
