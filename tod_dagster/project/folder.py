"""Where things are in a project folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from tod_dagster.project.documents import editing, read_document
from tod_dagster.project.errors import TodError, listed, nearest
from tod_dagster.project.messages import Command
from tod_dagster.project.models import validated
from tod_dagster.project.rights import ALL, Rights
from tod_dagster.project.saving import digest, save_text
from tod_dagster.project.settings import Settings

if TYPE_CHECKING:
    from filelock import BaseFileLock

SETTINGS_FILE = "tod.yaml"

Kind = Literal["dataset", "flow", "sequence", "repository", "term", "connection"]
_FOLDERS: dict[Kind, str] = {
    "dataset": "assets/datasets",
    "flow": "assets/flows",
    "sequence": "assets/sequences",
    "repository": "assets/repositories",
    "term": "assets/terms",
    "connection": "resources/connections",
}
_GOVERNING = (SETTINGS_FILE, "workspace.yaml", "pyproject.toml", "openlineage.yml", "resources")


@dataclass(frozen=True)
class Project:
    root: Path
    prefix: str = field(default="", kw_only=True)
    """What its asset keys and jobs start with, where it shares a code location."""
    rights: Rights = field(default=ALL, kw_only=True)
    """Documents and connections that these do not show are as if they were not there."""

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Self:
        root = Path(path).resolve()
        if not (root / SETTINGS_FILE).is_file():
            raise TodError(f"{root} is not a project: it has no {SETTINGS_FILE}. Make one with ", Command("init"), ".")
        return cls(root)

    @classmethod
    def nearby(cls) -> Self | None:
        """The project in `TOD_PROJECT`, or else the one that holds the current folder."""
        if named := os.environ.get("TOD_PROJECT"):
            return cls.at(named)
        here = Path.cwd().resolve()
        return next((cls(folder) for folder in (here, *here.parents) if (folder / SETTINGS_FILE).is_file()), None)

    @classmethod
    def current(cls) -> Self:
        project = cls.nearby()
        if project is None:
            raise TodError("This folder is not in a project. Go to one, or make one with ", Command("init"), ".")
        return project

    @cached_property
    def settings(self) -> Settings:
        return validated(Settings, read_document(self.root / SETTINGS_FILE, SETTINGS_FILE), SETTINGS_FILE)

    @cached_property
    def private(self) -> Path:
        """`.tod/`: what tod keeps for itself, out of git."""
        return self.root / ".tod"

    @cached_property
    def workspaces(self) -> Path:
        """It holds each account's own folder."""
        return self.private / "workspaces"

    @property
    def whole(self) -> Self:
        """For what must hold for everyone, such as a cache. Nothing of it may be told."""
        return self if self.rights.is_total else replace(self, rights=ALL)

    def is_secret(self, path: Path) -> bool:
        """Whether a real path is `.env`, or in `.tod/`."""
        return self._top(path) in (".env", self.private.name)

    def governs(self, path: Path) -> bool:
        """Whether a real path has a say in what is run or reached, beyond the documents that an editor may change."""
        top = self._top(path)
        return self.root.is_relative_to(path) or top.startswith(".") or top in _GOVERNING

    def _top(self, path: Path) -> str:
        """Folded, as some file systems do."""
        inside = path.parts[len(self.root.parts) :] if path.parts[: len(self.root.parts)] == self.root.parts else ()
        return inside[0].casefold() if inside else ""

    def where(self, kind: Kind, name: str) -> str:
        """A document's path from the root, as messages give it."""
        return f"{_FOLDERS[kind]}/{name}.yaml"

    def file(self, kind: Kind, name: str) -> Path:
        self.rights.require_file(kind, name)
        return self.root / self.where(kind, name)

    def names(self, kind: Kind) -> list[str]:
        return self.rights.listed(kind, sorted(path.stem for path in (self.root / _FOLDERS[kind]).glob("[!.]*.yaml")))

    def has(self, kind: Kind, name: str) -> bool:
        is_saved = "/" not in name and os.path.isfile(self.root / self.where(kind, name))  # noqa: PTH113 (long names)
        return is_saved and self.rights.has(kind, name)

    def read(self, kind: Kind, name: str) -> dict[str, Any]:
        if not self.has(kind, name):
            known = self.names(kind)
            hint = nearest(name, known) or (f" There are: {listed(known)}." if known else "")
            raise TodError(f"There is no {kind} named {name}.{hint}")
        where = self.where(kind, name)
        return self.rights.shown(kind, read_document(self.root / where, where))

    @contextmanager
    def edit(self, kind: Kind, name: str) -> Iterator[dict[str, Any]]:
        with self.lock("documents"), editing(self.file(kind, name), self.where(kind, name)) as document:
            yield document
            self.rights.require_save(kind, name, document)

    def save(self, kind: Kind, name: str, text: str) -> None:
        """The caller holds the lock of the documents."""
        self.rights.require_save(kind, name, text.encode())
        save_text(self.file(kind, name), text)

    def lock(self, subject: str) -> "BaseFileLock":
        """A lock that all processes of the project share, and that ends with its holder."""
        from filelock import FileLock

        return FileLock(self.private / "locks" / digest(subject))
