"""Bytes that the first release wrote, which every release must read. Never change them: add others."""

import io
import pickle
import pickletools

import ml_dtypes
import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_same

MATRIX = np.array([[1, 2, 3], [4, 5, 262]], np.int16, order="F")

NPY = (
    b"\x93NUMPY\x01\x00v\x00{'descr': '<i2', 'fortran_order': True, 'shape': (2, 3), }"
    + b" " * 59
    + b"\n\x01\x00\x04\x00\x02\x00\x05\x00\x03\x00\x06\x01"
)
MSHADOW = b"\x03\x00\x00\x00\x02\x00\x00\x00\x01\x00\x02\x00\x03\x00\x04\x00\x05\x00\x06\x01"

CALL = b"\x80\x03clazyexpr.io\nunpickle\n(K\x01"
CPU = b"X\x03\x00\x00\x00cpu"
PICKLES = [
    (
        b"X\x05\x00\x00\x00int16K\x02K\x03\x86\x88" + CPU + b"\x89C\x0c\1\0\4\0\2\0\5\0\3\0\6\1",
        MATRIX,
    ),
    (b"X\x07\x00\x00\x00float64)\x89" + CPU + b"\x88C\x08\0\0\0\0\0\0\x0c@", np.float64(3.5)),
    (b"X\x04\x00\x00\x00boolK\x02\x85\x89" + CPU + b"\x89C\x02\1\0", np.array([True, False])),
    (b"X\t\x00\x00\x00complex64K\x01\x85\x89" + CPU + b"\x89C\x08\0\0\0\0\0\0\x80?", np.array([1j], "c8")),
    (
        b"X\x08\x00\x00\x00bfloat16K\x01\x85\x89" + CPU + b"\x89C\x02\xc0?",
        np.array([1.5], ml_dtypes.bfloat16),
    ),
]
GENERATOR = b"\x80\x03clazyexpr.random\nGenerator\n)\x81}(X\x04\0\0\0seedK\x07X\x08\0\0\0positionK\x02ub."


@pytest.mark.parametrize(
    ("stored", "save", "load"),
    [
        (NPY, lx.save, lx.load),
        (MSHADOW, lx.io.save_mshadow, lambda file: lx.io.load_mshadow(file, 2, "int16")),
    ],
    ids=["npy", "mshadow"],
)
def test_files(stored, save, load):
    assert_same(load(io.BytesIO(stored)), MATRIX)
    save(stream := io.BytesIO(), lx.asarray(MATRIX))
    assert stream.getvalue() == stored


@pytest.mark.parametrize(("state", "expected"), PICKLES, ids=[x.dtype.name for _, x in PICKLES])
def test_pickles_of_tensors(state, expected):
    stored = CALL + state + b"tR."
    x = pickle.loads(stored)
    assert_same(x, expected)
    assert (x.strides, x.flags.writeable) == (expected.strides, expected.flags.writeable)
    assert pickletools.optimize(pickle.dumps(x, 3)) == stored
    with pytest.raises(ValueError, match="newer lazyexpr"):
        pickle.loads(stored.replace(b"(K\x01", b"(K\x63"))


def test_a_pickled_generator_goes_on_with_the_same_numbers():
    generator = pickle.loads(GENERATOR)
    assert generator.integers(0, 1000, 3).tolist() == [850, 222, 732]
    assert generator.uniform(size=2).tolist() == [0.12378288865847975, 0.45987247503069095]
    assert generator.uniform(size=2, dtype="f4").tolist() == [0.6944119930267334, 0.188165545463562]
    assert_same(generator.normal(size=2), np.array([0.004211566140628431, 2.189474251441617]), 1e-14)
    assert_same(generator.normal(size=2, dtype="f4"), np.float32([-0.41399434, -0.019988706]), 1e-5)
