"""Private kinds of tensor, for work that is cheaper if it never reaches a kernel.

They all arise from indexing, which is why `Tensor` gets its `[]` from here.
"""

from lazyexpr.api.shortcuts import walks
from lazyexpr.api.shortcuts.direct import Sliver
from lazyexpr.api.tensor import Tensor


def install() -> None:
    """The functions become the methods themselves, since a call in between would show in a scalar loop."""
    Tensor.__getitem__, Tensor.__setitem__ = walks.getitem, walks.setitem
    Sliver.__getitem__, Sliver.__setitem__ = walks.sliver_getitem, walks.sliver_setitem
