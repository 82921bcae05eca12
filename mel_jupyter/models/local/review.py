"""Reads a draft action against its step, before it runs. Afterwards is too late: few changes can be made twice."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from mel_jupyter.engine.messages import ToolCall
from mel_jupyter.models.local import cues, modules
from mel_jupyter.models.local.blocks import arguments_of
from mel_jupyter.models.local.plans import Step
from mel_jupyter.models.local.previews import files_named, variables_named
from mel_jupyter.models.local.turn import Turn

# Rival ways to do a thing: the words that ask for each, and its names in code.
_SUMMARIES = {"total|sum|altogether": "sum cumsum count size len", "mean|average": "mean average", "median": "median"}
_EXTREMES_OF_GROUPS = {"minimum": "min", "maximum": "max"}
_RIVALS = (
    {
        "highest|largest|biggest|longest|latest|(?<!at )most": "max idxmax nlargest argmax",
        "lowest|smallest|shortest|fewest|cheapest|earliest|(?<!at )least": "min idxmin nsmallest argmin",
    },
    {"horizontal bars?": "barh", "(?<!horizontal )bars?": "bar barh barplot countplot", "pie": "pie"}
    | {"histogram": "hist histplot histogram", "scatter": "scatter scatterplot", "box ?plot": "box boxplot"},
)
_EXACT = re.compile(
    r"""(?<!\w)(?:["“`]([^"”`\n]{1,60})["”`]|['‘]([^'’\n]{1,60})['’](?!\w))"""
    r"|\b(?:title|label)\w* (?:it |of |the \w+ axis )?([A-Z]\w*(?: (?!and\b|with\b)\w+)*)"
    r"|\b([^\W\d_]\w*_\w+)\b(?!\.\w)"
)
_WANTS_NEW_DATA = re.compile(r"\b(dummy|empty|example|fake|random|sample|synthetic|toy)\b", re.IGNORECASE)
_ASKS_FOR_A_LABEL = re.compile(r"\b(which|who|whose|when|where|name)\b", re.IGNORECASE)
_ALTERS = re.compile(r"(in \w+, )?(drop|remove|delete|sort|rename) ", re.IGNORECASE)
_NAME = re.compile(r"[^\W\d]\w*")
_SETTING = re.compile(r"^((\w+) *=.*)", re.MULTILINE)
_ALLOWS_GAPS = re.compile(r"\b(bad|coerce|invalid|missing|nan|nat|unreadable)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Objection:
    cue: str
    """Said with the step when the model is asked again."""
    only: tuple[str, Mapping[str, str]] | None = None
    """The tool that the next draft has to use, and all that it may see of the files."""
    refusal: str = ""
    """Why the step is given up if no draft mends it. Without one it is only a doubt, and the draft may still run."""


def objections(call: ToolCall, step: Step, turn: Turn) -> list[Objection]:
    arguments = {key: str(value) for key, value in arguments_of(call).items()}
    found: list[Objection] = []
    if call.name == "run_python":
        found += _to_code(arguments.get("code", ""), step, turn)
    elif call.name == "edit_file":
        found += _to_edit(arguments["path"], arguments["old"], arguments["new"], step, turn)
    if step.kind == "do" and call.name != "read_file":
        known = "\n".join([*arguments.values(), turn.background, *turn.files.values()]).casefold()
        if missing := [term for term in _exact_terms(step.title) if term.casefold() not in known]:
            found.append(Objection(cues.USE_EXACTLY.format(terms=", ".join(f"`{term}`" for term in missing))))
    # Once the user has had a say, the step's first wording no longer decides.
    is_corrected = turn.steered or any(result.status == "denied" for result in turn.results)
    return [objection for objection in found if objection.refusal or not is_corrected]


def _exact_terms(title: str) -> list[str]:
    return list(dict.fromkeys("".join(groups) for groups in _EXACT.findall(title)))


def _to_definitions(code: str, step: Step, turn: Turn) -> Iterator[Objection]:
    """One that was meant for a file is not to be made in the kernel. Beside an import of that file, it is a helper."""
    named = files_named(turn.request if re.search(r"\b(file|module)\b", step.title) else step.title)
    meant = [path for path in named if path.endswith(".py")]
    is_helper = any(re.search(rf"(from|import) {re.escape(path[:-3])}\b", code) for path in meant)
    if meant and not is_helper and step.kind == "do" and re.search(r"^(def|class) ", code, re.MULTILINE):
        seen = {path: text for path, text in turn.files.items() if path in meant}
        yield Objection("", ("edit_file", seen) if seen else ("write_file", {meant[0]: ""}))


def _to_code(code: str, step: Step, turn: Turn) -> Iterator[Objection]:
    yield from _to_definitions(code, step, turn)
    if isinstance(tree := modules.parsed(code), SyntaxError):
        return
    frames = [name for name, line in variables_named(turn.request, turn.background).items() if "DataFrame" in line]
    if frames and not _WANTS_NEW_DATA.search(step.title) and _makes_up_data(tree, turn):
        refusal = f"I kept writing data of my own in place of `{frames[0]}`, so none of it ran."
        yield Objection(cues.EXISTS.format(name=frames[0]), refusal=refusal)
    match tree.body:
        case [*_, ast.Assign([ast.Name(copy)], value)] if _ALTERS.match(step.title) and copy not in turn.request:
            if source := next((name for name in frames if re.match(rf"{name}\b", ast.unparse(value))), None):
                yield Objection(cues.ASSIGN_TO.format(name=source))
    if step.kind == "tell" and frames and all(map(_prints_a_constant, tree.body)):
        yield Objection(cues.WORK_IT_OUT, refusal="I kept stating an answer in place of working it out.")
    # Once plain conversions have failed, some values really are unreadable.
    if "coerce" in code and ".str." not in code and len(turn.results) < 2 and not _ALLOWS_GAPS.search(step.title):
        yield Objection(cues.NO_COERCING)
    yield from map(Objection, (*_slips(code, tree, step, turn), *_rivals_taken(code, step.title)))


def _slips(code: str, tree: ast.Module, step: Step, turn: Turn) -> Iterator[str]:
    """Mistakes with pandas that raise no error."""
    if column := re.search(r"(\w+\[.*?\])\.\w+\(.*inplace=True", code):
        yield cues.ASSIGN_TO.format(name=column[1])
    if re.search(r"\ban? series\b", step.title, re.IGNORECASE) and code.endswith(".reset_index()"):
        yield cues.KEEP_A_SERIES
    saved = re.search(r"(\w+)\.to_csv\(.*index=False", code)
    if saved and turn.variables.get(saved[1], "").startswith("Series") and "index" not in step.title:
        yield cues.KEEP_THE_INDEX
    headers = (re.findall(r"\w+", text.partition("\n")[0]) for path, text in turn.files.items() if path in code)
    if "names=" in code and "header=" not in code and any(all(name in code for name in names) for names in headers):
        yield cues.HAS_A_HEADER
    for axis in re.findall(r"\b([xy])[- ]axis", step.title.lower()) if "label" in step.title.lower() else ():
        if f"{axis}label" not in code:
            yield cues.USE_FOR.format(words=f"{axis} axis", name=f"{axis}label")
    if "round" in step.title.lower() and any(map(_rounds_one_operand, ast.walk(tree))):
        yield cues.ROUND_LAST
    if step.kind == "tell" and re.search(r"\.idx(max|min)\(\)\)?$", code) and not _ASKS_FOR_A_LABEL.search(step.title):
        yield cues.WITH_ITS_VALUE


def _rivals_taken(code: str, title: str) -> Iterator[str]:
    used = set(re.findall(r"\w+", code))
    for rivals in (*_RIVALS, _SUMMARIES | _EXTREMES_OF_GROUPS if "groupby" in used else _SUMMARIES):
        ways = {words: names.split() for words, names in rivals.items()}
        asked = {words: said[0] for words in ways if (said := re.search(rf"\b({words})\b", title.lower()))}
        taken = {words for words, names in ways.items() if used.intersection(names)}
        # A word that is in the code too may be a column's name, as in "the highest total".
        if asked and taken and taken.isdisjoint(asked) and not any(word in code.lower() for word in asked.values()):
            words, word = next(iter(asked.items()))
            yield cues.USE_FOR.format(words=word, name=ways[words][0])


def _prints_a_constant(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Name("print"), arguments)):
            return all(isinstance(argument, ast.Constant) for argument in arguments)
    return False


