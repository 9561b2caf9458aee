"""Tensors over any strided memory, views of them, and what is shared with NumPy."""

import copy
import pickle

import numpy as np
import pytest

import lazyexpr as lx
from tests.checks import assert_like_numpy, assert_same, counting, ramp
from tests.fuzz.inputs import laid_out, small_numbers

LAYOUTS = {
    "dense": {},
    "fortran": {"order": [1, 0]},
    "reversed": {"steps": [-1, -1]},
    "stepped": {"steps": [2, -3]},
    "padded": {"padding": 3},
    "unaligned": {"skew": 1},
    "byte-swapped": {"dtype": ">f4"},
}
REPEATING = {"repeated rows": {"steps": [0, 1]}, "repeated columns": {"steps": [1, 0]}}


def arranged(layout, shape=(19, 37), at_end=True):
    return laid_out(small_numbers(0, shape, "f4"), **{"dtype": "f4", "at_end": at_end} | layout)


@pytest.mark.parametrize("name", LAYOUTS | REPEATING)
def test_any_layout_is_read_where_it_lies(name):
    for at_end in (False, True):
        array, _ = arranged((LAYOUTS | REPEATING)[name], at_end=at_end)
        with counting() as work:
            x = lx.asarray(array)
            assert_same(x * 2 + 1, array * 2 + 1)
            assert_same(x.sum(axis=0), array.sum(axis=0))
            assert_same(x.cumsum(axis=1), array.cumsum(axis=1))
        assert np.asarray(x).__array_interface__ == array.__array_interface__
        assert work.copies == work.fallbacks == 0


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_layout_is_written_without_touching_its_gaps(name):
    (ours, our_bytes), (theirs, their_bytes) = arranged(LAYOUTS[name]), arranged(LAYOUTS[name])
    lx.asarray(ours)[...] = lx.asarray(ramp(19, 37, dtype="f4")) * 3
    theirs[...] = ramp(19, 37) * 3
    assert_same(our_bytes, their_bytes)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "complex128"])
def test_tails_of_every_length_stay_inside_their_arrays(dtype):
    for length in range(1, 140):
        for at_end in (False, True):
            source, _ = laid_out(small_numbers(length, length, dtype), dtype, at_end=at_end)
            out, _ = laid_out(np.zeros(length), dtype, at_end=at_end)
            x = lx.asarray(source)
            lx.asarray(out)[...] = x + x[::-1]
            assert_same(out, source + source[::-1])


VIEWS = {
    "slice": lambda xp, x: x[1:, ::-2, 1:4],
    "integer": lambda xp, x: x[-1, :, None],
    "ellipsis": lambda xp, x: x[..., 2],
    "transpose": lambda xp, x: x.T,
    "permute_dims": lambda xp, x: xp.permute_dims(x, (1, 2, 0)),
    "moveaxis": lambda xp, x: xp.moveaxis(x, 0, -1),
    "mT": lambda xp, x: x.mT,
    "flip": lambda xp, x: xp.flip(x, (0, 2)),
    "reshape": lambda xp, x: x.reshape(6, -1),
    "reshape of a slice": lambda xp, x: x[:, :, ::2].reshape(12, 3),
    "reshape that copies": lambda xp, x: x.T.reshape(-1),
    "reshape in Fortran order": lambda xp, x: x.T.reshape(6, 12, order="F"),
    "ravel that copies": lambda xp, x: x[:, 0, 0].ravel(),
    "squeeze": lambda xp, x: x[:1, :, 2:3].squeeze(),
    "expand_dims": lambda xp, x: xp.expand_dims(x, (0, -1)),
}


@pytest.mark.parametrize("is_pending", [False, True])
@pytest.mark.parametrize("name", VIEWS)
def test_views_share_memory_exactly_when_numpy_does(xp, name, is_pending):
    def program(xp, x):
        base = x * 2 if is_pending else x
        view = VIEWS[name](xp, base)
        strides.append(
            [stride for stride, extent in zip(view.strides, view.shape, strict=True) if extent > 1]
        )
        before = view + 1
        view[...] = -1
        return base, view, before

    strides = []
    assert_like_numpy(xp, program, ramp(3, 4, 6))
    assert strides[0] == strides[1]


def test_results_are_laid_out_as_numpy_lays_them_out(xp):
    c, f, mixed = ramp(3, 4, 5), np.asfortranarray(ramp(3, 4, 5)), ramp(5, 3, 4).transpose(1, 2, 0)
    programs = [
        lambda a, b: a + b,
        lambda a, b: a * b[:, :1],
        lambda a, b: (a + b).sum(axis=1),
        lambda a, b: a.cumsum(axis=2),
        lambda a, b: a.astype("f4"),
    ]
    for arrays in [(c, c), (f, f), (c, f), (mixed, mixed), (mixed, f)]:
        for program in programs:
            assert program(*map(xp.asarray, arrays)).strides == program(*arrays).strides


def test_a_memory_map_is_read_and_written_in_place(tmp_path):
    path = tmp_path / "data"
    ramp(30, 7).tofile(path)
    mapped = np.memmap(path, np.float64, "r+", shape=(30, 7))
    x = lx.asarray(mapped)
    x[1:] = x[:-1].cumsum(axis=1)
    mapped.flush()
    expected = np.vstack([ramp(1, 7), ramp(29, 7).cumsum(axis=1)])
    assert_same(np.fromfile(path).reshape(30, 7), expected)

    read_only = lx.asarray(np.memmap(path, np.float64, "r", shape=(30, 7)))
    assert_same(read_only * 2, expected * 2)
    with pytest.raises(ValueError, match="read-only"):
        read_only[0] += 1


