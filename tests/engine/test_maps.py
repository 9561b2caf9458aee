"""Tensors that lie in files: two maps of one, saving over one, and flushing."""

import mmap
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyexpr as lx
from lazyexpr.io import load_mshadow, save_mshadow
from lazyexpr.runtime import maps
from tests.support import IS_WINDOWS, host, not_on_windows

A = np.arange(250_000.0).reshape(500, 500)
HEADER_BYTES = 128


def through_mmap(path):
    with open(path, "r+b") as file:
        data = mmap.mmap(file.fileno(), 0)
    return lx.asarray(np.frombuffer(data, A.dtype, offset=HEADER_BYTES).reshape(A.shape))


def through_a_link(path):
    os.link(path, link := path.with_name(f"{os.urandom(4).hex()}.npy"))
    return lx.load(link, "r+")


MAPPERS = {
    "load": lambda path: lx.load(path, "r+"),
    "memmap": lambda path: lx.asarray(np.load(path, "r+")[::1]),
    "export": lambda path: lx.asarray(np.asarray(lx.load(path, "r+"))),
    "link": through_a_link,
    "mmap": through_mmap,
}


@pytest.fixture(params=[True, False] if maps.HAS_TABLE else [False], ids=["unlisted", "listed"].__getitem__)
def path(request, tmp_path, monkeypatch):
    """A file, with and without the system's list of maps."""
    monkeypatch.setattr(maps, "HAS_TABLE", request.param)
    np.save(tmp_path / "a.npy", A)
    return tmp_path / "a.npy"


@pytest.mark.parametrize("mapper", MAPPERS)
@pytest.mark.parametrize("mode", ["r", "c", "r+"])
def test_a_write_through_one_map_spares_the_readers_of_another(path, mapper, mode):
    first, second = lx.load(path, mode), MAPPERS[mapper](path)
    pending = [first * 2, first.sum(axis=0), second.T + first]
    second[...] = 7
    for tensor, expected in zip(pending, [A * 2, A.sum(axis=0), A.T + A], strict=True):
        assert_array_equal(host(tensor), expected)
    assert_array_equal(host(first), 7)


def test_a_snapshot_of_two_maps_copies_nothing_between_them(path):
    first, gap, second = lx.load(path, "r"), mmap.mmap(-1, A.nbytes), lx.load(path, "r+")
    gap.close()
    pending = [tensor[k:] + 1 for tensor in (first, second) for k in range(8)]
    second[...] = 0
    for tensor, k in zip(pending, [*range(8)] * 2, strict=True):
        assert_array_equal(host(tensor), A[k:] + 1)


@pytest.mark.parametrize("mapper", MAPPERS)
def test_an_assignment_between_two_maps_overlaps(path, mapper):
    first, second, expected = lx.load(path, "r+"), MAPPERS[mapper](path), A.copy()
    for _ in range(2):  # the second time as a statement that has run before
        second[1:] = first[:-1] + 1
        expected[1:] = expected[:-1] + 1
    second[...] = first.T
    expected = expected.T.copy()
    second[[1, 2]] = first[:2]
    expected[[1, 2]] = expected[:2].copy()
    lx.assign((second[1:], lx.ones((499, 500)) * 2), (first[:-1, 0], lx.zeros(499)))
    expected[1:], expected[:-1, 0] = 2, 0
    assert_array_equal(np.load(path), expected)


def test_a_fused_write_to_a_memmap_spares_the_readers_of_another_map(path):
    @lx.fuse
    def bump(x):
        x += 1

    first, second = lx.load(path, "r"), np.load(path, "r+").view(np.ndarray)
    for turn in range(4):  # a trace, a replay, and then the quick way in
        pending = first * 2
        bump(second)
        assert_array_equal(host(pending), (A + turn) * 2)


def test_a_trace_on_two_files_is_not_replayed_on_two_maps_of_one(path):
    @lx.fuse
    def transpose(out, x):
        out[...] = x.T

    np.save(other := path.with_name("b.npy"), A)
    for source in (other, other, other, path, path, path):  # each pair may get the last one's addresses
        before = np.load(source)
        transpose(lx.load(path, "r+"), lx.load(source, "r"))
        assert_array_equal(np.load(path), before.T)


def test_maps_are_told_apart_where_the_system_lists_them(tmp_path):
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", A)
    first, other = lx.load(tmp_path / "a.npy", "r"), lx.load(tmp_path / "b.npy", "r+")
    pending, copies = first * 2, lx.stats().copies
    other[...] = first.T
    other[:250] = other[250:]
    assert (lx.stats().copies == copies and pending.kind == "mapper") == maps.HAS_TABLE


