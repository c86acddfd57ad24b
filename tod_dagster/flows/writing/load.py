"""Carrying out a run's agenda. It knows nothing of Dagster, and every door comes through it.

A step asks for its own nodes. What they need and no other step has done yet is done on the way: a feeder, a linked
table, or another read at the same instant.
"""

import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path

from tod_dagster.connections.change_log import Logged
from tod_dagster.engine.plan import Plan, StepError
from tod_dagster.flows.execute_node import Executed
from tod_dagster.flows.flow import Flow
from tod_dagster.flows.library import naming_writers
from tod_dagster.flows.masking import copied, withheld
from tod_dagster.flows.nodes.base import Computed
from tod_dagster.flows.partition_files import PartitionFiles, stamp_of
from tod_dagster.flows.partitions import ByTime
from tod_dagster.flows.provenance import keep_inputs
from tod_dagster.flows.pushdown.division import Division, division_of, tables_of
from tod_dagster.flows.run import Run
from tod_dagster.flows.writing.agenda import Agenda, Group, Load, NodeRef
from tod_dagster.flows.writing.designs import Carrying
from tod_dagster.flows.writing.following import Logs
from tod_dagster.flows.writing.group import GroupWrite
from tod_dagster.flows.writing.left_out import keep_left_out
from tod_dagster.flows.writing.nodes import delivered, read_source, transform, written_by
from tod_dagster.flows.writing.results import DETAILS, KILLED, STOPPED, UNREACHED, WORKER_LOST, Failed, Written
from tod_dagster.flows.writing.snapshots import Snapshots
from tod_dagster.flows.writing.staging import Delivery, view_notice
from tod_dagster.flows.writing.tasks import Tasks
from tod_dagster.flows.writing.verification import Unverified
from tod_dagster.flows.writing.views import write_view
from tod_dagster.project.errors import TodError, from_system, listed, unquoted
from tod_dagster.project.messages import joined
from tod_dagster.project.saving import digest

Result = Executed | Written | Failed


