"""Which weights a spec names, and where they are kept. Touches no network."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from mel_jupyter.errors import MelError

_REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+\.gguf))?")


@dataclass(frozen=True)
class Source:
    """A repository on the hub, a file in one, or an absolute path."""

    label: str
    place: str
    file: str | None = None

    @property
    def is_path(self) -> bool:
        return Path(self.place).is_absolute()

    @property
    def weights(self) -> Path:
        """The GGUF file, which exists only once it is whole."""
        identity = f"{self.place}/{self.file or ''}"
        if self.is_path:
            if not Path(self.place).is_dir():
                return Path(self.place)
            identity += str(sorted(shard.stat().st_mtime_ns for shard in Path(self.place).glob("*.safetensors")))
        return cache_folder() / f"{self.label}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}.gguf"


DEFAULTS = (
    Source("Qwen3-4B", "Qwen/Qwen3-4B-GGUF", "Qwen3-4B-Q4_K_M.gguf"),
    Source("SmolLM3-3B", "HuggingFaceTB/SmolLM3-3B"),
)


def cache_folder() -> Path:
    return platformdirs.user_cache_path("mel-jupyter") / "models"


def sources_for(spec: str) -> tuple[Source, ...]:
    """Best first."""
    named = spec.partition(":")[2]
    if not named:
        return DEFAULTS
    path = Path(named).expanduser()
    if path.exists():
        return (Source(path.resolve().name.removesuffix(".gguf"), str(path.resolve())),)
    if match := _REPOSITORY.fullmatch(named):
        repository, file = match.groups()
        if file or not repository.endswith(".gguf"):
            return (Source(Path(named).name.removesuffix(".gguf"), repository, file),)
    raise MelError(f"There is no model at {named}. After local: give a .gguf file, or a Hugging Face OWNER/NAME.")


def on_disk(sources: tuple[Source, ...]) -> Source | None:
    return next((source for source in sources if source.weights.is_file()), None)


def offer() -> str:
    """The sentence for the card when no key is set."""
    if source := on_disk(DEFAULTS):
        return f"No API key is set. Use the embedded model, {source.label}? It is already downloaded."
    return (
        "No API key is set. Use the embedded model? It runs on this machine, after one download from Hugging Face: "
        "2.5 GB for Qwen3-4B, or 6.2 GB for SmolLM3-3B if that is refused."
    )
