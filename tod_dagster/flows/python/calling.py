"""Starting the process of a call, passing on what it prints, and ending it."""

import json
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from tod_dagster.engine.budget import checkpoint
from tod_dagster.engine.rows import Rows
from tod_dagster.flows.python.protocol import CALL, OUTCOME, Call, Outcome, input_file
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.message_fields import recalled
from tod_dagster.project.messages import Setting
from tod_dagster.project.secrets import variables

_PAUSE_SECONDS = 0.25
_MOST_PRINTED = 1_000_000


def make_call(call: Call, inputs: Sequence[Rows], folder: Path, say: Callable[[str], None]) -> Outcome:
    """The result's pieces are left in the folder."""
    for index, rows in enumerate(inputs):
        with pa.ipc.new_stream(str(input_file(folder, index)), rows.schema.arrow) as writer:
            for batch in rows.data:
                checkpoint()
                writer.write_batch(batch)
    (folder / CALL).write_bytes(pickle.dumps(call))
    status = _run(call, folder, say)
    if not (folder / OUTCOME).exists():
        if status == -signal.SIGKILL:
            raise TodError(
                f"{call.function} was killed, as for want of memory. Set ",
                Setting("batch_rows", "node"),
                " to give it less at once.",
            )
        how = f"the signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"the status {status}"
        raise TodError(f"{call.function} ended Python with {how}. Look at what it printed.")
    outcome = Outcome(**json.loads((folder / OUTCOME).read_bytes()))
    if outcome.error:
        raise TodError(recalled(outcome.error))
    return outcome


def _run(call: Call, folder: Path, say: Callable[[str], None]) -> int:
    command = [sys.executable, "-P", "-u", "-m", "tod_dagster.flows.python.worker", str(folder)]
    environment = variables(Project(call.root)) | {"PYTHONIOENCODING": "utf-8:backslashreplace"}
    with (
        (folder / "printed").open("ab") as output,
        (folder / "printed").open("rb") as reading,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd=call.root,
            env=environment,
            start_new_session=True,
        ) as process,
    ):
        printed = _Printed(reading, say)
        try:
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_PAUSE_SECONDS)
                printed.pass_on(is_last=False)
                checkpoint()
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            printed.pass_on(is_last=True)
    return process.returncode


@dataclass
class _Printed:
    file: BinaryIO
    say: Callable[[str], None]
    _unended: bytes = b""

    def pass_on(self, is_last: bool) -> None:
        """Whole lines, up to a limit, since a function may print for every row."""
        text = self._unended + self.file.read(_MOST_PRINTED - self.file.tell())
        lines, _, self._unended = (text, b"", b"") if is_last else text.rpartition(b"\n")
        if lines.strip():
            self.say(lines.decode(errors="replace").rstrip())
        if is_last and self.file.read(1):
            self.say(f"Only the first {_MOST_PRINTED:,} bytes that it printed are kept.")
