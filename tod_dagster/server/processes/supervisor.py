"""Starting Dagster behind the app, and keeping it alive and up to date."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tod_dagster.project.changes import Changes
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command, Message
from tod_dagster.server.dagster_ui import PREFIX, DagsterUi
from tod_dagster.server.processes.children import Children, pauses
from tod_dagster.server.processes.logs import log_file, rotate

if TYPE_CHECKING:
    from tod_dagster.orchestration.serving.deployment import Deployment

_CODE_SERVER, _DAEMON = "code server", "daemon"
_LOOK_SECONDS = 1
_LOOK_SHARE = 0.02
"""The most of one core that goes to looking for edits."""
_PATIENCE_SECONDS = 30
"""Edits that never pause still reach Dagster this often."""
_NEWS = {
    "loaded": "Dagster is ready, and schedules are running.",
    "broken": "Dagster cannot load the project, so no schedule runs. See .tod/logs/code-server.log.",
}


@contextmanager
def supervising(project: Project, ui: DagsterUi, tell: Callable[[str], None]) -> Iterator[None]:
    """All of it happens in a thread, so that the app answers while Dagster loads."""
    supervisor = _Supervisor(project, ui, tell)
    thread = threading.Thread(target=supervisor.run, daemon=True)
    try:
        thread.start()
        yield
    finally:
        supervisor.children.stop()
        thread.join(_PATIENCE_SECONDS)
        if supervisor.deployment:
            supervisor.deployment.close()


class _Supervisor:
    def __init__(self, project: Project, ui: DagsterUi, tell: Callable[[str], None]) -> None:
        self.project, self.ui, self.tell = project, ui, tell
        self.children, self.changes = Children(project, tell), Changes(project)
        self.deployment: Deployment | None = None
        self.reported = ""

    def run(self) -> None:
        try:
            self._start()
        except Exception as error:
            logging.getLogger(__name__).exception("Dagster stopped.")
            cause = str(error) if isinstance(error, TodError) else "See .tod/logs/server.log."
            self.ui.fault = Message(f"Dagster could not start. {cause} Then start ", Command("serve"), " again.")
            self.tell(self.ui.fault)

    def _start(self) -> None:
        from tod_dagster.orchestration.serving.deployment import Deployment

        self.deployment = deployment = Deployment(self.project, self.children.folder)
        deployment.fail_abandoned_runs()
        loaded = self.changes.state()
        self.children.start(_CODE_SERVER, deployment.code_server, deployment.environment)
        # A daemon that finds no code server fails the runs in its queue.
        while not deployment.socket.exists():
            if self.children.stopping.wait(0.1):
                return
        self.children.start(_DAEMON, deployment.daemon, deployment.environment)
        self.ui.app = deployment.connect(PREFIX)
        self._report(deployment)
        self._follow(deployment, loaded)

    def _follow(self, deployment: "Deployment", loaded: int) -> None:
        seen, pause = loaded, float(_LOOK_SECONDS)
        current_at, retry_at, waits = time.monotonic(), 0.0, pauses()
        while not self.children.stopping.wait(pause):
            self.children.forget_ended()
            for name in (_CODE_SERVER, _DAEMON):
                rotate(log_file(self.project, name))
            now, work = time.monotonic(), time.thread_time()
            before, seen = seen, self.changes.state()
            pause = max(_LOOK_SECONDS, (time.thread_time() - work) / _LOOK_SHARE)
            if seen == loaded:
                current_at = now
            is_edited = seen != loaded and (seen == before or now - current_at > _PATIENCE_SECONDS)
            # Only a reload replaces the code server's inner process if that has died, and a failed load may pass.
            if is_edited or (deployment.state != "loaded" and now >= retry_at):
                deployment.reload()
                loaded, current_at = seen, time.monotonic()
                retry_at = current_at + next(waits)
            if deployment.state == "loaded":
                waits = pauses()
            self._report(deployment)

    def _report(self, deployment: "Deployment") -> None:
        if (state := deployment.state) not in _NEWS or self.children.stopping.is_set():
            return
        if state != self.reported:
            self.tell(_NEWS[state])
        if state != self.reported or state == "broken":
            try:
                deployment.report_loading()
            except (TodError, OSError) as error:
                self.tell(str(error))
        self.reported = state
