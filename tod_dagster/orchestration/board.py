"""The latest progress of each dataset, kept in a run's folder for any process to read."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tod_dagster.flows.run import Progress
from tod_dagster.project.address import Address
from tod_dagster.project.saving import digest

_PAUSE_SECONDS = 0.25
_ENTRY_BYTES = 48


def posting(folder: Path, watch: Callable[[Progress], None]) -> Callable[[Progress], None]:
    """`watch`, and the board too."""
    last: tuple[Address, str] | None = None
    due = 0.0

    def post(progress: Progress) -> None:
        nonlocal last, due
        watch(progress)
        if (progress.dataset, progress.phase) == last and time.monotonic() < due:
            return
        last, due = (progress.dataset, progress.phase), time.monotonic() + _PAUSE_SECONDS
        with suppress(OSError):  # A write does not depend on being watched.
            _overwrite(_path(folder, progress.dataset), json.dumps([progress.phase, progress.rows]))

    return post


def posted(folder: Path, dataset: Address) -> Progress | None:
    try:
        return Progress(dataset, *json.loads(_path(folder, dataset).read_bytes()))
    except (OSError, ValueError):
        return None


def _path(folder: Path, dataset: Address) -> Path:
    return folder / f"{digest(dataset)}.progress"


def _overwrite(path: Path, entry: str) -> None:
    """In place and at one length. Replacing or emptying a file makes ext4 write it to disk."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    try:
        os.write(descriptor, entry.ljust(_ENTRY_BYTES).encode())
    finally:
        os.close(descriptor)
