"""What runs did, read from Dagster's history, whichever door started them."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from dagster import (
    AssetCheckSeverity,
    AssetKey,
    AssetMaterialization,
    DagsterEvent,
    DagsterEventType,
    DagsterInstance,
    DagsterRun,
    MetadataValue,
)

from tod_dagster.connections.structure.parts import Carried
from tod_dagster.flows.library import Library
from tod_dagster.flows.order import Step
from tod_dagster.flows.writing.results import DETAILS, KILLED, STOPPED, UNREACHED, WORKER_LOST
from tod_dagster.orchestration import naming
from tod_dagster.project.message_fields import recalled_from, stored_beside
from tod_dagster.project.messages import Command, Message

ERROR, STATUS = "error", "status"
"""The metadata of the observation that a target was not written."""
_INTERRUPTS = ("KeyboardInterrupt", "DagsterExecutionInterruptedError")
POSITION = "tod/position"
STRUCTURE = "structure"
_PARTS = "tod/parts"
PLACE = "tod/place"
"""That of a target's connection, if it takes its URL from a variable."""
DATASET, PARAMETERS, FLOW, STAMP = "dataset", "parameters", "tod/flow", "tod/stamp"
"""What an address with a parameter named, and for a partition its flow and the state of its files."""
NOT_RUN = "Not run, as the run was stopped."
GROUP, GROUP_SIZE = "tod/group", "published_together"
NO_WORKER = Message("No worker is left. Start one with ", Command("worker"), ".")
"""A step on the cluster cannot record this or its lost worker, so each is an event of the run about it."""
SERVE_STOPPED = Message(Command("serve"), " stopped during this run.")
_OWN_EVENTS: dict[str | None, str] = {each: each for each in (WORKER_LOST, NO_WORKER, SERVE_STOPPED)}


@dataclass(frozen=True)
class Outcome:
    dataset: str
    """The target's address, or `flow:NAME` for a flow that does not load."""
    flow: str
    status: Literal["ok", "failed", "skipped"]
    rows: int | None = None
    verified: bool = False
    """Whether the values were compared."""
    notices: list[str] = field(default_factory=list)
    error: str | None = None
    inserted: int | None = None
    """For a merge, a mirror or a history, as are `updated` and `deleted`."""
    updated: int | None = None
    deleted: int | None = None
    structure: list[Carried] = field(default_factory=list)
    """What became of the source's, for a new table or view."""
    partition: str | None = None


@dataclass(frozen=True)
class Report:
    run_id: str | None
    """None if there was nothing to run."""
    targets: list[Outcome]
    notices: list[str] = field(default_factory=list)
    """Those about a sequence as a whole."""
    error: str | None = None
    """Why the run failed, if no target says so."""
    parameters: dict[str, str] = field(default_factory=dict)
    partitions: dict[str, str | None] = field(default_factory=dict)
    """The run of each. `run_id` is then the last of those."""

    @property
    def ok(self) -> bool:
        return not (self.error or any(target.error for target in self.targets))

    @property
    def was_stopped(self) -> bool:
        return any(target.error in (STOPPED, NOT_RUN) for target in self.targets)


