"""The user's Python files. The model takes what it has seen in one to be in the kernel, and up to date there."""

import ast
import re
import sys
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path

from mel_jupyter.kernel.kinds import is_definition

_DEFINED = re.compile(r"^(?:def |class |(?=\w+ *=))(\w+)", re.MULTILINE)


def parsed(code: str) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError) as error:
        return SyntaxError(str(error))


def syntax_error(path: str, text: str) -> SyntaxError | None:
    return found if path.endswith(".py") and isinstance(found := parsed(text), SyntaxError) else None


def with_imports(code: str, files: Mapping[str, str], edited: Collection[str], known: Collection[str]) -> str:
    """`code` after the imports that it lacks, and the reloading of any edited module that it uses."""
    if isinstance(tree := parsed(code), SyntaxError):
        return code
    nodes = list(ast.walk(tree))
    own = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.alias)}
    own |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    used = {node.id for node in nodes if isinstance(node, ast.Name)} - own
    lines = []
    for path, text in files.items():
        parts = Path(path.removesuffix(".py")).parts
        if not path.endswith(".py") or not all(map(str.isidentifier, parts)):
            continue
        module = ".".join(parts)
        is_stale = path in edited and _is_loaded(module, path)
        names = used.intersection(_DEFINED.findall(text))
        names = {name for name in names if name not in known or (is_stale and _came_from(module, name))}
        reload = f"importlib.reload({module})"
        if is_stale and reload not in code and (names or re.search(rf"\b{module}\b", code)):
            lines += [f"import importlib, {module}", reload]
        if names:
            lines.append(f"from {module} import {', '.join(sorted(names))}")
    return "\n".join([*lines, code])


def _is_loaded(module: str, path: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return file is not None and Path(file).resolve() == Path(path).resolve()


def _came_from(module: str, name: str) -> bool:
    """As against a variable of the user's that only shares the name."""
    value = vars(sys.modules["__main__"]).get(name)
    return value.__module__ == module if is_definition(value) else value is vars(sys.modules[module]).get(name)
