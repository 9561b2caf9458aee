"""Tensors in files: NumPy's .npy and mshadow's binary records.

A header is never trusted with memory, and a save that fails leaves the old file whole.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import math
import operator
import os
import stat
import struct
import tokenize
from collections.abc import Callable
from typing import IO, TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from lazyexpr.api.core.devices import checked_device
from lazyexpr.api.core.handle import read
from lazyexpr.api.core.operands import own_tensor, shared_tensor, tensor_of, to_ndarray
from lazyexpr.api.functions.creation import asarray
from lazyexpr.api.protocols.pickling import little_endian
from lazyexpr.api.protocols.pickling import unpickle as unpickle  # pickles find it here
from lazyexpr.dtypes import DType, is_bfloat16, native, supported
from lazyexpr.engine import saving
from lazyexpr.expression.layout import MAX_AXES, Shape

if TYPE_CHECKING:
    from lazyexpr.api.tensor import Tensor

__all__ = ["load_mshadow", "save_mshadow"]  # `load` and `save` are the package's own

File = str | os.PathLike[str] | IO[bytes]

_CHUNK_BYTES = 1 << 20
_LONGEST_NPY_HEADER = 10_000  # NumPy's own limit
_NPY_HEADERS = {
    (1, 0): ("<H", npy.read_array_header_1_0),
    (2, 0): ("<I", npy.read_array_header_2_0),
    (3, 0): ("<I", npy.read_array_header_2_0),  # in UTF-8, which only the names of fields would show
}


def save(file: File, x: Any) -> None:
    """Write `x` in NumPy's format. A path gets the suffix .npy if it lacks it."""
    _check_file(file, "write")
    x = to_ndarray(x) if isinstance(x, np.ndarray) else tensor_of(x)
    if is_bfloat16(x.dtype):
        raise TypeError("the .npy format has no name for bfloat16: convert to float32 first")
    if isinstance(file, str | os.PathLike):
        file = os.fspath(file).removesuffix(".npy") + ".npy"
    _save(file, x, _write_npy, _npy_in_layout_of)


def _write_npy(array: NDArray[Any], stream: IO[bytes]) -> None:
    npy.write_array(_Sink(stream), array, allow_pickle=False)


def _npy_in_layout_of(array: NDArray[Any], old: IO[bytes]) -> saving.Writer | None:
    """The old header stays, whatever its version and order, if it describes the same shape and dtype."""
    try:
        shape, is_fortran, dtype = _npy_header(old)
    except (EOFError, TypeError, ValueError):
        return None
    if (shape, dtype, _bytes_left(old)) != (array.shape, array.dtype, array.nbytes):
        return None
    length = old.tell()
    old.seek(0)
    header = old.read(length)
    return functools.partial(_write_elements, header, array.T if is_fortran else array)


def load(
    file: File, mmap_mode: Literal["r", "r+", "c"] | None = None, *, device: str | None = None
) -> Tensor:
    """Read one array in NumPy's format. Nothing is ever unpickled.

    With `mmap_mode` the tensor lies in the file: read-only ("r"), writable ("r+") or copy-on-write ("c").
    """
    if mmap_mode not in (None, "r", "r+", "c"):
        raise ValueError(f"mmap_mode must be None, 'r', 'r+' or 'c', not {mmap_mode!r}")
    is_on_host = checked_device(device) == "cpu"
    if mmap_mode and not (is_on_host and isinstance(file, str | os.PathLike)):
        raise ValueError("mmap_mode needs a path, and gives a tensor on the CPU")
    with _reading(file) as stream:
        shape, is_fortran, dtype = _npy_header(stream)
        stored = shape[::-1] if is_fortran else shape
        if mmap_mode:
            _require_length(_bytes_left(stream) or 0, math.prod(shape) * dtype.itemsize)
            array: NDArray[Any] = np.memmap(file, dtype, mmap_mode, stream.tell(), stored)
        else:
            array = _read_array(stream, stored, dtype)
    tensor = (shared_tensor if mmap_mode else own_tensor)(array.T if is_fortran else array)
    return asarray(tensor, device=device)


def _npy_header(stream: IO[bytes]) -> tuple[Shape, bool, DType]:
    magic = _read_start(stream, npy.MAGIC_LEN)
    version = magic[-2], magic[-1]
    if not magic.startswith(npy.MAGIC_PREFIX) or version not in _NPY_HEADERS:
        raise ValueError("not a .npy file of version 1, 2 or 3 (archives and pickles are not read)")
    length_format, parse = _NPY_HEADERS[version]
    prefix = _read(stream, struct.calcsize(length_format))
    (length,) = struct.unpack(length_format, prefix)
    if length > _LONGEST_NPY_HEADER:
        raise ValueError(f"the .npy header claims an absurd length of {length} bytes")
    try:
        shape, is_fortran, dtype = parse(io.BytesIO(prefix + _read(stream, length)))
    except (SyntaxError, TypeError, RecursionError, tokenize.TokenError) as error:
        raise ValueError("the .npy header cannot be parsed") from error
    if dtype.hasobject:
        raise ValueError("the file holds Python objects, and pickles are never loaded")
    if min(shape, default=0) < 0:
        raise ValueError(f"the .npy header has a negative extent: {shape}")
    return shape, is_fortran, supported(dtype)


