"""The folder of the project's Dagster instance."""

import io
import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from tod_dagster.project.documents import editing, read_document
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Code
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
"""
_NO_OUTPUT = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}
"""What tod wrote at first, and so no choice of the user's."""
_OWN = "tod_dagster.orchestration"
_LAUNCHER = {"module": f"{_OWN}.instance", "class": "Launcher"}
_STORAGES = {"event_log_storage": "EventLog", "run_storage": "Runs", "schedule_storage": "Schedules"}


def dagster_home(project: Project) -> Path:
    """The instance's folder, made if need be. `.env` is kept pointing at it, as `dagster` commands read that file."""
    saved = saved_variable(project, _VARIABLE)
    if saved and not is_own_home(saved):
        return Path(saved).expanduser()
    chosen = os.environ.get(_VARIABLE)
    if chosen and not is_own_home(chosen):
        if saved:
            save_variable(project, _VARIABLE, None)
        return Path(chosen).expanduser()
    if _has_cluster(project, saved):
        require_cluster()
        own = project.root / _SHARED
        shared = {
            "module": f"{_OWN}.storage.shared",
            "class": "SharedStorage",
            "config": {"project": str(project.root)},
        }
        _configure(project, own, {"storage": {"custom": shared}})
    else:
        own = project.root / _LOCAL
        history = str(own / "history")
        storages = {
            key: {"module": f"{_OWN}.storage", "class": name, "config": {"base_dir": history}}
            for key, name in _STORAGES.items()
        }
        _configure(project, own, storages)
    if saved != str(own):
        save_variable(project, _VARIABLE, str(own))
    return own


def require_cluster() -> None:
    if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
        raise TodError(
            Code("executor: celery"),
            " needs more libraries. In tod's checkout, run ",
            Code("pip install '.[cluster]'"),
            ".",
        )


def is_own_home(home: str) -> bool:
    return Path(home).match(_LOCAL) or Path(home).match(_SHARED)


def _has_cluster(project: Project, saved: str | None) -> bool:
    try:
        return project.settings.executor == "celery"
    except TodError:
        # A typing error in tod.yaml must not swap the history.
        return Path(saved or "").match(_SHARED)


def _configure(project: Project, home: Path, storage: Mapping[str, Any]) -> None:
    """Bring the keys that name tod's classes up to date, as after an upgrade or a move. All else is the user's."""
    file, where = home / "dagster.yaml", f"{home.relative_to(project.root)}/dagster.yaml"
    output = {"module": f"{_OWN}.storage.output", "class": "Output", "config": {"base_dir": str(home / "output")}}
    own_keys = {**storage, "run_launcher": _LAUNCHER, "compute_logs": output}
    if not file.exists():
        # Run records and spools hold the user's data.
        project.private.mkdir(exist_ok=True)
        project.private.chmod(0o700)
        yaml, text = YAML(), io.StringIO()
        yaml.width = 4096
        yaml.dump(own_keys, text)
        save_text(file, _CONFIG + text.getvalue())
    held = read_document(file, where)
    wanted = {key: _updated(held[key], own) for key, own in own_keys.items() if key in held}
    if changes := {
        key: value for key, value in {"run_launcher": _LAUNCHER, **wanted}.items() if value != held.get(key)
    }:
        with project.lock("dagster.yaml"), editing(file, where) as document:
            _merge(document, changes)


def _updated(held: Any, own: Mapping[str, Any]) -> Any:
    if not isinstance(held, dict):
        return held
    if held == _NO_OUTPUT:
        return own
    if "custom" in own and "custom" in held:
        return {**held, "custom": _updated(held["custom"], own["custom"])}
    if not str(held.get("module")).startswith(_OWN):
        return held
    folder = held.get("config", {}).get("base_dir")
    is_elsewhere = folder and not (isinstance(folder, str) and is_own_home(str(Path(folder).parent)))
    return {**held, **own, **({"config": held["config"]} if is_elsewhere else {})}


def _merge(document: dict[str, Any], changes: Mapping[str, Any]) -> None:
    """Value by value, as a comment belongs to the mapping that it follows."""
    for key, value in changes.items():
        if isinstance(document.get(key), dict):
            _merge(document[key], value)
        elif document.get(key) != value:
            document[key] = value
