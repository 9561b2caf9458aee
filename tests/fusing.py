"""What the tests of `fuse` share."""

import lazyexpr as lx


def is_replayed(fused, *args):
    """Whether a call that has been made twice runs without the function's Python."""
    fused(*args), fused(*args)
    before = lx.stats()
    fused(*args)
    after = lx.stats()
    was_called = any("fuse called" in reason for reason in after.reasons - before.reasons)
    return after.traces == before.traces and not was_called
