"""A project at a glance: what has failed, is running, is late or is due. Dagster is imported when first needed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from tod_dagster.actions.repositories import misfits
from tod_dagster.actions.sequences import runnable_steps
from tod_dagster.flows.library import Library
from tod_dagster.orchestration.history.run_state import RunSummary
from tod_dagster.orchestration.serving.loading import served_fault
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Kind, Project
from tod_dagster.project.message_fields import Said, WithParts

if TYPE_CHECKING:
    from tod_dagster.orchestration.serving.schedule_toggles import Toggles

_RUNS = 500
"""How many of the last runs it reads, and how many of the last that failed."""
_SHOWN = 8
_GRACE = timedelta(minutes=10)
_EDITED: tuple[Kind, ...] = ("flow", "sequence", "repository", "term")


@dataclass(frozen=True)
class Moment:
    id: str
    """`KIND:NAME`."""
    at: datetime


@dataclass(frozen=True)
class Health(WithParts):
    failed: list[RunSummary]
    """The last run of each flow, sequence or partition, where that failed."""
    running: list[RunSummary]
    late: list[Moment]
    """The schedules that have missed a time."""
    due: list[Moment]
    broken: list[str]
    """The documents that cannot run."""
    recent: list[RunSummary]
    edited: list[Moment]
    sequences: list[str]
    """Any other run's name is a flow's."""
    needs_scheduler: bool
    scheduler_is_alive: bool
    load_fault: Said | None


def health(project: Project) -> Health:
    from tod_dagster.orchestration.definitions.schedules import scheduler_is_alive
    from tod_dagster.orchestration.history.runs import recent_runs, standing_failures
    from tod_dagster.orchestration.instance import open_instance
    from tod_dagster.orchestration.serving.schedule_toggles import Toggles

    library, runs = Library.load(project), recent_runs(project, _RUNS)
    with open_instance(project) as instance:
        toggles, is_alive = Toggles(project, instance), scheduler_is_alive(instance)
        failed = standing_failures(library, instance, runs, _RUNS)
    now, sequences = datetime.now(UTC), project.names("sequence")
    ticks = sorted(_next_ticks(library, toggles, runs), key=lambda each: each.at)
    is_triggered = any(each.when for each in library.sequences.values())
    return Health(
        failed=failed,
        running=[each for each in runs if not each.is_over],
        late=[each for each in ticks if each.at < now - _GRACE],
        due=[each for each in ticks if each.at >= now - _GRACE][:_SHOWN],
        broken=list(_broken(library)),
        recent=[each for each in runs if each.is_over][:_SHOWN],
        edited=sorted(_edits(library), key=lambda each: each.at, reverse=True)[:_SHOWN],
        sequences=sequences,
        needs_scheduler=bool(ticks) or is_triggered or any(each.automation for each in library.flows.values()),
        scheduler_is_alive=is_alive,
        load_fault=served_fault(project),
    )


def _next_ticks(library: Library, toggles: "Toggles", runs: list[RunSummary]) -> Iterator[Moment]:
    """For each running schedule, the first time that nothing has seen to. It may be past."""
    from tod_dagster.orchestration.definitions.schedules import next_runs

    started = {each.name: each.started.timestamp() for each in reversed(runs)}
    for name, sequence in library.sequences.items():
        if sequence.schedule and not toggles.is_paused(name):
            # A schedule that does not parse is among the broken.
            with suppress(TodError, OSError):
                saved = library.project.file("sequence", name).stat().st_mtime
                since = max(saved, started.get(name, 0), toggles.kept_until(name))
                yield Moment(f"sequence:{name}", next_runs(sequence.schedule, 1, since)[0])


def _broken(library: Library) -> Iterator[str]:
    yield from (f"flow:{name}" for name in library.broken_flows if not library.is_unfinished(name))
    yield from (f"repository:{name}" for name in (*library.broken_repositories, *misfits(library)))
    for name in library.project.names("sequence"):
        try:
            runnable_steps(library, name)
        except TodError:
            yield f"sequence:{name}"


def _edits(library: Library) -> Iterator[Moment]:
    project, migrated = library.project, library.migrated()
    for kind in _EDITED:
        for name in (each for each in project.names(kind) if kind != "flow" or each not in migrated):
            with suppress(OSError):
                saved = (project.root / project.where(kind, name)).stat().st_mtime
                yield Moment(f"{kind}:{name}", datetime.fromtimestamp(saved, UTC))