def test_read_only_memory_stays_so_through_views_and_exports():
    x = lx.asarray(np.frombuffer(bytes(48)))
    for view in (x[1:], x.reshape(2, 3).T, lx.broadcast_to(lx.ones(3), (2, 3))):
        assert not np.asarray(view).flags.writeable
    assert np.asarray(x + 1).flags.writeable and np.asarray(x.copy()).flags.writeable


def test_no_axes(xp):
    def program(xp, x, row):
        x += 2
        x[...] = x * row[1]
        return x.sum(), x.reshape(1, 1), xp.cumsum(x), x + row, x[()], x[None]

    assert_like_numpy(xp, program, np.array(1.5), ramp(3))


@pytest.mark.parametrize("shape", [(0,), (0, 5), (4, 0), (2, 0, 3)])
def test_no_elements(xp, shape):
    def program(xp, x):
        x[...] = x * 2
        return xp.exp(x), x.sum(), x.prod(axis=0), x.any(axis=-1), x.cumsum(axis=0), x.T.reshape(0), x.mean()

    with pytest.warns(RuntimeWarning):  # NumPy's, about the mean
        assert_like_numpy(xp, program, np.ones(shape))


def test_more_elements_than_32_bits_can_count():
    rows, row = (1 << 16) + 3, np.arange(1 << 16).astype(np.uint8) | 1
    x = lx.broadcast_to(lx.asarray(row), (rows, 1 << 16))
    assert x.size > 1 << 32
    assert int(lx.count_nonzero(x)) == x.size
    assert_same(x.reshape(-1)[-5:], row[-5:])
    assert_same((lx.arange(1 << 34) * 3)[-2:] + 0, [3 * (1 << 34) - 6, 3 * (1 << 34) - 3])


def test_offsets_past_32_bits(tmp_path):
    sparse = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=(1 << 32) + 100)
    x = lx.asarray(sparse)
    x[-70:] = lx.arange(70) + 1
    x[:: 1 << 30] += 1
    assert_same(sparse[-70:].view(np.ndarray), np.arange(1, 71, dtype=np.uint8))
    assert_same(x[:: 1 << 30].cumsum(), np.arange(1, 6, dtype=np.uint64))
    assert_same(x[:: -(1 << 31)] * 2, np.array([140, 0, 0], np.uint8))


def test_sharing_goes_both_ways_unless_a_copy_is_asked_for():
    array = np.zeros(4)
    shared, own, through_dlpack = lx.asarray(array), lx.asarray(array, copy=True), lx.from_dlpack(array)
    shared[0] = 1
    array[1] = 2
    np.from_dlpack(shared)[2] = 3
    for same in (array, shared, through_dlpack):
        assert_same(same, [1.0, 2, 3, 0])
    assert_same(own, np.zeros(4))
    with pytest.raises(ValueError, match="copy"):
        lx.asarray(array, np.float32, copy=False)


def test_an_exported_array_keeps_its_memory_from_the_pool():
    exported = np.asarray(lx.ones(100_000) * 2)
    for _ in range(3):
        lx.evaluate(lx.ones(100_000) * 7)
    assert_same(exported, np.full(100_000, 2.0))


def test_contiguous_is_the_tensor_itself_when_it_can_be(xp):
    x = xp.asarray(ramp(3, 4))
    assert x.is_contiguous and x.contiguous() is x
    assert not x.T.is_contiguous and x.T.contiguous().is_contiguous
    assert_same(x.T.contiguous(), ramp(3, 4).T)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_python_copies_are_independent(duplicate):
    x = lx.asarray(ramp(3)) * 2
    other = duplicate(x)
    other += 1
    assert_same(x, ramp(3) * 2)
    assert_same(other, ramp(3) * 2 + 1)


@pytest.mark.parametrize(
    "array", [ramp(2, 3), ramp(5, dtype="i2"), np.array(2.5), ramp(2000, 3), np.ones((0, 2))]
)
def test_printing_is_numpy_s(array):
    assert str(lx.asarray(array)) == str(array)
    assert "".join(repr(lx.asarray(array)).split()) == "".join(repr(array).replace("array", "Tensor").split())


@pytest.mark.parametrize(
    "make",
    [
        lambda xp: xp.zeros((2, 3), "i1"),
        lambda xp: xp.ones(3, bool),
        lambda xp: xp.full((2, 2), 7),
        lambda xp: xp.full((2, 3), [1.5, 2, 3], order="F"),
        lambda xp: xp.arange(10, -5, -4),
        lambda xp: xp.arange(0, 1, 0.1),
        lambda xp: xp.arange(5, dtype="u1"),
        lambda xp: xp.arange(3, 3),
        lambda xp: xp.linspace(0, 1, 7, dtype="f4"),
        lambda xp: xp.eye(3, 4, k=1),
        lambda xp: xp.full_like(xp.arange(3), 2.5),
        lambda xp: xp.zeros_like(xp.ones((2, 3)).T * 2, "c8"),
    ],
)
def test_creation(xp, make):
    assert_same(make(xp), make(np))
