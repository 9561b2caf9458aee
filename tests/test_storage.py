"""Files, pickles, resizing and pitched rows."""

import errno
import gzip
import io
import os
import pickle
import struct
import subprocess
import sys
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyexpr as lx
from lazyexpr.dtypes import SUPPORTED
from lazyexpr.io import load_mshadow, save_mshadow
from tests.support import host, not_on_windows

A = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
ARRAYS = [A, A.T, A[:, ::-2], A[:0], A[0, 0, 1, ...], A.astype(">i2"), A > 3, A * 1j]
RECORD = struct.pack("<2I6f", 3, 2, 0, 1, 2, 3, 4, 5)  # two rows of three


def npy(array=None, **header):
    stream = io.BytesIO()
    if array is None:
        np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False} | header)
    else:
        np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize("array", ARRAYS, ids=range(len(ARRAYS)))
def test_npy_files_are_numpys(tmp_path, array):
    lx.save(tmp_path / "a", lx.asarray(array))
    assert (tmp_path / "a.npy").read_bytes() == npy(array)
    for loaded in (
        lx.load(tmp_path / "a.npy"),
        lx.load(tmp_path / "a.npy", "r"),
        lx.load(io.BytesIO(npy(array))),
    ):
        assert_array_equal(np.asarray(loaded), array, strict=True)
        assert loaded.is_contiguous == np.load(tmp_path / "a.npy").flags.c_contiguous


def test_pending_results_go_to_files_and_come_back_on_a_device(xp, tmp_path):
    lx.save(tmp_path / "a.npy", xp.asarray(A) + 1)
    save_mshadow(tmp_path / "a.bin", xp.asarray(A) + 1)
    for x in (
        lx.load(tmp_path / "a.npy", device=xp.device),
        load_mshadow(tmp_path / "a.bin", 3, device=xp.device),
    ):
        assert x.device == xp.zeros(1).device
        assert_array_equal(host(x), A + 1)


def test_a_mapped_file_is_written_only_in_the_mode_that_says_so(tmp_path):
    np.save(path := tmp_path / "a.npy", A)
    with pytest.raises(ValueError, match="read-only"):
        lx.load(path, "r")[...] = 0
    lx.load(path, "c")[...] = 0
    assert_array_equal(np.load(path), A)
    mapped = lx.load(path, "r+")
    mapped += 1
    assert_array_equal(np.load(path), A + 1)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version_of_npy_loads(tmp_path, version):
    typed = [
        A.astype(dtype.newbyteorder(order)) for dtype in SUPPORTED if dtype.kind != "V" for order in "<>"
    ]
    for array in [*ARRAYS, *typed]:
        with open(path := tmp_path / "a.npy", "wb") as stream:
            np.lib.format.write_array(stream, array, version)
        for mode in (None, "r"):
            assert_array_equal(np.asarray(lx.load(path, mode)), array, strict=True)


def test_version_3_with_fields_is_refused_for_its_dtype():
    np.lib.format.write_array(stream := io.BytesIO(), np.zeros(2, [("\u03b1", "f4")]), (3, 0))
    with pytest.raises(TypeError, match="dtype"):
        lx.load(io.BytesIO(stream.getvalue()))


def test_mshadow_records_follow_each_other(tmp_path):
    with gzip.open(tmp_path / "a.gz", "wb") as stream:
        save_mshadow(stream, lx.arange(6).reshape(2, 3).astype(">f4"))
        save_mshadow(stream, A.T.astype(np.int8))
        save_mshadow(stream, lx.zeros((0, 2)))
    data = gzip.decompress((tmp_path / "a.gz").read_bytes())
    assert data.startswith(RECORD)
    (tmp_path / "a").write_bytes(data)
    with gzip.open(tmp_path / "a.gz") as packed, open(tmp_path / "a", "rb") as plain:
        for stream in (packed, plain):
            assert load_mshadow(stream, 2).tolist() == [[0, 1, 2], [3, 4, 5]]
            assert_array_equal(host(load_mshadow(stream, 3, "int8")), A.T)
            assert load_mshadow(stream, 2, "float64").shape == (0, 2)
            with pytest.raises(EOFError):
                load_mshadow(stream, 2)


