"""A workspace's `AGENTS.md` and `agents/NAME.md`. They can add instructions and take tools away, and nothing else."""

import re
from pathlib import Path

from pydantic import BaseModel, ValidationError, field_validator

from mel_jupyter.engine.spawn import Agent
from mel_jupyter.errors import MelError
from mel_jupyter.options import suggestion
from mel_jupyter.tools.text import BOM, decode, encoding_of

LARGEST_FILE = 32_000
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)


class _FrontMatter(BaseModel):
    description: str = ""
    model: str | None = None
    tools: frozenset[str] | None = None

    @field_validator("tools", mode="before")
    @classmethod
    def _split(cls, tools: object) -> object:
        return tools.replace(",", " ").split() if isinstance(tools, str) else tools

    @field_validator("model")
    @classmethod
    def _no_files(cls, model: str | None) -> str | None:
        if model and model.startswith(("replay:", "local:")):
            raise ValueError("a workspace cannot choose a file to load as the model; pass it with -m")
        return model


class Instructions:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.general = ""
        self.agents: dict[str, Agent] = {}
        self.problems: dict[Path, str] = {}
        """Files that were left out, each with a line that says why."""
        folders = list(dict.fromkeys([root, Path.cwd().resolve()]))
        for path in (folder / "AGENTS.md" for folder in folders):
            if path.is_file() and (text := self._read(path)):
                self.general += f"Instructions from AGENTS.md:\n{text}\n"
        for path in (path for folder in folders for path in sorted(folder.glob("agents/*.md"))):
            if (text := self._read(path)) is not None:
                self._define(path, text)

    def agent(self, name: str) -> Agent:
        if name in self.agents:
            return self.agents[name]
        problem = next((line for path, line in self.problems.items() if path.stem == name), None)
        hint = suggestion(name, list(self.agents)) if self.agents else "Create it in the workspace."
        raise MelError(problem or f"There is no agents/{name}.md. {hint}")

    def _read(self, path: Path) -> str | None:
        target = path.resolve()
        try:
            # A link could hand the model a file that it would otherwise have to ask for.
            if not target.is_relative_to(self._root) or target.suffix != ".md":
                raise ValueError("it links to something other than a Markdown file in the workspace")
            if target.stat().st_size > LARGEST_FILE:
                raise ValueError(f"it is over {LARGEST_FILE // 1000} KB; shorten it")
            data = target.read_bytes()
            return "\n".join(decode(data, encoding_of(data) or "utf-8").removeprefix(BOM).splitlines()).strip()
        except (OSError, ValueError) as error:
            self.problems[path] = f"{path.name} is not used: {error}."
            return None

    def _define(self, path: Path, text: str) -> None:
        import yaml

        match = _FRONT_MATTER.match(text)
        try:
            if text.startswith("---") and not match:
                raise ValueError("its front matter has no closing ---")
            front = _FrontMatter.model_validate((match and yaml.safe_load(match[1])) or {})
        except Exception as error:  # PyYAML lets other kinds through, as for `!!bool x` and deep nesting.
            reason = str(error)
            if isinstance(error, ValidationError):
                reason = "; ".join(": ".join([*map(str, item["loc"]), item["msg"]]) for item in error.errors())
            self.problems[path] = f"agents/{path.name} is not used. Correct it: {' '.join(reason.split())}."
            return
        body = text[match.end() :].strip() if match else text
        self.agents[path.stem] = Agent(path.stem, front.description, body, front.model, front.tools)