class Happenings:
    """What a run has written, noticed and failed at so far."""

    def __init__(self, instance: DagsterInstance, run_id: str) -> None:
        self.planned = planned_steps(instance, run_id)
        self.written: dict[AssetKey | None, Any] = {
            event.asset_key: event.step_materialization_data.materialization.metadata
            for event in _events(instance, run_id, DagsterEventType.ASSET_MATERIALIZATION)
        }
        failures = _events(instance, run_id, DagsterEventType.STEP_FAILURE)
        self.errors = {event.step_key: _error(event) for event in failures}
        for event in _events(instance, run_id, DagsterEventType.ENGINE_EVENT):
            if event.message in (WORKER_LOST, NO_WORKER):
                self.errors[event.step_key] = _OWN_EVENTS[event.message]
        observations = (
            event.asset_observation_data.asset_observation
            for event in _events(instance, run_id, DagsterEventType.ASSET_OBSERVATION)
        )
        self.unwritten: dict[AssetKey, Any] = {
            each.asset_key: each.metadata for each in observations if ERROR in each.metadata
        }
        checks = [
            event.asset_check_evaluation_data
            for event in _events(instance, run_id, DagsterEventType.ASSET_CHECK_EVALUATION)
        ]
        self.stopping = [each for each in checks if not each.passed and each.severity == AssetCheckSeverity.ERROR]
        self._noticed: dict[AssetKey, Any] = {
            each.asset_key: each.metadata for each in checks if each.check_name == naming.NOTICES
        }
        self.notices = [each for told in self._noticed.values() for each in _notices(told, "sequence_notices")]
        self.failure: str | None = None
        for event in _events(instance, run_id, DagsterEventType.RUN_FAILURE):
            end = event.job_failure_data.error
            is_raised = end and end.cls_name not in _INTERRUPTS
            self.failure = _cause(end) if is_raised else _OWN_EVENTS.get(event.message, event.message)

    def outcome(self, key: AssetKey, target: str, flow: str, own_steps: Iterable[str]) -> Outcome:
        notices = _notices(self._noticed[key], "notices") if key in self._noticed else []
        if DATASET in (told := self.written.get(key) or self.unwritten.get(key) or {}):
            target = told[DATASET].value
        if key in self.written:
            facts = {name: each.value for name, each in self.written[key].items()}
            status: Literal["ok", "skipped"] = "skipped" if facts.get("skipped") else "ok"
            rows, carried = facts.get("rows_written"), (Carried(**each) for each in facts.get(STRUCTURE, ()))
            structure = [replace(each, reason=with_parts(each.reason, told)) for each in carried]
            tally = {each: facts.get(f"rows_{each}") for each in ("inserted", "updated", "deleted")}
            return Outcome(
                target, flow, status, rows, bool(facts.get("verified")), notices, structure=structure, **tally
            )
        if key in self.unwritten:
            return Outcome(target, flow, self.unwritten[key][STATUS].value, error=with_parts(told[ERROR].value, told))
        is_copy = naming.is_copies_step(step := self.planned.get(key, ""))
        error = next((self.errors[each] for each in ([step] if is_copy else own_steps) if each in self.errors), None)
        if error and not (is_copy and error == STOPPED):
            return Outcome(target, flow, "failed", notices=notices, error=error)
        is_stopped = set(self.errors.values()) <= {STOPPED}
        return Outcome(target, flow, "skipped", error=NOT_RUN if is_stopped else UNREACHED)

    def position(self, key: AssetKey) -> int | None:
        """Its place in the run's own order, which foreign keys have a say in."""
        facts = self.written.get(key) or self.unwritten.get(key) or {}
        return int(facts[POSITION].value) if POSITION in facts else None


def report_of(
    instance: DagsterInstance, run_id: str, library: Library, job: str, steps: Sequence[Step], done: set[AssetKey]
) -> Report:
    """The outcome of each target of these steps, except those that were `done` before the run."""
    happened, outcomes, positions = Happenings(instance, run_id), [], {}
    run = instance.get_run_by_id(run_id)
    partition, given = (run.tags.get(naming.PARTITION_TAG), parameters_of(run)) if run else (None, {})
    asked = naming.request_of({}, run.run_config).parameters if run else {}
    for step in steps:
        if step.flow in library.broken_flows:
            outcomes.append(Outcome(f"flow:{step.flow}", step.flow, "failed", error=library.broken_flows[step.flow]))
            continue
        flow = library.flows[step.flow]
        named = flow.targets_with(step.arguments(asked, partition))
        for (name, sink), target in zip(flow.sinks.items(), named, strict=True):
            if (key := naming.key_of(sink.dataset)) not in done:
                own_steps = (naming.step_key(job, flow.name, node) for node in flow.upstream(name))
                if (position := happened.position(key)) is not None:
                    positions[len(outcomes)] = position
                outcomes.append(happened.outcome(key, str(target), flow.name, own_steps))
    # Those that the run has told of take each other's places.
    moved = dict(zip(positions, sorted(positions, key=positions.__getitem__), strict=True))
    is_explained = any(each.status == "failed" for each in outcomes)
    ordered = [outcomes[moved.get(at, at)] for at in range(len(outcomes))]
    ordered = [replace(each, partition=partition) for each in ordered]
    error = None if is_explained else happened.failure
    return Report(run_id, ordered, happened.notices, error, given, {partition: run_id} if partition else {})


