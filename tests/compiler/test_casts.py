"""Conversions between every pair of dtypes, and float16 with and without hardware support."""

import ctypes
import math
import re

import numpy as np
import pytest

import lazyexpr as lx
from lazyexpr.compiler.maths import half
from lazyexpr.compiler.maths.primitives import copysign
from lazyexpr.compiler.ssa import POINTER, Features, Module
from lazyexpr.dtypes import F16, F32, F64, I64, SUPPORTED, U16
from lazyexpr.runtime import jit
from tests.compiler.test_operators import (
    ALL_HALVES,
    INTEGERS,
    assert_identical,
    compiled_and_quiet,  # noqa: F401
    edge_values,
    random_bits,
)

HOST_CONVERTS_HALVES = "+f16c" in jit.host().features or jit.host().triple.startswith(("aarch64", "arm64"))


def promised(x, dtype):
    """What we promise of a float cast to an integer. In range it is what NumPy gives."""
    if dtype.itemsize < 4:
        return np.array([int(v) if abs(v) < 2**31 else 0 for v in x.tolist()]).astype(dtype)
    info = np.iinfo(dtype)
    return np.array([0 if math.isnan(v) else int(min(max(v, info.min), info.max)) for v in x.tolist()], dtype)


def expected(x, dtype):
    if x.dtype.kind == "c" and dtype.kind in "iuf":
        x = x.real
    return promised(x, dtype) if x.dtype.kind == "f" and dtype.kind in "iu" else x.astype(dtype)


def samples(dtype):
    if dtype.kind == "b":
        return edge_values(dtype)
    chosen = [edge_values(dtype), random_bits(dtype, 500, seed=0)]
    if dtype.kind in "fc":
        limits = [float(limit) for kind in INTEGERS for limit in (np.iinfo(kind).min, np.iinfo(kind).max)]
        limits = np.add.outer(limits, [-1, -0.5, 0, 0.5, 1]).ravel().astype(np.finfo(dtype).dtype)
        spread = np.random.default_rng(1).uniform(-2, 2, 660) * 2.0 ** np.repeat(np.arange(66), 10)
        chosen += [limits, np.nextafter(limits, np.inf), np.nextafter(limits, -np.inf), spread]
    elif dtype.itemsize == 8:
        chosen.append(np.array([2**60 + 2**36 + 1, 2**53 + 1]))  # the first rounds twice by way of float64
    return np.concatenate([x.astype(dtype) for x in chosen])


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("source", SUPPORTED, ids=str)
def test_every_pair_of_dtypes(source):
    x = samples(source)
    tensor = lx.asarray(x)
    for target, got in zip(SUPPORTED, lx.evaluate(*(lx.astype(tensor, t) for t in SUPPORTED)), strict=True):
        assert_identical(np.asarray(got), expected(x, target), target, [x])


def around_half_ties(dtype):
    """Every half, every midpoint of two, and the floats next to each midpoint."""
    halves = np.append(ALL_HALVES[:0x7C00].astype(dtype), dtype.type(2**16))
    ties = (halves[1:] + halves[:-1]) / 2
    sizes = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    return np.concatenate([sizes, -sizes, edge_values(dtype), random_bits(dtype, 1000, seed=2)])


@pytest.mark.parametrize("dtype", [F32, F64], ids=str)
def test_float16_rounds_once_and_to_even(dtype):
    x = around_half_ties(dtype)
    narrowed = lx.astype(lx.asarray(x), F16)
    assert_identical(np.asarray(lx.astype(narrowed, dtype)), x.astype(F16).astype(dtype), "fused", [x])
    assert_identical(np.asarray(narrowed), x.astype(F16), "stored", [x])


def run(function, x, dtype, features, lanes):
    """Map a lowering over an array. The public API always picks the host's features."""
    module = Module(features)
    builder = module.function("kernel", [(I64, 1), (POINTER, 1), (POINTER, 1)])
    count, source, destination = builder.parameters
    with builder.count(count.like(0), count, lanes) as index:
        result = function(source.offset(index * x.itemsize).load(x.dtype, lanes))
        destination.offset(index * dtype.itemsize).store(result)
    assert not re.search(r"__(trunc|extend|gnu)", jit.assembly(str(module), jit.host()))
    padded = np.resize(x, x.size + -x.size % lanes)
    out = np.empty(padded.size, dtype)
    library = jit.Library(jit.object_code(str(module)))
    kernel = library.function("kernel", None, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
    kernel(out.size, padded.ctypes.data, out.ctypes.data)
    return out[: x.size]


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("native", sorted({False, HOST_CONVERTS_HALVES}))
def test_half_conversions_under_either_feature_setting(native, lanes):
    features = Features(half_conversions=native)
    widened = run(half.widen, ALL_HALVES.view(U16), F32, features, lanes)
    assert_identical(widened, ALL_HALVES.astype(F32), "widen", [ALL_HALVES])
    for dtype, function in ((F32, half.narrow), (F64, lambda x: half.narrow(half.nearest(x)))):
        x = around_half_ties(dtype)
        assert_identical(run(function, x, F16, features, lanes), x.astype(F16), dtype, [x])


def test_outlined_functions_may_share_a_name():
    def adding(number):
        def body(x):
            return [x + number]

        return body

    def both(x):
        return x.builder.outline(adding(1), x)[0] * x.builder.outline(adding(2), x)[0]

    assert run(both, np.array([3.0]), F64, Features(), lanes=1).tolist() == [20]


def test_a_sign_taken_from_a_float64_is_not_narrowed_by_a_library_call():
    def signed_one(x):
        return half.narrow(copysign(x.to(F32) * 0 + 1, x.to(F32)))

    got = run(signed_one, np.array([-2.0, 3.0]), F16, Features(HOST_CONVERTS_HALVES), lanes=1)
    assert got.tolist() == [-1, 1]
