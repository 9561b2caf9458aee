"""Kernels and plans as bytes, which are the same for equal values in every process."""

import io
import pickle
from typing import Any

import numpy as np

from lazyexpr.compiler.operators import OPERATORS, Operator
from lazyexpr.dtypes import is_bfloat16


class _Encoder(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Operator):
            return _operator, (value.name,)
        if isinstance(value, np.dtype):
            return np.dtype, (value.type if is_bfloat16(value) else value.str,)
        return NotImplemented


def _operator(name: str) -> Operator:
    return OPERATORS[name]


def encoded(value: Any) -> bytes:
    file = io.BytesIO()
    encoder = _Encoder(file, pickle.HIGHEST_PROTOCOL)
    encoder.fast = True  # or the bytes would tell which equal parts are one object
    encoder.dump(value)
    return file.getvalue()


def decoded(content: bytes) -> Any:
    """This can run any code, so `content` must be trusted as machine code is."""
    return pickle.loads(content)
