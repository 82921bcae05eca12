"""grep. Python decides every match; `rg`, where it is installed, only rules files out."""

import asyncio
import io
import os
import re
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

from pydantic import BaseModel

from mel_jupyter.engine.actions import Outcome
from mel_jupyter.engine.tool import Action, CallContext, ToolError, Write
from mel_jupyter.system import find_program
from mel_jupyter.system.processes import COMMAND_LINE_CHARS
from mel_jupyter.tools import text
from mel_jupyter.tools.disk import WHOLE_FILE_BYTES, reported, size_of
from mel_jupyter.tools.notebooks import cell_texts, is_notebook, parse_notebook
from mel_jupyter.tools.patterns import Pattern
from mel_jupyter.tools.places import Places
from mel_jupyter.tools.walking import Walk

SEARCH_SECONDS = 60.0
_MOST_MATCHES = 200
_LINE_BYTES = 300
_BLOCK_CHARS = 1 << 16
_LONGEST_LINE = 1 << 24
# rg passes on every file that Python would decode or split into lines in another way.
_NOT_PLAIN_ASCII = r"(?-u:[\x00\r\x1c-\x1f\x80-\xff])"


class Grep(BaseModel):
    pattern: str
    path: str | None = None
    glob: str | None = None


class _OutOfTime(Exception):
    pass


def prepare_search(places: Places, grep: Grep, context: CallContext) -> Action:
    place = places.locate(grep.path or ".")
    search = _Search(Pattern.of(normalize("NFC", grep.pattern)), Walk(places, place, grep.glob))

    async def apply(_: Write) -> Outcome:
        try:
            return await asyncio.to_thread(search.run, text.room_in(context))
        finally:
            search.stopped.set()

    where = "" if place.shown == "." else f" in {place.shown}"
    return Action(place.proposal_to_read(f'Search "{" ".join(grep.pattern.splitlines())[:80]}"{where}'), apply)


@dataclass
class _Search:
    pattern: Pattern
    walk: Walk
    stopped: threading.Event = field(default_factory=threading.Event)
    deadline: float = 0

    def run(self, room: int) -> Outcome:
        self.deadline = time.monotonic() + SEARCH_SECONDS
        lines: list[str] = []
        notes = ["The pattern is no valid regular expression, so it was taken as plain text."] * self.pattern.literal
        complete = False
        try:
            for line in self._matches():
                if (room := room - len(line.encode()) - 1) < 0 or len(lines) == _MOST_MATCHES:
                    notes.append("There are more matches. Narrow the pattern, the path or the glob.")
                    break
                lines.append(line)
            else:
                complete = True
        except _OutOfTime:
            notes.append(f"The search was cut short after {SEARCH_SECONDS:g} s. Narrow the path or the glob.")
        if not lines and self.walk.ignored:
            notes.append("What .gitignore lists was left out; name it as the path to search it.")
        count = f"{len(lines)}{'' if complete else '+'}"
        return Outcome(
            output="\n".join(lines) or ("No matches." if complete else ""),
            note=" ".join(notes),
            summary=f"{count} {'match' if count == '1' else 'matches'}",
        )

    def _matches(self) -> Iterator[str]:
        start = self.walk.start
        with reported("search", start.shown):
            if not start.path.exists():
                raise ToolError(f"There is no file or folder {start.shown}. Look for it with list_dir.")
            if not start.path.is_dir():
                size_of(start.path)
                yield from self._matches_in(str(start.path), named=True)
                return
        for batch in self._batches():
            for file in self._candidates(batch):
                with suppress(OSError):
                    yield from self._matches_in(file)

    def _batches(self) -> Iterator[list[str]]:
        batch, size = [], 0
        for file in self.walk.files():
            self._check_time()
            batch.append(file)
            if (size := size + len(file) + 3) > COMMAND_LINE_CHARS:
                yield batch
                batch, size = [], 0
        yield batch

    def _candidates(self, files: list[str]) -> list[str]:
        rg = find_program("rg")
        if not rg or not files or not self.pattern.portable:
            return files
        options = ["--no-config", "--files-with-matches", "--null", "--text", "--encoding=none"]
        patterns = ["-e", _NOT_PLAIN_ASCII, "-e", self.pattern.compiled.pattern]
        try:
            done = subprocess.run(
                [rg, *options, *patterns, "--", *files], stdin=subprocess.DEVNULL, capture_output=True, timeout=10
            )
        except (OSError, ValueError, subprocess.TimeoutExpired):
            return files
        if done.returncode not in (0, 1):
            return files
        found = set(os.fsdecode(done.stdout).split("\0"))
        return [file for file in files if file in found or is_notebook(file)]

    def _matches_in(self, file: str, named: bool = False) -> Iterator[str]:
        self._check_time()
        for cell, blocks in _texts(file, named):
            for number, line, position in self._lines_matching(blocks):
                yield text.printable(f"{self.walk.shown(file)}:{cell}{number}: {_excerpt(line, position)}")

    def _lines_matching(self, blocks: Iterable[str]) -> Iterator[tuple[int, str, int]]:
        first = 1
        for block in blocks:
            self._check_time()
            block = normalize("NFC", block)
            if block and (not self.pattern.portable or self.pattern.find(block) is not None):
                for number, line in enumerate(block.removesuffix("\n").split("\n"), first):
                    self._check_time()
                    if (position := self.pattern.find(line)) is not None:
                        yield number, line, position
            first += block.count("\n")

    def _check_time(self) -> None:
        if self.stopped.is_set() or time.monotonic() > self.deadline:
            raise _OutOfTime


def _texts(path: str, named: bool) -> Iterator[tuple[str, Iterable[str]]]:
    """A file's text, or each cell's with its label, in blocks of whole lines."""
    with open(path, "rb") as file:  # noqa: PTH123 (making a Path takes as long as reading a small file)
        head = file.read(text.SAMPLE_BYTES)
        small_notebook = is_notebook(path) and Path(path).stat().st_size <= WHOLE_FILE_BYTES
        if small_notebook and (notebook := parse_notebook(head + file.read())):
            yield from ((f"cell {index}:", [body]) for index, body in enumerate(cell_texts(notebook)))
        elif (encoding := text.encoding_of(head)) is None:
            if named:
                raise OSError("it is not a text file")
        elif len(head) < text.SAMPLE_BYTES:
            yield "", [text.printable(text.with_lf(text.decode(head, encoding))).removeprefix(text.BOM)]
        else:
            yield "", _blocks(text.stream_of(file, encoding))


def _blocks(stream: io.TextIOWrapper) -> Iterator[str]:
    while block := stream.read(_BLOCK_CHARS):
        yield text.readable(block + stream.readline(_LONGEST_LINE), stream.encoding)


def _excerpt(line: str, position: int) -> str:
    start = 0 if len(line) <= _LINE_BYTES else max(0, position - _LINE_BYTES // 4)
    if start and (word := re.search(r"[\w-]{1,100}\Z", line[max(0, start - 100) : start], re.ASCII)):
        start -= len(word.group())
    piece = text.cut(line[start : start + _LINE_BYTES + 1], _LINE_BYTES)
    return ("…" if start else "") + piece + ("…" if start + len(piece) < len(line) else "")
