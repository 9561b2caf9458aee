"""Memory over long runs. Python's objects are counted, and LLVM's memory shows in the resident size."""

import functools
import gc
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

import lazyexpr as lx
from lazyexpr.engine import statements
from lazyexpr.runtime import compiler, memory, plans
from tests.isolation import isolated, soaked

# Caches without a bound. A key of theirs is made of dtypes, devices, machines, flags and operators' names.
FEW_KEYS = {"_Pool", "_target_machine", "allocator", "handle", "rule", "scalar_layout"}
FEW_KEYS |= {"builtin", "best_with_position", "_affine_maps", "_log_sums", "_last_present"}


def usage():
    """Python's allocated blocks, and the process's resident KiB."""
    gc.collect()
    resident = subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])
    return np.array([sys.getallocatedblocks(), int(resident)])


def growth(action, warm_up, count):
    for k in range(warm_up):
        action(k)
    before = usage()
    for k in range(warm_up, warm_up + count):
        action(k)
    after = usage()
    print(
        f"over {count}: {before[0]} to {after[0]} blocks, {before[1] / 1024:.1f} to {after[1] / 1024:.1f} MiB"
    )
    return after - before


@isolated(LAZYEXPR_BUILD="tuned")  # or the rarer kernels would be tuned while it measures
def test_memory_stays_flat_over_a_million_evaluations():
    x, out, array = lx.ones(100), lx.zeros(100), np.ones(100)
    fused, gradient = lx.fuse(lambda x, k: x * k), lx.grad(lambda x: (x * x).sum())
    statements = [
        lambda k: out.__setitem__(..., x * k + 1),
        lambda k: float((x * k).sum()),
        lambda k: np.asarray(lx.asarray(np.ones(100 + k % 7)) + x[0]),
        lambda k: (out * 2, out.__iadd__(x)),  # a write under a reader
        lambda k: fused(array, k),
        lambda k: lx.evaluate(lx.asarray(array)[k % 50 :][:50] * 2),
        lambda k: lx.evaluate(gradient(x) if k % 10 == 0 else x.cumsum()),
    ]
    gc.disable()  # nothing may wait for the collector

    def statement(k):
        statements[k % len(statements)](k // len(statements))

    blocks, kib = growth(statement, 3500, soaked(10**6, 14_000))
    assert blocks < 1000 and kib < 1024


@isolated(LAZYEXPR_CACHE_DIR=os.devnull)
def test_memory_is_bounded_over_five_thousand_kernels():
    """The usual run shrinks the caches, so that there too they are full for most of the time."""
    capacity, count = soaked((1024, 5000), (8, 100))
    if capacity < 1024:
        statements._MOST_RECIPES = capacity
        compiler.compiled = functools.lru_cache(capacity)(compiler.compiled.__wrapped__)
        plans._family = functools.lru_cache(capacity)(plans._Family)
        statements.executable = functools.lru_cache(capacity)(statements.executable.__wrapped__)
    x = lx.ones(100)

    def distinct_kernel(k):
        y = x
        for bit in f"{k:013b}":
            y = y + x if bit == "1" else y * x
        assert np.asarray(y)[0] == 1 + k.bit_count()

    blocks, kib = growth(distinct_kernel, capacity + 30, count)
    assert lx.stats().compiles > capacity + count
    # A kernel that is kept takes 70 KiB. llvmlite loses 2 KiB at each compile, which nothing can free.
    assert blocks < 2 * count + 1000 and kib < 4 * count + 512


def test_every_cache_has_a_bound_or_only_a_few_possible_keys():
    unbounded = set()
    for path in Path(lx.__file__).parent.rglob("*.py"):
        source = path.read_text()
        assert "maxsize=None" not in source
        unbounded |= set(re.findall(r"functools\.cache\s+(?:@.*\s+)*def (\w+)\([^)]", source))
        unbounded |= set(re.findall(r"functools\.cache\((\w+)\)", source))
    assert unbounded and unbounded - FEW_KEYS == set()


def test_arrays_that_were_wrapped_leave_no_records():
    arrays = [np.ones(8) for _ in range(3000)]  # alive, so that no two have one address
    lx.asarray(arrays[0])
    before = max(len(memory._records), memory._records_before_sweep)
    for array in arrays:
        lx.asarray(array)
    assert len(memory._records) <= 2 * before + 32
