"""Runs code in the user's namespace as a cell would, but leaves `_`, `In`, `Out` and the count alone."""

import ast
import asyncio
import hashlib
import inspect
import io
import linecache
import sys
import tokenize
import traceback
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import CodeType
from typing import Any

from mel_jupyter.kernel.tracebacks import SNIPPET_PREFIX
from mel_jupyter.system import EventLoop


class Snippet:
    def __init__(self, shell: Any, source: str) -> None:
        """Raises SyntaxError."""
        self._shell = shell
        python = shell.transform_cell(source)
        name = f"{SNIPPET_PREFIX}{hashlib.sha256(python.encode()).hexdigest()[:10]}>"
        linecache.cache[name] = (len(python), None, python.splitlines(keepends=True), name)
        tree = shell.transform_ast(ast.parse(python, name))
        self._lines = python.encode().splitlines(keepends=True)
        self._ends = [(node.end_lineno, node.end_col_offset) for node in tree.body if node.end_lineno]
        self.targets = sorted({name for statement in tree.body for name in _written_into(statement)})
        """The variables that it means to change in place."""
        quiet = not tree.body or _ends_in_semicolon(python)
        last = tree.body.pop() if not quiet and isinstance(tree.body[-1], ast.Expr) else None
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT | shell.compile.flags
        self.codes: list[CodeType] = [compile(tree, name, "exec", flags, dont_inherit=True)]
        if last:
            self.codes.append(compile(ast.Expression(last.value), name, "eval", flags, dont_inherit=True))

    def run(self) -> Any:
        """Returns the value of the last expression."""
        value, namespace = None, self._shell.user_ns
        # IPython stops updating `_` once anything else sets it, as `for _ in` does.
        underscore = {"_": namespace["_"]} if "_" in namespace else {}
        try:
            for code in self.codes:
                value = eval(code, self._shell.user_global_ns, namespace)
                if code.co_flags & inspect.CO_COROUTINE:
                    value = _complete(value)
        finally:
            namespace.update(underscore)
        return value

    def finished_before(self, error: BaseException) -> str:
        """The statements above the one that raised `error`."""
        frames = traceback.walk_tb(error.__traceback__)
        failed = next((line for frame, line in frames if frame.f_code in self.codes), None) or 0
        line, column = max((end for end in self._ends if end[0] < failed), default=(0, 0))
        return b"".join([*self._lines[: line - 1], self._lines[line - 1][:column]]).decode() if line else ""


def _written_into(statement: ast.stmt) -> Iterator[str]:
    match statement:
        case ast.Assign(targets=[ast.Subscript() as target]) | ast.AugAssign(target=ast.Subscript() as target):
            node: ast.expr = target
        case ast.Expr(value=ast.Call() as call) if "inplace=True" in map(ast.unparse, call.keywords):
            node = call.func
        case _:
            return
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    if isinstance(node, ast.Name):
        yield node.id


def _ends_in_semicolon(python: str) -> bool:
    tokens = tokenize.generate_tokens(io.StringIO(python).readline)
    return [token.string for token in tokens if token.string.strip() and token.type != tokenize.COMMENT][-1:] == [";"]


class _SnippetLoop(EventLoop):
    """A class of our own, as nest-asyncio patches a loop's class."""


@cache
def _loop() -> asyncio.AbstractEventLoop:
    return _SnippetLoop()


@contextmanager
def own_event_loop() -> Iterator[None]:
    """Hide the kernel's loop, which is blocked meanwhile, so that a snippet can run one itself."""
    running = asyncio._get_running_loop()
    task = asyncio.current_task() if running else None
    if running and task:
        asyncio._leave_task(running, task)
    asyncio._set_running_loop(None)
    if _loop().is_closed():
        _loop.cache_clear()
    if running:
        asyncio.set_event_loop(_loop())
    try:
        yield
    finally:
        asyncio._set_running_loop(running)
        if running:
            asyncio.set_event_loop(running)
            if task:
                asyncio._enter_task(running, task)


def _complete(coroutine: Coroutine[Any, Any, Any]) -> Any:
    if sys.version_info >= (3, 14):
        import nest_asyncio2 as nest_asyncio
    else:
        import nest_asyncio

    loop, plain_run = _loop(), asyncio.run
    # Not `apply`: it also patches asyncio for the whole process, and through that the kernel's loop and the agent's.
    nest_asyncio._patch_loop(loop)

    def nested_run(main: Any, **options: Any) -> Any:
        return loop.run_until_complete(main) if asyncio._get_running_loop() is loop else plain_run(main, **options)

    task = loop.create_task(coroutine)
    asyncio.run = nested_run
    try:
        return loop.run_until_complete(task)
    finally:
        asyncio.run = plain_run
        if task.cancel():
            with suppress(asyncio.CancelledError):
                loop.run_until_complete(task)
        elif not task.cancelled():
            task.exception()  # Marks an interrupt as seen, or asyncio would log it.
