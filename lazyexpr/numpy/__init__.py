"""NumPy's whole namespace, lazy where that can pay: `import lazyexpr.numpy as np`.

Where it cannot, the user holds NumPy's own arrays and scalars.

_sizes       which arrays are worth being lazy
_array       the class of those, and what becomes of a result
_calls       whether the engine or NumPy does a piece of work
_alone       the same for searches, histograms and `nonzero`
_subscripts  `x[key]`
_methods     the operators, methods and protocols of that class
_tensors     the manner inside `fuse` and `grad`, where everything is a tensor
_adapters    NumPy's functions and a few of its classes, wrapped
_random      the same for its random generators
_mirror      looks each name up in NumPy when it is first used
"""

import typing as _typing

from lazyexpr.numpy import _methods, _mirror
from lazyexpr.runtime import pool as _pool

if _typing.TYPE_CHECKING:  # a program that was written for NumPy goes on being checked as one
    from numpy import *  # noqa: F403

_pool.keep_heap_warm()
_methods.install()
_mirror.fill(globals(), "numpy")
