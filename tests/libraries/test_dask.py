"""Tensors as Dask's chunks, and fused functions on its workers."""

import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback
from distributed import Client, LocalCluster, wait

import lazyexpr as lx
import lazyexpr.dask

VALUES = np.random.default_rng(0).normal(size=(48, 40))
CHUNKS = (12, 20)

OPERATIONS = {
    "map": lambda a: da.exp(-a * a) + 1,
    "sum": lambda a: (a * a).sum(axis=0),
    "mean": lambda a: a - a.mean(axis=1, keepdims=True),
    "std": lambda a: a.std(axis=0),
    "max": lambda a: a.max(),
    "cumsum": lambda a: a.cumsum(axis=0),
    "matmul": lambda a: a.T @ a,
    "where": lambda a: da.where(a > 0, a, 0),
    "rechunk": lambda a: a[5:-5, ::2].rechunk((19, 10)),
    "stack": lambda a: da.stack([a, -a]).reshape(96, 40),
    "take": lambda a: a[[40, 3, 17]],
}


@lx.fuse
def bell(x):
    return lx.exp(-x * x) / 2


@lx.fuse
def smooth(x):
    return (lx.roll(x, 1, 0) + lx.roll(x, -1, 0) + lx.roll(x, 1, 1) + lx.roll(x, -1, 1)) / 4


def chunked(convert=lx.asarray):
    return da.from_array(convert(VALUES), CHUNKS)


def assert_close(result, expected):
    np.testing.assert_allclose(np.asarray(result), expected, 1e-12, 1e-13, strict=True)


@pytest.mark.parametrize("name", OPERATIONS)
def test_tensor_chunks_give_a_tensor(name):
    result = OPERATIONS[name](chunked()).compute()
    assert isinstance(result, lx.Tensor)
    assert_close(result, OPERATIONS[name](chunked(np.asarray)).compute())


def test_positions_come_back_as_an_ndarray_since_dask_keeps_them_in_records():
    np.testing.assert_array_equal(chunked().argmax(axis=0).compute(), VALUES.argmax(axis=0), strict=True)


def test_a_dask_array_wraps_a_tensor_on_either_side():
    row = lx.asarray(VALUES[0])
    for mixed in (chunked() * row, row * chunked(), np.multiply(row, chunked())):
        assert isinstance(mixed, da.Array)
        assert_close(mixed.compute(), VALUES * VALUES[0])


def test_a_chain_of_dask_operations_is_one_kernel_for_each_chunk():
    chain = da.sqrt(abs(chunked(np.asarray).map_blocks(lx.asarray)) + 1) * 2 - 1
    before = lx.stats()
    chain.persist()
    assert lx.stats().launches - before.launches == chain.npartitions
    assert lx.stats().fallbacks == before.fallbacks


def assert_lets_go_of_each_chunk(reduction=da.sum, **options):
    made, most_alive = [], []

    def make(block):
        array = np.full(block.shape, 2.0)
        made.append(weakref.ref(array))
        most_alive.append(sum(each() is not None for each in made))
        return lx.asarray(array)

    array = da.empty(3200, chunks=100).map_blocks(make, meta=lx.zeros(0))
    total = reduction(array * array).compute(scheduler="synchronous", **options)
    assert total == reduction(da.full(3200, 4.0)).compute()
    assert len(made) == 32
    assert max(most_alive) <= 2


@pytest.mark.parametrize("reduction", [da.sum, da.mean])
def test_a_reduction_lets_go_of_each_chunk(reduction):
    assert_lets_go_of_each_chunk(reduction)


def test_chunks_are_let_go_during_and_after_computes_that_overlap(monkeypatch):
    monkeypatch.setattr(Callback, "active", Callback.active.copy())  # Dask is about to lose it

    def begin(pool):
        has_begun, may_end = threading.Event(), threading.Event()
        task = dask.delayed(lambda: (has_begun.set(), may_end.wait(60)), pure=False)()
        compute = pool.submit(task.compute, scheduler="synchronous")
        has_begun.wait(60)
        return compute, may_end

    with ThreadPoolExecutor(2) as pool:
        computes = [begin(pool), begin(pool)]
        try:
            assert_lets_go_of_each_chunk()
        finally:
            for compute, may_end in computes:
                may_end.set()
                compute.result()
    assert_lets_go_of_each_chunk()


def test_chunks_are_let_go_beside_the_users_own_callbacks():
    keys = []
    assert_lets_go_of_each_chunk(callbacks=[(None, None, lambda key, *_: keys.append(key), None, None)])
    assert keys


def test_dask_names_tensors_by_value():
    pending = lx.asarray(VALUES) * 2
    assert dask.tokenize.tokenize(pending) == dask.tokenize.tokenize(lx.asarray(VALUES * 2))
    assert dask.tokenize.tokenize(pending) != dask.tokenize.tokenize(pending + 1)


def test_importing_lazyexpr_does_not_import_dask():
    subprocess.run(
        [sys.executable, "-c", "import sys, lazyexpr; sys.exit('dask' in sys.modules)"], check=True
    )


