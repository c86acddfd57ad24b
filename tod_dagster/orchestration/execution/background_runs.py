"""A run in a process of its own, which has a ticket from before Dagster knows of it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fcntl import LOCK_EX, LOCK_NB, LOCK_SH, flock
from pathlib import Path

from tod_dagster.orchestration.execution.touched import needs_of_run
from tod_dagster.project.folder import Project
from tod_dagster.project.message_fields import recalled_from, stored_beside
from tod_dagster.project.rights import Touched
from tod_dagster.project.saving import save_text

_KEPT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Ticket:
    folder: Path
    name: str
    options: list[str]
    issued: datetime
    process: int

    @property
    def run_id(self) -> str:
        return self.folder.name

    @property
    def is_alive(self) -> bool:
        """The process holds a lock on its standard output, so a stranger that got its id is not taken for it."""
        with (self.folder / "output").open("rb") as output:
            try:
                flock(output, LOCK_SH | LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @property
    def is_withdrawn(self) -> bool:
        return (self.folder / "withdrawn").exists()

    def withdraw(self) -> None:
        (self.folder / "withdrawn").touch()
        if self.is_alive:
            with suppress(ProcessLookupError):
                os.kill(self.process, signal.SIGTERM)

    def last_words(self) -> tuple[list[str], str | None]:
        """The notices and the error of a process that ended without a run."""
        parts = json.loads(file.read_bytes()) if (file := self.folder / "parts").exists() else ()
        with suppress(ValueError, KeyError):
            notices = json.loads((self.folder / "output").read_bytes())["notices"]
            return [recalled_from(parts, each) for each in notices], None
        said = (self.folder / "errors").read_text(encoding="utf-8", errors="replace").strip()
        return [], recalled_from(parts, said.removeprefix("Error: ")) or "The run's process ended before the run began."


def issue(project: Project, name: str, options: Sequence[str]) -> Ticket:
    """Start `tod run`. It reads the documents afresh, and outlives whoever started it."""
    # The process has all rights.
    project.rights.require_change(Touched(steps=frozenset({name})))
    for old in tickets(project.whole):
        if time.time() - old.issued.timestamp() > _KEPT_SECONDS and not old.is_alive:
            shutil.rmtree(old.folder, ignore_errors=True)
    folder = _folder(project) / str(uuid.uuid4())
    folder.mkdir(parents=True, mode=0o700)
    # Without -P, a Python file at the top of the project could stand in for a library.
    command = [sys.executable, "-P", "-m", "tod_dagster.cli", "run", "--json", "--run-id", folder.name, *options]
    with (folder / "output").open("wb") as output, (folder / "errors").open("wb") as errors:
        flock(output, LOCK_EX)
        process = subprocess.Popen(
            [*command, "--", name],
            cwd=project.root,
            env=os.environ | {"TOD_PROJECT": str(project.root)},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    save_text(folder / "ticket", json.dumps([name, options, time.time(), process.pid]))
    return _read(folder / "ticket")


def leave_parts(project: Project, run_id: str, *messages: str) -> None:
    """What the process prints is plain text, so it leaves the parts of its last words with its ticket."""
    if (folder := _folder(project) / run_id).is_dir():
        save_text(folder / "parts", json.dumps(stored_beside(*messages)))


def tickets(project: Project) -> Iterator[Ticket]:
    return (each for each in map(_read, _folder(project).glob("*/ticket")) if _is_seen(project, each))


def ticket_of(project: Project, run_id: uuid.UUID) -> Ticket | None:
    file = _folder(project) / str(run_id) / "ticket"
    return ticket if file.exists() and _is_seen(project, ticket := _read(file)) else None


def _is_seen(project: Project, ticket: Ticket) -> bool:
    return project.rights.is_total or project.rights.sees(needs_of_run(project, ticket.run_id, ticket.name, True))


def _folder(project: Project) -> Path:
    return project.private / "tickets"


def _read(file: Path) -> Ticket:
    name, options, issued, process = json.loads(file.read_bytes())
    return Ticket(file.parent, name, options, datetime.fromtimestamp(issued, UTC), process)
