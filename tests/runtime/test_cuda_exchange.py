"""DLPack and `__cuda_array_interface__`. The stand-in runs a stream only when something waits for it,
so a missing wait gives stale or unwritten data.
"""

import ctypes
import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import lazyexpr as lx
from lazyexpr.runtime import dlpack
from lazyexpr.runtime.cuda.driver import call, device
from tests.support import host

A = np.arange(60, dtype=np.int32).reshape(6, 10)


class Library:
    """Another user of the GPU, with a stream of its own."""

    def __init__(self, home="cuda:0"):
        self.gpu = device(home)
        with self.gpu:
            self.stream = int(call("cuStreamCreate", 1))

    def fill(self, address, value):
        with self.gpu:
            call("cuMemsetD32Async", address, value, A.size, self.stream)

    def read(self, address):
        out = np.empty_like(A)
        with self.gpu:
            call("cuMemcpyDtoHAsync", out.ctypes.data, address, out.nbytes, self.stream)
            call("cuStreamSynchronize", self.stream)
        return out


class Interface:
    def __init__(self, owner, **changes):
        self.owner = owner
        self.__cuda_array_interface__ = owner.__cuda_array_interface__ | changes


class Producer:
    """Speaks only DLPack, and only its first version if `is_old`."""

    def __init__(self, tensor, is_old=False):
        self.tensor, self.is_old, self.streams = tensor, is_old, []
        self.__dlpack_device__ = tensor.__dlpack_device__

    def __dlpack__(self, stream=None, **options):
        if self.is_old and options:
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        return self.tensor.__dlpack__(stream=stream, **options)


class Managed(Producer):
    def __init__(self, tensor):
        super().__init__(tensor)
        self.__dlpack_device__ = lambda: (13, 0)

    def __dlpack__(self, **options):
        capsule = super().__dlpack__(**options)
        dlpack.device_field(capsule)[:] = 13, 0
        return capsule


class OnlyFromTheCurrentDevice(Producer):
    """As PyTorch is."""

    def __dlpack__(self, **options):
        if int(call("cuCtxGetDevice")) != self.__dlpack_device__()[1]:
            raise BufferError("the tensor is not on the current device")
        return super().__dlpack__(**options)


