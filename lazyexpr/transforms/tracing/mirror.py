"""A private twin of all that a function can reach, which is what a trace runs in.

There NumPy's module has other members and arrays are stand-ins, while the real ones are never touched: other
threads notice nothing, and a trace that is given up has had no effect.
"""

import abc
import builtins
import enum
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyexpr.transforms.tracing import bytecode, library
from lazyexpr.transforms.tracing.library import Transparent, is_immutable, is_library_code
from lazyexpr.transforms.tracing.namespace import called_float
from lazyexpr.transforms.tracing.snapshot import MISSING, Snapshot, contents_of, slot_value
from lazyexpr.transforms.tracing.state import State
from lazyexpr.transforms.tracing.tripwires import tripwire

_NEEDED_TO_MAKE_A_CLASS = ("__module__", "__qualname__", "__slots__", "__orig_bases__")
_NEVER_COPIED = {*_NEEDED_TO_MAKE_A_CLASS, "__dict__", "__weakref__", "_abc_impl", "__del__"}


class Mirror:
    """Called with a value, it gives the twin. `substitute` is asked about each of a library's functions."""

    def __init__(self, state: State, substitute: Callable[[Any], Any]) -> None:
        self._state = state
        self._substitute = substitute
        self._may_wrap_floats = not state.survey.looks_at_any_type
        self._twins: dict[int, Any] = {}
        self._originals: dict[int, Any] = {}  # by the twin's identity; it also keeps identities unique
        self._builtins = {**vars(builtins), "__import__": self._import}
        self._hooks: list[tuple[type, Any]] = []
        self._watches: list[Callable[[Snapshot], object]] = []

    def pair(self, original: Any, twin: Any) -> Any:
        self._twins[id(original)], self._originals[id(twin)] = twin, original
        return twin

    def has_twin(self, original: Any) -> bool:
        return id(original) in self._twins

    def original(self, twin: Any, default: Any = MISSING) -> Any:
        return self._originals.get(id(twin), default)

    def watch(self, container: Any) -> Any:
        self._watches.append(lambda snapshot: snapshot.container(container))
        return container

    def watch_instance(self, instance: Any, slots: list[types.MemberDescriptorType]) -> None:
        self._watches.append(lambda snapshot: snapshot.instance(instance, slots))

    def finished(self) -> Snapshot:
        """Returns what tells whether the function has changed any twin."""
        for twin, hook in self._hooks:  # only now, as making twins of subclasses must not call them
            type.__setattr__(twin, "__init_subclass__", hook)
        snapshot = Snapshot()
        for watch in self._watches:
            watch(snapshot)
        return snapshot

    def close(self) -> None:
        """Twins lead back here and to each other, and must not keep the originals until a collection."""
        self._twins.clear()
        self._originals.clear()

    def __call__(self, value: Any) -> Any:
        if id(value) in self._twins:
            return self._twins[id(value)]
        if reason := self._state.forbidden.get(id(value)):
            return self.pair(value, tripwire(value, reason))
        if value is MISSING or is_immutable(value):
            return value
        twin = self._twin(value)
        return value if twin is value else self.pair(value, twin)

    def _twin(self, value: Any) -> Any:
        kind = type(value)
        if kind in (tuple, frozenset):
            return kind(map(self, value))
        if kind in (list, set, dict):
            return self._container(value)
        if kind is slice:
            return slice(self(value.start), self(value.stop), self(value.step))
        if kind is types.MethodType:
            return types.MethodType(self(value.__func__), self(value.__self__))
        if kind is property:
            return property(self(value.fget), self(value.fset), self(value.fdel))
        if kind is types.CellType:
            return self._cell(value)
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if isinstance(value, functools.partial):
            arguments = self(value.func), *self(value.args)
            return self._with_attributes(
                value, functools.partial.__new__(self(kind), *arguments, **self(value.keywords))
            )
        if kind in (staticmethod, classmethod) or isinstance(value, Transparent):
            return self._wrapper(value)
        if library.is_gradient(value):
            return self._gradient(value)
        if is_library_code(value) or value is np.r_ or value is np.c_:
            return self._substitute(value)
        if kind is types.FunctionType:
            return self._function(value)
        return self._class(value) if isinstance(value, type) else self._instance(value)

    def _if_reached(self, value: Any) -> Any:
        """The function cannot get at the rest, which may be anything."""
        return self(value) if id(value) in self._state.reached else value

    def _container(self, value: Any) -> Any:
        twin = self.watch(self.pair(value, type(value)()))
        if isinstance(value, dict):
            twin.update([(self(key), self(item)) for key, item in list(value.items())])
        else:
            (twin.extend if isinstance(value, list) else twin.update)(map(self, list(value)))
        return twin

    def _cell(self, cell: types.CellType) -> types.CellType:
        twin: types.CellType = self.pair(cell, types.CellType())
        if (contents := contents_of(cell)) is not MISSING:
            twin.cell_contents = self(contents)
        self._watches.append(lambda snapshot: snapshot.cell(twin))
        return twin

    def _module(self, module: types.ModuleType) -> Any:
        kind = types.ModuleType if library.is_pure_module(module.__name__) else self(type(module))
        twin = self.pair(module, types.ModuleType.__new__(kind))
        members = {name: self(member) for name, member in self._state.modules[id(module)].items()}
        self.watch(vars(twin)).update(members, __name__=module.__name__)
        return twin

    def _import(self, *arguments: Any, **options: Any) -> Any:
        """C code imports through this too, on behalf of whatever Python code called it."""
        module = __import__(*arguments, **options)
        return self._twins.get(id(module), module)

    def _wrapper(self, value: Any) -> Any:
        wrapped = self(value.__wrapped__)
        if id(value) in self._twins:  # what it wraps leads back to it
            return self._twins[id(value)]
        return self._with_attributes(value, type(value)(wrapped), keeps_own=True)

    def _gradient(self, function: Any) -> Any:
        if (wrapped := getattr(function, "__wrapped__", None)) is None:
            return function
        cells = tuple(self(cell) if contents_of(cell) is wrapped else cell for cell in function.__closure__)
        return self._with_attributes(
            function, types.FunctionType(function.__code__, function.__globals__, None, None, cells)
        )

    def _function(self, function: types.FunctionType) -> Any:
        code, real = function.__code__, function.__globals__
        variables = {"__name__": real.get("__name__", ""), "__builtins__": self._builtins}
        cells = tuple(map(self, function.__closure__ or ()))
        if id(function) in self._twins:  # it is in its own closure
            return self._twins[id(function)]
        twin = self.pair(function, types.FunctionType(code, variables, function.__name__, None, cells))
        reading = bytecode.read(code)
        for name in {use.name for use in reading.globals}:
            if (value := real.get(name, function.__builtins__.get(name, MISSING))) is not MISSING:  # type: ignore[attr-defined, unused-ignore]
                is_called = all(use.arguments is not None for use in reading.globals if use.name == name)
                variables[name] = (
                    called_float if value is float and is_called and self._may_wrap_floats else self(value)
                )
            self._watches.append(functools.partial(Snapshot.entry, namespace=variables, name=name))
        for use in reading.imports:
            self(__import__(use.name)), self(__import__(use.name, fromlist=["__name__"]))
        twin.__defaults__, twin.__kwdefaults__ = self(function.__defaults__), self(function.__kwdefaults__)
        twin.__qualname__, twin.__module__, twin.__doc__ = (
            function.__qualname__,
            function.__module__,
            function.__doc__,
        )
        self._watches.append(lambda snapshot: snapshot.function(twin))
        return self._with_attributes(function, twin)

    def _with_attributes(self, value: Any, twin: Any, keeps_own: bool = False) -> Any:
        attributes = self.watch(vars(self.pair(value, twin)))
        for name, item in list(vars(value).items()):
            if not (keeps_own and name in attributes):
                attributes[name] = self._if_reached(item)
        return twin

    def _class(self, kind: type) -> type:
        meta, bases = self(type(kind)), tuple(map(self, kind.__bases__))
        if id(kind) in self._twins:  # one of those leads back to it
            return self._twins[id(kind)]  # type: ignore[no-any-return]
        members = dict(vars(kind))
        first = {name: members[name] for name in _NEEDED_TO_MAKE_A_CLASS if name in members}
        maker: Any = abc.ABCMeta if isinstance(kind, abc.ABCMeta) else type
        twin: type = self.pair(kind, maker.__new__(meta, kind.__name__, bases, first))
        copy = self if isinstance(kind, enum.EnumType) else self._if_reached  # its tables hold its members
        # Methods first, as an instance among the rest may need its hash.
        for name, member in sorted(members.items(), key=lambda pair: not hasattr(type(pair[1]), "__get__")):
            if name == "__init_subclass__":
                self._hooks.append((twin, self._if_reached(member)))
            elif name not in _NEVER_COPIED and type(member) is not types.MemberDescriptorType:
                is_method = hasattr(type(member), "__get__") or callable(member)
                type.__setattr__(twin, name, self._if_reached(member) if is_method else copy(member))
        if maker is abc.ABCMeta:  # the twin has no registry of its own

            def is_subclass(cls: type, other: type) -> Any:
                return (
                    issubclass(self.original(other, other), self.original(cls, cls))
                    if cls is twin
                    else NotImplemented
                )

            type.__setattr__(twin, "__subclasshook__", classmethod(is_subclass))
        self._watches.append(lambda snapshot: snapshot.class_(twin))
        return twin

    def _instance(self, value: Any) -> Any:
        kind, attributes = type(value), getattr(value, "__dict__", None)
        slots = library.slots_of(kind)
        is_sentinel = not (attributes or slots or isinstance(value, tuple | types.SimpleNamespace))
        if is_library_code(kind) and (is_sentinel or isinstance(value, enum.Enum)):
            return value
        own = self(kind)
        if id(value) in self._twins:  # its class leads back to it
            return self._twins[id(value)]
        base: Any = next(each for each in kind.__mro__ if not library.is_written_in_python(each))
        if base in (tuple, frozenset):
            twin = base.__new__(own, map(self, base.__iter__(value)))
        else:
            twin = base.__new__(own, *base.__getnewargs__(value) if hasattr(base, "__getnewargs__") else ())
        self.pair(value, twin)
        own_slots = library.slots_of(own)
        for slot, own_slot in zip(slots, own_slots, strict=True):
            if (held := slot_value(value, slot)) is not MISSING:
                own_slot.__set__(twin, self(held))
        if attributes is not None:
            copies = {name: self(item) for name, item in list(attributes.items())}
            self.watch(object.__getattribute__(twin, "__dict__")).update(copies)
        self.watch_instance(twin, own_slots)
        return twin
