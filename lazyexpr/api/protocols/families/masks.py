"""NumPy's functions that pick elements out by a mask, or find their positions."""

from typing import Any

import numpy as np

from lazyexpr.api.core.handle import Handle, owner, wrap
from lazyexpr.api.core.operands import tensor_of
from lazyexpr.api.functions import compaction, indexing, joining, shapes
from lazyexpr.api.functions.searching import together
from lazyexpr.api.protocols.registry import Work, serves

serves(work=Work.REDUCES, is_slow=True)(compaction.nonzero)
serves(work=Work.REDUCES, is_slow=True)(compaction.flatnonzero)


@serves(work=Work.REDUCES, is_slow=True)
def argwhere(x: Any) -> Any:
    if not np.ndim(x):
        return argwhere(owner(tensor_of(x))[None])[:, :0]
    return joining.stack(compaction.nonzero(x)).T


@serves(work=Work.REDUCES, is_slow=True)
def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("condition must be a 1-d array")
    is_known = not isinstance(condition, Handle)  # and so is the result's shape
    mask, x = (np.asarray(condition), tensor_of(a)) if is_known else together(condition, a)
    if out is None and mask.size == x.size and (axis is None or (x.ndim == 1 and axis in (0, -1))):
        return wrap(compaction.compacted(owner(x)._node, mask))
    return indexing.take(x, np.flatnonzero(mask), axis, out)


@serves(work=Work.REDUCES, is_slow=True)
def extract(condition: Any, arr: Any) -> Any:
    return compress(shapes.ravel(condition) if isinstance(condition, Handle) else np.ravel(condition), arr)