def save_mshadow(file: File, x: Any) -> None:
    """Write one record: the extents as uint32, innermost first, and then the values in C order.

    A path is replaced. To put several records in a file, pass an open stream.
    """
    _check_file(file, "write")
    x = tensor_of(x)
    if not x.ndim or max(x.shape) >> 32:
        raise ValueError(f"a record needs at least one axis, and extents below 2**32, not shape {x.shape}")
    _save(file, x, _write_record, _record_in_layout_of)


def _record_header(array: NDArray[Any]) -> bytes:
    return struct.pack(f"<{array.ndim}I", *array.shape[::-1])


def _write_record(array: NDArray[Any], stream: IO[bytes]) -> None:
    _write_elements(
        _record_header(array), little_endian(array.astype(native(array.dtype), copy=False)), stream
    )


def _record_in_layout_of(array: NDArray[Any], old: IO[bytes]) -> saving.Writer | None:
    header = _record_header(array)
    is_alike = old.read(len(header)) == header and _bytes_left(old) == array.nbytes
    return functools.partial(_write_record, array) if is_alike else None


def load_mshadow(file: File, ndim: int, dtype: DTypeLike = "float32", *, device: str | None = None) -> Tensor:
    """Read one record, which says neither its rank nor its dtype. A stream is left at the next one."""
    if not 1 <= operator.index(ndim) <= MAX_AXES:
        raise ValueError(f"ndim must be from 1 to {MAX_AXES}, not {ndim}")
    dtype, device = native(supported(dtype)), checked_device(device)
    with _reading(file) as stream:
        shape = struct.unpack(f"<{ndim}I", _read_start(stream, 4 * ndim))[::-1]
        return asarray(own_tensor(little_endian(_read_array(stream, shape, dtype))), device=device)


def _check_file(file: File, method: str) -> None:
    is_stream = hasattr(file, method) and not isinstance(file, io.TextIOBase)
    if not (is_stream or isinstance(file, str | os.PathLike)):
        raise TypeError(f"file must be a path or a binary stream, not {type(file).__name__}")


def _on_host(x: Tensor | NDArray[Any]) -> NDArray[Any]:
    return x if isinstance(x, np.ndarray) else read(x)


def _reading(file: File) -> contextlib.AbstractContextManager[IO[bytes]]:
    _check_file(file, "read")
    return open(file, "rb") if isinstance(file, str | os.PathLike) else contextlib.nullcontext(file)


def _save(
    file: File,
    x: Tensor | NDArray[Any],
    write: Callable[[NDArray[Any], IO[bytes]], None],
    in_layout_of: Callable[[NDArray[Any], IO[bytes]], saving.Writer | None],
) -> None:
    if isinstance(file, str | os.PathLike):
        array = _on_host(x)
        saving.save_to_path(
            os.fspath(file), functools.partial(write, array), functools.partial(in_layout_of, array)
        )
    elif saving.prepare_stream(file):  # the elements may lie in the very bytes that are written
        write(_on_host(x).copy("A"), file)
    else:
        write(_on_host(x), file)


def _write_elements(header: bytes, array: NDArray[Any], stream: IO[bytes]) -> None:
    """In C order, a piece at a time, since a mapped array may be larger than memory."""
    sink, count = _Sink(stream), _CHUNK_BYTES // array.itemsize
    sink.write(header)
    elements = array.view(f"V{array.itemsize}")
    for piece in np.nditer(
        elements, ["external_loop", "buffered", "zerosize_ok"], order="C", buffersize=count
    ):
        sink.write(np.asarray(piece).tobytes())


class _Sink:
    """Takes all that it is given, as a raw stream need not. NumPy asks it for no position, so pipes work."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def write(self, data: bytes | memoryview) -> None:
        if not isinstance(self._stream, io.RawIOBase):
            self._stream.write(data)
            return
        rest = memoryview(data)
        while rest:
            if (count := self._stream.write(rest)) is None:
                raise BlockingIOError(errno.EAGAIN, "the stream does not block, and is full")
            rest = rest[count:]


def _bytes_left(stream: IO[bytes]) -> int | None:
    """How much of an ordinary file is unread. Pipes and decompressors cannot tell."""
    if not isinstance(getattr(stream, "raw", None), io.FileIO):
        return None
    status = os.fstat(stream.fileno())
    return status.st_size - stream.tell() if stat.S_ISREG(status.st_mode) else None


def _require_length(found: int, wanted: int) -> None:
    if found < wanted:
        raise ValueError(
            f"the file is truncated or its header is wrong: expected {wanted} bytes, found {found}"
        )


def _read(stream: IO[bytes], nbytes: int) -> bytearray:
    """Exactly `nbytes`, taking memory only as fast as they arrive."""
    data = bytearray()
    while len(data) < nbytes and (chunk := stream.read(min(nbytes - len(data), _CHUNK_BYTES))):
        data += chunk
    _require_length(len(data), nbytes)
    return data


def _read_start(stream: IO[bytes], nbytes: int) -> bytes:
    """The first bytes of a record. A stream that ends just before them is finished, not damaged."""
    if not (first := stream.read(1)):
        raise EOFError("no data left in the file")
    return first + _read(stream, nbytes - 1)


def _read_array(stream: IO[bytes], shape: Shape, dtype: DType) -> NDArray[Any]:
    nbytes, left = math.prod(shape) * dtype.itemsize, _bytes_left(stream)
    if left is None:
        return np.frombuffer(_read(stream, nbytes), dtype).reshape(shape)
    _require_length(left, nbytes)
    array = np.empty(shape, dtype)
    _require_length(stream.readinto(array.reshape(-1).view(np.uint8)), nbytes)  # type: ignore[attr-defined]
    return array
