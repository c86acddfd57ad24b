"""The folder of the project's Dagster instance."""

import json
import os
import re
from importlib.util import find_spec
from pathlib import Path

from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.saving import save_text
from tod_dagster.project.secrets import save_variable, saved_variable

_VARIABLE = "DAGSTER_HOME"
_LOCAL = ".tod/dagster"
_SHARED = ".tod/cluster"
_CONFIG = """\
telemetry:
  enabled: false
nux:
  enabled: false
# A run that never starts would otherwise hold up its schedule for ever.
run_monitoring:
  enabled: true
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
"""
_LOCAL_STORAGE = """\
event_log_storage:
  module: tod_dagster.orchestration.event_log
  class: EventLog
  config:
    base_dir: {path}
run_storage:
  module: tod_dagster.orchestration.storage
  class: Runs
  config:
    base_dir: {path}
schedule_storage:
  module: tod_dagster.orchestration.storage
  class: Schedules
  config:
    base_dir: {path}
"""
_SHARED_STORAGE = """\
storage:
  custom:
    module: tod_dagster.orchestration.shared_storage
    class: SharedStorage
    config:
      project: {path}
"""


def dagster_home(project: Project) -> Path:
    """The instance's folder, made if need be. `.env` is kept pointing at it, as `dagster` commands read that file."""
    saved = saved_variable(project, _VARIABLE)
    if saved and not _is_own(saved):
        return Path(saved).expanduser()
    chosen = os.environ.get(_VARIABLE)
    if chosen and not _is_own(chosen):
        if saved:
            save_variable(project, _VARIABLE, None)
        return Path(chosen).expanduser()
    if _has_cluster(project, saved):
        require_cluster()
        own = project.root / _SHARED
        _configure(project, own, _SHARED_STORAGE, "project", project.root, "")
    else:
        own = project.root / _LOCAL
        _configure(project, own, _LOCAL_STORAGE, "base_dir", own / "history", f"{_LOCAL}/history")
    if saved != str(own):
        save_variable(project, _VARIABLE, str(own))
    return own


def require_cluster() -> None:
    if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
        raise TodError("`executor: celery` needs more libraries. Run `pip install 'tod-dagster[cluster]'`.")


def _is_own(home: str) -> bool:
    return Path(home).match(_LOCAL) or Path(home).match(_SHARED)


def _has_cluster(project: Project, saved: str | None) -> bool:
    try:
        return project.settings.executor == "celery"
    except TodError:
        # A typing error in tod.yaml must not swap the history.
        return Path(saved or "").match(_SHARED)


def _configure(project: Project, home: Path, storage: str, key: str, path: Path, ending: str) -> None:
    """`storage` takes a `path` under `key`. Wherever the project has been, that path had this `ending`."""
    config, quoted = home / "dagster.yaml", json.dumps(str(path))
    if not config.exists():
        # Run records and spools hold the user's data.
        project.private.mkdir(exist_ok=True)
        project.private.chmod(0o700)
        save_text(config, _CONFIG + storage.format(path=quoted))
    elif quoted not in (text := config.read_text(encoding="utf-8")):
        # The project has moved or been copied.
        save_text(config, re.sub(rf'(?<={key}: )".*{re.escape(ending)}"', lambda _: quoted, text))
