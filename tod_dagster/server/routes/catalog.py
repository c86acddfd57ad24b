"""What there is, and what is known of it. Viewers see all this, so none of it may be a value from the data."""

from dataclasses import replace
from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel

from tod_dagster.actions.describe import describe
from tod_dagster.actions.search import Hit, search
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.base import Entry
from tod_dagster.engine.schema import Schema
from tod_dagster.layouts.reading import has_parts
from tod_dagster.project.address import Address
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.saving import digest
from tod_dagster.server.errors import Refusal
from tod_dagster.server.security.access import Viewer, as_reader_if_able
from tod_dagster.server.shapes import At, Heading

router = APIRouter(tags=["catalog"])


class Listed(BaseModel):
    address: str
    kind: str
    """For a connection, its own kind."""
    size: int | None
    opens: bool
    """Whether there are entries under it: it is a container, or a workbook."""
    is_container: bool
    holds_files: bool
    read_only: bool


class DatasetInformation(BaseModel, WithParts):
    entry: Listed
    format: str
    """A file's layout, or else the entry's kind."""
    description: str | None
    columns: list[Heading]
    withholds_columns: bool
    """Whether it has more, whose names are values."""
    key: list[str]
    rows: int | None
    """As last seen by a run."""
    stamp: str | None
    """Changes when a file does."""
    error: Said | None
    read_by: list[str]
    written_by: list[str]


class RowCount(BaseModel):
    rows: int


class CheckResult(BaseModel, WithParts):
    name: str
    result: str
    text: Said | None


class DatasetRun(BaseModel):
    id: str
    status: str
    at: datetime
    checks: list[CheckResult]


@router.get("/catalog/entries")
def list_entries(visit: Viewer, address: str = "") -> list[Listed]:
    """What is in a container or a workbook, containers first, or without an address the connections."""
    catalog = Catalog(visit.project)
    entries = catalog.browse(Address.parse(address)) if address else catalog.connections()
    entries.sort(key=lambda entry: not entry.is_container)
    return [_listed(catalog, entry) for entry in entries if str(entry.address) != address]


@router.get("/catalog/dataset")
@as_reader_if_able
def describe_dataset(visit: Viewer, address: At) -> DatasetInformation:
    catalog = Catalog(visit.project)
    found = describe(catalog, address)
    if found is None:
        raise Refusal(404, f"{address} does not exist. It may have been moved or deleted.")
    schema = found.known.schema or Schema(())
    columns = [each for each in schema if visit.sees_column(found.entry.address, each.name)]
    entry = found.entry if address.path else replace(found.entry, kind=catalog.holder(address).kind)
    return DatasetInformation(
        entry=_listed(catalog, entry),
        format=found.known.kind if address.path else entry.kind,
        description=catalog.saved.description(address),
        columns=Heading.of(columns),
        withholds_columns=len(columns) < len(schema),
        key=[each for each in schema.key if visit.sees_column(found.entry.address, each)],
        rows=found.known.rows,
        stamp=found.entry.stamp and digest(found.entry.stamp),
        error=visit.redact(found.known.error),
        read_by=found.read_by,
        written_by=found.written_by,
    )


@router.get("/catalog/count")
@as_reader_if_able
def count_rows(visit: Viewer, address: At) -> RowCount:
    catalog = Catalog(visit.project)
    return RowCount(rows=catalog.holder(address).count(catalog.scan(address)))


@router.get("/catalog/last-run")
@as_reader_if_able
def get_last_run(visit: Viewer, address: At) -> DatasetRun | None:
    from tod_dagster.orchestration.history.last_run import last_run

    run = last_run(visit.project, address)
    if run is None:
        return None
    # A rule's check is named `NODE__RULE`, and a rule after its columns.
    hides_rules = not visit.sees_data and visit.pivoted.reach(address)
    checks = [
        CheckResult(
            name=f"rule {number}" if hides_rules and "__" in each.name else each.name,
            result=each.result,
            text=visit.redact(each.text),
        )
        for number, each in enumerate(run.checks, 1)
    ]
    return DatasetRun(id=run.id, status=run.status, at=run.at, checks=checks)


@router.get("/search")
def search_catalog(visit: Viewer, text: str, limit: int = 200) -> list[Hit]:
    return [hit for hit in search(Catalog(visit.project), text) if visit.sees(hit.id)][:limit]


def _listed(catalog: Catalog, entry: Entry) -> Listed:
    address = entry.address
    connection = None if entry.kind == "broken" else catalog.holder(address)
    is_container = entry.is_container or not address.path
    return Listed(
        address=str(address),
        kind=entry.kind,
        size=entry.size,
        opens=is_container or (entry.kind == "file" and has_parts(address.name)),
        is_container=is_container,
        holds_files=bool(connection and connection.holds_files),
        read_only=not connection or connection.read_only,
    )
