"""What every trace and overview gives: nodes, and edges that point the way the data flows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from tod_dagster.project.message_fields import Said, WithParts

NodeKind = Literal["dataset", "column", "flow", "procedure", "asset", "repository", "sequence", "node", "term"]
EdgeKind = Literal["data", "copy", "computed", "indirect", "step", "narrower", "defines"]


@dataclass(frozen=True, slots=True)
class NodeColumn:
    id: str
    name: str
    type: str | None = None


@dataclass(frozen=True, slots=True)
class Node(WithParts):
    id: str
    kind: NodeKind
    label: str
    type: str | None = None
    """A dataset's format, a column's type, the type of a flow's node, or the kind of a term."""
    parent: str | None = None
    """The id of a column's dataset, or of a node's flow."""
    columns: tuple[NodeColumn, ...] = ()
    description: str | None = None
    rows_read: int | None = None
    rows_written: int | None = None
    unresolved: Said | None = None
    """Why some of what feeds it is not known."""


@dataclass(frozen=True, slots=True)
class Edge:
    source: Annotated[str, Field(alias="from")]
    target: Annotated[str, Field(alias="to")]
    kind: EdgeKind = "data"
    expression: str | None = None
    by: str | None = None
    """The flow or procedure that an edge passes, where that is not a node of its own."""
    unresolved: bool = False
    """Whether it only may hold."""
    toward: tuple[str, ...] = ()
    """On an edge into a flow, those of the flow's targets that it reaches."""


@dataclass(frozen=True)
class Graph(WithParts):
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    start: tuple[str, ...] = ()
    """The nodes that it was traced from."""
    run_id: str | None = None
    notices: tuple[Said, ...] = ()


@dataclass
class Drawing:
    """A graph in the making, which holds each node and edge once."""

    nodes: dict[str, Node] = field(default_factory=dict)
    edges: dict[tuple[str, str, str | None], Edge] = field(default_factory=dict)
    inflows: dict[tuple[str, str], dict[str, None]] = field(default_factory=dict)

    def add(self, *nodes: Node) -> None:
        for node in nodes:
            self.nodes.setdefault(node.id, node)

    def link(self, *edges: Edge) -> None:
        self.edges.update({(each.source, each.target, each.by): each for each in edges})

    def pass_through(self, source: str, flow: str, target: str) -> None:
        """A flow is one node, so an edge into it remembers which of the edges out of it are its own."""
        self.inflows.setdefault((source, flow), {})[target] = None

    def graph(self, start: Iterable[str] = (), run_id: str | None = None, notices: Iterable[str] = ()) -> Graph:
        into = (Edge(source, flow, toward=tuple(targets)) for (source, flow), targets in self.inflows.items())
        ends = dict.fromkeys((flow, target) for (_, flow), targets in self.inflows.items() for target in targets)
        edges = (*into, *(Edge(*each) for each in ends), *self.edges.values())
        return Graph(tuple(self.nodes.values()), edges, tuple(start), run_id, tuple(dict.fromkeys(notices)))


def as_plain(graph: Graph) -> dict[str, Any]:
    plain: dict[str, Any] = _adapter().dump_python(graph, mode="json", by_alias=True, exclude_computed_fields=True)
    return plain


def from_json(text: bytes) -> Graph:
    return _adapter().validate_json(text)


@cache
def _adapter() -> TypeAdapter[Graph]:
    return TypeAdapter(Graph)
