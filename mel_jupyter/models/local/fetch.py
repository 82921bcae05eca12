"""Brings weights into the cache folder. Runs in the child process, which may be killed at any point."""

import io
import shutil
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from filelock import FileLock, Timeout
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from tqdm import tqdm

from mel_jupyter.engine.model import OnProgress
from mel_jupyter.errors import MelError
from mel_jupyter.models.local.catalog import Source, cache_folder, on_disk
from mel_jupyter.models.local.convert import check_convertible, convert

_REFUSED = (401, 403, 404, 451)


def fetch(sources: tuple[Source, ...], on_progress: OnProgress) -> Source:
    """The first source that the hub does not refuse, with its weights on disk."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    lock = FileLock(cache_folder() / "download.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_progress("Waiting for another kernel's download", None)
        lock.acquire()
    try:
        return on_disk(sources) or _first_served(sources, on_progress)
    finally:
        lock.release()


def _first_served(sources: tuple[Source, ...], on_progress: OnProgress) -> Source:
    for source in sources:
        try:
            _install(source, on_progress)
        except (HfHubHTTPError, LocalEntryNotFoundError) as error:
            # The client reports a refused file as one that is missing locally, with the refusal as its cause.
            answer = error if isinstance(error, HfHubHTTPError) else error.__cause__
            if not isinstance(answer, HfHubHTTPError) or answer.response.status_code not in _REFUSED:
                raise
            shutil.rmtree(_staging(source), ignore_errors=True)
        else:
            return source
    names = " and ".join(source.place for source in sources)
    raise MelError(f"Hugging Face refused {names}. Check the name and HF_TOKEN, or use -m local:FILE.gguf.")


def _staging(source: Source) -> Path:
    return source.weights.with_suffix(".partial")


def _install(source: Source, on_progress: OnProgress) -> None:
    staging = _staging(source)
    # The hub's client does not resume a file, but whole files from a stopped attempt are used again.
    for leftover in staging.rglob("*.incomplete"):
        leftover.unlink()

    def download(name: str, part: str = "") -> Path:
        if isinstance(cached := hub.try_to_load_from_cache(source.place, name), str):
            return Path(cached)
        bar = _progress_bar(f"Downloading {source.label}{part}", on_progress)
        return Path(hub.hf_hub_download(source.place, name, local_dir=staging, tqdm_class=bar))

    on_progress(f"Looking for {source.label}", None)
    whole = staging / "weights"
    names = [source.file] if source.file else _list_files(source)
    get = (lambda name, part="": Path(source.place, name)) if source.is_path else download
    if name := _pick_gguf(source, names):
        found = get(name)
        staging.mkdir(exist_ok=True)
        whole = found if found.is_relative_to(staging) else shutil.copyfile(found, whole)
    else:
        shards = [name for name in names if name.endswith(".safetensors") and "/" not in name]
        if not shards or "config.json" not in names:
            raise MelError(f"{source.place} holds no model. Name a .gguf file, or a repository that has one.")
        config = check_convertible(get("config.json"), source.place)
        tokenizer = get("tokenizer.json")
        files = [get(name, f", file {index} of {len(shards)}") for index, name in enumerate(shards, 1)]
        staging.mkdir(exist_ok=True)
        convert(config, tokenizer, files, whole, lambda share: on_progress(f"Converting {source.label}", share))
    whole.replace(source.weights)
    shutil.rmtree(staging)


def _list_files(source: Source) -> list[str]:
    if source.is_path:
        return sorted(path.name for path in Path(source.place).iterdir())
    return sorted(hub.list_repo_files(source.place))


def _pick_gguf(source: Source, names: list[str]) -> str | None:
    files = [name for name in names if name.endswith(".gguf")]
    choices = [name for name in files if name.lower().endswith("q4_k_m.gguf")] or files
    if len(choices) > 1:
        raise MelError(f"{source.place} holds several models. Name one, as in local:{source.place}/{choices[0]}.")
    return choices[0] if choices else None


def _progress_bar(what: str, on_progress: OnProgress) -> type[Any]:
    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **{**options, "file": io.StringIO(), "disable": False, "mininterval": 0.5})

        def display(self, *args: Any, **options: Any) -> None:
            if self.total:
                on_progress(f"{what} ({self.total / 1e9:.1f} GB)", min(self.n / self.total, 1))

        def update_transfer(self, count: int) -> None:
            """Without this method, the hub's client opens a second bar for bytes on the wire."""

        def set_transfer_postfix_str(self, *args: Any, **options: Any) -> None: ...

    return Bar
