"""The oracle's gradients, by differences. It refuses a point where the two sides of a difference disagree."""

import numpy as np

from tests.fuzz.exactness import approximately, require

_STEP = 1e-6
TOLERANCE = 1e-4  # of the largest element, or of one


class Differences:
    def __init__(self):
        self._stopped = []
        self._replayed = None  # while a step is being taken: what was stopped at the point itself

    def stop_gradient(self, x):
        if self._replayed is None:
            self._stopped.append(x.copy("K"))
            return x.copy("K")
        return next(self._replayed).copy("K")

    def value_and_grad(self, function):
        def moved(x, index, distance):
            x, self._replayed = x.copy("K"), iter(self._stopped)
            x[index] += distance
            try:
                return function(x)
            finally:
                self._replayed = None

        def both(x):
            self._stopped.clear()
            with approximately():
                value, ahead, behind = function(x.copy("K")), np.empty(x.shape), np.empty(x.shape)
                for index in np.ndindex(x.shape):
                    ahead[index] = (moved(x, index, _STEP) - value) / _STEP
                    behind[index] = (value - moved(x, index, -_STEP)) / _STEP
            margin = TOLERANCE * max(abs(ahead).max(), 1) / 2
            require(abs(ahead - behind) < margin)
            require(np.spacing(abs(value)) / _STEP < margin / 100)
            return value, (ahead + behind) / 2

        return both

    def grad(self, function):
        return lambda x: self.value_and_grad(function)(x)[1]

    def vjp(self, function, x):
        value, gradient = self.value_and_grad(function)(x)
        return value, lambda cotangent: (gradient * cotangent,)
