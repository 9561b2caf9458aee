"""Whole programs in ordinary NumPy style, timed with nothing changed but the import.

Each takes the `np` module and a size, makes its own data, and returns a tuple of results. They are written as
a user of NumPy would write them: do not reword one to suit lazyexpr.
"""

import importlib

from benchmarks.numpy_programs.catalogue import PROGRAMS

__all__ = ["FIELDS", "PROGRAMS"]

FIELDS = [
    "grids",
    "points",
    "loops",
    "matrices",
    "dynamic",
    "sparse",
    "signals",
    "finance",
    "simulation",
    "networks",
    "inference",
    "tables",
]

for _field in FIELDS:
    importlib.import_module(f"{__name__}.{_field}")
