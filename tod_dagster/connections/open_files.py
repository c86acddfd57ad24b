"""The files that programs have open for writing, as far as Linux shows this user."""

import os
import stat
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_CLOCK_STEP = 0.02
"""A file's times lag behind the clock by up to one step of the kernel's."""


def is_being_written(path: str) -> bool:
    looked, written = _written(int(time.monotonic()))
    with suppress(OSError):
        # Its writer may have finished since, or begun.
        if path in written or Path(path).stat().st_ctime > looked - _CLOCK_STEP:
            _written.cache_clear()
    return path in _written(int(time.monotonic()))[1]


@lru_cache(maxsize=1)
def _written(second: int) -> tuple[float, set[str]]:
    """One look serves all the files of a folder that are read in that second."""
    looked, found = time.time(), set()
    for process in Path("/proc").glob("[0-9]*"):
        # A Path for each of a machine's open files would cost more than the system's answers.
        with suppress(OSError), os.scandir(process / "fd") as links:
            for link in links:
                with suppress(OSError):
                    if link.stat(follow_symlinks=False).st_mode & stat.S_IWUSR:
                        found.add(os.readlink(link))  # noqa: PTH115
    return looked, found
