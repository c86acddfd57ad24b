"""`.tod/deleted/`: the part of the trash that holds flows, sequences, repositories, terms and saved graphs."""

import secrets
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from tod_dagster.lineage.saved import existing_graph, graph_file
from tod_dagster.project.errors import NotFound
from tod_dagster.project.folder import Project
from tod_dagster.project.renames import record_rename
from tod_dagster.project.saving import save_text

Kind = Literal["flow", "sequence", "repository", "term", "graph"]


class Discarded(BaseModel):
    id: str
    kind: Kind
    name: str
    at: datetime
    narrower: list[str] = []
    """The terms that had it among their broader ones."""
    was_paused: bool = False


def positions_file(project: Project, flow: str) -> Path:
    """Apart from the flow, so that moving a node changes nothing that a run or a review looks at."""
    return project.file("flow", flow).with_suffix(".positions.json")


def discard(
    project: Project, kind: Kind, name: str, *, narrower: list[str] | None = None, was_paused: bool = False
) -> Discarded:
    """Its files go only once their copies and the label are whole."""
    project.rights.require_removal(kind, name)
    now = datetime.now(UTC)
    item = Discarded(
        id=secrets.token_hex(4), kind=kind, name=name, at=now, narrower=narrower or [], was_paused=was_paused
    )
    _home(project).mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder := _home(project) / item.id).mkdir()
    files = {copy: file for copy, file in _files(project, kind, name).items() if file.exists()}
    for copy, file in files.items():
        shutil.copyfile(file, folder / copy)
    relabel(project, item)
    for file in files.values():
        file.unlink()
    if kind in ("flow", "sequence"):
        record_rename(project, name, f"trash/{item.id}")
    return item


def items(project: Project) -> list[Discarded]:
    """The newest first."""
    found = []
    for label in _home(project).glob("*/label.json"):
        with suppress(OSError, ValidationError):
            item = Discarded.model_validate_json(label.read_bytes())
            if project.rights.may_restore(item.kind, label.with_name("document").read_bytes()):
                found.append(item.model_copy(update={"id": label.parent.name}))
    return sorted(found, key=lambda item: item.at, reverse=True)


def find(project: Project, id: str) -> Discarded:
    for item in items(project):
        if item.id == id:
            return item
    raise NotFound("That is no longer in the trash. It has been restored, or deleted for good.")


def put_back(project: Project, item: Discarded, name: str) -> None:
    """The caller sees to it that the name is valid and free."""
    project.rights.require_save(item.kind, name, document_of(project, item).read_bytes())
    for copy, file in _files(project, item.kind, name).items():
        if (kept := _home(project) / item.id / copy).exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(kept, file)
    if item.kind in ("flow", "sequence"):
        record_rename(project, f"trash/{item.id}", name)
    forget(project, item)


def document_of(project: Project, item: Discarded) -> Path:
    return _home(project) / item.id / "document"


def relabel(project: Project, item: Discarded) -> None:
    save_text(_home(project) / item.id / "label.json", item.model_dump_json())


def forget(project: Project, item: Discarded) -> None:
    shutil.rmtree(_home(project) / item.id)


def _home(project: Project) -> Path:
    return project.private / "deleted"


def _files(project: Project, kind: Kind, name: str) -> dict[str, Path]:
    """By the names of their copies."""
    document = graph_file(project, name) if kind == "graph" else project.file(kind, name)
    return {"document": document} | ({"positions": positions_file(project, name)} if kind == "flow" else {})


def delete_graph(project: Project, name: str) -> Discarded:
    with project.lock("documents"):
        existing_graph(project, name)
        return discard(project, "graph", name)
