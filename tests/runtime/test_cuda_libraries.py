"""Memory shared with CuPy, PyTorch and JAX, and the real cuBLAS. The stand-in can run none of them."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyexpr as lx
from lazyexpr.runtime.cuda import cublas
from tests.support import has_real_gpu, host

pytestmark = pytest.mark.skipif(not has_real_gpu(), reason="needs a real GPU")

A = np.arange(60, dtype=np.float32).reshape(6, 10)
LARGE, STEPS = 1 << 26, 40  # enough work that a missing wait reads stale values


@pytest.fixture(params=["cupy", "torch"])
def library(request):
    """The module, a function that makes its array on the GPU, and a stream that waits for no other."""
    module = pytest.importorskip(request.param)
    if request.param == "cupy":
        return module, module.asarray, module.cuda.Stream(non_blocking=True)
    return module, lambda a: module.as_tensor(a, device="cuda"), module.cuda.stream(module.cuda.Stream())


def test_their_memory_is_shared(library):
    _, make, _ = library
    theirs = make(A)
    ours = lx.asarray(theirs[1:, ::2].T)
    ours *= -1
    lx.synchronize()
    expected = A.copy()
    expected[1:, ::2] *= -1
    assert theirs.tolist() == expected.tolist()


@pytest.mark.parametrize("protocol", ["from_dlpack", "asarray"])
def test_our_memory_is_shared(library, protocol):
    module, _, _ = library
    ours = lx.asarray(A, device="cuda") + 1
    theirs = getattr(module, protocol)(ours[::2].T)
    lx.synchronize()
    theirs *= 2
    assert theirs.tolist() == ((A + 1)[::2].T * 2).tolist()
    assert_array_equal(host(ours[::2]), (A + 1)[::2] * 2)


def test_each_side_waits_for_the_others_stream(library):
    module, make, stream = library
    with stream:
        theirs = make(np.zeros(LARGE, np.float32))
        for _ in range(STEPS):
            theirs += 1
        ours = lx.from_dlpack(theirs)
        for _ in range(STEPS):
            ours += 1
        back = module.from_dlpack(ours)
        assert float(back.min()) == float(back.max()) == 2 * STEPS


def test_jax_both_ways(monkeypatch):
    monkeypatch.setitem(os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    ours = lx.asarray(jnp.asarray(A) * 2)
    assert ours.device == "cuda:0"
    assert_array_equal(np.asarray(jnp.from_dlpack(ours + 1)), A * 2 + 1)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64", "complex128"])
def test_cublas_keeps_the_dtypes_precision(dtype):
    if cublas.library() is None:
        pytest.skip("needs cuBLAS")
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(0.5, 1, shape).astype(dtype) for shape in [(3, 130, 257), (190, 257)])
    before = lx.stats()
    product = host(lx.asarray(a, device="cuda") @ lx.asarray(b, device="cuda").T)
    assert lx.stats().launches == before.launches
    assert_allclose(
        product,
        a.astype(complex) @ b.T,
        rtol=2**-11 * 1.01 if dtype == "float16" else 20 * np.finfo(dtype).eps,
    )
