"""A dataset from run to run: its rows, the rows that broke its rules, and its columns."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice

from dagster import DagsterEventType, DagsterInstance, EventLogRecord

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.orchestration import naming
from tod_dagster.orchestration.history.outcomes import ERROR, STATUS, with_parts
from tod_dagster.orchestration.history.run_state import Attempt
from tod_dagster.orchestration.history.writes import fact, writes_in_place
from tod_dagster.project.address import Address

Columns = Mapping[str, str]


def attempts(instance: DagsterInstance, catalog: Catalog, asset: Address, limit: int, has_rules: bool) -> list[Attempt]:
    """The last ones, oldest first. A run's checks are costly to read, so only with `has_rules`."""
    key, before = naming.key_of(asset), None
    found: list[tuple[EventLogRecord, list[str], str | None]] = []
    # One more, to know what the first one changed.
    records = [
        *islice(writes_in_place(instance, catalog, asset), limit + 1),
        *instance.fetch_observations(key, limit).records,
    ]
    for record in sorted(records, key=lambda each: each.storage_id):
        told, columns = record.asset_observation.metadata if record.asset_observation else {}, _columns(record)
        if record.asset_observation and (ERROR not in told or told[STATUS].value != "failed"):
            continue
        error = with_parts(str(told[ERROR].value), told) if ERROR in told else None
        found.append((record, list(_changes(before, columns)) if before and columns else [], error))
        before = columns or before
    return [
        Attempt(
            record.run_id,
            datetime.fromtimestamp(record.timestamp, UTC),
            record.partition_key,
            fact(record, "dagster/row_count"),
            fact(record, "rows_written"),
            _failures(instance, record) if has_rules else {},
            changes,
            error,
        )
        for record, changes, error in found[-limit:]
    ]


def _columns(record: EventLogRecord) -> Columns:
    schema = fact(record, "dagster/column_schema")
    return {each.name: each.type for each in schema.columns} if schema else {}


def _changes(before: Columns, after: Columns) -> Iterator[str]:
    yield from (f"{name} is gone" for name in before if name not in after)
    for name, kind in after.items():
        if name not in before:
            yield f"{name} is new, as {kind}"
        elif before[name] != kind:
            yield f"{name} went from {before[name]} to {kind}"


def _failures(instance: DagsterInstance, record: EventLogRecord) -> dict[str, int]:
    events = instance.all_logs(record.run_id, of_type=DagsterEventType.ASSET_CHECK_EVALUATION)
    checks = (each.get_dagster_event().asset_check_evaluation_data for each in events)
    own = (each for each in checks if each.asset_key == record.asset_key and "invalid_rows" in each.metadata)
    return {each.check_name: int(str(each.metadata["invalid_rows"].value)) for each in own}
