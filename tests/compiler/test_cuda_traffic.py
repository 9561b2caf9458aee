"""How much memory traffic kernels cause, as the stand-in counts it. `tests.standin.traffic` has the model."""

import dataclasses
import math

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr.compiler.plan import cuda_lanes, cuda_schedule
from lx_gpu_check.workloads import WORKLOADS
from tests.standin.traffic import SECTOR

SCALE = 128
# Where the shape of a tile, or the number of tiles down a column, must be as at full size.
SHAPES = {
    "stencil": ((162, 386),),
    "transposed": ((256, 256),) * 2,
    "column_moments": ((4096, 32),),
    "column_growth": ((4096, 32),),
}
RESIDENT_BYTES = 4096  # an input this small stays in each multiprocessor's cache from block to block


@pytest.fixture
def traffic_of(driver, unusual_gpu):
    """For a function and its arrays: the results, and the traffic of each launch."""

    def measure(function, *arrays):
        gpu = unusual_gpu(multiprocessors=1024, counts_traffic=True)  # so that a block has one task
        results = lx.evaluate(*function(*map(gpu.asarray, arrays)))
        lx.synchronize()
        return results, [launch.traffic for launch in driver.launches]

    return measure


def kernels(workload):
    inputs = (lx.empty(shape, workload.dtype) for shape in workload.shapes)
    return [kernel.ir for kernel in lx.explain(*workload.run(lx, *inputs), device="cuda").kernels]


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_a_workload_moves_little_more_than_its_inputs_and_results(traffic_of, monkeypatch, workload):
    """The work and the machine shrink alike, so the kernel is the one that runs at full size."""
    full_size = kernels(workload)[0]
    for module, name in [
        (cuda_lanes, "BUSY_THREADS"),
        (cuda_schedule, "_FULL_MACHINE"),
        (cuda_schedule, "_FOLD_TASKS"),
    ]:
        monkeypatch.setattr(module, name, getattr(module, name) // SCALE)
    shapes = [(s[0] // SCALE, *s[1:]) if math.prod(s) > RESIDENT_BYTES else s for s in workload.shapes]
    small = dataclasses.replace(workload, shapes=SHAPES.get(workload.name, shapes))
    assert kernels(small)[0] == full_size

    arrays = small.inputs(np.random.default_rng(0))
    results, launches = traffic_of(lambda *inputs: small.run(lx, *inputs), *arrays)
    resident = {array.nbytes for array in arrays if array.nbytes <= RESIDENT_BYTES}
    moved = sum(
        region.size if region.size in resident and not launch.stored[region] else nbytes
        for launch in launches
        for region, nbytes in launch.moved().items()
    )
    necessary = sum(array.nbytes for array in (*arrays, *results))
    print(f"{workload.name} moves {moved / necessary:.2f} times what it must")
    assert 0.99 * necessary <= moved <= 1.2 * necessary
    for launch in launches:  # a transposed tile is read four columns at a time, and each bank twice
        assert launch.bank_conflicts == launch.shared_requests * (workload.name == "transposed")


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_tiled_product_reads_each_panel_once_and_meets_no_conflict(traffic_of, dtype, order):
    a = np.ones((64, 64), dtype, order)
    _, (launch,) = traffic_of(lambda x, y: [x @ y], a, a)
    squares_along = parts = 2 if dtype == "complex128" else 1  # each part of a number is a request
    loads = launch.transactions - sum(launch.stored.values())
    assert loads * SECTOR == 2 * squares_along * parts * a.nbytes
    assert launch.shared_requests and not launch.bank_conflicts


@pytest.mark.parametrize(("step", "loads", "sectors"), [(1, 128, 128), (2, 1024, 256), (16, 1024, 1024)])
def test_a_load_takes_a_transaction_for_each_sector(traffic_of, step, loads, sectors):
    """A thread has four lanes, so at a step of 2 the neighbours in a request are a sector apart."""
    _, (launch,) = traffic_of(lambda x: [x[::step] + 1], np.ones(1024 * step, np.float32))
    assert launch.transactions == loads + 128
    assert sorted(launch.moved().values()) == [4096, sectors * SECTOR]
