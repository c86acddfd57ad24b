"""One op for each node of a designed flow, and one for many plain copies. Each asks the loader, and tells of it."""

import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dagster import Failure, In, Nothing, OpDefinition, OpExecutionContext, Out, Output

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.execute_node import Executed
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.writing.agenda import NodeRef
from tod_dagster.flows.writing.load import Loader
from tod_dagster.flows.writing.results import Failed, Written
from tod_dagster.orchestration import naming
from tod_dagster.orchestration.definitions.events import Results, node_metadata, ran_node, sink_events
from tod_dagster.orchestration.definitions.failures import as_failure, failure
from tod_dagster.orchestration.definitions.placement import Lineup
from tod_dagster.orchestration.definitions.resource import engine_of
from tod_dagster.orchestration.openlineage.reporting import Reporter
from tod_dagster.project.errors import counted

RESULT = "result"
CHECKS = (naming.VERIFIED, naming.NOTICES)

# Shared by all ops, as Dagster is slow to resolve a type. Rows and plans pass through the run's folder.
_AFTER = In(Nothing)
_SIGNAL = Out(Nothing, is_required=False)
_MOST_ERRORS = 20


def ports_of(flow: Flow, name: str) -> dict[str, str]:
    """The outputs that feed a node, by the names of its op's inputs."""
    return {f"plan_{index}": link for index, link in enumerate(flow.inputs(name))}


def rules_of(flow: Flow, sink: str) -> dict[str, str]:
    """The description of each rule above a sink, by the name of its asset check."""
    above = ((name, flow.nodes[name].checks()) for name in flow.upstream(sink))
    return {naming.rule_name(name, rule): about for name, rules in above for rule, about in rules.items()}


def node_op(lineup: Lineup, flow: Flow, name: str, inputs: Sequence[str]) -> OpDefinition:
    node, ref = flow.nodes[name], NodeRef(flow.name, name)
    if name in flow.sinks:
        about = f"Stages, verifies and publishes {flow.sinks[name].dataset}."
        outs = {RESULT: _dataset(lineup)} | dict.fromkeys((*CHECKS, *rules_of(flow, name)), _SIGNAL)
    else:
        about = str(type(node).__doc__)
        if source := flow.sources.get(name):
            about = f"Reads {'a query on ' * bool(source.query)}{source.dataset}."
        readers = flow.readers(flow.used)
        outs = {
            each.part or RESULT: _SIGNAL for link, each in flow.outputs.items() if each.node == name and readers[link]
        }

    def body(context: OpExecutionContext, _: object) -> Results:
        loader, reporter = _at_hand(context, lineup)
        if ref not in loader.agenda.nodes:
            context.log.info("Nothing to do: a target's checks are evaluated when it is written.")
            return
        # The flow as it was when the run began, which another process may have seen differently.
        own, has_failed = loader.agenda.flows[flow.name], True
        reporter.start(own)
        try:
            with as_failure():
                deque(loader.settle([ref]), maxlen=0)
            result = loader.result(ref)
            if name in flow.sinks:
                yield from sink_events(context, loader, ref, RESULT)
            elif isinstance(result, Executed):
                metadata = node_metadata(own, name, result)
                yield from (Output(None, port, metadata) for port in outs if port in context.selected_output_names)
            has_failed = isinstance(result, Failed)
        finally:
            reporter.end(own, name, has_failed)
        if isinstance(result, Failed):
            if result.cause != "earlier":
                raise failure(result.message)
            context.log.warning(result.message)

    return _op(
        lineup, flow.name, naming.op_name(lineup.scope, flow.name, name), body, inputs, outs, node.description or about
    )


