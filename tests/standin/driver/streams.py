"""Streams and events."""

import ctypes
import time

from tests.standin.driver.state import Stream, put
from tests.standin.errors import DriverError


class Event:
    def __init__(self, device):
        self.device = device
        self.mark = device.legacy, 0  # until it is recorded, it has always happened
        self.seconds = None

    def happen(self):
        self.seconds = time.perf_counter()


def _query(driver, mark):
    """Unfinished work is reported once and then done, so that polling ends and guessing fails."""
    stream, count = mark
    if stream.finished < count and stream.queried != count:
        stream.queried = count
        raise DriverError("NOT_READY", "work is still queued")
    driver.wait(mark)


def cuStreamCreate(driver, out, flags):
    put(out, driver.handle(driver.new_stream(blocking=not flags & 1)))


def cuStreamDestroy(driver, stream):
    driver.forget(driver.find(stream, Stream))


def cuStreamGetCtx(driver, stream, out):
    put(out, driver.handle(driver.stream(stream).device))


def cuStreamSynchronize(driver, stream):
    driver.wait(driver.enqueue(driver.stream(stream)))


def cuStreamQuery(driver, stream):
    _query(driver, driver.stream(stream).mark())


def cuStreamWaitEvent(driver, stream, event, flags):
    other, count = driver.find(event, Event).mark
    driver.enqueue(driver.stream(stream), lambda: other.run(count), bookkeeping=True)


def cuEventCreate(driver, out, flags):
    put(out, driver.handle(Event(driver.current())))


def cuEventDestroy(driver, event):
    driver.forget(driver.find(event, Event))


def cuEventRecord(driver, event, stream):
    event, stream = driver.find(event, Event), driver.stream(stream)
    if event.device is not stream.device:
        raise DriverError("INVALID_HANDLE", "the event and the stream belong to different contexts")
    event.mark = driver.enqueue(stream, event.happen, bookkeeping=True)


def cuEventSynchronize(driver, event):
    driver.wait(driver.find(event, Event).mark)


def cuEventElapsedTime(driver, out, first, last):
    began, ended = (driver.find(event, Event).seconds for event in (first, last))
    if None in (began, ended):
        raise DriverError("NOT_READY", "an event has not happened yet")
    put(out, (ended - began) * 1e3, ctypes.c_float)


def cuEventQuery(driver, event):
    _query(driver, driver.find(event, Event).mark)
