"""Flows in the designer: their documents, what is wrong with them, and samples of their nodes."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from tod_dagster.actions.designer import drafts, saved_flows
from tod_dagster.actions.documents.trash import Discarded
from tod_dagster.catalog.files.versions import unchanged_document, version_of
from tod_dagster.flows.design.additions import Addition
from tod_dagster.flows.design.outline import node_schema, outline
from tod_dagster.flows.design.preview import SAMPLE_NOTICE
from tod_dagster.flows.document import FlowDocument, draft_from
from tod_dagster.flows.execute_node import Placement
from tod_dagster.flows.faults import Remark
from tod_dagster.flows.library import Library
from tod_dagster.flows.nodes.registry import NODES
from tod_dagster.project.code import Code, Function
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.server.security.access import Editor, Reader, Viewer, Visit, as_reader_if_able, require
from tod_dagster.server.shapes import Form, Heading, Sample

router = APIRouter(tags=["flows"])


class NodeType(BaseModel):
    outputs: list[str]
    """The main one is empty."""
    json_schema: dict[str, Any]


class FlowForms(BaseModel):
    flow: dict[str, Any]
    """The JSON Schema of a flow's own settings."""
    nodes: dict[str, NodeType]


class FlowSummary(BaseModel, WithParts):
    name: str
    description: str | None
    writes: list[str]
    is_unfinished: bool
    error: Said | None


class FlowDesign(Form):
    document: dict[str, Any]
    positions: saved_flows.Positions = Field(default_factory=dict)
    version: str | None
    """None for a new flow."""


class FlowDraft(Form):
    document: dict[str, Any] | None = None
    """By default the saved one. Only an editor may give another."""

    def allowed(self, visit: Visit) -> dict[str, Any] | None:
        require(visit.account, "reader" if self.document is None else "editor")
        return self.document


class FlowCheck(BaseModel):
    faults: list[Remark]
    notices: list[Remark]
    columns: dict[str, list[Heading]]
    """Of each output, as far as they are known."""
    placements: dict[str, Placement]
    """Under `engine: database`, where each node would run."""


class AddedDataset(Form):
    addition: Addition
    dataset: str


class FlowAdditions(Form):
    document: dict[str, Any]
    datasets: list[AddedDataset]


class FlowProposal(BaseModel, WithParts):
    nodes: dict[str, dict[str, Any]]
    notices: list[Said]


@router.get("/flow-forms")
def get_flow_forms(_: Viewer) -> FlowForms:
    nodes = {kind: NodeType(outputs=list(node.outputs), json_schema=node_schema(kind)) for kind, node in NODES.items()}
    return FlowForms(flow=FlowDocument.model_json_schema(), nodes=nodes)


@router.get("/functions")
def list_functions(visit: Viewer) -> list[Function]:
    """Those that a python node can call. They are found without running any code."""
    return Code(visit.project.root).functions()


@router.get("/flows")
def list_flows(visit: Viewer) -> list[FlowSummary]:
    library = Library.load(visit.project)
    known, migrated = library.drafts | library.flows, library.migrated()
    return [
        FlowSummary(
            name=name,
            description=known[name].description if name in known else None,
            writes=list(map(str, known[name].targets)) if name in known else [],
            is_unfinished=library.is_unfinished(name),
            error=None if library.is_unfinished(name) else visit.redact(library.broken_flows.get(name)),
        )
        for name in sorted(visit.project.names("flow"), key=lambda name: name in migrated)
    ]


@router.get("/flows/{name}")
@as_reader_if_able
def open_flow(visit: Viewer, name: str) -> FlowDesign:
    version = version_of(visit.project, "flow", name)
    document, positions = saved_flows.open_design(visit.project, name)
    if not visit.sees_data:
        flow = draft_from(visit.project, name, {"nodes": visit.project.read("flow", name).get("nodes") or {}})
        document = outline(document, visit.pivoted.nodes_reached(flow))
    return FlowDesign(document=document, positions=positions, version=version)


@router.put("/flows/{name}")
def save_flow(visit: Editor, name: str, design: FlowDesign) -> FlowDesign:
    with unchanged_document(visit.project, "flow", name, design.version):
        saved_flows.save_design(visit.project, name, design.document, design.positions)
        return open_flow(visit, name)


@router.delete("/flows/{name}")
def delete_flow(visit: Editor, name: str, version: str) -> Discarded:
    with unchanged_document(visit.project, "flow", name, version):
        return saved_flows.delete_design(visit.project, name)


@router.post("/flows/{name}/check")
def check_flow(visit: Reader, name: str, draft: FlowDraft) -> FlowCheck:
    checked = drafts.check(visit.project, name, draft.allowed(visit))
    columns = {link: Heading.of(schema) for link, schema in checked.schemas.items()}
    return FlowCheck(
        placements=dict(checked.placements), faults=checked.faults, notices=checked.notices, columns=columns
    )


@router.post("/flows/{name}/sample")
def sample_node(visit: Reader, name: str, output: str, draft: FlowDraft, fresh: bool = False) -> Sample:
    """`output` is `NODE` or `NODE.NAME`. Unless `fresh`, a database table's first rows are those last read."""
    rows = drafts.preview(visit.project, name, output, document=draft.allowed(visit), trust_tables=not fresh)
    return Sample.of(replace(rows, notices=[each for each in rows.notices if each != SAMPLE_NOTICE]))


@router.post("/flow-additions")
def propose_additions(visit: Editor, additions: FlowAdditions) -> FlowProposal:
    """The nodes that these datasets would add to a flow, or complete in it. Nothing is saved."""
    wanted = [(each.addition, each.dataset) for each in additions.datasets]
    added = drafts.propose(visit.project, additions.document, wanted)
    return FlowProposal(nodes=added.nodes, notices=added.notices)