class VersionedHeader(ctypes.Structure):
    """The start of `DLManagedTensorVersioned` in dlpack.h."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
    )

    @classmethod
    def of(cls, capsule):
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
        return cls.from_address(pointer(capsule, b"dltensor_versioned"))


def address_of(tensor):
    return tensor.__cuda_array_interface__["data"][0]


def test_the_interface_describes_the_tensor(gpu):
    x = gpu.asarray(A)
    interface = x[1:, ::2].__cuda_array_interface__
    assert interface == {
        "version": 3,
        "shape": (5, 5),
        "strides": (40, 8),
        "typestr": "<i4",
        "data": (address_of(x) + 40, False),
        "stream": int(device("cuda:0").stream),
    }
    assert lx.broadcast_to(x, (2, 6, 10)).__cuda_array_interface__["data"][1] is True
    assert not hasattr(lx.asarray(A), "__cuda_array_interface__")


@pytest.mark.parametrize("lend", [Interface, Producer, Managed])
def test_both_sides_see_one_memory_and_pending_readers_keep_their_values(gpu, lend):
    x = gpu.asarray(A)
    y = lx.asarray(lend(x[::-1, 2::3]))
    before = x + 0
    y *= -1
    expected = A.copy()
    expected[:, 2::3] *= -1
    assert y.device == "cuda:0"
    assert_array_equal(host(x), expected)
    assert_array_equal(host(before), A)


@pytest.mark.parametrize("borrow", [lx.asarray, lx.from_dlpack])
def test_an_array_from_an_unversioned_capsule_is_shared_but_not_written(gpu, borrow):
    x = gpu.asarray(A)
    y, own = borrow(Producer(x, is_old=True)), borrow(Producer(x, is_old=True), copy=True)
    with pytest.raises(ValueError, match="read-only"):
        y += 1
    own += 1
    x *= 2
    assert_array_equal(host(y), A * 2)
    assert_array_equal(host(own), A + 1)


@pytest.mark.parametrize("lend", [Interface, Producer, Managed, OnlyFromTheCurrentDevice])
@pytest.mark.parametrize(("home", "current"), [("cuda:0", "cuda:1"), ("cuda:1", "cuda:0")])
def test_borrowed_memory_is_on_the_device_that_holds_it(driver, lend, home, current):
    lender = lend(lx.asarray(A, device=home))
    with device(current):
        borrowed = lx.asarray(lender)
        assert int(call("cuCtxGetCurrent")) == int(device(current).context)
    assert borrowed.device == home
    assert lend is Interface or lender.streams[-1] == int(device(home).stream)
    assert_array_equal(host(borrowed + 1), A + 1)


def test_an_empty_array_is_on_the_current_device(driver):
    lender = Interface(lx.zeros(0, device="cuda:1"), stream=None)
    with device("cuda:1"):
        assert lx.asarray(lender).device == "cuda:1"


def test_an_interface_may_name_a_stream_of_another_device(driver):
    x, other = lx.asarray(A, device="cuda:1"), Library("cuda:0")
    other.fill(address_of(x), 7)
    y = lx.asarray(Interface(x, stream=other.stream))
    y += 1
    assert y.device == "cuda:1" and (other.read(address_of(x)) == 8).all()


def test_a_capsule_says_whether_it_holds_a_copy_or_is_read_only(xp, gpu):
    def flags(tensor, **options):
        capsule = tensor.__dlpack__(max_version=(1, 0), **options)
        header = VersionedHeader.of(capsule)
        assert (header.data != x._node.address) == bool(header.flags & is_copied)
        return header.flags

    read_only, is_copied = 1, 2
    x = xp.asarray(A)
    frozen, elsewhere = lx.broadcast_to(x, A.shape), (2, 0) if x.device == "cpu" else (1, 0)
    assert flags(x) == flags(x, copy=False) == flags(x, dl_device=x.__dlpack_device__()) == 0
    assert flags(frozen) == read_only
    assert flags(x, copy=True) == flags(frozen, copy=True) == flags(x.sum()) == is_copied
    assert flags(x, dl_device=elsewhere) == flags(x, dl_device=elsewhere, copy=True) == is_copied


def test_a_capsule_of_a_later_major_version_is_refused(gpu):
    class Later(Producer):
        def __dlpack__(self, **options):
            capsule = super().__dlpack__(**options)
            VersionedHeader.of(capsule).major = 2
            return capsule

    with pytest.raises(BufferError, match="DLPack 2"):
        lx.from_dlpack(Later(gpu.asarray(A)))


def test_exporting_protects_pending_readers(gpu):
    x, other = gpu.asarray(A), Library()
    pending = x + 1
    x.__dlpack__(stream=other.stream)
    other.fill(address_of(x), 7)
    assert (other.read(address_of(x)) == 7).all()
    assert_array_equal(host(pending), A + 1)


@pytest.mark.parametrize("waits", [True, False])
def test_dlpack_makes_the_consumers_stream_wait_unless_told_not_to(driver, waits):
    x, other = lx.asarray(A, device="cuda"), Library()
    x += 1
    x.__dlpack__(stream=other.stream if waits else -1)
    assert_array_equal(other.read(address_of(x)), A + waits)


def test_dlpack_without_a_stream_means_the_legacy_one(driver):
    x, other = lx.asarray(A, device="cuda"), Library()
    other.stream = 1
    x += 1
    x.__dlpack__()
    assert_array_equal(other.read(address_of(x)), A + 1)
    with pytest.raises(ValueError, match="stream must be"):
        x.__dlpack__(stream=0)


def test_a_dlpack_producer_is_given_our_stream(driver):
    producer = Producer(lx.asarray(A, device="cuda:1"))
    assert producer.__dlpack_device__() == (2, 1)
    assert lx.from_dlpack(producer).device == "cuda:1"
    assert producer.streams == [int(device("cuda:1").stream)]


def test_the_interfaces_stream_is_waited_for_and_then_made_to_wait(gpu):
    x, other = gpu.asarray(A), Library()
    other.fill(address_of(x), 7)
    y = lx.asarray(Interface(x, stream=other.stream))
    y += 1
    assert (other.read(address_of(x)) == 8).all()


def test_borrowed_memory_outlives_the_launches_that_use_it(driver):
    lender = Interface(lx.asarray(A, device="cuda"))
    borrowed, queued = lx.asarray(lender), []
    weakref.finalize(lender, lambda: queued.append(sum(len(s.queue) for s in driver.devices[0].streams)))
    memory = lender.owner
    del lender
    (result,) = lx.evaluate(borrowed + 1)
    assert not queued
    del borrowed
    gc.collect()
    assert queued == [0]
    assert_array_equal(host(result), host(memory) + 1)


@pytest.mark.parametrize("how", ["dlpack", "dlpack on the legacy stream", "interface"])
@pytest.mark.parametrize("dies_in_a_cycle", [False, True])
def test_lent_memory_outlives_the_work_that_its_borrower_has_queued(gpu, how, dies_in_a_cycle):
    x, copy, other = gpu.asarray(A), gpu.zeros(A.shape, A.dtype), Library()
    other.stream = 1 if "legacy" in how else other.stream
    source, target = address_of(x) if how == "interface" else x._node.address, address_of(copy)
    loan = x if how == "interface" else x.__dlpack__(stream=other.stream)
    lx.synchronize()
    with device("cuda:0"):
        call("cuMemcpyDtoDAsync", target, source, A.nbytes, other.stream)
    holder = [x, loan]
    if dies_in_a_cycle:
        holder.append(holder)
    del x, loan, holder
    gc.collect()
    lx.evaluate(gpu.zeros(A.shape, A.dtype) - 1)  # which may take the same memory
    lx.synchronize()
    assert_array_equal(other.read(target), A)


def test_an_interface_that_names_no_stream_is_read_after_the_legacy_streams_work(gpu):
    x, other = gpu.asarray(A), Library()
    other.stream = 0  # as for Numba's arrays
    other.fill(address_of(x), 7)
    assert (host(lx.asarray(Interface(x, stream=None)) + 1) == 8).all()


def test_a_capsule_holds_the_memory_until_it_is_dropped(driver):
    x = lx.asarray(A, device="cuda")
    address, capsule = address_of(x), x.__dlpack__(max_version=(1, 0))
    del x
    assert address in driver.allocations
    del capsule
    assert address not in driver.allocations


def test_numpy_gets_a_copy_only_by_asking_for_one(gpu):
    x = gpu.asarray(A)
    assert_array_equal(np.from_dlpack(x, device="cpu"), A)
    with pytest.raises((BufferError, RuntimeError), match="device"):
        np.from_dlpack(x)
    with pytest.raises(BufferError):
        np.from_dlpack(x, device="cpu", copy=False)


def test_interfaces_that_cannot_be_honoured(gpu):
    x = gpu.asarray(A)
    with pytest.raises(ValueError, match="not aligned"):
        lx.asarray(Interface(x[1:], data=(address_of(x) + 2, False)))
    with pytest.raises(TypeError, match="mask"):
        lx.asarray(Interface(x, mask=x))
    with pytest.raises(ValueError, match="stream must be"):
        lx.asarray(Interface(x, stream=0))
    with pytest.raises(ValueError, match="read-only"):
        lx.asarray(Interface(x, data=(address_of(x), True)))[...] = 0
