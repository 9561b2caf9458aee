"""Dataclasses that compare by value, and that only the type checker keeps frozen.

A frozen dataclass compiles six methods, and a program's first statement would wait for seventy of them.
These compile one, and are quicker to make and to hash.
"""

import dataclasses
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def record(cls: _Class) -> _Class:
    cls.__doc__ = cls.__doc__ or cls.__name__  # or one would be made of its signature
    dataclasses.dataclass(cls, eq=False, repr=False)
    names = [field.name for field in dataclasses.fields(cls)]
    contents = attrgetter("__class__", *names)

    def equals(self: Any, other: Any) -> bool:
        return type(other) is type(self) and contents(self) == contents(other)

    def text(self: Any) -> str:
        return f"{cls.__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    methods = {"__eq__": equals, "__hash__": lambda self: hash(contents(self)), "__repr__": text}
    for name, method in methods.items():
        if name not in vars(cls):
            setattr(cls, name, method)
    return cls
