"""edit_file and write_file."""

from dataclasses import dataclass
from itertools import product

from pydantic import BaseModel

from mel_jupyter.engine.secrets import PLACEHOLDER
from mel_jupyter.engine.tool import Action, CallContext, InvalidCall, ToolError
from mel_jupyter.tools import text
from mel_jupyter.tools.changes import Draft, propose_change
from mel_jupyter.tools.diffs import CONTEXT, hunks_between
from mel_jupyter.tools.notebooks import is_notebook, parse_notebook
from mel_jupyter.tools.open_notebook import OpenNotebook
from mel_jupyter.tools.places import SECRETS, Place, Places


class Edit(BaseModel):
    path: str
    old: str
    new: str
    replace_all: bool | None = False


class Content(BaseModel):
    path: str
    content: str


@dataclass(frozen=True)
class _Original:
    place: Place
    body: str = ""
    bom: str = ""
    encoding: str = "utf-8"

    @classmethod
    def of(cls, place: Place, data: bytes) -> "_Original":
        encoding = text.encoding_of(data)
        if encoding is None:
            raise ToolError(f"{place.shown} is not a text file. Change it with run_python.")
        whole = text.decode(data, encoding)
        if whole.encode(encoding, text.errors_for(encoding)) != data:
            raise ToolError(f"{place.shown} would not survive being saved as {encoding}. Change it with run_python.")
        bom = text.BOM if whole.startswith(text.BOM) else ""
        return cls(place, whole[len(bom) :], bom, encoding)

    def becomes(self, body: str, report: str) -> Draft:
        old, new = (text.split_lines(text.printable(side)) for side in (self.body, body))
        # The diff is saved in the notebook, so it leaves out the secrets on neighbouring lines.
        hunks = hunks_between(old, new, context=0 if self.place.private == SECRETS else CONTEXT)
        details = {} if self.encoding == "utf-8" else {"Encoding": self.encoding}
        if (ended := body[-1:] in "\r\n") != (self.body[-1:] in "\r\n"):
            details["Last line end"] = "added" if ended else "none"
        return Draft(text.encode(self.bom + body, self.encoding), hunks, report, details)


def prepare_edit(places: Places, open_notebook: OpenNotebook, edit: Edit, context: CallContext) -> Action:
    place = places.locate(edit.path)
    if not edit.old:
        raise InvalidCall("`old` is empty. Give the text to replace, or use write_file for a whole file.")

    def draft(data: bytes | None) -> Draft:
        if data is None:
            raise ToolError(f"There is no file {place.shown}. Find it with list_dir, or make it with write_file.")
        if is_notebook(place.path) and (parse_notebook(data) or open_notebook.is_at(place.path, data)):
            raise ToolError(f"{place.shown} is a notebook. Use edit_notebook.")
        original = _Original.of(place, data)
        spans = _spans(original, edit)
        pieces, done = [], 0
        for start, end in spans:
            new = edit.new
            if "\n" in new or "\r" in new:
                new = text.with_line_ends_of(original.body[start:end], new, text.line_end_near(original.body, end))
            pieces += [original.body[done:start], new]
            done = end
        line = text.with_lf(original.body[: spans[0][0]]).count("\n") + 1
        where = f"at line {line}" if len(spans) == 1 else f"in {len(spans)} places"
        return original.becomes("".join(pieces) + original.body[done:], f"Edited {place.shown} {where}.")

    return propose_change(place, places.blobs, context, draft)


def _spans(original: _Original, edit: Edit) -> list[tuple[int, int]]:
    body, shown = text.printable(original.body), original.place.shown
    # A model cannot see, and so may not copy, a no-break space or the way that an accent is stored.
    for seen, wanted in product((body, body.replace("\xa0", " ")), text.spellings(edit.old)):
        if spans := list(text.find_all(seen, wanted)):
            break
    else:
        quotable = "" if original.place.private else body
        raise ToolError(f"`old` is not in {shown}. {_advice(quotable, edit.old)}")
    plain, old = text.with_lf(seen), text.with_lf(wanted)
    if not edit.replace_all and plain.find(old) != plain.rfind(old):
        raise ToolError(
            f"`old` is in {shown} {max(2, len(spans))} times. Include more of the text around it, or set replace_all."
        )
    return spans


def _advice(body: str, old: str) -> str:
    from rapidfuzz import fuzz, process

    if PLACEHOLDER in old:
        return f"{PLACEHOLDER} stands for a secret that is hidden from you: leave it out of `old`."
    lines = text.with_lf(body).split("\n")
    known = set(lines)
    absent = next((line for line in text.with_lf(old).split("\n") if line.strip() and line not in known), "")
    if absent and (close := process.extractOne(absent[:500], lines, scorer=fuzz.ratio, score_cutoff=60)):
        return f"Copy it exactly, with its spaces. Line {close[2] + 1} is close:\n{text.cut(close[0], 500)}"
    return "Read the file, and copy the text exactly."


def prepare_write(places: Places, open_notebook: OpenNotebook, write: Content, context: CallContext) -> Action:
    place = places.locate(write.path)

    def draft(data: bytes | None) -> Draft:
        if is_notebook(place.path):
            if open_notebook.is_at(place.path, data):
                raise ToolError(f"{place.shown} is open in Jupyter. Use edit_notebook, which offers a new cell.")
            if parse_notebook(text.encode(write.content, "utf-8")) is None:
                raise ToolError("That is not a notebook's JSON. Insert cells with edit_notebook, which makes the file.")
        if not data:
            return _Original(place).becomes(write.content, f"Wrote {place.shown}.")
        original = _Original.of(place, data)
        body = text.with_line_ends_of(original.body, write.content.removeprefix(original.bom), "\n")
        return original.becomes(body, f"Wrote {place.shown}.")

    return propose_change(place, places.blobs, context, draft)
