"""Stand-ins for `numpy.random`, which NumPy too imports only when it is used."""

from typing import Any

import numpy as np

from lazyexpr.api.tensor import Tensor
from lazyexpr.numpy._adapters import adapted_class

Generator = adapted_class(np.random.Generator, "lazyexpr.numpy.random")
RandomState = adapted_class(np.random.RandomState, "lazyexpr.numpy.random")


def default_rng(seed: Any = None) -> Any:
    """As NumPy's, and with the same numbers."""
    if isinstance(seed, Tensor):
        seed = seed.tolist()
    return seed if type(seed) is Generator else Generator(np.random.default_rng(seed).bit_generator)


STAND_INS: dict[str, Any] = {
    "numpy.random.Generator": Generator,
    "numpy.random.RandomState": RandomState,
    "numpy.random.default_rng": default_rng,
}
