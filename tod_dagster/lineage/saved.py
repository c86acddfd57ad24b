"""`assets/lineage/`: graphs kept under a name, as they were."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from tod_dagster.lineage.graph import Graph, as_plain, from_json
from tod_dagster.project.documents import MAX_NAME
from tod_dagster.project.errors import NotFound, TodError, listed, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.messages import Message, Option
from tod_dagster.project.saving import digest, save_text

_FOLDER = "assets/lineage"


@dataclass(frozen=True)
class SavedGraph(WithParts):
    name: str
    saved_at: datetime | None = None
    start: tuple[str, ...] = ()
    error: Said | None = None
    version: str | None = None


class _Heading(BaseModel):
    saved_at: datetime | None = None
    start: tuple[str, ...] = ()


def list_graphs(project: Project) -> list[SavedGraph]:
    found = []
    for name in _names(project):
        content = graph_file(project, name).read_bytes()
        try:
            heading = _Heading.model_validate_json(content)
            found.append(SavedGraph(name, heading.saved_at, heading.start, version=digest(content)))
        except ValidationError:
            found.append(SavedGraph(name, error=_damaged(name), version=digest(content)))
    return found


def graph_version(project: Project, name: str) -> str | None:
    """Changes when the saved graph does. None if there is none."""
    return digest(graph_file(project, name).read_bytes()) if name in _names(project) else None


def checked_graph_name(name: str) -> str:
    is_plain = name[:1].isalnum() and name == name.strip() and all(each.isalnum() or each in " _-." for each in name)
    if not is_plain or len(name.encode()) > MAX_NAME:
        raise TodError(
            f"{name!r} cannot name a graph. Start with a letter or digit, and use up to {MAX_NAME} of those, "
            "spaces, _, - and dots."
        )
    return name


def save_graph(project: Project, name: str, graph: Graph, *, overwrite: bool = False) -> str:
    """Says where it is."""
    checked_graph_name(name)
    saved_at = datetime.now(UTC).isoformat(timespec="seconds")
    text = json.dumps({"saved_at": saved_at, **as_plain(graph)}, indent=1, ensure_ascii=False)
    with project.lock("documents"):
        if graph_file(project, name).exists() and not overwrite:
            raise TodError(
                f"A graph is already saved as {name}. Choose another name, or replace it with ",
                Option("lineage --force"),
                ".",
            )
        project.rights.require_save("graph", name)
        save_text(graph_file(project, name), f"{text}\n")
    return f"{_FOLDER}/{name}.json"


def open_graph(project: Project, name: str) -> Graph:
    try:
        graph = from_json(existing_graph(project, name).read_bytes())
    except ValidationError:
        raise TodError(_damaged(name)) from None
    if not {*graph.start, *(end for edge in graph.edges for end in (edge.source, edge.target))} <= {
        node.id for node in graph.nodes
    }:
        raise TodError(_damaged(name))
    return graph


def _names(project: Project) -> list[str]:
    return project.rights.listed("graph", sorted(path.stem for path in (project.root / _FOLDER).glob("[!.]*.json")))


def graph_file(project: Project, name: str) -> Path:
    project.rights.require_file("graph", name)
    return project.root / _FOLDER / f"{name}.json"


def existing_graph(project: Project, name: str) -> Path:
    if name not in (known := _names(project)):
        hint = nearest(name, known) or (
            f" There are: {listed(known)}." if known else Message(" Save one with ", Option("lineage --save NAME"), ".")
        )
        raise NotFound(f"There is no saved graph named {name}.", hint)
    return graph_file(project, name)


def _damaged(name: str) -> str:
    return f"{_FOLDER}/{name}.json is not a saved graph. Restore it from git, or save it again."
