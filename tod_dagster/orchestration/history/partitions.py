"""Where each partition stands, from Dagster's history and the files as they are now."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from dagster import DagsterInstance, EventLogRecord, RunRecord, RunsFilter

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.flow import Arguments, Flow
from tod_dagster.flows.library import Library
from tod_dagster.flows.nodes.filling import filled_address
from tod_dagster.flows.order import Step, partitions_of, steps_of
from tod_dagster.flows.partition_files import PartitionFiles, stamp_of
from tod_dagster.orchestration import naming
from tod_dagster.orchestration.history import outcomes
from tod_dagster.orchestration.history.run_graph import started
from tod_dagster.orchestration.history.run_state import PartitionState, PartitionStatus
from tod_dagster.orchestration.history.writes import fact, writes_in_place
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Code
from tod_dagster.project.renames import Renames

_PAGE = 500


def partition_states(
    catalog: Catalog, library: Library, instance: DagsterInstance, name: str, parameters: Mapping[str, str]
) -> list[PartitionState]:
    """For a flow or a sequence. A partition is done once each of its targets has been written from today's files."""
    steps = steps_of(library, name)
    if not (partitions := partitions_of(library, steps)):
        raise TodError(f"{name} has no partitions. Give a flow ", Code("partitions"), ", or run it whole.")
    keys, files = partitions.keys(catalog), PartitionFiles(catalog)
    own = [(step, flow) for step in steps if (flow := library.flows.get(step.flow)) and flow.partitions]
    # First, so that a run which ends meanwhile is not seen as done without its writes.
    runs = _last_runs(library, instance, name, own)
    writes = {
        (flow.name, sink): _last_writes(instance, catalog, library, step, sink, parameters)
        for step, flow in own
        for sink in flow.sinks
    }
    states = []
    for key in keys:
        written = {ref: last[key] for ref, last in writes.items() if key in last}
        stamps = {flow.name: stamp_of(files.of(flow, step.arguments(parameters, key))) for step, flow in own}
        status: PartitionStatus = "missing" if len(written) < len(writes) else "done"
        if status == "done" and any(fact(each, outcomes.STAMP) != stamps[flow] for (flow, _), each in written.items()):
            status = "changed"
        states.append(
            _state(naming.job_name(library.project, name), key, status, list(written.values()), runs.get(key))
        )
    return states


def _state(
    job: str, key: str, status: PartitionStatus, written: Sequence[EventLogRecord], record: RunRecord | None
) -> PartitionState:
    newest = max(written, key=lambda each: each.timestamp, default=None)
    rows = sum(fact(each, "rows_written") or 0 for each in written) if written else None
    if record and not (run := record.dagster_run).is_success:
        began = record.create_timestamp.timestamp()
        # Another sequence's run may have failed elsewhere.
        is_spared = status != "missing" and run.job_name != job and all(each.timestamp > began for each in written)
        if not (run.is_finished and is_spared):
            return PartitionState(
                key, "failed" if run.is_finished else "running", run.run_id, record.update_timestamp, rows
            )
    if newest is None:
        return PartitionState(key, status)
    return PartitionState(key, status, newest.run_id, datetime.fromtimestamp(newest.timestamp, UTC), rows)


def _last_runs(
    library: Library, instance: DagsterInstance, name: str, own: Sequence[tuple[Step, Flow]]
) -> dict[str, RunRecord]:
    """By partition: the newest that was to write any of these flows' targets."""
    flows = {flow.name for _, flow in own}
    assets = {naming.key_of(each, library.project.prefix) for _, flow in own for each in flow.targets}
    jobs = set(flows)
    for other in library.sequences:
        with suppress(TodError):
            jobs |= {other} if flows & {step.flow for step in steps_of(library, other)} else set()
    keys = [key for _, values in instance.get_run_tags([naming.PARTITION_TAG]) for key in values]
    renames, found = Renames.load(library.project), dict[str, RunRecord]()
    for at in range(0, len(keys), _PAGE):
        for record in instance.get_run_records(RunsFilter(tags={naming.PARTITION_TAG: keys[at : at + _PAGE]})):
            run = record.dagster_run
            job = renames.now(naming.sequence_of(library.project, run.job_name), started(record))
            if job == name or (assets & run.asset_selection if run.asset_selection else job in jobs):
                found.setdefault(run.tags[naming.PARTITION_TAG], record)
    return found


def _last_writes(
    instance: DagsterInstance, catalog: Catalog, library: Library, step: Step, sink: str, parameters: Mapping[str, str]
) -> dict[str, EventLogRecord]:
    """By partition. With other parameters a run may have written another dataset, which does not count."""
    flow = library.flows[step.flow]

    def is_own(record: EventLogRecord, arguments: Arguments) -> bool:
        if fact(record, outcomes.FLOW) in {*library.writers[flow.sinks[sink].dataset]} - {flow.name}:
            return False
        if template := flow.templates.get(sink):
            with suppress(TodError):
                return bool(fact(record, outcomes.DATASET) == str(filled_address(template, flow.values(arguments))))
        return not template

    found: dict[str, EventLogRecord] = {}
    for record in writes_in_place(instance, catalog, flow.sinks[sink].dataset):
        if (key := record.partition_key) and key not in found:
            with suppress(ValueError):  # A key of partitions that the flow no longer has.
                found |= {key: record} if is_own(record, step.arguments(parameters, key)) else {}
    return found
