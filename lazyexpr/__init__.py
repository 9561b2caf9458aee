"""NumPy-style array code, fused and compiled to vectorised kernels on assignment."""

import importlib as _importlib
import typing as _typing
from math import e, inf, nan, pi

from numpy import __all__ as _numpy_names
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

from lazyexpr.api import shortcuts as _shortcuts
from lazyexpr.api.core.assignment import assign
from lazyexpr.api.core.devices import synchronize
from lazyexpr.api.functions import from_table as _from_table
from lazyexpr.api.functions.combining import linear_recurrence, logcumsumexp, reduce, scan
from lazyexpr.api.functions.compaction import nonzero
from lazyexpr.api.functions.creation import (
    arange,
    asarray,
    astype,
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
from lazyexpr.api.functions.data_types import can_cast, finfo, iinfo, isdtype, result_type
from lazyexpr.api.functions.elementwise import clip, imag, real, round, where
from lazyexpr.api.functions.from_table import *  # noqa: F403
from lazyexpr.api.functions.indexing import add_at, take, take_along_axis
from lazyexpr.api.functions.joining import concat, concatenate, diff, pad, stack
from lazyexpr.api.functions.loops import recurrence, while_loop
from lazyexpr.api.functions.products import dot, matmul, outer, tensordot, vecdot
from lazyexpr.api.functions.rearranging import meshgrid, repeat, roll, sliding_window_view, tile, tril, triu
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
from lazyexpr.api.functions.searching import searchsorted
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
    unstack,
)
from lazyexpr.api.functions.sorting import (
    argsort,
    sort,
    unique_all,
    unique_counts,
    unique_inverse,
    unique_values,
)
from lazyexpr.api.protocols.namespace import NamespaceInfo as _NamespaceInfo
from lazyexpr.api.tensor import Tensor, evaluate
from lazyexpr.counters import stats
from lazyexpr.runtime.pool import release_memory
from lazyexpr.runtime.threads import get_num_threads, set_num_threads

if _typing.TYPE_CHECKING:
    from lazyexpr import fft, io, linalg, nn, random
    from lazyexpr.inspection.profiling import profile
    from lazyexpr.inspection.report import Plan, explain, graph
    from lazyexpr.io import load, save
    from lazyexpr.transforms.autodiff import grad, stop_gradient, value_and_grad, vjp
    from lazyexpr.transforms.tracing.function import fuse
    from lazyexpr.transforms.tracing.refusals import TracingError


__version__ = "0.1.0"
__array_api_version__ = "2024.12"
__array_namespace_info__ = _NamespaceInfo

# Each comment heads a table of docs/reference.md.
__all__ = [  # noqa: RUF022
    # Tensors, and when they are computed
    "Tensor", "evaluate", "assign", "fuse", "TracingError", "synchronize",
    # Making tensors
    "asarray", "from_dlpack", "empty", "zeros", "ones", "full", "empty_like", "zeros_like", "ones_like",
    "full_like", "arange", "linspace", "eye", "meshgrid",
    # Elementwise functions
    "astype", "where", "clip", "round", "real", "imag",
    # Views
    "reshape", "ravel", "permute_dims", "transpose", "matrix_transpose", "swapaxes", "moveaxis", "flip",
    "squeeze", "expand_dims", "unstack", "broadcast_to", "broadcast_arrays", "sliding_window_view",
    # Index expressions
    "take", "take_along_axis", "add_at", "concat", "concatenate", "stack", "pad", "roll", "tile", "repeat",
    "diff", "tril", "triu",
    # Reductions
    "sum", "prod", "max", "min", "mean", "var", "std", "any", "all", "count_nonzero", "argmax", "argmin",
    "reduce",
    # Scans
    "cumsum", "cumprod", "cummax", "cummin", "cumulative_sum", "cumulative_prod", "logcumsumexp",
    "linear_recurrence", "scan",
    # Loops
    "while_loop", "recurrence",
    # Products
    "matmul", "dot", "outer", "tensordot", "vecdot",
    # Searching
    "searchsorted", "nonzero",
    # Sorting, which NumPy computes
    "sort", "argsort", "unique_values", "unique_counts", "unique_inverse", "unique_all",
    # Gradients
    "grad", "value_and_grad", "vjp", "stop_gradient",
    # Files
    "save", "load",
    # Looking inside
    "explain", "Plan", "graph", "profile", "stats",
    # Threads and memory
    "set_num_threads", "get_num_threads", "release_memory",
    # Dtypes and constants
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32",
    "float64", "complex64", "complex128", "e", "inf", "nan", "pi", "newaxis", "result_type", "can_cast",
    "isdtype", "finfo", "iinfo",
    # Modules
    "nn", "random", "io", "linalg", "fft",
]  # fmt: skip
__all__ += _from_table.__all__

# These are imported when they are first used, which keeps `import lazyexpr` quick.
_ON_DEMAND = {
    **dict.fromkeys(["Plan", "explain", "graph"], "inspection.report"),
    "profile": "inspection.profiling",
    **dict.fromkeys(["grad", "stop_gradient", "value_and_grad", "vjp"], "transforms.autodiff"),
    "fuse": "transforms.tracing.function",
    "TracingError": "transforms.tracing.refusals",
    **dict.fromkeys(["load", "save"], "io"),
    **{name: name for name in ("fft", "io", "linalg", "nn", "random")},
}

# xarray looks for these in an array's namespace, although the standard has none of them.
_LENT_TO_XARRAY = {"cross", "einsum", "gradient", "isin", "lib", "median", "quantile"}


def _publish(name: str, value: object) -> object:
    """Pickles refer to a function by its `__module__`, which must therefore not be an internal one."""
    if getattr(value, "__module__", "").startswith("lazyexpr."):
        value.__module__ = __name__
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if name.startswith("__"))]


if not _typing.TYPE_CHECKING:  # or a type checker would accept any name at all

    def __getattr__(name: str) -> object:
        if name in _LENT_TO_XARRAY:
            return getattr(_importlib.import_module("lazyexpr.numpy"), name)
        if name not in _ON_DEMAND:
            hint = ", but lazyexpr.numpy has" if name in _numpy_names else ""
            raise AttributeError(f"module 'lazyexpr' has no attribute {name!r}{hint}")
        module = _importlib.import_module(f"lazyexpr.{_ON_DEMAND[name]}")
        return _publish(name, module if name == _ON_DEMAND[name] else getattr(module, name))


_shortcuts.install()
for _name in set(__all__) - set(_ON_DEMAND):
    _publish(_name, globals()[_name])
