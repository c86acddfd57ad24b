"""Live progress of a run, on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Column

from tod_dagster.cli.output import printable
from tod_dagster.flows.run import Progress
from tod_dagster.project.address import Address
from tod_dagster.project.errors import counted


@contextmanager
def live_progress(name: str) -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    display = bars.Progress(
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=60)),
        bars.TextColumn("{task.fields[state]}", markup=False),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    whole = display.add_task(name, state="starting", total=None)
    lines: dict[Address, tuple[bars.TaskID, float]] = {}
    done = 0
    targets: set[Address] = set()

    def show(progress: Progress) -> None:
        nonlocal done
        if progress.dataset not in lines:
            lines[progress.dataset] = (
                display.add_task(printable(str(progress.dataset)), state="", total=None),
                time.monotonic(),
            )
        line, began = lines[progress.dataset]
        state = f"{progress.phase} {counted(progress.rows, 'row')}" if progress.rows else progress.phase
        if progress.rows and progress.phase != "verifying":
            state += f", {progress.rows / max(time.monotonic() - began, 0.001):,.0f} rows/s"
        display.update(line, state=state)
        if progress.phase == "writing":
            targets.add(progress.dataset)
        if progress.phase == "done":
            display.remove_task(lines.pop(progress.dataset)[0])
            done += progress.dataset in targets
        display.update(whole, state=f"{done} done")

    with display:
        yield show
