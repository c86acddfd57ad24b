"""Sequences: their steps, their schedules, and pausing those."""

from dataclasses import replace
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from tod_dagster.actions import sequences
from tod_dagster.actions.documents.trash import Discarded
from tod_dagster.actions.logs import Lag, lags
from tod_dagster.actions.sequences import Runnable, Standing, Timetable
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.files.versions import unchanged_document, version_of
from tod_dagster.flows.document import Default
from tod_dagster.flows.library import Library
from tod_dagster.flows.schedule import Schedule
from tod_dagster.orchestration.history.run_state import RunSummary
from tod_dagster.orchestration.serving.loading import CANNOT_LOAD
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.models import validated
from tod_dagster.server.routes.runs import shown_run
from tod_dagster.server.security.access import Editor, Viewer, Visit, as_reader_if_able
from tod_dagster.server.shapes import Form, Saved

router = APIRouter(tags=["sequences"])

_NEXT_RUNS = 5


class Timing(Form):
    cron: str
    timezone: str


class FileTrigger(Form):
    files: str
    quiet: int | None = None


class SequenceSettings(Form):
    description: str | None
    steps: list[str]
    on_failure: Literal["continue", "stop"]
    schedule: Timing | None
    when: Literal["changes", "upstream"] | FileTrigger | None = None
    parameters: dict[str, Default] | None = None


class SequenceDocument(Form):
    settings: SequenceSettings
    version: str | None
    """None for a new sequence."""


class Route(BaseModel):
    sources: list[str]
    to: str


class SequenceSummary(BaseModel, WithParts):
    name: str
    version: str | None
    settings: SequenceSettings | None
    """None if its file does not load."""
    error: Said | None
    migration: Route | None
    follows: bool
    """Whether it runs whenever its source's log has moved."""
    order: list[str]
    held_by: list[str]
    is_paused: bool
    timetable: Timetable | None
    last_run: RunSummary | None
    has_parameters: bool
    has_partitions: bool


class Pause(Form):
    is_paused: bool


@router.get("/sequences")
def list_sequences(visit: Viewer) -> list[SequenceSummary]:
    return [_summary(visit, each) for each in sequences.standings(visit.project, visit.project.names("sequence"))]


@router.get("/sequences/{name}")
@as_reader_if_able
def describe_sequence(visit: Viewer, name: str) -> SequenceSummary:
    return _summary(visit, *sequences.standings(visit.project, [name]))


@router.get("/sequences/{name}/lag")
def get_lag(visit: Viewer, name: str) -> list[Lag]:
    """One for each log that it follows."""
    library = Library.load(visit.project)
    found = lags(Catalog(visit.project), library, name) if name in library.sequences else []
    return [replace(each, fault=visit.redact(each.fault)) for each in found]


@router.put("/sequences/{name}")
def save_sequence(visit: Editor, name: str, document: SequenceDocument) -> Saved:
    with unchanged_document(visit.project, "sequence", name, document.version):
        settings = document.settings.model_dump(exclude_unset=True)
        if isinstance(when := document.settings.when, FileTrigger):
            settings["when"] = when.model_dump(exclude_none=True)
        if "parameters" in settings:
            settings["parameters"] = document.settings.parameters or {}
        sequences.save(visit.project, name, settings)
        return Saved(version=version_of(visit.project, "sequence", name))


@router.delete("/sequences/{name}")
def delete_sequence(visit: Editor, name: str) -> Discarded:
    return sequences.delete(visit.project, name)


@router.put("/sequences/{name}/pause", status_code=204)
def pause_sequence(visit: Editor, name: str, pause: Pause) -> None:
    sequences.set_paused(visit.project, name, pause.is_paused)


@router.get("/steps")
def list_steps(visit: Viewer) -> list[Runnable]:
    return sequences.runnables(visit.project)


@router.get("/timetable")
def get_timetable(visit: Viewer, cron: str, timezone: str) -> Timetable:
    schedule = validated(Schedule, {"cron": cron, "timezone": timezone}, "The schedule")
    return _shown(visit, sequences.timetable(visit.project, schedule, _NEXT_RUNS))


def _shown(visit: Visit, timetable: Timetable) -> Timetable:
    """The error of a user's own code can quote anything."""
    fault = timetable.load_fault
    is_told = not fault or (visit.sees_data and visit.project.rights.sees_shared)
    return timetable if is_told else replace(timetable, load_fault=CANNOT_LOAD.strip())


def _summary(visit: Visit, standing: Standing) -> SequenceSummary:
    settings = route = None
    if sequence := standing.sequence:
        given = sequence.model_dump(mode="json", exclude={"migration", "when", "parameters"})
        given |= sequence.model_dump(mode="json", include={"when", "parameters"}, exclude_defaults=True)
        settings = SequenceSettings(**(given if visit.sees_data else {**given, "parameters": None}))
        if migration := sequence.migration:
            route = Route(sources=[*map(str, migration.sources)], to=str(migration.to))
    return SequenceSummary(
        name=standing.name,
        version=standing.version,
        settings=settings,
        error=visit.redact(standing.error),
        migration=route,
        follows=bool(sequence and sequence.when == "changes"),
        order=standing.order,
        held_by=standing.held_by,
        is_paused=standing.is_paused,
        timetable=standing.timetable and _shown(visit, standing.timetable),
        last_run=standing.last_run and shown_run(visit, standing.last_run),
        has_parameters=standing.has_parameters,
        has_partitions=standing.has_partitions,
    )
