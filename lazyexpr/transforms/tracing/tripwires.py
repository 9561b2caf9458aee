"""What a traced function finds in place of something that no replay could repeat, such as `print`.

Only using one ends the trace, so a branch that is not taken may hold anything.
"""

from typing import Any, NoReturn

from lazyexpr.engine import recording

_BINARY = "add sub mul matmul truediv floordiv mod divmod pow and or xor lshift rshift".split()  # noqa: SIM905
_OTHERS = """getattribute setattr delattr get bool len iter next reversed contains getitem setitem delitem
hash eq ne lt le gt ge neg pos abs invert int float complex index round repr str format enter exit
instancecheck subclasscheck"""


class _Tripwire:
    __slots__ = ("reason",)


class _CallableTripwire(_Tripwire):
    __slots__ = ()


def _trip(self: _Tripwire, /, *arguments: Any, **options: Any) -> NoReturn:
    recording.refuse(object.__getattribute__(self, "reason"), is_final=type(self) is not ReturnedFloat)


for _name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS.split()):
    setattr(_Tripwire, f"__{_name}__", _trip)
_CallableTripwire.__call__ = _trip  # type: ignore[method-assign]


class ReturnedFloat(_Tripwire):
    """What `float` makes of a tensor. It can only be returned."""

    __slots__ = ("tensor",)


def returned_float(tensor: Any) -> Any:
    wire = object.__new__(ReturnedFloat)
    object.__setattr__(wire, "reason", "it computes with an array's value as a Python float")
    object.__setattr__(wire, "tensor", tensor)
    return wire


def tripwire(original: Any, reason: str) -> Any:
    wire = object.__new__(_CallableTripwire if callable(original) else _Tripwire)
    object.__setattr__(wire, "reason", reason)
    return wire
