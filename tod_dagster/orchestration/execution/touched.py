"""`.tod/touched/`: what each run reads and writes, by which its rights are judged after its flows have changed."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tod_dagster.project.address import Address
from tod_dagster.project.folder import Project
from tod_dagster.project.rights import Touched, is_private
from tod_dagster.project.saving import save_text

if TYPE_CHECKING:
    from dagster import DagsterInstance


def note_touched(project: Project, run_id: str, touched: Touched) -> None:
    """Before the run reads anything. Each of its parts adds its own."""
    with project.lock("touched"):
        before = touched_by(project, run_id) or Touched()
        reads, writes = before.reads | touched.reads, before.writes | touched.writes
        plain = {
            "reads": sorted(map(str, reads)),
            "writes": sorted(map(str, writes)),
            "steps": sorted(before.steps | touched.steps),
            "is_unbounded": before.is_unbounded or touched.is_unbounded,
        }
        for name in _private(reads | writes):
            save_text(_folder(project) / "private" / name / run_id, "")
        save_text(_folder(project) / f"{run_id}.json", json.dumps(plain))


def touched_by(project: Project, run_id: str) -> Touched | None:
    with suppress(FileNotFoundError):
        plain = json.loads((_folder(project) / f"{run_id}.json").read_bytes())
        reads, writes = (frozenset(map(Address.parse, plain[key])) for key in ("reads", "writes"))
        return Touched(reads, writes, frozenset(plain["steps"]), is_unbounded=plain["is_unbounded"])
    return None


def forget_touched(project: Project, run_id: str) -> None:
    touched = touched_by(project, run_id) or Touched()
    for name in _private(touched.reads | touched.writes):
        (_folder(project) / "private" / name / run_id).unlink(missing_ok=True)
    (_folder(project) / f"{run_id}.json").unlink(missing_ok=True)


def private_folders_run(project: Project) -> Touched:
    """The accounts' own folders that any run in the history has touched."""
    used = (each for each in _folder(project).glob("private/*/") if next(each.iterdir(), None))
    return Touched(reads=frozenset(Address(each.name) for each in used))


def forget_deleted(project: Project, instance: "DagsterInstance") -> None:
    """A run that was deleted in Dagster counts for those until the assets that remember it have been wiped."""
    for folder in _folder(project).glob("private/*/"):
        marks = list(folder.iterdir())
        if marks and not any(instance.has_run(each.name) for each in marks):
            entries = [each.asset_entry for each in instance.get_asset_records()]
            remembered = {each.last_run_id for each in entries}
            remembered |= {each.last_materialization.run_id for each in entries if each.last_materialization}
            for mark in (each for each in marks if each.name not in remembered):
                mark.unlink(missing_ok=True)


def needs_of_run(project: Project, run_id: str, name: str | None, is_from_the_app: bool) -> Touched:
    """One without a record has read nothing yet, or is of an earlier version and may have read anything."""
    touched = touched_by(project, run_id) or Touched(is_unbounded=not is_from_the_app)
    return replace(touched, steps=touched.steps.union([name] if name else []))


def _folder(project: Project) -> Path:
    return project.private / "touched"


def _private(addresses: frozenset[Address]) -> set[str]:
    return {each.connection for each in addresses if is_private(each.connection) and "/" not in each.connection}
