"""From a flow's document to as much of a flow as is sound, with the faults of the rest."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt, ValidationError, field_validator
from pydantic.json_schema import SkipJsonSchema

from tod_dagster.engine.parameters import NAME, Value, filled, names_in
from tod_dagster.flows.faults import Fault, Remark, blaming
from tod_dagster.flows.flow import Arguments, Engine, Flow
from tod_dagster.flows.nodes.base import Node
from tod_dagster.flows.nodes.filling import Scope, fill, filled_address
from tod_dagster.flows.nodes.registry import NODES
from tod_dagster.flows.nodes.settings import NewName
from tod_dagster.flows.nodes.sink import Sink
from tod_dagster.flows.nodes.source import Source
from tod_dagster.flows.partitions import RESERVED, PartitionsSetting
from tod_dagster.flows.schedule import Automation
from tod_dagster.project.address import Address
from tod_dagster.project.composer import check_size
from tod_dagster.project.documents import checked_name
from tod_dagster.project.errors import TodError, listed, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Code, Message, Place
from tod_dagster.project.models import Model, causes, validated, worded

MAX_NODES = 1000


def _one_value(given: object) -> object:
    if not isinstance(given, str | int | float):
        raise ValueError("give it one value: text, a number, a date, true or false")
    return given


Default = Annotated[str | bool | int | float, BeforeValidator(_one_value)]


class FlowDocument(Model):
    description: str | None = None
    """What it is for, in your words."""
    engine: Engine = "duckdb"
    """With `database`, PostgreSQL or Snowflake runs each node whose values it is known to compute as DuckDB does."""
    keep_inputs: NonNegativeInt = 0
    """How many of its last runs keep what their sources read, so that their rows can still be traced."""
    automation: Automation | None = None
    """When it runs by itself: `eager` is after what it reads has been written, and a cron at those times."""
    parameters: dict[str, Default] = Field(default_factory=dict)
    """Names and their defaults, which give their types. Write `${name}` in a setting, and `$name` in SQL."""
    partitions: PartitionsSetting | None = None
    """Runs it once for each period, value or file, which is its parameter `partition`."""
    formerly: SkipJsonSchema[tuple[NewName, ...]] = ()
    """Its earlier names, under which its targets may remember its last append. A rename adds to them."""
    nodes: dict[NewName, dict[Any, Any]]

    @field_validator("parameters")
    @classmethod
    def _are_parameters(cls, parameters: dict[str, Default]) -> dict[str, Default]:
        for name, default in parameters.items():
            if not re.fullmatch(NAME, name) or name in RESERVED:
                raise ValueError(f"{name} cannot name one. Use letters, digits and _, and none of {listed(RESERVED)}")
            try:
                Value.of(default)
            except TodError as error:
                raise ValueError(Message(f"{name}: ", error)) from None
        return parameters


def load_flow(project: Project, name: str) -> Flow:
    return flow_from(project, name, project.read("flow", name))


def flow_from(project: Project, name: str, values: Mapping[str, object]) -> Flow:
    return draft_from(project, name, values).runnable()


def bound_flow(project: Project, written: Flow, arguments: Arguments) -> Flow:
    """As one run has it."""
    if not written.varies:
        return written
    flow = draft_from(project, written.name, written.document, arguments)
    for name, node in flow.nodes.items():
        if (own := written.nodes.get(name)) and _shape(own) != _shape(node):
            cause = "a parameter cannot change a node's type, links, repositories or the names of its rules."
            raise Fault(Remark(f"{cause} Write those out.", name), written.where)
    return flow


def draft_from(project: Project, name: str, values: Mapping[str, object], arguments: Arguments | None = None) -> Flow:
    """As much of a flow's document, saved or not, as is sound."""
    where = project.where("flow", name)
    check_size(values, where)
    document = validated(FlowDocument, values, where)
    if len(document.nodes) > MAX_NODES:
        raise TodError(
            Place(where), f": a flow may have up to {MAX_NODES:,} nodes. Split it into the flows of a sequence."
        )
    nodes: dict[str, Node] = {}
    templates: dict[str, Address] = {}
    defaults = {key: Value.of(each) for key, each in document.parameters.items()}
    whole = Flow(checked_name(name, "flow"), where, nodes, document.description, templates=templates)
    whole = replace(whole, keep_inputs=document.keep_inputs, automation=document.automation, document=values)
    whole = replace(whole, defaults=defaults, partitions=document.partitions, formerly=document.formerly)
    whole = replace(whole, engine=document.engine)
    scope = Scope(whole.values(arguments or Arguments()))
    if arguments:
        given = {key: scope.values[key].text for key in defaults}
        arguments = Arguments(given, arguments.partition if whole.partitions else None)
    whole = replace(whole, arguments=arguments, written=scope.written)
    faults = list(_name_faults(document.nodes))
    for key, settings in document.nodes.items():
        if node := _node(project, key, settings, scope, faults):
            if isinstance(node, Source | Sink) and "${" in str(template := node.dataset):
                templates |= {key: template} if names_in(str(template)) else {}
                node = node.model_copy(update={"dataset": _address(whole, key, template, scope, faults)})
            if isinstance(node, Source):
                node = _located(project, key, node, templates.get(key), faults)
            nodes |= {f"{key}.{label}": source for label, source in node.sources().items()}
            nodes[key] = node
    faults += _link_faults(whole, document.nodes.keys() - nodes.keys())
    faults += _partition_faults(whole)
    sound, unsound = _sorted(whole, faults)
    is_blocked = any(NODES.get(str(document.nodes[key].get("type")), Sink) is Sink for key in unsound)
    return replace(whole, nodes=sound, faults=tuple(faults), unsound=unsound, is_blocked=is_blocked)


