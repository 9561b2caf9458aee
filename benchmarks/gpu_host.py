"""The host's time for a repeated statement on a GPU, against a driver that does nothing.

python -m benchmarks.gpu_host
"""

import ctypes

import numpy as np

import lazyexpr as lx
from benchmarks import timing
from tests import standin


def statements():
    a, b, c, out = (lx.asarray(np.ones((64, 64), np.float32), device="cuda") for _ in range(4))

    def assign():
        out[...] = a * b + c

    def update():
        nonlocal out
        out += a

    def softmax(x):
        e = lx.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)

    fused_softmax = lx.fuse(softmax)
    return {
        "out += a": update,
        "out[...] = a * b + c": assign,
        "evaluate(a * b + c)": lambda: lx.evaluate(a * b + c),
        "evaluate((a * b).sum(1))": lambda: lx.evaluate((a * b).sum(1)),
        "evaluate(softmax(a))": lambda: lx.evaluate(softmax(a)),
        "fused_softmax(a)": lambda: fused_softmax(a),
    }


def main():
    standin.install()
    calls = statements()
    for call in [*calls.values()] * 3:  # which loads the kernels
        call()
    lx.synchronize()
    library = ctypes.CDLL("libcuda.so.1")
    ignore = ctypes.cast(library.standin_ignore, ctypes.c_void_p)
    ctypes.c_void_p.in_dll(library, "standin_forward").value = ignore.value
    times = timing.per_call(calls, 500)
    timing.table(["Statement", "µs"], ([f"`{name}`", f"{time * 1e6:.1f}"] for name, time in times.items()))


if __name__ == "__main__":
    main()
