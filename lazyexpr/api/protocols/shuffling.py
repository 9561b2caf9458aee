"""A guard against `numpy.random.shuffle`, the one function of NumPy's that would corrupt a tensor.

It offers no protocol. It takes whatever is not an ndarray for a list, and runs `x[i], x[j] = x[j], x[i]`,
which repeats rows when they are views. The same line in Python must go on doing what it does to an
ndarray, so the only thing that sets the two apart is the caller: compiled code has no frame, and the
innermost one is then busy with a call where it would be storing to a subscript.
"""

import opcode
from types import FrameType

_STORE_TO_SUBSCRIPT = opcode.opmap["STORE_SUBSCR"]


def refuse_shuffle(caller: FrameType | None) -> None:
    """Called before `tensor[i] = view`, which is a shuffle's first write, with the innermost frame."""
    if caller is None or "shuffle" not in (code := caller.f_code).co_names:
        return
    if code.co_code[caller.f_lasti] != _STORE_TO_SUBSCRIPT:
        raise TypeError(
            "NumPy's shuffle would repeat the rows of a tensor: use lazyexpr.numpy.random, or give it "
            "numpy.asarray(tensor), which shares the memory"
        )
