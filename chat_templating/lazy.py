"""Names that a package loads on first use, so that a command pays only for the libraries that it needs."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def load_on_use(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__`. `homes` says which submodule holds each name. `dir()` lists the names too."""
    namespace = vars(sys.modules[package])
    namespace["__dir__"] = lambda: sorted({*namespace, *homes})

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return load
