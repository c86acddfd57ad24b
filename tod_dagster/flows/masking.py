"""Where a flow masks, and so what it must not quote."""

from dataclasses import dataclass

from tod_dagster.engine.column_lineage.uses import Use
from tod_dagster.engine.plan import StepError
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.nodes.prepare import Prepare
from tod_dagster.flows.nodes.prepare.columns import Drop
from tod_dagster.flows.nodes.prepare.masks import WORDING, Mask
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.nodes.source import Source
from tod_dagster.project.errors import TodError, unquoted
from tod_dagster.project.messages import Message

_WHERE_TO_LOOK = "Values are withheld, as some are masked. A preview shows them."


@dataclass(frozen=True)
class Copied:
    """A source whose rows reach a sink as they are, but for masks."""

    node: str
    source: Source
    masked: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()


def copied(flow: Flow, sink: Sink) -> Copied | None:
    """None for a query's rows, as it is no table that could be copied."""
    if source := flow.sources.get(sink.input):
        return None if source.query else Copied(sink.input, source)
    node = flow.nodes.get(sink.input)
    if not (isinstance(node, Prepare) and node.masks and node.input in flow.sources):
        return None
    if flow.sources[node.input].query or not all(isinstance(step, Mask | Drop) for step in node.steps):
        return None
    masked = tuple(name for step in node.steps if isinstance(step, Mask) for name in step.mask)
    dropped = tuple(name for step in node.steps if isinstance(step, Drop) for name in step.drop)
    return Copied(node.input, flow.sources[node.input], masked, dropped)


def is_masked(use: Use) -> bool:
    return use.is_direct and WORDING in use.said


def withheld(error: Exception, node: str | None = None) -> str:
    """What a failure says, without the values that it may quote. `node` is given if it runs a user's code."""
    if node:
        return f"Node {node}: its function failed. {_WHERE_TO_LOOK}"
    if isinstance(error, StepError) and error.may_quote:
        return f"{error.place}a value cannot be computed. {_WHERE_TO_LOOK}"
    if not isinstance(error, TodError):
        return f"{type(error).__name__}. {_WHERE_TO_LOOK}"
    return message if (message := unquoted(str(error))) == str(error) else Message(message, f" {_WHERE_TO_LOOK}")
