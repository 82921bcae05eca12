"""Text as people save it: any encoding, and any mix of line ends."""

import io
import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import BinaryIO
from unicodedata import normalize

from mel_jupyter.engine.tool import CallContext, ToolError
from mel_jupyter.tools.diffs import common_lines

BOM = "\ufeff"
SAMPLE_BYTES = 1 << 16
_NOTE_BYTES = 250
_LINE_END = re.compile(r"\r\n|\r|\n")
_SURROGATE = re.compile("[\ud800-\udfff]")


def encoding_of(data: bytes) -> str | None:
    """None for binary data. The codec leaves a byte-order mark in the text, so it writes the same bytes back."""
    if b"\0" not in data[:SAMPLE_BYTES]:
        if data.isascii():
            return "utf-8"
        text = data.decode("utf-8", "replace")
        # A sample may end in the middle of a character.
        stray = text.count("\ufffd", 0, -1 if len(data) == SAMPLE_BYTES else None)
        if not stray or 2 * stray < len(text) - len(text.encode("ascii", "ignore")) or "\ufffd".encode() in data:
            return "utf-8"
        # The evidence starts at the first line that is not ASCII, which may be far down.
        start = data.rfind(b"\n", 0, text.find("\ufffd")) + 1
        data = data[start:]
    import chardet

    sample = data[:SAMPLE_BYTES]
    name = (chardet.detect(sample, prefer_superset=True)["encoding"] or "").lower()
    if name and sample.decode(name, "replace") == sample.decode("cp1252", "replace"):
        # A few letters fit many code pages, and this is by far the commonest.
        return "utf-8" if data.isascii() else "windows-1252"
    if name in ("utf-16", "utf-32"):
        return name + ("-le" if data.startswith(b"\xff\xfe") else "-be")
    return name.removesuffix("-sig") or None


def decode(data: bytes, encoding: str) -> str:
    """Bytes that are no text in `encoding` become surrogates, which encode back to those bytes."""
    return data.decode(encoding, errors_for(encoding))


def stream_of(file: BinaryIO, encoding: str) -> io.TextIOWrapper:
    """From the start, with no byte-order mark, and LF for every line end."""
    file.seek(0)
    stream = io.TextIOWrapper(file, encoding, errors_for(encoding))
    if stream.read(1) != BOM:
        stream.seek(0)
    return stream


def errors_for(encoding: str) -> str:
    return "replace" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"


def encode(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding, "surrogateescape")
    except UnicodeEncodeError as error:
        raise ToolError(
            f"The file's encoding, {encoding}, cannot hold {text[error.start]!a}. Nothing was written. "
            "Use another character, or convert the file with run_python."
        ) from None


def printable(text: str) -> str:
    """Providers and journals refuse surrogates."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def readable(piece: str, encoding: str) -> str:
    """A piece of a streamed file, whose first bytes may have passed for UTF-8 when the rest does not."""
    if encoding == "utf-8" and not piece.isascii() and _SURROGATE.search(piece):
        data = encode(piece, encoding)
        piece = decode(data, encoding_of(data) or encoding)
    return printable(piece)


def spellings(text: str) -> list[str]:
    """Forms that look alike: as given, with accents joined to their letters, and apart, as macOS has them."""
    return list(dict.fromkeys([text, normalize("NFC", text), normalize("NFD", text)]))


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def split_lines(text: str) -> list[str]:
    """With their ends. Unlike `str.splitlines`, a form feed or U+2028 ends no line."""
    return io.StringIO(text, newline="").readlines()


def room_in(context: CallContext) -> int:
    """Bytes for a result's output, leaving enough for the note that says how to go on."""
    return max(context.result_bytes - _NOTE_BYTES, context.result_bytes // 2)


def cut(text: str, size: int) -> str:
    """At most `size` bytes. It ends between words where it can, as half a key would slip past redaction."""
    head = text[:size].encode()[:size].decode(errors="ignore")
    if len(head) == len(text):
        return text
    return re.sub(r"(?<=[^\w-])[\w-]{1,200}\Z", "", head, flags=re.ASCII)


def line_end_near(text: str, position: int = 0) -> str:
    if found := _LINE_END.search(text, position):
        return found.group()
    last = max(text.rfind("\n"), text.rfind("\r"))
    return "\n" if last < 0 else "\r\n" if text[last - 1 : last + 1] == "\r\n" else text[last]


def with_line_ends_of(old: str, new: str, default: str) -> str:
    """`new`, where each line ends as the line of `old` that it keeps or replaces."""
    new, ends = with_lf(new), _LINE_END.findall(old)
    if len(set(ends)) < 2:
        return new.replace("\n", ends[0] if ends else default)
    *lines, last = new.split("\n")
    kept = {
        new_start + step: old_start + step
        for old_start, new_start, size in common_lines(with_lf(old).split("\n")[:-1], lines)
        for step in range(size)
    }
    source, pieces = -1, []
    for index, line in enumerate(lines):
        source = kept.get(index, source + 1)
        pieces.append(line + ends[min(source, len(ends) - 1)])
    return "".join(pieces) + last


def find_all(text: str, wanted: str) -> Iterator[tuple[int, int]]:
    """The spans of `text` that equal `wanted`, whatever the line ends of either."""
    plain, wanted = with_lf(text), with_lf(wanted)
    shortened = [found.start() - count for count, found in enumerate(re.finditer("\r\n", text))]
    start = plain.find(wanted)
    while start >= 0:
        end = start + len(wanted)
        yield start + bisect_left(shortened, start), end + bisect_left(shortened, end)
        start = plain.find(wanted, end)