def test_the_example_streams_a_file(tmp_path):
    samples = np.random.default_rng(1).normal(0, 2, 1_200_000).astype(np.float32)
    np.save(tmp_path / "samples.npy", samples)
    script = Path(__file__).parents[2] / "examples" / "dask_stream.py"
    printed = subprocess.check_output([sys.executable, script, tmp_path / "samples.npy"], text=True)
    size = abs(samples.astype(np.float64))
    level = np.sqrt(np.mean((3 * np.tanh(size / 3)) ** 2))
    assert f"level {level:.6f}, peak {size.max():.6f}, clipped {np.sum(size > 3)}" in printed
    assert "100% Completed" in printed
    assert "0 fallbacks, 0 copies" in printed


def use_a_disk_cache_of_its_own(dask_worker):
    os.environ["LAZYEXPR_CACHE_DIR"] = dask_worker.local_directory


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Two worker processes of two threads each, neither of which can load the other's kernels."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("LAZYEXPR_NUM_THREADS", raising=False)
        with (
            LocalCluster(
                n_workers=2,
                threads_per_worker=2,
                preload="lazyexpr.dask",
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # it serves HTTP even so
                local_directory=str(tmp_path_factory.mktemp("dask")),
            ) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            client.run(use_a_disk_cache_of_its_own)
            yield client


def on_each_worker(client, array):
    """For each worker in turn: the whole array as it computes it, and how far its counters move."""
    for worker in client.nthreads():
        before = client.run(lx.stats)[worker]
        result = client.compute(array, workers=worker).result()
        after = client.run(lx.stats)[worker]
        counters = "compiles", "traces", "launches", "threaded_launches"
        yield result, {name: getattr(after, name) - getattr(before, name) for name in counters}


def test_the_workers_are_separate_processes(client):
    assert len({os.getpid(), *client.run(os.getpid).values()}) == 3


def test_map_blocks_traces_and_compiles_once_on_each_worker(client):
    blocks = chunked(np.asarray).map_blocks(bell, meta=VALUES)
    for result, moved in on_each_worker(client, blocks):
        assert_close(result, np.exp(-VALUES * VALUES) / 2)
        assert moved == {"compiles": 1, "traces": 1, "launches": 8, "threaded_launches": 0}


def test_map_overlap_compiles_once_on_each_worker(client):
    blocks = chunked(np.asarray).map_overlap(smooth, depth=1, boundary="periodic", meta=VALUES)
    for result, moved in on_each_worker(client, blocks):
        assert_close(result, sum(np.roll(VALUES, step, axis) for axis in (0, 1) for step in (1, -1)) / 4)
        assert (moved["compiles"], moved["traces"], moved["launches"]) == (1, 1, 8)


def test_a_fused_closure_travels_by_value_and_compiles_once(client):
    gain = 3.0
    blocks = chunked(np.asarray).map_blocks(lx.fuse(lambda x: lx.tanh(gain * x)), meta=VALUES)
    for result, moved in on_each_worker(client, blocks):
        assert_close(result, np.tanh(gain * VALUES))
        assert (moved["compiles"], moved["launches"]) == (1, 8)


def test_tensor_chunks_cross_between_processes(client):
    first, second = client.nthreads()
    blocks = client.persist(chunked().map_overlap(smooth, depth=1, boundary="periodic"), workers=first)
    result = client.compute((blocks * 2).sum(axis=0), workers=second).result()
    assert isinstance(result, lx.Tensor)
    assert_close(result, 2 * np.asarray(smooth(VALUES)).sum(axis=0))


@pytest.mark.parametrize(
    ("error", "function"),
    [(IndexError, lambda x: x[lx.full(len(x), 99)]), (ValueError, lambda x: x * 2 ** lx.full(1, -1))],
)
def test_an_error_in_the_data_is_its_tasks_own(client, error, function):
    with pytest.raises(error):
        client.submit(function, lx.asarray(VALUES)).result(60)


def kinds_and_weights(dask_worker):
    chunks = {key: chunk for key, chunk in dask_worker.data.items() if isinstance(chunk, lx.Tensor)}
    return {(chunk.kind, dask_worker.state.tasks[key].nbytes / chunk.nbytes) for key, chunk in chunks.items()}


def test_a_worker_holds_computed_chunks_and_knows_their_size(client):
    held = client.persist(da.cos(da.ones(8000, chunks=1000).map_blocks(lx.asarray)))
    with client.as_current():
        wait(held)
    assert set.union(*client.run(kinds_and_weights).values()) == {("container", 1)}


def test_workers_start_no_threads_for_kernels(client):
    large = da.ones((2, 1 << 21), chunks=(1, -1))
    wave = lx.fuse(lambda x: lx.sin(x))
    for result, moved in on_each_worker(client, large.map_blocks(wave, meta=VALUES).max()):
        assert_close(result, np.sin(1.0))
        assert (moved["launches"], moved["threaded_launches"]) == (2, 0)
    assert set(client.run(lx.get_num_threads).values()) == {1}
