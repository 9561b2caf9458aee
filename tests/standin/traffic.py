"""What a launch asks of memory, counted as the CUDA programming guide describes it for these GPUs.

Global memory serves each request of a warp in *transactions*, one for each sector of 32 bytes that it
touches. A block is taken to keep in its cache whatever it has read, and to share nothing with any other,
while every store goes through. Shared memory has 32 banks of four bytes, and serves 128 bytes of a
request at a time. Different words in one bank take turns, and each extra turn is a *conflict*.
"""

import collections

import numpy as np

SECTOR = 32
_BANKS = 32


class Traffic:
    def __init__(self):
        self.transactions = self.shared_requests = self.bank_conflicts = 0
        self.stored = collections.Counter()  # sectors, for each region
        self._loaded = collections.defaultdict(list)  # arrays of keys, each for a block and a sector

    def moved(self):
        """The bytes that pass between the blocks and each region."""
        loaded = {region: len(np.unique(np.concatenate(keys))) for region, keys in self._loaded.items()}
        return {
            region: SECTOR * count for region, count in (self.stored + collections.Counter(loaded)).items()
        }

    def count(self, wave, region, positions, offsets, size, writes):
        threads = wave.active[positions]
        if region.space == "shared":
            self._count_banks(wave, threads, offsets, size)
        elif region.space == "global":
            sectors = offsets // SECTOR
            count = len(np.unique(wave.warps[threads] << 32 | sectors))
            self.transactions += count
            if writes:
                self.stored[region] += count
            else:
                blocks = wave.numbers[threads] // wave.launch.block_size
                self._loaded[region].append(np.unique(blocks << 32 | sectors))

    def _count_banks(self, wave, threads, offsets, size):
        """A wide access has its words in neighbouring banks, so its first stands for all."""
        phases = wave.warps[threads] * 4 + wave.lanes[threads] * max(size, 4) // (4 * _BANKS)
        words = np.unique(phases << 32 | offsets // 4)
        in_bank = np.bincount((words >> 32) * _BANKS + words % _BANKS, minlength=(phases.max() + 1) * _BANKS)
        turns = in_bank.reshape(-1, _BANKS).max(axis=1)
        requests = int(np.count_nonzero(turns))
        self.shared_requests += requests
        self.bank_conflicts += int(turns.sum()) - requests
