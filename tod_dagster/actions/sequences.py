"""Listing, saving, pausing and deleting sequences. Dagster is imported when first needed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from tod_dagster.actions.documents.trash import Discarded, discard
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.files.versions import version_of
from tod_dagster.flows.library import Library
from tod_dagster.flows.order import Step, unfold
from tod_dagster.flows.schedule import Schedule
from tod_dagster.flows.sequence import Sequence, load_sequence
from tod_dagster.flows.triggers import check_trigger
from tod_dagster.flows.writing.following import release_unused
from tod_dagster.orchestration.history.run_state import RunSummary
from tod_dagster.orchestration.serving.loading import served_fault
from tod_dagster.project.documents import checked_name
from tod_dagster.project.errors import NotFound, TodError, listed
from tod_dagster.project.folder import Project
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.models import validated
from tod_dagster.project.revising import revised


@dataclass(frozen=True)
class Timetable(WithParts):
    next_runs: list[datetime]
    scheduler_is_alive: bool
    load_fault: Said | None
    """Why Dagster cannot load the project. Until it can, none of those runs starts."""


@dataclass(frozen=True)
class Standing:
    name: str
    version: str | None
    sequence: Sequence | None
    """None if its file does not load."""
    error: str | None
    """Why it cannot run."""
    order: list[str]
    """Its flows, as they run."""
    held_by: list[str]
    is_paused: bool
    timetable: Timetable | None
    last_run: RunSummary | None
    has_parameters: bool
    has_partitions: bool


@dataclass(frozen=True)
class Runnable:
    """What can be a step."""

    name: str
    kind: Literal["flow", "sequence"]
    writes: list[str]
    is_broken: bool


def timetable(project: Project, schedule: Schedule, count: int = 1) -> Timetable:
    from tod_dagster.orchestration.definitions.schedules import next_runs, scheduler_is_alive
    from tod_dagster.orchestration.instance import open_instance

    with open_instance(project) as instance:
        return Timetable(next_runs(schedule, count), scheduler_is_alive(instance), served_fault(project))


def runnable_steps(library: Library, name: str) -> list[Step]:
    """A sequence's steps, or else the error that keeps it from running."""
    from tod_dagster.orchestration.definitions.jobs import check_job_name
    from tod_dagster.orchestration.definitions.schedules import next_run

    check_job_name(name)
    steps = unfold(library, name)
    check_trigger(library, name)
    if schedule := library.sequences[name].schedule:
        next_run(schedule)
    return steps


def standings(project: Project, names: list[str]) -> list[Standing]:
    from tod_dagster.orchestration.definitions.schedules import next_runs, scheduler_is_alive
    from tod_dagster.orchestration.history.runs import history
    from tod_dagster.orchestration.instance import open_instance, sweep
    from tod_dagster.orchestration.serving.schedule_toggles import Toggles

    # Before the documents, so that a version is never newer than what is shown with it.
    versions = {name: version_of(project, "sequence", _existing(project, name)) for name in names}
    library, found = Library.load(project), []
    with open_instance(project) as instance:
        sweep(project, instance)
        toggles, is_alive, fault = Toggles(project, instance), scheduler_is_alive(instance), served_fault(project)
        for name, version in versions.items():
            sequence, order, error, times = library.sequences.get(name), [], None, None
            try:
                order = [step.flow for step in runnable_steps(library, name)]
                if sequence and sequence.schedule:
                    times = Timetable(next_runs(sequence.schedule, 1), is_alive, fault)
            except TodError as cause:
                error = str(cause)
            last = next(iter(history(library, instance, name, 1)), None)
            flows = [library.flows[each] for each in order if each in library.flows]
            varies = any(flow.defaults for flow in flows), any(flow.partitions for flow in flows)
            held_by, is_paused = _holders(library, name), toggles.is_paused(name)
            found.append(Standing(name, version, sequence, error, order, held_by, is_paused, times, last, *varies))
    return found


def runnables(project: Project) -> list[Runnable]:
    library = Library.load(project)
    found = [Runnable(name, "flow", [*map(str, flow.targets)], False) for name, flow in library.flows.items()]
    found += [Runnable(name, "flow", [], True) for name in library.broken_flows]
    found += [Runnable(name, "sequence", [], name in library.broken_sequences) for name in project.names("sequence")]
    migrated = library.migrated()
    return sorted(found, key=lambda each: (each.name in migrated, each.name))


def save(project: Project, name: str, settings: Mapping[str, object]) -> None:
    """Only what differs is touched, so comments stay, and so does what a migration remembers."""
    if project.has("flow", checked_name(name, "sequence")):
        raise TodError(f"A flow is already named {name}. Choose another name.")
    sequence, library = validated(Sequence, settings, project.where("sequence", name)), Library.load(project)
    library.sequences[name] = sequence
    library.broken_sequences.pop(name, None)
    runnable_steps(library, name)
    file, is_new = project.file("sequence", name), not project.has("sequence", name)
    with project.lock("documents"):
        text, document = ("", {}) if is_new else (file.read_bytes().decode(), project.read("sequence", name))
        given = sequence.model_dump(mode="json", exclude_unset=True)
        for key, value in given.items():
            if value in (None, {}) or (key not in document and value == Sequence.model_fields[key].default):
                document.pop(key, None)
            else:
                document[key] = value
        project.save("sequence", name, revised(text, document))
    if is_new or not sequence.schedule:
        forget_pause(project, name, with_sensors=is_new)


def set_paused(project: Project, name: str, is_paused: bool) -> None:
    from tod_dagster.orchestration.instance import open_instance
    from tod_dagster.orchestration.serving.schedule_toggles import Toggles

    if not (schedule := load_sequence(project, name).schedule):
        raise TodError(f"{name} has no schedule to pause or resume. Give it one first.")
    project.rights.require_save("sequence", name)
    with project.lock("toggles"), open_instance(project) as instance:
        Toggles(project, instance).set_paused(name, schedule.cron, is_paused)


def delete(project: Project, name: str, tell: Callable[[str], object] = str) -> Discarded:
    """Its flows, their targets and its runs stay. Its slots go, which `tell` is told of."""
    from tod_dagster.orchestration.instance import open_instance
    from tod_dagster.orchestration.serving.schedule_toggles import Toggles

    with open_instance(project) as instance:
        is_paused = Toggles(project, instance).is_paused(name)
    with project.lock("documents"):
        if holders := _holders(Library.load(project), _existing(project, name)):
            raise TodError(f"{name} is a step of {listed(holders)}. Take it out of there first.")
        item = discard(project, "sequence", name, was_paused=is_paused)
    forget_pause(project, name)
    for notice in release_unused(Catalog(project)):
        tell(notice)
    return item


def _existing(project: Project, name: str) -> str:
    if not project.has("sequence", name):
        raise NotFound(f"There is no sequence named {name}. It may have been deleted.")
    return name


def _holders(library: Library, name: str) -> list[str]:
    return [other for other, sequence in library.sequences.items() if name in sequence.steps and other != name]


def forget_pause(project: Project, name: str, with_sensors: bool = False) -> None:
    """So that a new schedule runs."""
    from tod_dagster.orchestration.instance import open_instance
    from tod_dagster.orchestration.serving.schedule_toggles import Toggles

    with project.lock("toggles"), open_instance(project) as instance:
        Toggles(project, instance).forget(name, with_sensors)
