"""Renaming and duplicating flows, sequences, repositories and terms."""

import copy
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tod_dagster.actions.documents import trash
from tod_dagster.actions.documents.mentions import NAMED_IN, Kind, may_name, mentions, namers
from tod_dagster.actions.sequences import forget_pause
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.arrivals import move_arrivals
from tod_dagster.flows.edges.updating import update_edges
from tod_dagster.flows.library import Library
from tod_dagster.flows.provenance import move_kept_inputs
from tod_dagster.flows.writing.following import loads_of, release_unused
from tod_dagster.project.documents import checked_name, read_document
from tod_dagster.project.errors import NotFound, TodError, listed, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.renames import record_rename
from tod_dagster.project.revising import revised
from tod_dagster.project.saving import save_text

JOBS: tuple[Kind, ...] = ("flow", "sequence")
"""They share their names."""


@dataclass(frozen=True)
class Named(WithParts):
    name: str
    file: str
    updated: list[str] = field(default_factory=list)
    """The documents that now have the new name."""
    notices: list[Said] = field(default_factory=list)


def rename(project: Project, kind: Kind, old: str, new: str) -> Named:
    """What names it follows, in the trash too, and so do its runs, its pause and what its appends remember."""
    with project.lock(f"start of {old}"), project.lock("documents"):
        _check(project, kind, old, new)
        project.rights.require_removal(kind, old)
        # It is refused whole if a part of it cannot be done.
        project.rights.require_name(kind, new, project.read(kind, old))
        _refuse_unreadable(project, kind, old)
        follows_a_log = kind in JOBS and old in loads_of(Library.load(project))
        if kind in JOBS:
            _move_runs(project, old, new)
        if kind == "flow":
            remember_name(project.file(kind, old), old)
            move_kept_inputs(project, old, new)
            with suppress(FileNotFoundError):
                trash.positions_file(project, old).rename(trash.positions_file(project, new))
        project.file(kind, old).rename(project.file(kind, new))
        updated = _follow(project, kind, old, new)
    if kind == "sequence":
        forget_pause(project, old, with_sensors=True)
    notices = []
    if follows_a_log:
        notices = release_unused(Catalog(project))
        notices.append(f"The next run of {new} compares its tables whole, and then follows the log under that name.")
    if kind in ("flow", "repository"):
        update_edges(Catalog(project), Library.load(project))
    return Named(new, project.where(kind, new), updated, notices)


def duplicate(project: Project, kind: Kind, name: str, new: str) -> Named:
    """The copy takes nothing from the original: it has targets of its own, and does not run by itself."""
    notices: list[str] = []
    with project.lock("documents"):
        _check(project, kind, name, new)
        text = _revised(project.file(kind, name), lambda each: notices.extend(_set_apart(kind, each, new)), name)
        project.save(kind, new, text)
        if kind == "flow":
            with suppress(FileNotFoundError):
                shutil.copyfile(trash.positions_file(project, name), trash.positions_file(project, new))
    if kind in ("flow", "repository"):
        update_edges(Catalog(project), Library.load(project))
    return Named(new, project.where(kind, new), notices=notices)


def holder_of(project: Project, kind: Kind, name: str) -> Kind | None:
    """What has a name that one of this kind wants."""
    checked_name(name, kind)
    return next((each for each in (JOBS if kind in JOBS else (kind,)) if project.has(each, name)), None)


def remember_name(flow: Path, old: str) -> None:
    """Targets know a flow's last load by its name. That goes in its file, for every clone of the project."""

    def remember(document: dict[str, Any]) -> None:
        if any(sink.get("mode") == "append" or "max_change" in sink for sink in _sinks(document)):
            document["formerly"] = [*(document.get("formerly") or ()), old]

    save_text(flow, _revised(flow, remember, old))


def _check(project: Project, kind: Kind, old: str, new: str) -> None:
    if not project.has(kind, old):
        raise NotFound(f"There is no {kind} named {old}.{nearest(old, project.names(kind))}")
    project.rights.require_save(kind, checked_name(new, kind))
    if holder := holder_of(project, kind, new):
        raise TodError(f"A {holder} is already named {new}. Choose another name.")
    if kind == "sequence":
        from tod_dagster.orchestration.definitions.jobs import check_job_name

        check_job_name(new)


def _refuse_unreadable(project: Project, kind: Kind, name: str) -> None:
    for other in project.names(NAMED_IN[kind]):
        try:
            if may_name(project, kind, name, other):
                project.read(NAMED_IN[kind], other)
        except TodError as error:
            raise TodError(error, f" It may name {name}, so mend it before the rename.") from None


def _move_runs(project: Project, old: str, new: str) -> None:
    from tod_dagster.orchestration.history.runs import runs_of
    from tod_dagster.orchestration.instance import open_instance
    from tod_dagster.orchestration.serving.schedule_toggles import Toggles

    library, concerned = Library.load(project), [old]
    for name in concerned:
        concerned += [each for each in namers(project, "flow", name) if each not in concerned]
    if going := [name for name in concerned if not all(run.is_over for run in runs_of(library, name, 1))]:
        raise TodError(f"{listed(going)} is running. Wait for that run to end, or cancel it, and then rename {old}.")
    with project.lock("toggles"), open_instance(project) as instance:
        Toggles(project, instance).copy(old, new)
    move_arrivals(project, old, new)
    record_rename(project, old, new)


def _follow(project: Project, kind: Kind, old: str, new: str) -> list[str]:
    def follow(document: dict[str, Any]) -> None:
        for holder, key in mentions(document, kind, old):
            holder[key] = new

    updated = [project.where(NAMED_IN[kind], each) for each in namers(project, kind, old)]
    for where in updated:
        save_text(project.root / where, _revised(project.root / where, follow, where))
    for item in trash.items(project.whole):
        if item.kind == NAMED_IN[kind]:
            with suppress(TodError):
                save_text(file := trash.document_of(project, item), _revised(file, follow, item.name))
        if kind == "term" and old in item.narrower:
            narrower = [new if each == old else each for each in item.narrower]
            trash.relabel(project, item.model_copy(update={"narrower": narrower}))
    return updated


def _set_apart(kind: Kind, document: dict[str, Any], new: str) -> Iterator[str]:
    if kind == "term" and document.get("label"):
        document["label"] = f"{document['label']} (copy)"
    for setting in ("migration", "formerly"):
        document.pop(setting, None)
    if triggers := [each for each in ("schedule", "when", "automation") if document.pop(each, None)]:
        yield f"{new} runs only when asked. It was copied without: {listed(triggers)}."
    if sinks := [each for each in _sinks(document) if isinstance(each.get("dataset"), str)]:
        for sink in sinks:
            above, slash, last = sink["dataset"].rpartition("/")
            stem, dot, suffixes = last.partition(".")
            sink["dataset"] = f"{above}{slash}{stem}_{new}{dot}{suffixes}"
        yield f"{new} has targets of its own: {listed(each['dataset'] for each in sinks)}."


def _sinks(document: dict[str, Any]) -> list[dict[str, Any]]:
    nodes = document.get("nodes")
    every = nodes.values() if isinstance(nodes, dict) else ()
    return [each for each in every if isinstance(each, dict) and each.get("type") == "sink"]


def _revised(file: Path, change: Callable[[dict[str, Any]], None], where: str) -> str:
    """A file's text with only the lines of that change rewritten."""
    before, text = read_document(file, where), file.read_bytes().decode()
    change(after := copy.deepcopy(before))
    return text if after == before else revised(text, after)
