"""Running a sequence when files arrive, or when what it reads has been written.

Each run is tagged with its cause, so the history says what has had its run.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice

from dagster import (
    DagsterInstance,
    DefaultSensorStatus,
    EventLogRecord,
    JobDefinition,
    RunRequest,
    RunsFilter,
    SensorDefinition,
    SensorEvaluationContext,
    SkipReason,
)

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.arrivals import Arrivals
from tod_dagster.flows.library import Library
from tod_dagster.flows.order import flows_of, unfold
from tod_dagster.flows.partition_files import PartitionFiles, Stamps, stamp_of
from tod_dagster.flows.partitions import ByTime
from tod_dagster.flows.sequence import Arrival
from tod_dagster.flows.triggers import targets_of, upstream_of
from tod_dagster.orchestration import naming
from tod_dagster.orchestration.definitions.partitions import register, register_files
from tod_dagster.orchestration.definitions.placement import Lineup
from tod_dagster.orchestration.definitions.schedules import UNFINISHED, current_keys, why_gone
from tod_dagster.orchestration.history.partitions import partition_states
from tod_dagster.orchestration.history.writes import fact, writes_in_place
from tod_dagster.orchestration.instance import sweep
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, counted
from tod_dagster.project.saving import digest

_TICK_SECONDS, _SLOW_TICK_SECONDS = 5, 60
_LEAST_AT_ONCE = 3
Causes = Mapping[str | None, str]
"""The partitions to run, each with its cause. None stands for a whole run."""
Tick = list[RunRequest] | SkipReason


def files_sensor(library: Library, job: JobDefinition, arrival: Arrival) -> SensorDefinition:
    name, lineup = _sequence(library, job)

    def when_arrived(context: SensorEvaluationContext) -> Tick:
        catalog, instance = Catalog(library.project), context.instance
        arrivals, files = Arrivals(catalog, name, arrival), PartitionFiles(catalog)
        has_files = any(map(files.has_any, flows_of(library, lineup.steps)))
        # A file can arrive before its period has ended.
        periods = lineup.partitions.keys(catalog) if has_files and isinstance(lineup.partitions, ByTime) else []
        found, changing = arrivals.look(digest(periods[-1:], _places(lineup)))
        if changing and not (has_files and arrivals.is_owed):
            return SkipReason(f"{counted(len(changing), 'file')} of {arrival.files} may still be changing.")
        if not arrivals.is_owed:
            return SkipReason(f"Nothing new has arrived in {arrival.files}.")
        going = _going(lineup, instance)
        if has_files:
            due = [each.key for each in partition_states(catalog, library, instance, name, {}) if each.is_due]
            causes = _at_rest(lineup, files, due, {each: found[each] for each in found.keys() - changing}, arrival)
        else:
            causes = dict.fromkeys(current_keys(library, instance, name) if found else (), stamp_of(found))
        if not ((requests := _requests(lineup, instance, causes, going)) or going):
            arrivals.settle()
        return requests or _idle(going)

    seconds = min(max(arrival.quiet // 3, _TICK_SECONDS), _SLOW_TICK_SECONDS)
    return _sensor(library, job, "files", f"when files arrive in {arrival.files}", when_arrived, seconds)


def _at_rest(lineup: Lineup, files: PartitionFiles, keys: Iterable[str], resting: Stamps, arrival: Arrival) -> Causes:
    """Those of the partitions that have files, of which none that the trigger watches may still be changing."""
    flows = [(step, flow) for step in lineup.steps if (flow := lineup.library.flows.get(step.flow))]
    causes = dict[str | None, str]()
    for key in keys:
        runs = [(flow, step.arguments({}, key)) for step, flow in flows]
        # What a run writes itself would be a new cause each time.
        written = [target for flow, arguments in runs for target in flow.targets_with(arguments)]
        own = {
            file: stamp
            for flow, arguments in runs
            for file, stamp in files.of(flow, arguments).items()
            if not any(each.contains(file) or each.parent == file for each in written)
        }
        if own and all(resting.get(file) == stamp for file, stamp in own.items() if arrival.files.matches(file)):
            causes[key] = stamp_of(own)
    return causes


def upstream_sensor(library: Library, job: JobDefinition) -> SensorDefinition:
    name, lineup = _sequence(library, job)
    read = upstream_of(library, name)

    def when_written(context: SensorEvaluationContext) -> Tick:
        instance = context.instance
        entries = [each.asset_entry for each in instance.get_asset_records(list(map(lineup.key, read)))]
        newest = str(max((each.last_materialization_storage_id or 0 for each in entries), default=0))
        if newest == context.cursor:
            return SkipReason("Nothing that it reads has been written since.")
        going, writing = _going(lineup, instance), [each.last_run_id for each in entries if each.last_run_id]
        if writing and instance.get_run_ids(RunsFilter(run_ids=writing, statuses=UNFINISHED), limit=1):
            return SkipReason("What it reads is being written.")
        if not ((requests := _requests(lineup, instance, _behind(name, lineup, instance, read), going)) or going):
            context.update_cursor(newest)
        return requests or _idle(going)

    return _sensor(library, job, "upstream", "when what it reads has been written", when_written, 2 * _TICK_SECONDS)


def _behind(name: str, lineup: Lineup, instance: DagsterInstance, read: Iterable[Address]) -> Causes:
    """The partitions for which some target is older than a dataset that is read."""
    library, news = lineup.library, defaultdict[str | None, list[EventLogRecord]](list)
    for dataset in read:
        for key, write in _last_writes(lineup, instance, dataset, skipped=False).items():
            news[key].append(write)
    keys: Sequence[str | None] = [None]
    if lineup.partitions:
        keys = lineup.partitions.keys(Catalog(library.project))
        for key in current_keys(library, instance, name) if None in news else ():
            news[key] += news[None]
    own = [_last_writes(lineup, instance, each, skipped=True) for each in targets_of(library, name)]
    return {
        key: digest(*sorted(each.storage_id for each in news[key]))
        for key in keys
        if key in news and not all(_has_read(instance, each.get(key) or each.get(None), news[key]) for each in own)
    }


def _last_writes(
    lineup: Lineup, instance: DagsterInstance, dataset: Address, skipped: bool
) -> dict[str | None, EventLogRecord]:
    """By partition, if it has the sequence's. With `skipped`, also one that left the dataset as it was."""
    writers = (lineup.library.flows[each] for each in lineup.library.writers.get(dataset, ()))
    by_partition = lineup.partitions and any(each.partitions == lineup.partitions for each in writers)
    found: dict[str | None, EventLogRecord] = {}
    for record in writes_in_place(instance, Catalog(lineup.library.project), dataset):
        if skipped or not fact(record, "skipped"):
            if not by_partition:
                return {None: record}
            if record.partition_key:
                found.setdefault(record.partition_key, record)
    return found