def copies_op(
    lineup: Lineup, migration: str, share: int, flows: Mapping[str, Flow], inputs: Sequence[str]
) -> OpDefinition:
    """`flows` are its own share, by the names of their outputs. It also tells of the others' that it has done."""

    def body(context: OpExecutionContext, _: object) -> Results:
        loader, reporter = _at_hand(context, lineup)
        selected = context.selected_output_names
        outputs = {_sink_of(flow): name for name, flow in flows.items() if name in selected}
        # Outside a sequence, other steps wait for a target's output, which only its own step can give.
        every = {*map(_sink_of, lineup.copies[migration])} if lineup.job else outputs.keys()
        own = [ref for ref in loader.agenda.groups if ref in outputs]
        others = [ref for ref in loader.agenda.groups if ref in every and ref not in outputs]
        refs = own + others if lineup.shares > 1 else own
        for ref in own:
            reporter.start(loader.agenda.flows[ref.flow])
        _start_helpers(context, lineup, loader, refs)

        def told(ref: NodeRef, output: str | None) -> Results:
            if ref in every and loader.result(ref) and loader.tasks.claim(("told", ref)):
                yield from _copy_events(context, loader, reporter, ref, output)

        try:
            with as_failure():
                for ref in loader.settle(refs):
                    yield from told(ref, outputs.get(ref))
        except BaseException:
            for ref in own + others:
                deque(told(ref, None), maxlen=0)
            for ref in own:
                reporter.end(loader.agenda.flows[ref.flow], ref.node, has_failed=True)
            raise
        _fail_for(loader, own)

    outs = dict.fromkeys(flows, _dataset(lineup)) | {f"{check}_{name}": _SIGNAL for name in flows for check in CHECKS}
    about = f"Copies the datasets of {migration}: reads them at one instant, and publishes linked tables together."
    return _op(lineup, migration, naming.copies_name(lineup.scope, migration, share), body, inputs, outs, about)


def _op(
    lineup: Lineup,
    owner: str,
    name: str,
    body: Callable[[OpExecutionContext, object], Results],
    inputs: Sequence[str],
    outs: Mapping[str, Out],
    description: str,
) -> OpDefinition:
    """Not `@op`, which spends a millisecond on reading the signature of each."""
    ins, tags, engine = dict.fromkeys(inputs, _AFTER), lineup.tags(owner), naming.engine_key(lineup.library.project)
    return OpDefinition(body, name, ins, outs, description, required_resource_keys={engine}, tags=tags)


def _dataset(lineup: Lineup) -> Out:
    return Out(Any, io_manager_key=naming.datasets_key(lineup.library.project), is_required=False)


def _at_hand(context: OpExecutionContext, lineup: Lineup) -> tuple[Loader, Reporter]:
    engine = engine_of(context, lineup)
    with as_failure():
        loader = engine.loader(context, lineup)
    return loader, Reporter(context, loader, engine.openlineage)


def _sink_of(copy: Flow) -> NodeRef:
    return NodeRef(copy.name, *copy.sinks)


def _start_helpers(context: OpExecutionContext, lineup: Lineup, loader: Loader, refs: Sequence[NodeRef]) -> None:
    """A run's tag can ask for more workers than its job has steps. Threads make up for those."""
    for _ in range(min((loader.run.request.workers or 1) // lineup.shares, len(refs)) - 1):
        helper = engine_of(context, lineup).new_loader(context, lineup, Catalog(lineup.library.project))
        threading.Thread(target=deque, args=(helper.settle(refs), 0), daemon=True).start()


def _copy_events(
    context: OpExecutionContext, loader: Loader, reporter: Reporter, ref: NodeRef, output: str | None
) -> Results:
    flow, result = loader.agenda.flows[ref.flow], loader.result(ref)
    read = loader.result(NodeRef(ref.flow, name := flow.sinks[ref.node].input))
    source = ran_node(flow, name, read) if isinstance(read, Executed) else None
    yield from sink_events(context, loader, ref, output, source)
    ran = [*filter(None, [source]), *([ran_node(flow, ref.node, result)] if isinstance(result, Written) else [])]
    reporter.end(flow, ref.node, isinstance(result, Failed), ran)


def _fail_for(loader: Loader, refs: Sequence[NodeRef]) -> None:
    failed = {ref: result for ref in refs if isinstance(result := loader.result(ref), Failed)}
    causes = sorted(failed, key=lambda ref: not failed[ref].is_own)[:_MOST_ERRORS]
    lines = (f"{loader.agenda.flows[ref.flow].sinks[ref.node].dataset}: {failed[ref].message}" for ref in causes)
    if failed:
        raise Failure("\n\n".join([f"{counted(len(failed), 'target')} of {len(refs):,} not written.", *lines]))
