"""Whole processes, timed, and their figures as Markdown."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

TOD = Path(sys.executable).with_name("tod")


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    peak: float
    """In MB."""
    stolen: float
    """The CPU seconds that a virtual machine's host withheld meanwhile."""


def measured(*command: object, cwd: Path) -> Usage:
    """Run a command. If it fails, so does the benchmark, with the command's output."""
    with tempfile.TemporaryFile() as output:
        before, start = _stolen(), time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=cwd, stdout=output, stderr=output)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        if process.returncode:
            output.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{output.read().decode(errors='replace')[-4000:]}")
    return Usage(wall, usage.ru_utime + usage.ru_stime, megabytes(usage.ru_maxrss), _stolen() - before)


def _stolen() -> float:
    """Only Linux tells."""
    stat = Path("/proc/stat")
    return int(stat.read_text().split()[8]) / os.sysconf("SC_CLK_TCK") if stat.exists() else 0


def megabytes(maxrss: int) -> float:
    return maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def apart(work: Callable[..., T], *arguments: object) -> T:
    """Call it in a new process. A child starts with its parent's peak memory, so the parent must handle no data."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for cells in (header, ["---"] * len(header)):
        print(f"| {' | '.join(cells)} |")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