def test_every_truncation_is_noticed(tmp_path):
    path = tmp_path / "cut"
    for data, load in [(RECORD, lambda f: load_mshadow(f, 2)), (npy(A[0, 0]), lx.load)]:
        for length in range(1, len(data)):
            path.write_bytes(data[:length])
            for file in (path, io.BytesIO(data[:length])):
                with pytest.raises(ValueError, match="truncated"):
                    load(file)
    with pytest.raises(ValueError, match="truncated"):
        lx.load(path, "r+")
    assert path.stat().st_size == len(data) - 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (npy(shape=(1 << 27,)), "truncated"),
        (npy(shape=(1 << 62, 1 << 62)), "truncated"),
        (npy(shape=(-1,)), "negative"),
        (npy(np.array([{}])), "pickles"),
        (pickle.dumps(list(range(9))), "not a .npy"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "absurd"),
        (b"\x93NUMPY\x01\x00\x03\x00{(\n", "parse"),
        (struct.pack("<2I", 1 << 14, 1 << 14), None),
        (struct.pack("<2I", (1 << 32) - 1, (1 << 32) - 1), None),
    ],
    ids=range(9),
)
def test_a_bad_header_is_refused_before_memory_is_taken(tmp_path, data, message):
    (tmp_path / "bad").write_bytes(data)
    tracemalloc.start()
    try:
        for file in (tmp_path / "bad", io.BytesIO(data)):
            with pytest.raises(ValueError, match=message or "truncated"):
                lx.load(file) if message else load_mshadow(file, 2)
        assert tracemalloc.get_traced_memory()[1] < 1 << 22
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("save", [lx.save, save_mshadow])
@pytest.mark.parametrize("is_linked", [False, True])
def test_a_failed_save_leaves_the_old_file_whole(tmp_path, tmp_path_factory, monkeypatch, save, is_linked):
    (path := tmp_path / "a.npy").write_bytes(b"old")
    if is_linked:
        os.link(path, tmp_path_factory.mktemp("links") / "a.npy")
    with pytest.raises(IndexError):
        save(path, lx.ones(2)[lx.asarray([2])])

    def disk_full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        save(path, A)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


@not_on_windows("has no such modes, and its symbolic links need a privilege")
def test_a_save_keeps_links_and_permissions(tmp_path):
    (real := tmp_path / "real.npy").touch(0o600)
    (link := tmp_path / "link.npy").symlink_to(real)
    lx.save(link, A)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, real.read_bytes()) == (True, 0o600, npy(A))


@pytest.mark.parametrize("old", [b"", bytes(10_000)], ids=["shorter", "longer"])
def test_a_save_keeps_hard_links(tmp_path, old):
    (path := tmp_path / "a.npy").write_bytes(old)
    os.link(path, twin := tmp_path / "twin.npy")
    lx.save(path, A)
    assert path.samefile(twin) and twin.read_bytes() == npy(A)
    assert sorted(tmp_path.iterdir()) == [path, twin]


@not_on_windows("saves into the file itself")
@pytest.mark.parametrize("may_give_away", [True, False])
def test_a_save_keeps_the_owner(tmp_path, monkeypatch, may_give_away):
    def refuse(*_):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    (path := tmp_path / "a.npy").touch(0o664)
    os.chown(path, *((1234, 5678) if os.geteuid() == 0 else (-1, max(os.getegid(), *os.getgroups()))))
    before = path.stat()
    if not may_give_away:
        monkeypatch.setattr(os, "fchown", refuse)
    lx.save(path, A)
    after = path.stat()
    assert (after.st_uid, after.st_gid, after.st_mode) == (before.st_uid, before.st_gid, before.st_mode)
    assert path.read_bytes() == npy(A) and (after.st_ino != before.st_ino) == may_give_away


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="only Linux's Python has extended attributes")
def test_a_save_keeps_extended_attributes(tmp_path):
    (path := tmp_path / "a.npy").touch()
    os.setxattr(path, "user.origin", b"a survey")
    lx.save(path, A)
    assert (os.getxattr(path, "user.origin"), path.read_bytes()) == (b"a survey", npy(A))


def test_a_save_needs_no_right_to_the_folder_of_a_file_that_exists(tmp_path, monkeypatch):
    def guarded(file, mode, **options):
        if "x" in mode:  # the superuser would not be stopped by the folder's own mode
            raise PermissionError(errno.EACCES, "Permission denied")
        return open(file, mode, **options)

    (path := tmp_path / "a.npy").touch()
    monkeypatch.setattr("lazyexpr.runtime.files.open", guarded, raising=False)
    lx.save(path, A)
    assert path.read_bytes() == npy(A)
    with pytest.raises(PermissionError):
        lx.save(tmp_path / "new.npy", A)


