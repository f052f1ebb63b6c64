"""What pickles may name, so that they outlive changes to the layout of the source.

A new pickle names only `new` and a public class. Its model is the bytes of a model file. A pickle of format version 1
names the module that each class was defined in, so the modules that have since moved get an alias.
"""

import pkgutil
import sys
from importlib import import_module
from typing import Any, SupportsIndex

_PUBLIC_MODULES = "hornbeam", "hornbeam.callback", "hornbeam.classic", "hornbeam.core", "hornbeam.dask"
_MOVED = {"callback.monitor": "callback.progress", "data.categories": "core", "data.matrix": "core"}


class PickledByName:
    """Makes a pickle give the class's public name. A user's subclass is pickled as any class is."""

    __slots__ = ()

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        kind = type(self)
        for module in _PUBLIC_MODULES:
            if vars(sys.modules.get(module, sys)).get(kind.__name__) is kind:
                return new, (f"{module}:{kind.__name__}",), self.__getstate__()
        return super().__reduce_ex__(protocol)


def new(name: str) -> Any:
    """An empty instance of the class with this public name, which unpickling then fills."""
    return object.__new__(pkgutil.resolve_name(name))


def alias_moved_modules() -> None:
    for old, present in _MOVED.items():
        sys.modules[f"hornbeam.{old}"] = import_module(f"hornbeam.{present}")