@pytest.mark.skipif(not maps.HAS_TABLE, reason="only the system's list can see through a capsule")
def test_a_map_is_recognised_behind_another_librarys_object(tmp_path):
    np.save(path := tmp_path / "a.npy", A)
    first, second = (lx.from_dlpack(np.load(path, "r+")) for _ in range(2))
    second[...] = first.T
    assert_array_equal(np.load(path), A.T)


@pytest.mark.parametrize("mapper", ["load", "memmap", "export", "link"])
def test_a_save_over_a_map_is_a_write_to_it(path, mapper):
    mapped = MAPPERS[mapper](path)
    pending, part = mapped * 2, mapped[-1].sum()
    lx.save(path, mapped.T)
    assert_array_equal(host(pending), A * 2)
    assert part == A[-1].sum()
    assert_array_equal(host(mapped), A.T)
    mapped[0] = 7
    assert_array_equal(np.load(path), [np.full(500, 7), *A.T[1:]])


@pytest.mark.parametrize("version", [(1, 0), (3, 0)])
def test_a_save_over_a_map_keeps_its_header_and_order(path, version):
    with open(path, "wb") as stream:
        np.lib.format.write_array(stream, np.asfortranarray(A), version)
    header, mapped = path.read_bytes()[:HEADER_BYTES], lx.load(path, "r+")
    lx.save(path, -A)
    assert_array_equal(host(mapped), -A)
    assert path.read_bytes().startswith(header)


@pytest.mark.parametrize("new", [A[:3], A.reshape(-1), A.astype(np.int64), np.tile(A, 2)], ids=range(4))
def test_another_layout_is_refused_while_a_map_could_write(path, new):
    mapped = lx.load(path, "r" if IS_WINDOWS else "r+")  # there any map is in the way
    pending, cycle = mapped + 1, [mapped]
    cycle.append(cycle)
    with pytest.raises(ValueError, match="while it is mapped"):
        lx.save(path, new)
    assert_array_equal(np.load(path), A)
    assert list(path.parent.iterdir()) == [path]
    pending = pending + mapped
    del mapped, cycle
    lx.save(path, new)
    assert_array_equal(np.load(path), new, strict=True)
    assert_array_equal(host(pending), 2 * A + 1)


@not_on_windows("cannot replace a file that is mapped")
@pytest.mark.parametrize("mode", ["r", "c"])
def test_a_map_that_cannot_write_keeps_the_old_contents_under_another_layout(path, mode):
    mapped = lx.load(path, mode)
    lx.save(path, mapped[0])
    assert_array_equal(np.load(path), A[0])
    assert_array_equal(host(mapped), A)
    mapped = lx.load(path, mode)
    os.link(path, path.with_name("twin.npy"))
    with pytest.raises(ValueError, match="while it is mapped"):
        lx.save(path, mapped[:1])


def test_a_memmap_outlasts_a_save_after_its_tensor_has_died(path):
    array = np.load(path, "r+")
    lx.save(path, lx.asarray(array) + 1)
    array += 1
    assert_array_equal(np.load(path), A + 2)


def test_a_record_is_saved_over_its_map(path):
    save_mshadow(path, A)
    mapped = lx.asarray(np.memmap(path, A.dtype, "r+", 8, A.shape))
    pending = mapped * 2
    save_mshadow(path, mapped.T)
    mapped += 1
    assert_array_equal(host(load_mshadow(path, 2, A.dtype)), A.T + 1)
    assert_array_equal(host(pending), A * 2)
    with pytest.raises(ValueError, match="while it is mapped"):
        save_mshadow(path, A.astype(np.float32))


def test_a_save_to_a_stream_of_a_mapped_file(path):
    mapped = lx.load(path, "r+")
    pending = mapped * 2
    with open(path, "r+b") as stream:
        lx.save(stream, mapped[::-1])
    assert_array_equal(host(pending), A * 2)
    assert_array_equal(host(mapped), A[::-1])


@not_on_windows("does not let a mapped file be emptied")
def test_a_save_to_a_stream_that_has_emptied_a_mapped_file(path):
    mapped = lx.load(path, "r+")
    pending = mapped * 2
    with open(path, "wb") as stream, pytest.raises(ValueError, match="emptied"):
        lx.save(stream, pending)


def test_any_view_flushes_the_whole_map(path, monkeypatch):
    def recorded(*span):
        spans.append(span)
        flush(*span)

    mapped, spans, flush = lx.load(path, "r+"), [], maps.flush
    monkeypatch.setattr(maps, "flush", recorded)
    mapped += 1
    for tensor in (mapped, mapped.T[3:5], mapped * 2, lx.ones(3), mapped.copy()):
        tensor.flush()
    address = np.asarray(mapped).ctypes.data
    assert [start <= address and address + A.nbytes <= stop for start, stop in spans] == [True, True]
    assert_array_equal(np.load(path), A + 1)
