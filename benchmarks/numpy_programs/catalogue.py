"""The programs by name, each with the size that is timed and a small one for the tests."""

from collections.abc import Callable
from typing import NamedTuple

import numpy


class Program(NamedTuple):
    function: Callable
    size: int
    small: int

    def results(self, np, size):
        """As ndarrays, so that none is left pending."""
        return [numpy.asarray(result) for result in self.function(np, size)]


PROGRAMS: dict[str, Program] = {}


def program(size, small):
    def register(function):
        PROGRAMS[function.__name__] = Program(function, size, small)
        return function

    return register
