"""Indexing by arrays of integers in `lazyexpr.numpy`."""

import numpy
import pytest

import lazyexpr.numpy as np
from tests.checks import counting, noise
from tests.fuzz.thresholds import lowered

SHAPE = 20, 10, 3
ROWS, COLUMNS = (numpy.random.default_rng(n).integers(-n, n, 30) for n in SHAPE[:2])

KEYS = {
    "rows": lambda np: ROWS,
    "pixels": lambda np: (ROWS, COLUMNS),
    "a grid": lambda np: (ROWS[:, None], COLUMNS, 1),
    "columns": lambda np: (slice(None, None, -2), COLUMNS[::2]),
    "apart": lambda np: (ROWS, None, ..., ROWS % 3),
    "narrow integers": lambda np: abs(ROWS).astype("u1") % 20,
    "pending": lambda np: (np.array(noise((8, 9))) * 9).astype(int) - 7,
}


@pytest.fixture(autouse=True)
def small_arrays_are_lazy():
    with lowered("laziness"):
        yield


@pytest.mark.parametrize("dtype", ["f8", "i2", "c8"])
@pytest.mark.parametrize("name", KEYS)
def test_the_engine_gathers_as_numpy_does(name, dtype):
    image = (noise(SHAPE) * 99).astype(dtype)
    x, wanted = np.array(image), image[KEYS[name](numpy)]
    assert x[0, 0, 0] == image[0, 0, 0]  # from here on NumPy has the memory at hand
    with counting() as moved:
        got = numpy.asarray(x[KEYS[name](np)])
    assert moved.launches and not moved.fallbacks
    numpy.testing.assert_array_equal(got, wanted, strict=True)
    assert got.strides == wanted.strides or 1 in got.shape


def test_gathers_fuse_with_the_work_after_them():
    x = np.array(image := noise(SHAPE))
    with counting() as moved:
        blend = numpy.asarray(x[ROWS, COLUMNS] * 0.5 + x[ROWS, -1 - COLUMNS])
    assert moved.launches == 1
    numpy.testing.assert_array_equal(blend, image[ROWS, COLUMNS] * 0.5 + image[ROWS, -1 - COLUMNS])


@pytest.mark.parametrize("is_exported", [False, True])
def test_the_result_outlives_changes_to_its_indices_and_its_source(is_exported):
    x, rows = np.array(image := noise(SHAPE)), abs(ROWS) % 20
    writer = numpy.asarray(x) if is_exported else x
    wanted, got = image[rows], x[rows]
    rows[:] = 99
    writer[...] = 0
    numpy.testing.assert_array_equal(got, wanted)


def test_updates_through_the_same_indices():
    x = np.array(image := noise(SHAPE))
    for array in (x, image):
        array[ROWS] += array[ROWS[::-1]]
        array[ROWS, COLUMNS] = array[COLUMNS, COLUMNS] * 2
    numpy.testing.assert_array_equal(x, image)


def test_a_bad_key_raises_on_its_own_line():
    x = np.array(noise(SHAPE))
    for key in (ROWS + 20, (ROWS, COLUMNS[1:]), (ROWS,) * 4, ROWS * 1.0, KEYS["pending"](np) * 9):
        with pytest.raises(IndexError):
            x[key]
