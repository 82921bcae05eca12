"""Tells what a value is without running any of its code or importing its library."""

import sys
import sysconfig
from functools import lru_cache
from pathlib import Path
from types import FunctionType
from typing import Any

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


def is_a(value: object, module: str, *names: str) -> bool:
    # Not isinstance, which asks a proxy for its `__class__` and so wakes it.
    library = vars(sys.modules[module]) if sys.modules.get(module) else {}
    return any(name in library and issubclass(type(value), library[name]) for name in names)


def is_array(value: object) -> bool:
    return is_a(value, "numpy", "ndarray")


def is_pandas(value: object) -> bool:
    return is_a(value, "pandas", "DataFrame", "Series")


def is_polars(value: object) -> bool:
    return is_a(value, "polars", "DataFrame", "Series")


def is_frame(value: object) -> bool:
    return is_a(value, "pandas", "DataFrame") or is_a(value, "polars", "DataFrame")


def package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def is_library_file(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path or path.startswith((_STANDARD_LIBRARY, "<frozen"))


@lru_cache(maxsize=1024)
def is_users_module(name: str | None) -> bool:
    """Whether it is the notebook or a file of the user's, as against an installed library."""
    package = str(name).partition(".")[0]
    if package == "__main__":
        return True
    if package in sys.stdlib_module_names or package == "mel_jupyter":
        return False
    path = getattr(sys.modules.get(str(name)), "__file__", None)
    if not isinstance(path, str) or is_library_file(path):
        return False
    # `pip install --target` puts libraries anywhere.
    depth = str(name).count(".") + path.endswith("__init__.py")
    return not any(any(folder.glob("*.dist-info")) for folder in Path(path).parents[depth : depth + 1])


def attributes(value: object) -> dict[str, Any]:
    """An object's own `__dict__`, or an empty one."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return found if type(found) is dict else {}


def is_definition(value: Any) -> bool:
    return type(value) is FunctionType or issubclass(type(value), type)
