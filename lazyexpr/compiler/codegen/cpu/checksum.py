"""A checksum of a range of memory, at the speed at which it can be read.

Each lane folds its words into a state by a step that is a bijection of either, so a change of one word
always shows, and the order of the words counts. The lanes are not combined: the states are the checksum.
"""

from lazyexpr.compiler.codegen.cpu.target import CACHE_LINE, ENTRY, InstructionSet
from lazyexpr.compiler.ssa import POINTER, Features, Module, Variable
from lazyexpr.dtypes import I64, U64

TASK_BYTES = 1 << 19
_STREAMS = 4  # a core reads several places at once faster than one, and the steps overlap
STEP_BYTES = _STREAMS * CACHE_LINE  # which is also the size of a task's states

_LANES = CACHE_LINE // 8
_MULTIPLIER = 0x9E3779B1  # odd, and of 32 bits, for which vector multiplication is cheaper


def llvm_ir(instructions: InstructionSet) -> str:
    """A kernel for the thread pool. Its arguments: the memory, its length in whole steps, and the states."""
    bits = instructions.vector_bytes * 8
    module = Module(Features(attributes=f'nounwind "min-legal-vector-width"="{bits}"'))
    builder = module.function(ENTRY, [(POINTER, 1), (POINTER, 1)])
    block, share = builder.parameters
    memory, nbytes, results = block.load(POINTER), block.offset(8).load(I64), block.offset(16).load(POINTER)
    with builder.count(share.offset(8).load(I64), share.offset(16).load(I64)) as task:
        start = task * TASK_BYTES
        length = (nbytes - start).min(TASK_BYTES) >> (_STREAMS.bit_length() - 1)
        states = [Variable(builder.constant(1, U64, _LANES)) for _ in range(_STREAMS)]
        with builder.count(start, start + length, CACHE_LINE) as place:
            for stream, state in enumerate(states):
                mixed = state.get() + memory.offset(place + length * stream).load(U64, _LANES)
                state.set((mixed ^ (mixed >> 32)) * _MULTIPLIER)
        for stream, state in enumerate(states):
            results.offset(task * STEP_BYTES + stream * CACHE_LINE).store(state.get())
    return str(module)