def test_pickles_keep_values_order_and_device(xp):
    for array in [A.T, A[:0], A[0, 0, 1, ...], *(A.astype(dtype) for dtype in SUPPORTED)]:
        x = xp.asarray(array)
        twin = pickle.loads(pickle.dumps(x))
        assert_array_equal(host(twin), array, strict=True)
        assert (twin.device, twin.is_contiguous) == (x.device, x.is_contiguous)
    twin[...] = 0
    assert_array_equal(host(x), A)
    total = pickle.loads(pickle.dumps((xp.asarray(A) + 1).sum()))
    assert hash(total) == hash(300.0)  # it is still a value


def test_a_bfloat16_pickle_loads_in_a_fresh_process():
    data = pickle.dumps(lx.asarray(np.array([1.5], ml_dtypes.bfloat16)))
    code = "import pickle, sys; x = pickle.load(sys.stdin.buffer); print(x.dtype, x.item())"
    assert subprocess.check_output([sys.executable, "-c", code], input=data).split() == [b"bfloat16", b"1.5"]


@pytest.mark.parametrize("order", "CF")
def test_resize_keeps_elements_as_numpy_does(xp, order):
    expected = A.copy(order)
    x = xp.asarray(expected, copy=True) * 1
    for shape in [(5, 2), (4, 5), (7, 6), (0,), (3,)]:
        x.resize(shape)
        expected.resize(shape, refcheck=False)
        assert_array_equal(host(x), expected, strict=True)


def test_resize_reuses_memory_that_nothing_shares(xp):
    x = xp.zeros(100)
    address = x._node.address
    x.resize(3, 4)
    x.resize((10, 10))
    assert x._node.address == address
    x.resize(101)
    assert x._node.address != address


def test_resize_spares_views_and_pending_readers(xp):
    x, y = xp.ones(6), xp.ones(6)
    view, pending = x[2:], y + 1
    for tensor in (x, y):
        tensor.resize(2)
        tensor.resize(4)
        tensor += 5
        assert host(tensor).tolist() == [6, 6, 5, 5]
    assert (host(view).tolist(), host(pending).tolist()) == ([1] * 4, [2] * 6)


def test_resize_spares_memory_that_numpy_holds():
    array, y = np.ones(4), lx.ones(4)
    x, exported = lx.asarray(array), np.asarray(y)
    for tensor in (x, y):
        tensor.resize(2)
        tensor[...] = 7
    assert array.tolist() == exported.tolist() == [1] * 4


def test_pitched_rows_start_on_aligned_addresses(xp):
    x = xp.empty((3, 5, 7), np.float32, pitched=True)
    assert (x._node.address % 64, x.strides[1] % 64, x.strides[2], x.is_contiguous) == (0, 0, 4, False)
    x[...] = xp.arange(105).reshape(3, 5, 7)
    assert_array_equal(host(x.cumsum(1)), np.arange(105).reshape(3, 5, 7).cumsum(1))
    x.resize(9)
    assert host(x).tolist() == list(range(9))


SAVERS = pytest.mark.parametrize("save", [lx.save, save_mshadow])


def saved(save, x):
    save(stream := io.BytesIO(), x)
    return stream.getvalue()


@SAVERS
@pytest.mark.parametrize("buffering", [0, -1])
def test_saving_to_a_pipe(save, buffering):
    reading, writing = os.pipe()
    with open(reading, "rb") as source:
        with open(writing, "wb", buffering) as sink:
            save(sink, A)
        assert source.read() == saved(save, A)


@SAVERS
def test_a_raw_stream_may_take_a_little_at_a_time(save):
    class Sipping(io.RawIOBase):
        taken = b""

        def write(self, data):
            self.taken += bytes(data[:7])
            return len(data[:7])

    save(stream := Sipping(), A)
    assert stream.taken == saved(save, A)


@pytest.mark.skipif(not hasattr(os, "set_blocking"), reason="it came to Windows in Python 3.12")
@SAVERS
def test_a_full_pipe_that_does_not_block_raises(save):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with open(reading, "rb"), open(writing, "wb", 0) as sink, pytest.raises(BlockingIOError):
        save(sink, lx.ones(1 << 20))