def _node(
    project: Project, name: str, settings: Mapping[str, object], scope: Scope, faults: list[Remark]
) -> Node | None:
    kind = str(settings.get("type", ""))
    if kind not in NODES:
        unknown = f"type must be one of {', '.join(NODES)}.{nearest(kind, NODES)}"
        faults.append(Remark(NODES.faults.get(kind, unknown), name, "type"))
        return None
    try:
        given = dict(settings)
        for key in (each for each in settings if each not in ("description", "dataset")):
            with blaming(name, str(key)):
                given[key] = fill(settings[key], scope)
        with blaming(name):
            node = NODES[kind].model_validate(given).resolved(project)
        return node.given(scope.values) if isinstance(node, Source) and scope.values else node
    except ValidationError as error:
        for each in causes(error):
            faults.append(Remark(worded(NODES[kind], each), name, ".".join(map(str, each["loc"])) or None))
    except Fault as fault:
        faults.append(fault.remark)
    return None


def _located(project: Project, name: str, source: Source, template: Address | None, faults: list[Remark]) -> Source:
    try:
        with blaming(name, "query"):
            return source.located(project, template)
    except Fault as fault:
        faults.append(fault.remark)
    return source


def _address(flow: Flow, name: str, template: Address, scope: Scope, faults: list[Remark]) -> Address:
    try:
        if names_in(template.connection):
            raise TodError(
                "a parameter cannot choose the connection. Give the connection ", Code("url_env"), " for that."
            )
        filled(str(template), scope.values)
        if flow.arguments or not names_in(str(template)):
            return filled_address(template, scope.values)
    except TodError as error:
        faults.append(Remark(str(error), name, "dataset"))
    return flow.asset_of(template)


def _shape(node: Node) -> object:
    return node.type, node.links(), node.repositories(), list(node.checks())


def _partition_faults(flow: Flow) -> Iterator[Remark]:
    for name, sink in flow.sinks.items():
        if sink.partition_column and not flow.partitions:
            yield Remark("the flow has no partitions. Give it some, or remove this.", name, "partition_column")
        elif sink.changes == "log" and flow.templates:
            yield Remark("a log follows fixed tables, and an address here has a parameter.", name, "changes")
        elif flow.partitions and sink.cursor and not flow.keeps_apart(name):
            yield Remark("the partitions already divide the rows. Remove it.", name, "cursor")
        elif flow.partitions and sink.mode not in ("append", "merge") and not flow.keeps_apart(name):
            remedy = "Put ${partition} in its address, or use the mode replace with a partition_column."
            yield Remark(f"each partition would take the place of all the others in {sink.dataset}. {remedy}", name)


def owner(link: str, names: Collection[str]) -> str:
    """The node that a link names, whether or not it has that output."""
    return link if link in names else link.rpartition(".")[0] or link


def _name_faults(names: Collection[str]) -> Iterator[Remark]:
    seen: dict[str, str] = {}
    lowered = {name.lower() for name in names}
    for name in names:
        if "." in name and (stem := name.rpartition(".")[0]).lower() in lowered:
            yield Remark(f"its name reads as an output of {stem}. Rename it without the dot.", name)
        elif (twin := seen.setdefault(name.lower(), name)) != name:
            yield Remark(f"SQL cannot tell its name from {twin}. Rename one of them.", name)


def _link_faults(flow: Flow, invalid: set[str]) -> Iterator[Remark]:
    writers: dict[Address, str] = {}
    for name, sink in flow.sinks.items():
        if writers.setdefault(sink.dataset, name) != name:
            yield Remark(f"two sinks write {sink.dataset}. Give one another dataset.", name, "dataset")
    for name, node in flow.nodes.items():
        for setting, link in node.links().items():
            feeder = owner(link, flow.nodes.keys() | invalid)
            if link in flow.outputs or feeder in invalid:
                continue
            if feeder in flow.sinks:
                yield Remark(f"{feeder} is a sink, which has no output.", name, setting)
            elif feeder in flow.nodes:
                own = [each for each, output in flow.outputs.items() if output.node == feeder]
                yield Remark(
                    f"{feeder} has no output {link.removeprefix(f'{feeder}.')}. Link one of {listed(own)}.",
                    name,
                    setting,
                )
            else:
                yield Remark(f"{link} is not a node.{nearest(link, flow.outputs)}", name, setting)


def _sorted(flow: Flow, faults: list[Remark]) -> tuple[dict[str, Node], dict[str, Remark]]:
    """The nodes with no fault in or above them, each after its inputs, and the others. Adds each cycle's fault."""
    names = {*flow.nodes, *(str(fault.node) for fault in faults)}
    feeders = {
        name: [flow.outputs[link].node if link in flow.outputs else owner(link, names) for link in flow.inputs(name)]
        for name in flow.nodes
    }
    while True:
        try:
            order = list(TopologicalSorter(feeders).static_order())
            break
        except CycleError as error:
            cycle = error.args[1]
        faults.append(Remark(f"it is in a cycle: {' -> '.join(cycle)}. Remove one of those links.", cycle[0]))
        feeders[cycle[0]] = []
    unsound = {str(fault.node): fault for fault in reversed(faults)}
    sound: dict[str, Node] = {}
    for name in order:
        if above := next((unsound[each] for each in (name, *feeders.get(name, ())) if each in unsound), None):
            unsound[name] = above
        elif name in flow.nodes:
            sound[name] = flow.nodes[name]
    # Sinks come last and as written, which is the order in which a run reports them.
    sinks = {name: node for name, node in flow.sinks.items() if name in sound}
    return {name: node for name, node in sound.items() if name not in sinks} | sinks, unsound
