"""Refusals for compiled code that takes whatever is not an ndarray for a list, and so gets a wrong answer.

Such code offers no protocol, and each of its steps is innocent. What gives it away is that it has no frame
of its own: two different steps come from one instruction of its caller's.
"""

import sys
import threading
from types import FrameType

import numpy as np
from numpy.typing import DTypeLike

from lazyexpr.api.core.handle import Handle


class _Latest(threading.local):
    step: tuple[object, ...] = ()


_latest = _Latest()


def _step(name: str, x: Handle, caller: FrameType | None) -> tuple[object, ...]:
    return (name, id(x), caller.f_code, caller.f_lasti) if caller else (name,)


def note(name: str, x: Handle, caller: FrameType | None) -> None:
    _latest.step = _step(name, x, caller)


def refuse_shuffle(x: Handle, caller: FrameType | None) -> None:
    """`numpy.random.shuffle` takes the length, and then swaps rows, which repeats them as they are views."""
    if _latest.step == _step("len", x, caller):
        raise TypeError(
            "NumPy's shuffle would repeat the rows of this array: use lazyexpr.numpy.random, or give it "
            "numpy.asarray(x), which shares the memory"
        )


def refuse_bytearray(x: Handle, caller: FrameType | None) -> None:
    """`bytearray` tries for a length, and then for a buffer, and then takes each element for one byte."""
    if _latest.step == _step("index", x, caller):
        raise TypeError("a tensor is neither a number nor a buffer: use x.data or x.tolist()")


def is_pandas(caller: FrameType | None) -> bool:
    return caller is not None and caller.f_globals.get("__name__", "").startswith("pandas.")


def pandas_copies_ndarrays() -> bool:
    """Without copy-on-write, which is a choice before pandas 3, a Series shares its ndarray's memory."""
    pandas = sys.modules["pandas"]
    return int(pandas.__version__.partition(".")[0]) >= 3 or pandas.options.mode.copy_on_write is True


def refuse_positions(x: Handle, wanted: DTypeLike | None) -> None:
    """pandas knows a mask by its class. Any other key it converts to positions, which would be 0 and 1."""
    layout = x._node.layout
    if wanted is not None and layout.dtype.kind == "b" and layout.ndim == 1 and np.dtype(wanted) == np.intp:
        raise TypeError("pandas would take this mask for positions: give it numpy.asarray(mask)")
