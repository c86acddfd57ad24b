"""How far each node and target of a run has come, whichever door started it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal
from uuid import UUID

from dagster import AssetKey, DagsterEventType, DagsterInstance, DagsterRun, DagsterRunStatus

from tod_dagster.flows.flow import Flow
from tod_dagster.flows.library import Library
from tod_dagster.flows.order import unfold
from tod_dagster.flows.writing.results import STOPPED
from tod_dagster.orchestration import naming
from tod_dagster.orchestration.execution.background_runs import Ticket
from tod_dagster.orchestration.execution.progress import posted
from tod_dagster.orchestration.history.outcomes import Happenings, earlier_run
from tod_dagster.orchestration.history.run_graph import run_graph, started
from tod_dagster.orchestration.history.run_state import RunNode, RunState, RunTarget, TargetPhase
from tod_dagster.orchestration.history.runs import find, summary_of, summary_of_ticket
from tod_dagster.orchestration.instance import open_instance, run_folder
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.renames import Renames

_Status = Literal["pending", "running", "ok", "failed", "skipped"]
_STATUSES: dict[DagsterEventType, _Status] = {
    DagsterEventType.STEP_START: "running",
    DagsterEventType.STEP_SUCCESS: "ok",
    DagsterEventType.STEP_FAILURE: "failed",
    DagsterEventType.STEP_SKIPPED: "skipped",
}

_PHASES: dict[TargetPhase, _Status] = {
    "pending": "pending",
    "ok": "ok",
    "failed": "failed",
    "skipped": "skipped",
    "canceled": "skipped",
}


def state_of(library: Library, run_id: UUID) -> RunState:
    with open_instance(library.project) as instance:
        found, is_alive = find(library.project, instance, run_id)
        if isinstance(found, Ticket):
            notices, error = ([], None) if is_alive or found.is_withdrawn else found.last_words()
            return RunState(summary_of_ticket(found, is_alive), False, [], [], notices, error)
        renames = Renames.load(library.project)
        view = _View(library, instance, found.dagster_run, renames)
        targets = {each.dataset: each for each in view.targets()}
        run = found.dagster_run
        is_resuming = naming.RESUMING_TAG in run.tags
        while earlier := earlier_run(instance, run):
            run = earlier
            for each in _View(library, instance, run, renames).targets():
                # A step of copies that is re-executed plans all its targets, and leaves out those that are done.
                is_left_out = (later := targets.get(each.dataset)) is None or (
                    is_resuming and later.phase in ("pending", "skipped")
                )
                if is_left_out and not each.error:
                    targets[each.dataset] = replace(each, is_from_earlier=True)
        order = _positions(library, view.job)
        ordered = sorted(targets.values(), key=lambda each: (order.get(each.flow, len(order)), each.dataset))
        is_explained = any(each.phase == "failed" for each in ordered)
        error = None if is_explained else view.happened.failure
        return RunState(summary_of(found, renames), True, list(view.nodes()), ordered, view.happened.notices, error)


def _positions(library: Library, job: str) -> dict[str | None, int]:
    with suppress(TodError):
        if job in library.sequences:
            return {step.flow: index for index, step in enumerate(unfold(library, job))}
    return {}


class _View:
    """The targets are those that the run planned, so a later edit of the sequence does not change them."""

    def __init__(self, library: Library, instance: DagsterInstance, run: DagsterRun, renames: Renames) -> None:
        record = instance.get_run_record_by_id(run.run_id)
        assert record
        self.then = partial(renames.then, then=started(record))
        """A flow's name in this run."""
        self.job = renames.now(run.job_name, started(record))
        self.instance, self.run, self.folder = instance, run, run_folder(library.project, run.run_id)
        self.steps = {
            entry.step_key or "": _STATUSES[entry.get_dagster_event().event_type]
            for entry in instance.all_logs(run.run_id, {*_STATUSES})
        }
        # After the steps, so that one which has ended has its outcome.
        self.happened = Happenings(instance, run.run_id)
        self.planned = self.happened.planned
        self.steps |= {step: "failed" for step in self.happened.errors if step}
        graphs = {naming.graph_of(each) for each in self.planned.values()}
        held = _positions(library, self.job)
        self.copies = {
            key: flow
            for flow in sorted(library.flows.values(), key=lambda flow: flow.name in held or flow.name == self.job)
            for target in flow.targets
            if naming.is_copies_step(self.planned.get(key := naming.key_of(target), ""))
        }
        """The flow of each target that has no steps of its own."""
        # In a run of format 1, a flow outside a sequence ran as the copy that any sequence had of it.
        jobs = [run.job_name] if self.job in library.sequences else [run.job_name, "", *library.sequences]
        self.flows = {
            graph: (job, flow)
            for flow in library.flows.values()
            for job in jobs
            if (graph := naming.graph_name(job, self.then(flow.name))) in graphs
        }

    def nodes(self) -> Iterator[RunNode]:
        ran = {(each.flow, each.name): each.rows for each in run_graph(self.instance, self.run.run_id).nodes}
        for job, flow in self.flows.values():
            then = self.then(flow.name)
            for name in flow.used:
                step, error = naming.step_key(job, then, name), None
                if self.run.is_success and step not in self.steps:
                    continue  # It was not part of this run, as when it was added or renamed since.
                status, rows = self.steps.get(step, "pending"), ran.get((then, name))
                if self.is_canceled and (status == "running" or self.happened.errors.get(step) == STOPPED):
                    yield RunNode(flow.name, name, "skipped", rows, None)
                    continue
                if self.run.is_finished and status in ("pending", "running"):
                    status = "skipped" if status == "pending" else "failed"
                elif error := self._broken_rules(flow, name):
                    status = "failed"
                elif status == "ok" and (then, name) not in ran:
                    # An op that is halted ends well, without an output.
                    status = "skipped"
                elif status == "running" and (end := flow.sources.get(name) or flow.sinks.get(name)):
                    rows = progress.rows if (progress := posted(self.folder, end.dataset)) else None
                yield RunNode(flow.name, name, status, rows, error or self.happened.errors.get(step))
        for key, flow in self.copies.items():
            target = self._copy(key, flow)
            status, then = _PHASES.get(target.phase, "running"), self.then(flow.name)
            for name in flow.used:
                is_sink, rows = name in flow.sinks, ran.get((then, name), target.rows)
                own = "skipped" if status == "failed" and not is_sink else "ok" if (then, name) in ran else status
                yield RunNode(flow.name, name, own, rows, target.error if is_sink and own == "failed" else None)

    @property
    def is_canceled(self) -> bool:
        return self.run.status in (DagsterRunStatus.CANCELING, DagsterRunStatus.CANCELED)

    def _broken_rules(self, flow: Flow, node: str) -> str:
        """A rule stops the sinks below its node, whose own step ends well."""
        checks = {naming.rule_name(node, rule) for rule in flow.nodes[node].checks()}
        keys = set(map(naming.key_of, flow.targets))
        broken = (each for each in self.happened.stopping if each.check_name in checks and each.asset_key in keys)
        return " ".join(dict.fromkeys(each.description or "" for each in broken))

    def targets(self) -> Iterator[RunTarget]:
        for key, step in self.planned.items():
            if key in self.copies:
                yield self._copy(key, self.copies[key])
                continue
            graph = naming.graph_of(step)
            job, flow = self.flows.get(graph, ("", None))
            if flow and (feeding := _feeding(flow, key)):
                own = [naming.step_key(job, self.then(flow.name), each) for each in feeding]
                sources = [own for each in feeding if each in flow.sources for own in flow.sources[each].datasets]
            else:
                own, sources = [each for each in self.steps if naming.graph_of(each) == graph], []
            if described := _described(key):
                yield self._target(key, described, flow.name if flow else None, own, sources)

    def _copy(self, key: AssetKey, flow: Flow) -> RunTarget:
        return self._target(key, str(naming.address_of(key)), flow.name, [], flow.datasets)

    def _target(self, key: AssetKey, dataset: str, flow: str | None, own: list[str], read: list[Address]) -> RunTarget:
        outcome, sources = self.happened.outcome(key, dataset, flow or "", own), [*dict.fromkeys(map(str, read))]
        if (
            self.run.is_finished
            or key in self.happened.written
            or key in self.happened.unwritten
            or outcome.status == "failed"
        ):
            facts = (outcome.rows, outcome.verified, outcome.notices, outcome.error)
            return RunTarget(
                outcome.dataset,
                flow,
                sources,
                "canceled" if self.is_canceled and outcome.error == STOPPED else outcome.status,
                *facts,
                False,
                outcome.inserted,
                outcome.updated,
                outcome.deleted,
                outcome.structure,
            )
        phase: TargetPhase = "reading" if any(each in self.steps for each in own) else "pending"
        rows = None
        for address in [*read, naming.address_of(key)] if read and (phase == "reading" or not own) else ():
            progress = posted(self.folder, address)
            # A target that has its lock goes on waiting while a file is read for it.
            if progress and progress.phase != "done" and not (progress.phase == "waiting" and rows):
                phase, rows = progress.phase, progress.rows
        return RunTarget(dataset, flow, sources, phase, rows, False, [], None)


def _feeding(flow: Flow, key: AssetKey) -> list[str]:
    """The sink that writes an asset, and all above it."""
    sinks = (name for name, sink in flow.sinks.items() if naming.key_of(sink.dataset) == key)
    return [node for name in sinks for node in flow.upstream(name)]


def _described(key: AssetKey) -> str | None:
    """None for an asset of the user's own whose key is no address."""
    if len(key.path) == 3 and key == naming.broken_key(*key.path[1:]):
        return ":".join(key.path[1:])
    try:
        return str(naming.address_of(key))
    except TodError:
        return None