def _has_read(instance: DagsterInstance, own: EventLogRecord | None, writes: Collection[EventLogRecord]) -> bool:
    """Whether a write came from a run that began after these, or that made them itself."""
    if own is None or any(each.storage_id > own.storage_id for each in writes):
        return False
    run = instance.get_run_record_by_id(own.run_id)
    began = (run and run.start_time) or own.timestamp
    return all(each.run_id == own.run_id or each.timestamp < began for each in writes)


def partitions_sensor(library: Library, salt: str) -> SensorDefinition:
    def register_new(context: SensorEvaluationContext) -> SkipReason:
        try:
            register_files(context.instance, Catalog(library.project), library.flows.values())
        except TodError as error:
            return SkipReason(str(error))
        return SkipReason("Each file has its partition.")

    return SensorDefinition(
        naming.salted("tod_file_partitions", salt),
        evaluation_fn=register_new,
        description="Adds a partition for each new file. It starts no run.",
        default_status=DefaultSensorStatus.RUNNING,
    )


def _going(lineup: Lineup, instance: DagsterInstance) -> list[str | None]:
    """The partition of each run that has not ended."""
    sweep(lineup.library.project, instance)
    runs = instance.get_runs(RunsFilter(job_name=lineup.job, statuses=UNFINISHED))
    return [run.tags.get(naming.PARTITION_TAG) for run in runs]


def _requests(
    lineup: Lineup, instance: DagsterInstance, causes: Causes, going: Collection[str | None]
) -> list[RunRequest]:
    """As many as there is room for. A run that has failed is not started again for the same cause."""

    def is_new(key: str | None) -> bool:
        tags = {naming.SENSOR_TAG: [naming.sensor_name(lineup.job, each) for each in ("files", "upstream")]}
        own = RunsFilter(job_name=lineup.job, tags=tags | ({naming.PARTITION_TAG: [key]} if key else {}))
        return all(
            run.tags.get(naming.CAUSE_TAG) != digest(causes[key], places) for run in instance.get_runs(own, limit=1)
        )

    project, is_spread = lineup.library.project, lineup.partitions and not lineup.takes_turns
    places = _places(lineup)
    room = (max(project.settings.workers, _LEAST_AT_ONCE) if is_spread else 1) - len(going)
    keys = list(islice((key for key in causes if key not in going and is_new(key)), max(room, 0)))
    register(instance, project, lineup.partitions, [key for key in keys if key])
    return [RunRequest(partition_key=key, tags={naming.CAUSE_TAG: digest(causes[key], places)}) for key in keys]


def _places(lineup: Lineup) -> list[str]:
    """A connection's variable can come to name another database, which has had none of the runs."""
    return sorted(set(lineup.places(Catalog(lineup.library.project)).values()))


def _idle(going: Collection[str | None]) -> SkipReason:
    return SkipReason(f"It waits for {counted(len(going), 'run')} to end." if going else "It is up to date.")


def _sequence(library: Library, job: JobDefinition) -> tuple[str, Lineup]:
    name = naming.sequence_of(library.project, job.name)
    return name, Lineup(job.name, library, unfold(library, name))


def _sensor(
    library: Library,
    job: JobDefinition,
    trigger: str,
    when: str,
    tick: Callable[[SensorEvaluationContext], Tick],
    seconds: int,
) -> SensorDefinition:
    def evaluate(context: SensorEvaluationContext) -> Tick:
        try:
            return why_gone(library.project, job.name) or tick(context)
        except TodError as error:
            return SkipReason(str(error))

    return SensorDefinition(
        naming.sensor_name(job.name, trigger),
        evaluation_fn=evaluate,
        job=job,
        description=f"Runs {job.name} {when}.",
        minimum_interval_seconds=seconds,
        default_status=DefaultSensorStatus.RUNNING,
    )
