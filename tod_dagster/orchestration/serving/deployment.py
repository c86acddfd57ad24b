"""The Dagster behind `tod serve`: a code server and a daemon, which meet its UI on a Unix socket."""

import json
import os
import sys
from pathlib import Path
from typing import Literal

from dagster import DagsterRunStatus, RunsFilter
from starlette.types import ASGIApp

from tod_dagster.orchestration import private
from tod_dagster.orchestration.definitions.webhook import report_broken_project
from tod_dagster.orchestration.history.outcomes import SERVE_STOPPED
from tod_dagster.orchestration.instance import open_instance, sweep
from tod_dagster.orchestration.location import WORKSPACE_FILE, code_location
from tod_dagster.orchestration.serving.loading import fault_in, note_fault, served_fault
from tod_dagster.orchestration.serving.web_ui import Workspace, web_ui
from tod_dagster.project.folder import Project
from tod_dagster.project.home import dagster_home
from tod_dagster.project.secrets import with_copies

_SOCKET = "tod-code.sock"
_LAUNCHED = [DagsterRunStatus.STARTING, DagsterRunStatus.STARTED, DagsterRunStatus.CANCELING]


class Deployment:
    def __init__(self, project: Project, folder: Path) -> None:
        """`folder` is for sockets, and nobody else may enter it."""
        self.project, self.socket = project, folder / _SOCKET
        self._location, pointer = code_location(project)
        self._instance = open_instance(project)
        self._workspace: Workspace | None = None
        environment = os.environ | {
            "DAGSTER_HOME": str(dagster_home(project)),
            "TOD_PROJECT": str(project.root),
            # The code server makes sockets of its own there.
            "TMPDIR": str(folder),
        }
        for listening in ("DAGSTER_GRPC_PORT", "DAGSTER_GRPC_SOCKET"):
            environment.pop(listening, None)
        self.environment = with_copies(environment)
        named = ["--location-name", self._location]
        start = [sys.executable, "-m", "dagster", "code-server", "start"]
        self.code_server = [*start, "--socket", str(self.socket), *named, *pointer]
        self._served = folder / WORKSPACE_FILE
        server = {"socket": str(self.socket), "location_name": self._location}
        self._served.write_text(json.dumps({"load_from": [{"grpc_server": server}]}), encoding="utf-8")
        self.daemon = [sys.executable, "-m", "dagster._daemon", "run", "--workspace", str(self._served)]

    def connect(self, prefix: str) -> ASGIApp:
        """The UI. The code server must be listening."""
        self._workspace = Workspace(self._instance, private.WorkspaceFileTarget([str(self._served)]))
        return web_ui(self.project, self._workspace, prefix)

    def reload(self) -> None:
        """The daemon follows by itself. The code server keeps its old process until the runs in that have ended."""
        assert self._workspace
        self._workspace.reload_code_location(self._location)

    @property
    def state(self) -> Literal["loaded", "unreachable", "broken"]:
        assert self._workspace
        error = self._workspace.get_current_workspace().code_location_entries[self._location].load_error
        if error is None:
            return "loaded"
        return "unreachable" if error.cls_name == "DagsterUserCodeUnreachableError" else "broken"

    def report_loading(self) -> None:
        """Tell the app whether the project loads, and the webhook when it stops to."""
        fault = fault_in(self._workspace) if self.state == "broken" else None
        is_news = fault and not served_fault(self.project)
        note_fault(self.project, fault)
        if is_news:
            report_broken_project(Project(self.project.root))

    def fail_abandoned_runs(self) -> None:
        """A run that ended with an earlier `tod serve` would otherwise hold up its schedule for ever."""
        sweep(self.project, self._instance)
        for run in self._instance.get_runs(RunsFilter(statuses=_LAUNCHED)):
            socket = Path(json.loads(run.tags.get(private.GRPC_INFO_TAG, "{}")).get("socket", ""))
            if socket.name == _SOCKET and not socket.exists():
                self._instance.report_run_failed(run, SERVE_STOPPED)

    def close(self) -> None:
        """Once the processes have ended."""
        if self._workspace:
            self._workspace.__exit__(None, None, None)
        self.fail_abandoned_runs()
        note_fault(self.project, None)
        # Else `tod migrate` would count on this scheduler for two more minutes.
        self._instance.wipe_daemon_heartbeats()
        self._instance.dispose()
