"""Everything that the fake driver remembers, and the knobs that tests may turn."""

import collections
import ctypes
import itertools
import threading

import numpy as np

from tests.standin.errors import DriverError, KernelFault
from tests.standin.memory import global_memory
from tests.standin.scheduler import Schedule


def put(address, value, kind=ctypes.c_uint64):
    """Store a result where the caller asked for it."""
    kind.from_address(address).value = value


def words(address, count):
    return list((ctypes.c_uint64 * count).from_address(address)) if count else []


def enum_name(enumeration, value):
    """What cuda.h calls a number, in the enumeration of this name."""
    from cuda.bindings import driver

    try:
        return getattr(driver, enumeration)(value).name
    except ValueError:
        raise DriverError("INVALID_VALUE", f"{value} is not a {enumeration}") from None


def attribute(enumeration, value, known):
    """The entry of `known` for an attribute, whose keys leave out the enumeration's prefix."""
    name = enum_name(enumeration, value)
    key = name.replace("_ATTR_", "_ATTRIBUTE_").partition("_ATTRIBUTE_")[2]
    if key not in known:
        raise DriverError("NOT_SUPPORTED", f"the stand-in does not model {name}")
    return known[key]


class Stream:
    """Work waits here until something synchronises with it, so a missing wait gives a wrong result."""

    def __init__(self, device, blocking):
        self.device, self.blocking = device, blocking
        self.queue, self.finished = collections.deque(), 0
        self.queried = None  # the count that a query last found unfinished

    def mark(self):
        """The present end of the queue, as `run` takes it."""
        return self, self.finished + len(self.queue)

    def run(self, count):
        while self.finished < count:
            work = self.queue.popleft()
            try:
                work()
            finally:
                self.finished += 1


class Pool:
    def __init__(self):
        self.used = self.reserved = self.threshold = 0

    def trim(self, keep):
        self.reserved = max(self.used, min(self.reserved, keep))


class Device:
    """A device and its primary context."""

    def __init__(self, ordinal):
        self.ordinal, self.retained, self.allocated = ordinal, 0, 0
        self.reachable = {ordinal}
        self.pool = Pool()
        self.legacy = Stream(self, blocking=True)
        self.streams = [self.legacy]


class _PerThread(threading.local):
    def __init__(self):
        self.contexts, self.streams = [], {}


class Driver:
    """Tests may set `arch`, `multiprocessors`, `capacity` (bytes on each device), `pools` and `schedule`.

    They may read `fault` (the KernelFault that has made CUDA unusable), `last_error` (the exception
    behind the latest bad status), `calls` (a count for each function), the latest `launches` and
    `memory.live()`.
    """

    def __init__(self):
        self.initialised = self.discarding = False
        self.fault = None
        self.memory = global_memory()
        self.devices = [Device(0), Device(1)]
        self.thread = _PerThread()
        self.allocations = {}  # by address, until the call that frees them: (region, whether it is pooled)
        self._objects, self._handles, self._numbers = {}, {}, itertools.count(0x1000, 16)
        self.random, self.schedule = np.random.default_rng(0), Schedule()
        self.reset()

    def reset(self, arch=90, multiprocessors=2, capacity=1 << 30, pools=True, **schedule):
        """Finish queued work, clear any fault and return it, and apply these settings.

        Handles and allocations stay valid, since a runtime keeps them. The remaining keywords are
        those of Schedule. Queued copies to the host are dropped, as their buffers may be gone.
        """
        self.discarding = True
        for device in self.devices:
            self.drain(device)
        fault, self.fault, self.last_error, self.discarding = self.fault, None, None, False
        self.arch, self.multiprocessors, self.capacity, self.pools = arch, multiprocessors, capacity, pools
        self.schedule = Schedule(**schedule)
        self.random = np.random.default_rng(self.schedule.seed)
        self.calls, self.launches = collections.Counter(), collections.deque(maxlen=64)
        return fault

    def handle(self, thing):
        if thing not in self._handles:
            self._handles[thing] = next(self._numbers)
            self._objects[self._handles[thing]] = thing
        return self._handles[thing]

    def find(self, handle, kind):
        if not isinstance(thing := self._objects.get(handle), kind):
            status = "INVALID_CONTEXT" if kind is Device else "INVALID_HANDLE"
            raise DriverError(status, f"{handle:#x} is not a live {kind.__name__}")
        return thing

    def forget(self, thing):
        self._objects.pop(self._handles.pop(thing, None), None)

    def device(self, ordinal):
        if ordinal >= len(self.devices):
            raise DriverError("INVALID_DEVICE", f"there is no device {ctypes.c_int(ordinal).value}")
        return self.devices[ordinal]

    def check_fault(self):
        if self.fault:
            raise self.fault

    def current(self):
        if not self.thread.contexts:
            raise DriverError("INVALID_CONTEXT", "this thread has no current context")
        if not self.thread.contexts[-1].retained:
            raise DriverError("CONTEXT_IS_DESTROYED", "the current context has been released")
        self.check_fault()
        return self.thread.contexts[-1]

    def new_stream(self, blocking):
        device = self.current()
        device.streams.append(Stream(device, blocking))
        return device.streams[-1]

    def stream(self, handle):
        """0 and 1 are the current context's legacy stream, and 2 is its stream for this thread."""
        if handle > 2:
            self.check_fault()
            return self.find(handle, Stream)
        device = self.current()
        if handle == 2 and device not in self.thread.streams:
            self.thread.streams[device] = self.new_stream(blocking=True)
        return self.thread.streams[device] if handle == 2 else device.legacy

    def enqueue(self, stream, work=None, bookkeeping=False):
        """Queue `work`, and return the mark that follows it. After a fault only bookkeeping runs."""
        device = stream.device
        partners = device.streams if stream is device.legacy else [device.legacy] if stream.blocking else []
        marks = [other.mark() for other in partners if other.blocking and other.queue and other is not stream]

        def guarded():
            for other, count in marks:
                other.run(count)
            if work and (bookkeeping or not self.fault):
                try:
                    work()
                except KernelFault as fault:
                    self.fault = fault

        if work or marks:
            stream.queue.append(guarded)
        return stream.mark()

    def wait(self, mark):
        stream, count = mark
        stream.run(count)
        stream.device.pool.trim(stream.device.pool.threshold)
        self.check_fault()

    def drain(self, device):
        for stream in reversed(device.streams):  # newest first, the order least likely to be right by luck
            Stream.run(*stream.mark())
        device.pool.trim(device.pool.threshold)