def parts_metadata(*messages: str) -> dict[str, Any]:
    """Dagster shows and keeps plain text. This goes in the same event, for `with_parts`."""
    return {_PARTS: MetadataValue.json(kept)} if (kept := stored_beside(*messages)) else {}


def with_parts(text: str, metadata: Mapping[str, Any]) -> str:
    return recalled_from(metadata[_PARTS].value, text) if _PARTS in metadata else text


def _notices(metadata: Mapping[str, Any], name: str) -> list[str]:
    return [with_parts(each, metadata) for each in metadata[name].value]


def parameters_of(run: DagsterRun) -> dict[str, str]:
    """All that it had, or until it has begun those that it was given."""
    with suppress(KeyError, ValueError, TypeError):
        return {str(name): str(each) for name, each in dict(json.loads(run.tags[naming.PARAMETERS_TAG])).items()}
    return dict(naming.request_of({}, run.run_config).parameters)


def planned_steps(instance: DagsterInstance, run_id: str) -> dict[AssetKey, str]:
    """The assets that a run is to make, each with its step."""
    events = _events(instance, run_id, DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
    return {event.asset_key: event.step_key or "" for event in events if event.asset_key}


def completed(instance: DagsterInstance, run: DagsterRun, places: Mapping[AssetKey, str] = {}) -> set[AssetKey]:
    """The targets that a run wrote, with those of the runs that it was the rest of.

    A group counts only whole. A run can die while it records one, and the rest would be read at another instant.
    A target of `places` counts only if it was written in that place.
    """
    done: set[AssetKey] = set()
    current: DagsterRun | None = run
    while current:
        events = _events(instance, current.run_id, DagsterEventType.ASSET_MATERIALIZATION)
        written = [event.step_materialization_data.materialization for event in events]
        written = [each for each in written if each.asset_key not in places or place_of(each) == places[each.asset_key]]
        sizes = Counter(each.metadata[GROUP].value for each in written if GROUP in each.metadata)
        done.update(
            each.asset_key
            for each in written
            if GROUP not in each.metadata or sizes[each.metadata[GROUP].value] == each.metadata[GROUP_SIZE].value
        )
        current = earlier_run(instance, current)
    return done


def place_of(written: AssetMaterialization) -> str:
    return str(written.metadata[PLACE].value) if PLACE in written.metadata else ""


def earlier_run(instance: DagsterInstance, run: DagsterRun) -> DagsterRun | None:
    """The run that this one is the rest of."""
    earlier = run.tags.get(naming.REST_TAG) or run.parent_run_id
    return instance.get_run_by_id(earlier) if earlier else None


def _events(instance: DagsterInstance, run_id: str, kind: DagsterEventType) -> Iterator[DagsterEvent]:
    return (entry.get_dagster_event() for entry in instance.all_logs(run_id, of_type=kind))


def _error(event: DagsterEvent) -> str:
    data = event.step_failure_data
    if data.user_failure_data and data.user_failure_data.description:
        return with_parts(data.user_failure_data.description, data.user_failure_data.metadata)
    error = data.error and (data.error.cause or data.error)
    if error and error.cls_name in _INTERRUPTS:
        return STOPPED
    if error and error.cls_name == "ChildProcessCrashException":
        return KILLED
    return _cause(error) if error else f"Unknown error. {DETAILS}"


def _cause(error: Any) -> str:
    """Dagster wraps an error that is raised in a resource or an op."""
    while error.cause:
        error = error.cause
    text = error.message.strip()
    return (
        text.partition(": ")[2] if error.cls_name in ("TodError", "TransientError", "Failure") else f"{text} {DETAILS}"
    )
