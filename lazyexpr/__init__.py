"""NumPy-style array code, fused and compiled to vectorised kernels on assignment."""

import importlib as _importlib
import typing as _typing
from math import e, inf, nan, pi

from numpy import (
    bool,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    newaxis,
    uint8,
    uint16,
    uint32,
    uint64,
)

from lazyexpr import fft, io, linalg
from lazyexpr import standard as _standard
from lazyexpr.api.core.assignment import assign
from lazyexpr.api.core.devices import synchronize
from lazyexpr.api.functions import elementwise as _elementwise
from lazyexpr.api.functions.combining import linear_recurrence, logcumsumexp, reduce, scan
from lazyexpr.api.functions.creation import (
    arange,
    asarray,
    astype,
    copy,
    empty,
    empty_like,
    eye,
    from_dlpack,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from lazyexpr.api.functions.elementwise import clip, imag, real, round, where
from lazyexpr.api.functions.indexing import add_at, take, take_along_axis
from lazyexpr.api.functions.joining import concat, concatenate, diff, pad, stack
from lazyexpr.api.functions.products import dot, matmul, outer
from lazyexpr.api.functions.rearranging import repeat, roll, sliding_window_view, tile, tril, triu
from lazyexpr.api.functions.reductions import (
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    max,
    mean,
    min,
    prod,
    std,
    sum,
    var,
)
from lazyexpr.api.functions.scans import cummax, cummin, cumprod, cumsum, cumulative_prod, cumulative_sum
from lazyexpr.api.functions.shapes import (
    broadcast_arrays,
    broadcast_to,
    expand_dims,
    flip,
    matrix_transpose,
    moveaxis,
    permute_dims,
    ravel,
    reshape,
    squeeze,
    swapaxes,
    transpose,
)
from lazyexpr.api.tensor import Tensor, evaluate
from lazyexpr.counters import stats
from lazyexpr.io import load, save
from lazyexpr.runtime.pool import release_memory
from lazyexpr.runtime.threads import get_num_threads, set_num_threads
from lazyexpr.standard import *  # noqa: F403
from lazyexpr.standard.delegation import numpy_name as _numpy_name
from lazyexpr.standard.info import NamespaceInfo as __array_namespace_info__

if _typing.TYPE_CHECKING:
    from lazyexpr import nn, random
    from lazyexpr.autodiff import grad, stop_gradient, value_and_grad, vjp
    from lazyexpr.inspection.report import Plan, explain, graph
    from lazyexpr.tracing.function import fuse

# These are imported when they are first used, which keeps `import lazyexpr` quick.
_ON_DEMAND = {
    **dict.fromkeys(["Plan", "explain", "graph"], "inspection.report"),
    **dict.fromkeys(["grad", "stop_gradient", "value_and_grad", "vjp"], "autodiff"),
    "fuse": "tracing.function",
    "nn": "nn",
    "random": "random",
}


def __getattr__(name: str) -> _typing.Any:
    if name not in _ON_DEMAND:
        return _numpy_name(name)
    module = _importlib.import_module(f"lazyexpr.{_ON_DEMAND[name]}")
    return globals().setdefault(name, getattr(module, name, module))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


__version__ = "0.1.0"
__array_api_version__ = "2024.12"

__all__ = [  # noqa: RUF022
    # The array, and when it is computed
    "Tensor", "assign", "evaluate", "fuse", "synchronize",
    # Looking inside
    "Plan", "explain", "graph", "stats",
    # Resources
    "get_num_threads", "release_memory", "set_num_threads",
    # Dtypes and constants
    "bool", "complex64", "complex128", "float16", "float32", "float64", "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64", "e", "inf", "nan", "newaxis", "pi",
    # Making tensors
    "arange", "asarray", "astype", "copy", "empty", "empty_like", "eye", "from_dlpack", "full", "full_like",
    "linspace", "ones", "ones_like", "zeros", "zeros_like",
    # Views
    "broadcast_arrays", "broadcast_to", "expand_dims", "flip", "matrix_transpose", "moveaxis", "permute_dims",
    "ravel", "reshape", "sliding_window_view", "squeeze", "swapaxes", "transpose",
    # Index expressions
    "add_at", "concat", "concatenate", "diff", "pad", "repeat", "roll", "stack", "take", "take_along_axis",
    "tile", "tril", "triu",
    # Reductions
    "all", "any", "argmax", "argmin", "count_nonzero", "max", "mean", "min", "prod", "reduce", "std", "sum",
    "var",
    # Scans
    "cummax", "cummin", "cumprod", "cumsum", "cumulative_prod", "cumulative_sum", "linear_recurrence",
    "logcumsumexp", "scan",
    # Products
    "dot", "matmul", "outer",
    # Gradients
    "grad", "stop_gradient", "value_and_grad", "vjp",
    # Files
    "load", "save",
    # Subpackages
    "fft", "io", "linalg", "nn", "random",
    # Elementwise functions; the operator table adds the rest
    "clip", "imag", "real", "round", "where",
]  # fmt: skip

globals().update(_elementwise.FUNCTIONS)
__all__ += _elementwise.FUNCTIONS
__all__ += _standard.__all__  # the rest of the Array API standard
