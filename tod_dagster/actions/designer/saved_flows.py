"""Opening, saving and deleting a flow in the designer."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tod_dagster.actions.documents.trash import Discarded, discard, positions_file
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.design.forms import for_forms, from_forms
from tod_dagster.flows.document import FlowDocument, draft_from
from tod_dagster.flows.edges.updating import update_edges
from tod_dagster.flows.library import Library
from tod_dagster.project.documents import checked_name
from tod_dagster.project.errors import NotFound, TodError, listed, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Code
from tod_dagster.project.models import validated
from tod_dagster.project.revising import revised
from tod_dagster.project.saving import save_text

Positions = dict[str, tuple[int, int]]
"""Where the user has put each node. Without any, the layout is automatic."""


def open_design(project: Project, name: str) -> tuple[dict[str, Any], Positions]:
    if not project.has("flow", name):
        raise NotFound(f"There is no flow named {name}.{nearest(name, project.names('flow'))}")
    positions: Positions = {}
    with suppress(OSError, ValidationError):
        positions = TypeAdapter(Positions).validate_json(positions_file(project, name).read_bytes())
    document = _written(project, name)
    # The forms have no place for a setting that is not known.
    validated(FlowDocument, document, project.where("flow", name))
    return for_forms(document), positions


def save_design(project: Project, name: str, document: Mapping[str, Any], positions: Positions) -> None:
    """A flow may be saved with faults in its nodes, as work in progress."""
    if project.has("sequence", checked_name(name, "flow")):
        raise TodError(f"A sequence is named {name}. Choose another name for the flow.")
    draft_from(project, name, document)
    file, exists = project.file("flow", name), project.has("flow", name)
    with project.lock("documents"):
        values = from_forms(_written(project, name) if exists else {"nodes": {}}, document)
        before = file.read_bytes().decode() if exists else ""
        project.rights.require_save("flow", name)
        if (after := revised(before, values)) != before:
            project.save("flow", name, after)
        lines = [f"  {json.dumps(node)}: {list(at)}" for node, at in positions.items() if node in document["nodes"]]
        if lines:
            save_text(positions_file(project, name), "{\n" + ",\n".join(lines) + "\n}\n")
        else:
            positions_file(project, name).unlink(missing_ok=True)
    if after != before:
        update_edges(Catalog(project), Library.load(project))


def delete_design(project: Project, name: str) -> Discarded:
    """The datasets that it wrote stay."""
    if not project.has("flow", name):
        raise NotFound(f"There is no flow named {name}.")
    if users := [key for key, each in Library.load(project).sequences.items() if name in each.steps]:
        raise TodError(f"{name} is a step of the sequence {listed(users)}. Remove it there first.")
    with project.lock("documents"):
        item = discard(project, "flow", name)
    update_edges(Catalog(project), Library.load(project))
    return item


def _written(project: Project, name: str) -> dict[str, Any]:
    document = project.read("flow", name)
    document["nodes"] = nodes = document.get("nodes") or {}
    if not (isinstance(nodes, dict) and all(isinstance(each, dict) for each in nodes.values())):
        raise TodError(f"{project.where('flow', name)}: write the nodes as ", Code("name: {type: ...}"), " lines.")
    return document
