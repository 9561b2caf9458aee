"""Where a GPU's memory comes from. What is freed is kept, and may be reused by later work on the stream."""

import functools
from collections import defaultdict

from lazyexpr.runtime.cuda.driver import Device, api, call

_SMALLEST_BLOCK = 512  # bytes
_SIZES_PER_DOUBLING = 8


class DriverPool:
    def __init__(self, gpu: Device) -> None:
        self._gpu, self._pool = gpu, call("cuDeviceGetDefaultMemPool", gpu.handle)
        # By default the pool gives freed memory back at each synchronisation.
        threshold = api().CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        call("cuMemPoolSetAttribute", self._pool, threshold, api().cuuint64_t(2**64 - 1))

    def take(self, nbytes: int) -> int:
        return int(self._gpu.enqueue("cuMemAllocAsync", max(nbytes, 1)))

    def give_back(self, address: int, nbytes: int) -> None:
        self._gpu.enqueue("cuMemFreeAsync", address)

    def release(self) -> None:
        self._gpu.synchronize()
        call("cuMemPoolTrimTo", self._pool, 0)


class FreeLists:
    """For a device without pools. Finalisers give blocks back at any moment, so each change is one step."""

    def __init__(self, gpu: Device) -> None:
        self._gpu = gpu
        self._spare: defaultdict[int, list[int]] = defaultdict(list)

    def take(self, nbytes: int) -> int:
        size = _block_size(nbytes)
        try:
            return self._spare[size].pop()
        except IndexError:
            return self._fresh(size)

    def _fresh(self, size: int) -> int:
        with self._gpu:
            try:
                return int(call("cuMemAlloc", size))
            except MemoryError:
                self.release()
                return int(call("cuMemAlloc", size))

    def give_back(self, address: int, nbytes: int) -> None:
        self._spare[_block_size(nbytes)].append(address)

    def release(self) -> None:
        spare, self._spare = self._spare, defaultdict(list)
        self._gpu.synchronize()  # cuMemFree does not promise to wait for the blocks' last users
        with self._gpu:
            for addresses in list(spare.values()):
                while addresses:
                    call("cuMemFree", addresses.pop())


def _block_size(nbytes: int) -> int:
    step = max((1 << nbytes.bit_length()) // (2 * _SIZES_PER_DOUBLING), _SMALLEST_BLOCK)
    return max(-(-nbytes // step), 1) * step


@functools.cache
def allocator(gpu: Device) -> DriverPool | FreeLists:
    with gpu:
        return DriverPool(gpu) if gpu.attribute("MEMORY_POOLS_SUPPORTED") else FreeLists(gpu)