def _rounds_one_operand(node: ast.AST) -> bool:
    match node:
        case ast.BinOp(right=ast.Call(func=ast.Attribute(attr="round"))):
            return True
    return False


def _makes_up_data(tree: ast.Module, turn: Turn) -> bool:
    """Whether it builds a frame from values that the user never gave, before it has read any variable of theirs."""
    theirs, invented = turn.variables, False
    for statement in tree.body:
        nodes = list(ast.walk(statement))
        if any(isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in theirs for node in nodes):
            return False
        items = (item for node in nodes if isinstance(node, ast.List | ast.Tuple) for item in node.elts)
        invented |= any(isinstance(item, ast.Constant) and str(item.value) not in turn.request for item in items)
        if invented and "DataFrame(" in ast.unparse(statement):
            return True
    return False


def _to_edit(path: str, old: str, new: str, step: Step, turn: Turn) -> Iterator[Objection]:
    text = turn.files.get(path, "")
    if old == new:
        yield Objection(cues.SAME_LINES, refusal=f"I found nothing to change in {path}.")
    before, after = (modules.syntax_error(path, version) for version in (text, text.replace(old, new)))
    if after and not before:
        yield Objection(cues.KEEP_IT_VALID, refusal=f"Each edit that I wrote would have broken {path}, so none ran.")
    elif before and str(before) == str(after) and re.search(r"syntax|error|import", step.title, re.IGNORECASE):
        line = text.split("\n")[(before.lineno or 1) - 1]
        cue = cues.SYNTAX.format(line=before.lineno, error=before.msg)
        yield Objection(
            cue, ("edit_file", {path: line}), f"I could not mend the syntax error in line {before.lineno} of {path}."
        )
    # Asked to change a constant, the model writes the new value where the constant is used, or sets it a second time.
    inlined = set(_NAME.findall(old)).difference(_NAME.findall(new)).intersection(_NAME.findall(step.title))
    missed = inlined.union(name for _, name in _SETTING.findall(new))
    settings = [line for line, name in _SETTING.findall(text) if name in missed and line not in old]
    if settings and path.endswith(".py"):
        yield Objection("", ("edit_file", {path: "\n".join(settings)}))
