"""How a library that is handed a tensor finds the functions that go with it."""

import sys
from types import ModuleType

# Each revision of the Array API standard that we implement only adds to those before it.
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")


def namespace_of(tensor: object, /, *, api_version: str | None = None) -> ModuleType:
    """The `lazyexpr` module, which is the Array API namespace of every tensor."""
    if api_version not in (None, *API_VERSIONS):
        raise ValueError(f"Array API version {api_version!r} is not one of {', '.join(API_VERSIONS)}")
    return sys.modules["lazyexpr"]
