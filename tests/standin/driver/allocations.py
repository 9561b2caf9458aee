"""Device memory. A pooled allocation is usable from when its stream reaches it until it reaches the free."""

import ctypes

from tests.standin.driver.state import Pool, attribute, enum_name, put, words
from tests.standin.errors import DriverError


def _require_pools(driver):
    if not driver.pools:
        raise DriverError("NOT_SUPPORTED", "this device has no memory pools")


def _free_bytes(driver, device):
    return max(driver.capacity - device.allocated - device.pool.reserved, 0)


def _allocate(driver, device, size, pooled):
    pool = device.pool
    room = _free_bytes(driver, device) + (pool.reserved - pool.used if pooled else 0)
    if size > room:
        raise DriverError("OUT_OF_MEMORY", f"{size} bytes were asked for, and {room} are free")
    if pooled:
        pool.used += size
        pool.reserved = max(pool.reserved, pool.used)
    else:
        device.allocated += size
    region = driver.memory.allocate("an allocation", size, device.ordinal)
    driver.allocations[region.base] = region, pooled
    return region


def _release(driver, address):
    if address not in driver.allocations:
        raise DriverError("INVALID_VALUE", f"{address:#x} is not the start of a live allocation")
    region, pooled = driver.allocations.pop(address)
    if pooled:
        driver.device(region.device).pool.used -= region.size
    else:
        driver.device(region.device).allocated -= region.size
    return region, pooled


def cuMemGetInfo(driver, free, total):
    put(free, _free_bytes(driver, driver.current()))
    put(total, driver.capacity)


def cuMemAlloc(driver, out, size):
    device = driver.current()
    if not size:
        raise DriverError("INVALID_VALUE", "cuMemAlloc of no bytes")
    put(out, _allocate(driver, device, size, pooled=False).base)


def cuMemFree(driver, address):
    driver.current()
    if address:
        _release(driver, address)[0].free()  # it "may" wait for queued work, so nothing can count on that
        driver.check_fault()


def cuMemAllocAsync(driver, out, size, stream):
    _require_pools(driver)
    stream = driver.stream(stream)
    put(out, 0)
    if size:
        region = _allocate(driver, stream.device, size, pooled=True)
        region.state = "promised"
        driver.enqueue(stream, region.arrive, bookkeeping=True)
        put(out, region.base)


def cuMemFreeAsync(driver, address, stream):
    _require_pools(driver)
    stream = driver.stream(stream)
    if address:
        driver.enqueue(stream, _release(driver, address)[0].free, bookkeeping=True)


def cuDeviceGetDefaultMemPool(driver, out, ordinal):
    _require_pools(driver)
    put(out, driver.handle(driver.device(ordinal).pool))


def cuMemPoolGetAttribute(driver, pool, which, out):
    pool = driver.find(pool, Pool)
    known = {
        "RELEASE_THRESHOLD": pool.threshold,
        "RESERVED_MEM_CURRENT": pool.reserved,
        "USED_MEM_CURRENT": pool.used,
    }
    put(out, attribute("CUmemPool_attribute", which, known))


def cuMemPoolSetAttribute(driver, pool, which, value):
    field = attribute("CUmemPool_attribute", which, {"RELEASE_THRESHOLD": "threshold"})
    setattr(driver.find(pool, Pool), field, *words(value, 1))


def cuMemPoolTrimTo(driver, pool, keep):
    driver.find(pool, Pool).trim(keep)


def cuPointerGetAttribute(driver, out, which, address):
    region = driver.memory.near(address)
    if (
        region is None
        or region.base not in driver.allocations
        or not 0 <= address - region.base < region.size
    ):
        asked = enum_name("CUpointer_attribute", which)
        raise DriverError("INVALID_VALUE", f"{asked} of {address:#x}, which is not device memory")
    known = {
        "CONTEXT": (driver.handle(driver.device(region.device)),),
        "MEMORY_TYPE": (2, ctypes.c_uint),
        "DEVICE_POINTER": (address,),
        "IS_MANAGED": (False, ctypes.c_bool),
        "DEVICE_ORDINAL": (region.device, ctypes.c_int),
        "RANGE_START_ADDR": (region.base,),
        "RANGE_SIZE": (region.size,),
    }
    put(out, *attribute("CUpointer_attribute", which, known))
