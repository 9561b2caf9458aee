"""Initialisation, error names, devices and primary contexts."""

import ctypes
import functools

from tests.standin.driver.state import Device, attribute, enum_name, put
from tests.standin.errors import DriverError

STATIC_SHARED_LIMIT = 48 * 1024
OPT_IN_SHARED_LIMIT = {75: 64 * 1024, 80: 163 * 1024, 90: 227 * 1024}
_kept_text = functools.cache(lambda text: ctypes.create_string_buffer(text.encode()))


def cuInit(driver, flags):
    driver.initialised = True


def cuDriverGetVersion(driver, out):
    put(out, 13000, ctypes.c_int)


def cuGetErrorName(driver, status, out):
    put(out, ctypes.addressof(_kept_text(enum_name("CUresult", status))))


def cuGetErrorString(driver, status, out):
    """The text for a kernel's fault is its whole story, so that it reaches the runtime's exception."""
    name = enum_name("CUresult", status)
    text = name.removeprefix("CUDA_ERROR_").replace("_", " ").lower()
    if driver.fault and name == f"CUDA_ERROR_{driver.fault.status}":
        text += f" ({driver.fault})"
    put(out, ctypes.addressof(_kept_text(text)))


def cuDeviceGetCount(driver, out):
    put(out, len(driver.devices), ctypes.c_int)


def cuDeviceGet(driver, out, ordinal):
    put(out, driver.device(ordinal).ordinal, ctypes.c_int)


def cuDeviceGetName(driver, out, room, ordinal):
    name = f"Stand-in sm_{driver.arch} {driver.device(ordinal).ordinal}"
    put(out, name.encode()[: room - 1], ctypes.c_char * room)


def cuDeviceGetAttribute(driver, out, which, ordinal):
    driver.device(ordinal)
    known = {
        "COMPUTE_CAPABILITY_MAJOR": driver.arch // 10,
        "COMPUTE_CAPABILITY_MINOR": driver.arch % 10,
        "MULTIPROCESSOR_COUNT": driver.multiprocessors,
        "WARP_SIZE": 32,
        "MAX_THREADS_PER_BLOCK": 1024,
        "MAX_THREADS_PER_MULTIPROCESSOR": 1024 if driver.arch == 75 else 2048,
        "MAX_BLOCKS_PER_MULTIPROCESSOR": 16 if driver.arch == 75 else 32,
        "MAX_BLOCK_DIM_X": 1024,
        "MAX_BLOCK_DIM_Y": 1024,
        "MAX_BLOCK_DIM_Z": 64,
        "MAX_GRID_DIM_X": 2**31 - 1,
        "MAX_GRID_DIM_Y": 65535,
        "MAX_GRID_DIM_Z": 65535,
        "MAX_PITCH": 2**31 - 1,
        "MAX_REGISTERS_PER_BLOCK": 65536,
        "MAX_SHARED_MEMORY_PER_BLOCK": STATIC_SHARED_LIMIT,
        "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": OPT_IN_SHARED_LIMIT.get(driver.arch, STATIC_SHARED_LIMIT),
        "UNIFIED_ADDRESSING": 1,
        "MEMORY_POOLS_SUPPORTED": driver.pools,
        "KERNEL_EXEC_TIMEOUT": driver.schedule.watchdog > 0,
    }
    put(out, attribute("CUdevice_attribute", which, known), ctypes.c_int)


def cuDeviceTotalMem(driver, out, ordinal):
    driver.device(ordinal)
    put(out, driver.capacity)


def cuDeviceCanAccessPeer(driver, out, ordinal, peer):
    put(out, driver.device(ordinal) is not driver.device(peer), ctypes.c_int)


def cuDevicePrimaryCtxRetain(driver, out, ordinal):
    driver.device(ordinal).retained += 1
    put(out, driver.handle(driver.device(ordinal)))


def cuDevicePrimaryCtxRelease(driver, ordinal):
    if not driver.device(ordinal).retained:
        raise DriverError("INVALID_CONTEXT", "the primary context is not retained")
    driver.device(ordinal).retained -= 1


def cuCtxPushCurrent(driver, context):
    driver.thread.contexts.append(driver.find(context, Device))


def cuCtxPopCurrent(driver, out):
    if not driver.thread.contexts:
        raise DriverError("INVALID_CONTEXT", "this thread has no context to pop")
    popped = driver.thread.contexts.pop()
    if out:
        put(out, driver.handle(popped))


def cuCtxSetCurrent(driver, context):
    driver.thread.contexts[-1:] = [driver.find(context, Device)] if context else []


def cuCtxGetCurrent(driver, out):
    put(out, driver.handle(driver.thread.contexts[-1]) if driver.thread.contexts else 0)


def cuCtxGetDevice(driver, out):
    put(out, driver.current().ordinal, ctypes.c_int)


def cuCtxSynchronize(driver, _):
    driver.drain(driver.current())
    driver.check_fault()


def cuCtxEnablePeerAccess(driver, peer, flags):
    ordinal = driver.find(peer, Device).ordinal
    if ordinal in driver.current().reachable:
        raise DriverError("PEER_ACCESS_ALREADY_ENABLED", f"device {ordinal} is reachable already")
    driver.current().reachable.add(ordinal)
