"""Nodes, and the weak edges that lead back from a node to whatever still needs it.

A node's value never changes, though its form may: once computed it becomes a load, and before its
memory is overwritten its users move to a copy. A load is the exception that makes this work. It
stands for whatever its memory holds now.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import compress
from operator import call
from typing import TYPE_CHECKING, Any
from weakref import ref

from lazyexpr import locks
from lazyexpr.expression import observers
from lazyexpr.expression.layout import Layout
from lazyexpr.expression.operations import LOAD, SCALAR, Operation, Reindex

if TYPE_CHECKING:
    from lazyexpr.callers import Origin
    from lazyexpr.runtime.memory import Extent, Storage

# A node's weight counts it as one and a load as several, or more if it pins much memory.
LOAD_WEIGHT = 4
_PINNED_BYTES_PER_WEIGHT = 1 << 20


_ever_watched: list[ref[Node]] = []  # the loads that may have users, in all memory
_watched_before_sweep = 0


class Node:
    __slots__ = (
        "__weakref__",
        "address",
        "data",
        "handle",
        "inputs",
        "is_unguarded",
        "layout",
        "op",
        "origin",
        "runs",
        "stands_for",
        "storage",
        "unwatched",
        "users",
        "weight",
    )

    weight: int
    storage: Storage  # of a load
    address: int  # of a load's first element
    is_unguarded: Any  # true if it reads memory that others can write; for a load, its storage's `doors`
    data: bytes  # what a kernel receives for a leaf: a load's address or a scalar's value
    stands_for: tuple[Layout, int, ref[Any] | None]  # if it guards open memory: that load's place and handle

    def __init__(self, op: Operation, inputs: tuple[Node, ...], layout: Layout) -> None:
        self.op = op
        self.layout = layout
        self.users: list[ref[Node]] = []
        self.handle: ref[Any] | None = None  # the tensor whose value this is
        self.origin: Origin | None = None  # for pictures and profiles, if it has had a tensor
        self.unwatched = False  # a load that its storage does not list as having users
        self.runs = 0  # how many plans have computed it on the way to something else
        self.inputs = inputs
        self.is_unguarded = False
        weight = 1  # an upper bound on the pending graph's size: shared nodes count once per path
        if inputs:
            me = ref(self)
            for operand in inputs:
                weight += operand.weight
                users = operand.users
                users.append(me)
                if len(users) & 31 == 0:
                    _prune(users)
                if operand.unwatched:
                    operand.watch()
                if operand.is_unguarded:
                    self.is_unguarded = True
        self.weight = weight

    @property
    def has_handle(self) -> bool:
        return self.handle is not None and self.handle() is not None

    def live_users(self) -> list[Node]:
        return [user for user in filter(None, map(call, self.users[:])) if self in user.inputs]

    def watch(self) -> None:
        """Have writes to this load's memory look at its users."""
        # Ctrl-C can land after any call, and must not leave a load that passes for watched but is not.
        edge = ref(self)
        watched = self.storage.extent.watched
        watched.append(edge)
        _ever_watched.append(edge)
        self.unwatched = False
        if len(watched) & 31 == 0:
            _prune(watched)
        if len(_ever_watched) > _watched_before_sweep:
            _forget_unused_loads()

    def settle(self, storage: Storage, address: int) -> None:
        """Become a load of memory that holds this node's value. Views of the node follow it."""
        if self.op is not LOAD:
            for observer in observers.active:
                observer.will_change(self)
        self.storage = storage
        self.is_unguarded = storage.doors
        self.address = address
        self.data = address.to_bytes(8, "little")
        self.weight = LOAD_WEIGHT + storage.nbytes // _PINNED_BYTES_PER_WEIGHT
        self.op = LOAD
        self.inputs = ()
        self.unwatched = True
        if self.users:
            try:
                self._tell_users()
            except BaseException:  # Ctrl-C must not leave a pending view of a load
                self._tell_users()
                raise

    def _tell_users(self) -> None:
        self.watch()
        for user in self.live_users():
            if isinstance(user.op, Reindex):
                user.settle(self.storage, self.address + user.op.offset)

    def redefine(self, op: Operation, *inputs: Node) -> None:
        """Take on another definition of the same value."""
        for observer in observers.active:
            observer.will_change(self)
        self._become_user_of(inputs)
        self.op = op
        self.inputs = inputs

    def swap_inputs(self, twins: Mapping[Node, Node]) -> None:
        """Read equal values elsewhere. No observer is told, so the node must be new."""
        self._become_user_of([twins[operand] for operand in self.inputs if operand in twins])
        self.inputs = tuple([twins.get(operand, operand) for operand in self.inputs])

    def _become_user_of(self, operands: Iterable[Node]) -> None:
        """This comes first, since Ctrl-C may leave a stale edge but not a missing one."""
        for operand in operands:
            operand.users.append(ref(self))
            if operand.unwatched:
                operand.watch()
            if operand.is_unguarded:
                self.is_unguarded = True

    def hand_users_to(self, twin: Node) -> None:
        for user in self.live_users():
            user.redefine(user.op, *(twin if operand is self else operand for operand in user.inputs))


def load(layout: Layout, storage: Storage, address: int) -> Node:
    node = Node(LOAD, (), layout)
    node.settle(storage, address)
    return node


def scalar(layout: Layout, value: bytes) -> Node:
    node = Node(SCALAR, (), layout)
    node.data = value.ljust(8, b"\0")  # kernel arguments are whole words
    return node


def reachable(roots: Iterable[Node]) -> set[Node]:
    found = set(roots)
    stack = list(found)
    while stack:
        for operand in stack.pop().inputs:
            if operand not in found:
                found.add(operand)
                stack.append(operand)
    return found


def loads_in_use(extent: Extent) -> list[Node]:
    """The loads in `extent` that pending nodes read. The others are dropped from its list."""
    with locks.pruning:
        seen = extent.watched[:]
        in_use = []
        for node in dict.fromkeys(map(call, seen)):
            if node is not None:
                node.unwatched = True  # first, so that a user added by another thread lists it again
                if users := node.live_users():
                    node.unwatched = False
                    in_use.append(node)
                if len(users) * 2 < len(node.users):
                    _drop_dead(node.users)
        extent.watched[: len(seen)] = map(ref, in_use)
    return in_use


def all_loads_in_use() -> list[Node]:
    loads = dict.fromkeys(map(call, _ever_watched[:]))
    return [node for node in loads if node is not None and any(map(call, node.users))]


def _forget_unused_loads() -> None:
    """A load is listed again each time that it is watched anew, so repeats go as well as the dead."""
    global _watched_before_sweep
    with locks.pruning:
        seen = _ever_watched[:]
        _ever_watched[: len(seen)] = map(ref, dict.fromkeys(filter(None, map(call, seen))))
        _watched_before_sweep = 2 * len(_ever_watched) + 64  # so that the cost for each is constant


def _prune(edges: list[ref[Node]]) -> None:
    """Drop dead edges, looking only when the list has doubled so that the cost per edge is constant."""
    if len(edges).bit_count() == 1:
        with locks.pruning:
            _drop_dead(edges)


def _drop_dead(edges: list[ref[Node]]) -> None:
    seen = edges[:]
    alive = list(compress(seen, map(call, seen)))
    if len(alive) <= len(seen) // 2:
        edges[: len(seen)] = alive  # other threads may have appended meanwhile
