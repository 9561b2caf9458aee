"""Copying any number of arrays end to end. Where they lie is data, so one kernel serves them all.

The result is a sequence of equal rows, to each of which every piece gives its next run of bytes. A task fills
a stretch of the result, whichever pieces that takes.
"""

from lazyexpr.compiler.codegen.cpu.target import ENTRY
from lazyexpr.compiler.ssa import POINTER, Features, Module, Value, Variable, select
from lazyexpr.dtypes import I64

TASK_BYTES = 1 << 18


def llvm_ir() -> str:
    """A kernel for the thread pool.

    Its arguments: `memmove`, the result, the pieces' addresses, their bounds within a row (one more than
    there are pieces), the number of pieces, and the result's bytes.
    """
    module = Module(Features())
    builder = module.function(ENTRY, [(POINTER, 1), (POINTER, 1)])
    block, share = builder.parameters
    memmove, result, addresses, bounds = (block.offset(8 * field).load(POINTER) for field in range(4))
    count, nbytes = block.offset(32).load(I64), block.offset(40).load(I64)

    def bound(piece: Value) -> Value:
        return bounds.offset(piece * 8).load(I64)

    start, row_bytes = share.offset(8).load(I64) * TASK_BYTES, bound(count)
    stop = (share.offset(16).load(I64) * TASK_BYTES).min(nbytes)
    done, row, piece, beyond = map(Variable, (start, start // row_bytes, count.like(0), count))
    with builder.loop(lambda: piece.get() + 1 < beyond.get()):
        middle = (piece.get() + beyond.get()) >> 1
        has_begun = bound(middle) <= start % row_bytes
        piece.set(select(has_begun, middle, piece.get()))
        beyond.set(select(has_begun, beyond.get(), middle))

    with builder.loop(lambda: done.get() < stop):
        first, following = bound(piece.get()), piece.get() + 1
        run, skipped = bound(following) - first, done.get() - row.get() * row_bytes - first
        source = addresses.offset(piece.get() * 8).load(POINTER).offset(row.get() * run + skipped)
        length = (run - skipped).min(stop - done.get())
        builder.emit(f"call ptr {memmove.ref}({result.offset(done.get())}, {source}, {length})", POINTER)
        done.set(done.get() + length)
        row.set(row.get() + following.eq(count).to(I64))
        piece.set(select(following.eq(count), 0, following))
    return str(module)
