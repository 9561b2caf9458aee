"""NumPy's functions as compositions of ours, by family. Importing one enters it in `registry`."""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
