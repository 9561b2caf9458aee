"""NumPy's whole namespace, with tensors for arrays: `import lazyexpr.numpy as np`.

Nothing is listed here. Each name is looked up in NumPy when it is first used, and adapted.
"""

import typing as _typing

from lazyexpr.numpy import _mirror

if _typing.TYPE_CHECKING:  # a program that was written for NumPy goes on being checked as one
    from numpy import *  # noqa: F403

_mirror.fill(globals(), "numpy")
