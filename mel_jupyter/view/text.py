"""Makes untrusted text fit to show, and words numbers."""

import re

from mel_jupyter.engine.output import clip

_ESCAPE_SEQUENCE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
_CONTROL = re.compile(_ESCAPE_SEQUENCE + r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_UNUSUAL = re.compile(r"[^\t\n -~]")
# Python calls these printable, but they draw nothing.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def plain(text: str) -> str:
    """Without colour codes and control characters."""
    return text if text.replace("\n", "").isprintable() else _CONTROL.sub("", text)


def visible(text: str) -> str:
    """With every invisible character spelt out, for what the user is asked to approve."""
    return _UNUSUAL.sub(_spell, text)


def _spell(found: re.Match[str]) -> str:
    character = found[0]
    return character if character.isprintable() and not _BLANK.match(character) else f"⟨U+{ord(character):04X}⟩"


def one_line(text: str, width: int = 100) -> str:
    return clip(" ".join(plain(text[: width * 10]).split()), width)


def as_printed(output: str) -> str:
    """What a terminal would be left showing: a progress bar's last state, and no trailing blank lines."""
    if "\r" in output:
        output = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))
    return output.rstrip()


def without_middle(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit + 80:
        return text
    half = limit // 2
    return f"{text[:half]}\n… {len(text) - 2 * half:,} characters left out …\n{text[-half:]}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(min(1e9, max(0, seconds))), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def dotted(*parts: str | None) -> str:
    return " · ".join(part for part in parts if part)
