"""`.tod/trash/`: deleted files and folders, and the old content of replaced files."""

import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from os.path import lexists
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command, Message
from tod_dagster.project.models import Model
from tod_dagster.project.rights import Touched
from tod_dagster.project.saving import save_text

Reason = Literal["deleted", "replaced", "repaired", "edited"]


class Trashed(Model):
    id: str
    address: Address
    """Where it was, by the names of today."""
    first: Address | None = None
    """Its address in `documents`, if that is another."""
    place: str = ""
    """That of its connection then."""
    kind: str
    size: int | None = None
    reason: Reason
    at: datetime
    documents: dict[str, str] = Field(default_factory=dict)
    """The text of the saved settings that went with it, by their document's name."""
    layout: dict[str, object] | None = None
    """The saved read settings of a file whose new content needed others."""


@dataclass(frozen=True)
class Trash:
    project: Project

    @property
    def folder(self) -> Path:
        return self.project.private / "trash"

    def content(self, item: Trashed) -> Path:
        return self.folder / item.id / "content"

    def items(self) -> list[Trashed]:
        """The newest first."""
        found = []
        for label in self.folder.glob("*/label.json"):
            with suppress(OSError, ValidationError):
                item = Trashed.model_validate_json(label.read_bytes()).model_copy(update={"id": label.parent.name})
                if lexists(self.content(item)) and self.project.rights.may_change(
                    Touched(writes=frozenset({item.address}))
                ):
                    found.append(item)
        return sorted(found, key=lambda item: item.at, reverse=True)

    def find(self, typed: str) -> Trashed:
        """The item of an id, or the newest of an address."""
        items = self.items()
        for item in items:
            if typed.rstrip("/") in (item.id, str(item.address)):
                return item
        for item in items:
            if typed.startswith(f"{item.address}/"):
                raise TodError(f"{typed} is not in the trash by itself. Restore its folder, {item.address}.")
        hint = nearest(typed, (str(item.address) for item in items)) or Message(
            " ", Command("trash"), " lists what is."
        )
        raise TodError(f"{typed} is not in the trash.", hint)

    @contextmanager
    def receiving(
        self,
        catalog: Catalog,
        address: Address,
        kind: str,
        size: int | None,
        reason: Reason,
        documents: Mapping[str, str] | None = None,
        layout: Mapping[str, object] | None = None,
    ) -> Iterator[Trashed]:
        """A new item, whose `content` the block makes in one step. The label comes first, in case of a kill."""
        item = Trashed(
            id=secrets.token_hex(4),
            address=address,
            place=catalog.place(address.connection),
            kind=kind,
            size=size,
            reason=reason,
            at=datetime.now(UTC),
            documents=documents or {},
            layout=layout,
        )
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.folder / item.id).mkdir()
        try:
            save_text(self.folder / item.id / "label.json", item.model_dump_json())
            yield item
        finally:
            if not lexists(self.content(item)):
                self.forget(item)

    def follow(self, old: Address, new: Address) -> None:
        """What was in a folder goes back there, and an old version to its file, whatever those are now called."""
        for item in self.items():
            # What was deleted at that very address was another file.
            if old.contains(item.address) and (item.address != old or item.reason != "deleted"):
                moved = {"address": new.child(*item.address.path[len(old.path) :]), "first": item.first or item.address}
                save_text(self.folder / item.id / "label.json", item.model_copy(update=moved).model_dump_json())

    def forget(self, item: Trashed) -> None:
        shutil.rmtree(self.folder / item.id)

    def empty(self) -> list[Trashed]:
        items = self.items()
        for item in items:
            self.forget(item)
        return items
