"""Where a path leads, and whether the model may look there without asking."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from mel_jupyter.engine.actions import Proposal
from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.tool import InvalidCall
from mel_jupyter.settings import mel_home
from mel_jupyter.store.workspace import STORE_NAME
from mel_jupyter.system import is_another_machine, relative
from mel_jupyter.tools.text import spellings

SECRETS = "It may hold secrets."
OUTSIDE = "It is outside the workspace."
_SETTINGS = "It is part of the agent's own settings."
_RECORDS = "It is part of the record of runs."

_SECRET_FOLDERS = frozenset({".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".secrets"})
_SECRET_FILE = re.compile(
    r"""
    (?!.*[._-](example|sample|template|dist)$)\.env([._~-].*)? | .+\.env | \.envrc | \.renviron
    | .+\.(pem|key|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate) | id_(rsa|dsa|ecdsa|ed25519)[\w-]*
    | [._]netrc | \.(pgpass|pypirc|npmrc|git-credentials|htpasswd|my\.cnf|databrickscfg|cdsapirc)
    | \.?(credentials|secrets?)(\.(json|toml|ya?ml|ini|cfg|txt))?
    | (kaggle|token|\.?mcp|client_secret.*|.*service[_-]?account.*|.*[_-]credentials)\.json
    """,
    re.VERBOSE,
)
_FULL_OUTPUT = re.compile(r"[0-9a-f]{16,}\.txt")


def is_secret_file(name: str) -> bool:
    # Jupyter's editor keeps a copy of each file under such a name.
    return _SECRET_FILE.fullmatch(name.lower().replace("-checkpoint", "")) is not None


def is_in_git(path: Path) -> bool:
    return any(part.lower() == ".git" for part in path.parts)


@dataclass(frozen=True)
class Place:
    path: Path
    """Absolute, with no links in it."""
    shown: str
    """Relative to the working directory, unless it was named from outside the workspace."""
    private: str | None
    """Why reading it asks first."""
    guarded: bool
    """Whether a blanket approval of edits stops short of it."""
    details: dict[str, str]

    def proposal_to_read(self, title: str) -> Proposal:
        if self.private:
            return Proposal(effect="private_read", title=title, details=self.details)
        return Proposal(effect="read", title=title)


@dataclass(frozen=True)
class Places:
    root: Path
    blobs: Blobs

    def locate(self, name: str) -> Place:
        if is_another_machine(name, self.root):
            raise InvalidCall(f"{name} is on another machine. Use run_python to reach it.")
        try:
            name.encode()
            forms = spellings(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises on `~$book.xlsx`)
            named = Path.cwd() / next(filter(os.path.lexists, forms), forms[0])
            path = Path(os.path.realpath(named))
        except (OSError, ValueError) as error:
            raise InvalidCall(f"{name!r} is not a usable path: {error}.") from None
        named = Path(os.path.normpath(named))
        inside = next((place for place in (named, path) if place.is_relative_to(self.root)), None)
        shown = Path(relative(inside)) if inside else named
        private = SECRETS if is_secret_file(named.name) and not path.is_dir() else self.why_private(path)
        details = {"Leads to": str(path)} if path != named else {}
        if private:
            details["Why it asks"] = private
        guarded = private is not None or is_in_git(path) or self._is_full_output(path)
        return Place(path, shown.as_posix(), private, guarded, details)

    def why_private(self, path: Path) -> str | None:
        if self._is_full_output(path):
            return None
        inside = path.is_relative_to(self.root)
        parts = [part.lower() for part in (path.relative_to(self.root) if inside else path).parts]
        if (
            (is_secret_file(path.name) and not path.is_dir())
            or not _SECRET_FOLDERS.isdisjoint(parts)
            or (is_in_git(path) and path.name.lower() == "config")  # A remote's address may hold a token.
        ):
            return SECRETS
        settings = mel_home().resolve()
        if path.is_relative_to(settings) and not (inside and settings in self.root.parents):
            return _SETTINGS
        if STORE_NAME in parts:
            return _RECORDS
        if not inside:
            return OUTSIDE
        # A kernel often starts in the home folder, whose hidden files are other programs' keys and histories.
        home = Path.home().resolve()
        if home.is_relative_to(self.root) and path != home and path.is_relative_to(home):
            return SECRETS if path.relative_to(home).parts[0].startswith(".") else None
        return None

    def _is_full_output(self, path: Path) -> bool:
        return bool(_FULL_OUTPUT.fullmatch(path.name)) and path.parent == self.blobs.path(path.name).parent.resolve()