@dataclass
class Loader:
    """One process's part in a run."""

    run: Run
    agenda: Agenda
    tasks: Tasks
    folder: Path
    """The run's own, named by its id."""
    crashed: Callable[[], Collection[str]]
    """Gives the flows that have failed without a word to this, as when their process was killed."""
    _tables_by_flow: dict[str, list[str]] = field(default_factory=dict, init=False)

    def result(self, ref: NodeRef) -> Result | None:
        group = self.agenda.groups.get(ref)
        found = self.tasks.result(group.sinks[0] if group else ref)
        result: Result | None = found[ref] if group and found else found
        return result

    def settle(self, refs: Sequence[NodeRef]) -> Iterator[NodeRef]:
        """See that these nodes are done. Gives each as it ends, and sinks that end on the way."""
        ended: set[NodeRef] = set()
        for name, own in groupby(refs, lambda ref: self.agenda.load_of[ref.flow]):
            load, wanted = self.agenda.loads[name], list(own)
            yield from self.settle([each for each in load.after if not self.result(each)])
            for flow in dict.fromkeys(each.flow for each in load.sinks):
                self.stamp(flow)
            with closing(
                Snapshots(self.run.catalog, set(load.reads.values()), self.tasks.folder / digest(name))
            ) as snapshots:
                while wanted:
                    # First what nobody else is at.
                    for wait in (False, True):
                        for ref in wanted:
                            if ref not in ended and self._do(ref, snapshots, wait):
                                group = self.agenda.groups.get(ref)
                                ended.update(together := group.sinks if group else [ref])
                                yield from together
                    sources = (each for each, read in load.reads.items() if read in snapshots.open)
                    wanted = [each for source in sources for each in self._readers(source) if not self.result(each)]
            self._acknowledge(name)

    def stamp(self, name: str) -> str | None:
        """That of a partition's files. It is taken after the run has written any of them, and before it reads one."""
        flow = self.agenda.flows[name]
        if not (flow.partitions and flow.arguments):
            return None
        files = partial(PartitionFiles(self.run.catalog).of, flow, flow.arguments)

        def taken() -> str:
            with suppress(TodError):  # Its source says what is wrong.
                return stamp_of(self.run.retrying(files))
            return ""

        return self.tasks.do(("stamp", name), taken, lambda _: "")

    def notices(self, flow: str) -> list[str]:
        """Those about a flow's load as a whole, for the first to ask."""
        load = self.agenda.loads[name := self.agenda.load_of[flow]]
        if not (load.migration or load.notices) or not self.tasks.claim(("notices", name)):
            return []
        return [*(load.migration.newcomers(self.run.catalog, name) if load.migration else ()), *load.notices]

    def _readers(self, source: NodeRef) -> list[NodeRef]:
        """The nodes that end its reading. Rows that stay in their database are read until the last sink has them."""
        if self.agenda.flows[source.flow].engine != "database":
            return [self._reader(source)]
        return [each for each in self._load_of(source).sinks if each.flow == source.flow]

    def _reader(self, source: NodeRef) -> NodeRef:
        """The node in whose turn a source is read: its sink, if it streams."""
        flow = self.agenda.flows[source.flow]
        if (
            source.node not in flow.sources
            or flow.keep_inputs
            or not flow.is_plain_copy(source.node)
            or source in self._pinned
        ):
            return source
        return next(NodeRef(flow.name, name) for name, sink in flow.sinks.items() if sink.input == source.node)

    @cached_property
    def _pinned(self) -> set[NodeRef]:
        return {each for load in self.agenda.loads.values() for each in load.pinned}

    def _do(self, ref: NodeRef, snapshots: Snapshots, wait: bool = True) -> bool:
        """Whether the node has ended."""
        if self.result(ref):
            return True
        if group := self.agenda.groups.get(ref):
            return self._do_group(group, snapshots, wait)
        if not all(self._do(each, snapshots, wait) for each in (*self._waiting_above(ref), *self._files_before(ref))):
            return False
        run = self._turn(ref, [ref] if self._reader(ref) == ref else [], snapshots, wait)
        return bool(run and self.tasks.do(ref, partial(self._execute, run, ref), self._cut_short, wait))

    def _do_group(self, group: Group, snapshots: Snapshots, wait: bool) -> bool:
        first, load = group.sinks[0], self._load_of(group.sinks[0])
        above = [each for sink in group.sinks for each in self._waiting_above(sink)]
        if not all(self._do(each, snapshots, wait) for each in (*load.pinned, *group.after, *above)):
            return False
        for source in load.pinned:
            snapshots.let_go(load.reads.get(source, ""))
        inputs = (NodeRef(each.flow, self.agenda.flows[each.flow].sinks[each.node].input) for each in group.sinks)
        run = self._turn(first, [each for each in inputs if self._reader(each) != each], snapshots, wait)

        def cut_short(is_killed: bool) -> Mapping[NodeRef, Written | Failed]:
            return dict.fromkeys(group.sinks, self._cut_short(is_killed))

        return bool(run and self.tasks.do(first, partial(self._write, run, group), cut_short, wait))

    def _turn(self, task: NodeRef, sources: Collection[NodeRef], snapshots: Snapshots, wait: bool) -> Run | None:
        """The run as a task has it that reads these sources. None while another process has to read them."""
        reads = self._load_of(task).reads
        if not snapshots.take_turn(repr(task), {reads[each] for each in sources if each in reads}, wait):
            return None
        return replace(self.run, sources=snapshots, renew=snapshots.renew)

    def _load_of(self, ref: NodeRef) -> Load:
        return self.agenda.loads[self.agenda.load_of[ref.flow]]

    def _waiting_above(self, ref: NodeRef) -> list[NodeRef]:
        """Each after its inputs."""
        flow = self.agenda.flows[ref.flow]
        if all(self.result(NodeRef(ref.flow, flow.outputs[link].node)) for link in flow.inputs(ref.node)):
            return []
        return [NodeRef(ref.flow, name) for name in flow.upstream(ref.node) if name != ref.node]

    def _tables(self, flow: Flow) -> list[str]:
        if flow.name not in self._tables_by_flow:
            self._tables_by_flow[flow.name] = tables_of(self.run.catalog, flow)
        return self._tables_by_flow[flow.name]

    def _files_before(self, ref: NodeRef) -> list[NodeRef]:
        """What a flow needs of a table can depend on the columns of its other sources, which reading them settles."""
        flow = self.agenda.flows[ref.flow]
        if ref.node not in flow.sources or ref.node not in (tables := self._tables(flow)):
            return []
        files = (NodeRef(ref.flow, name) for name in flow.sources if name not in tables)
        return [each for each in files if each in self.agenda.nodes]

    def _division(self, flow: Flow, node: str) -> Division:
        """It is made in the turn of the first table. Above a node that no table feeds, there is nothing to divide."""
        if not (tables := self._tables(flow)) or set(tables).isdisjoint(flow.upstream(node)):
            return Division()

        def divided() -> Division:
            read = {name: self.result(NodeRef(flow.name, name)) for name in flow.sources if name not in tables}
            plans = {name: each.plans[name] for name, each in read.items() if isinstance(each, Executed)}
            files = {name: each.schema for name, each in plans.items() if not each.scan}
            return division_of(self.run.catalog, flow, tables, files)

        return self.tasks.do(("division", flow.name), divided, lambda _: Division()) or Division()

    def _given(self, flow: Flow, name: str) -> dict[str, Plan] | Failed:
        """A node's inputs, or the failure above it."""
        given = {}
        for link in flow.inputs(name):
            above = self.result(NodeRef(flow.name, flow.outputs[link].node))
            if isinstance(above, Failed):
                return above
            assert isinstance(above, Executed)
            given[link] = above.plans[link]
        return given

    def _execute(self, run: Run, ref: NodeRef) -> Executed | Failed:
        flow = self.agenda.flows[ref.flow]
        if isinstance(given := self._given(flow, ref.node), Failed):
            return given
        if ref.node in flow.sources and (
            self._is_halted(flow.name)
            or any(isinstance(self.result(each), Failed) for each in self.agenda.feeders[ref])
        ):
            return Failed(UNREACHED, "earlier")
        if ref.node in flow.unmasked:
            run = replace(run, log=lambda text: self.run.log(unquoted(text)), say=lambda printed: None)
        try:
            with naming_writers(run.catalog.project):
                division = self._division(flow, ref.node)
                if ref.node in flow.sources:
                    return read_source(run, flow, ref.node, self.folder, ref not in self._pinned, division)
                return transform(run, flow, ref.node, given, self.folder, division)
        except Exception as error:
            if ref.node in flow.unmasked and not isinstance(error, OSError):
                error = self._withheld(error, ref.node if isinstance(flow.nodes[ref.node], Computed) else None)
            return self._failure(error, [flow.name])

    def _write(self, run: Run, group: Group) -> Mapping[NodeRef, Written | Failed]:
        sinks = {ref: self.agenda.flows[ref.flow].sinks[ref.node] for ref in group.sinks}
        deliveries, failures = {}, {}
        for ref in sinks:
            if isinstance(plan := self._deliverable(ref), Failed):
                failures[ref] = plan
                continue
            try:
                flow, delivery = self.agenda.flows[ref.flow], self._delivery(run, ref, plan)
                deliveries[ref] = delivered(run, flow, ref.node, delivery, self.folder)
            except (TodError, OSError) as error:
                failures[ref] = replace(self._failure(error, [ref.flow]), findings=plan.findings)
        if not failures:
            write, ((ref, only), *others) = GroupWrite(run, list(deliveries.values())), deliveries.items()
            try:
                with naming_writers(run.catalog.project):
                    if only.is_view:
                        return {ref: write_view(run, only, partial(self._published_alone, run, ref))}
                    return self._published(write, group)
            except Exception as error:
                read = copied(self.agenda.flows[ref.flow], only.sink)
                if (
                    read
                    and not (others or only.carrying.design)
                    and (notice := view_notice(run.catalog, read.source.dataset, only.sink.dataset))
                ):
                    return {ref: Written((notice,), skipped=True)}
                blamed = [ref for ref, sink in sinks.items() if write.culprit in (None, sink.dataset)]
                failure = self._failure(error, [ref.flow for ref in blamed])
                failures = {ref: replace(failure, findings=deliveries[ref].plan.findings) for ref in blamed}
        culprits = listed(sinks[ref].dataset for ref in failures)
        spared = Failed(
            f"Unchanged, as foreign keys link it to {culprits}, and they are published all or none.", "group"
        )
        return {ref: failures.get(ref, spared) for ref in sinks}

    def _delivery(self, run: Run, ref: NodeRef, plan: Plan) -> Delivery:
        flow = self.agenda.flows[ref.flow]
        sink = flow.sinks[ref.node]
        return Delivery(
            sink,
            plan,
            f"{ref.flow}/{ref.node}",
            sink.dataset not in self.agenda.shared and not flow.varies,
            self.agenda.carryings.get(ref, Carrying()),
            self._logged(run, ref, plan),
            flow.partitions,
            flow.slice(ref.node),
            self.agenda.duties.get(ref.flow),
            tuple(flow.writer_names(ref.node)),
            flow.writer_part(ref.node),
            isinstance(flow.partitions, ByTime) or PartitionFiles(run.catalog).has_any(flow),
        )

    def _logged(self, run: Run, ref: NodeRef, plan: Plan) -> Callable[[], Logged] | None:
        sink, load = self.agenda.flows[ref.flow].sinks[ref.node], self._load_of(ref)
        if sink.changes != "log":
            return None
        following = next((each for each in load.followings if sink.dataset in each.followers), None)
        if not (following and plan.scan):
            return partial(Logged, reason=load.unlogged.get(sink.dataset, "It runs apart from its migration."))
        return partial(self._logs.of, following, sink.dataset, run.catalog, run.sources)

    @cached_property
    def _logs(self) -> Logs:
        return Logs()

    def _acknowledge(self, name: str) -> None:
        """Only once every target that follows a log has committed its position."""
        load, flows = self.agenda.loads[name], self.agenda.flows
        results = {
            flows[each.flow].sinks[each.node].dataset: self.result(each) for each in load.sinks if load.followings
        }
        for following in load.followings:
            own = [results.get(target) for target in following.followers if target not in following.refused]
            positions = [each.position for each in own if isinstance(each, Written) and each.position]
            if positions and all(isinstance(each, Written) for each in own) and self.tasks.claim(following.name):
                try:
                    following.log(self.run.catalog).acknowledge(positions)
                except TodError as error:
                    self.run.log(f"The writes stand, but the source keeps its log until the next run: {error}")

    def _deliverable(self, ref: NodeRef) -> Plan | Failed:
        flow = self.agenda.flows[ref.flow]
        if isinstance(given := self._given(flow, ref.node), Failed):
            return given
        (plan,) = given.values()
        # Asked again, as several workers leave time between reading and writing.
        carrying = self.agenda.carryings.get(ref, Carrying())
        below = self.agenda.groups[ref].after if carrying.design and carrying.design.is_view else ()
        if self._is_halted(flow.name) or any(isinstance(self.result(each), Failed) for each in below):
            return Failed(UNREACHED, "earlier")
        stops = joined(str(each) for each in plan.findings if each.stops)
        if fault := stops or carrying.fault or self.agenda.faults.get(flow.sinks[ref.node].dataset.connection):
            return replace(self._failure(TodError(fault), [flow.name]), findings=plan.findings)
        return plan

    def _published_alone(self, run: Run, ref: NodeRef, delivery: Delivery) -> Written:
        return self._published(GroupWrite(run, [delivery]), Group((ref,)))[ref]

    def _published(self, write: GroupWrite, group: Group) -> Mapping[NodeRef, Written]:
        flows, project = self.agenda.flows, self.run.catalog.project
        with write.verified() as stages:
            written = {}
            for ref, each in zip(group.sinks, stages, strict=True):
                each.notices += keep_left_out(project, self.agenda.load_of[ref.flow], each.sink.dataset, each.parts)
                written[ref] = written_by(flows[ref.flow], ref.node, each, self.folder)
        for ref in (ref for ref, each in written.items() if not each.skipped):
            try:
                keep_inputs(project, flows[ref.flow], ref.node, self.folder.name, self.folder)
            except OSError as error:
                self.run.log(f"The write stands, but its inputs could not be kept: {error}")
        return written

    def _failure(self, error: Exception, flows: Collection[str]) -> Failed:
        with suppress(OSError):
            for flow in flows:
                (self.folder / f"{flow}.failed").touch()
        # A query takes in the nodes above, so it may have failed on a value before its mask.
        is_early = isinstance(error, StepError) and any(self.agenda.flows[each].unmasked for each in flows)
        # A plain copy's source may have gained a column that its migration masks.
        is_bare = any(each in self.agenda.duties and not self.agenda.flows[each].unmasked for each in flows)
        if is_early or (is_bare and not isinstance(error, OSError | Unverified)):
            error = self._withheld(error)
        if isinstance(error, TodError | OSError):
            message = str(from_system(error) if isinstance(error, OSError) else error)
            return Failed(message, "verification" if isinstance(error, Unverified) else "own")
        self.run.log("".join(traceback.format_exception(error)))
        return Failed(f"{type(error).__name__}: {error} {DETAILS}")

    def _withheld(self, error: Exception, node: str | None = None) -> TodError:
        if not isinstance(error, TodError):
            self.run.log("".join(traceback.format_tb(error.__traceback__)))
        return TodError(withheld(error, node))

    def _is_halted(self, flow: str) -> bool:
        if not (step := self.agenda.steps[flow]).stopping:
            return False
        failed = {*self.crashed(), *(each.stem for each in self.folder.glob("*.failed"))}
        return bool(failed and failed & step.halted_by)

    def _cut_short(self, is_killed: bool) -> Failed:
        is_on_cluster = self.run.catalog.project.settings.executor == "celery" and not self.run.request.workers
        return Failed((WORKER_LOST if is_on_cluster else KILLED) if is_killed else STOPPED)
