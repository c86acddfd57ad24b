"""Telling a webhook that a scheduled run has failed, or cannot start."""

import json
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from dagster import (
    DagsterInstance,
    DagsterRun,
    DefaultSensorStatus,
    RunFailureSensorContext,
    SensorDefinition,
    SensorEvaluationContext,
    SkipReason,
    run_failure_sensor,
    sensor,
)

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.flows.library import Library
from tod_dagster.flows.writing.following import all_followings
from tod_dagster.orchestration.definitions.failures import as_failure
from tod_dagster.orchestration.history.outcomes import completed, planned_steps
from tod_dagster.orchestration.naming import SCHEDULE_TAG, SENSOR_TAG, salted
from tod_dagster.project.errors import TodError, listed
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Code, Command, Message
from tod_dagster.project.saving import save_text
from tod_dagster.project.secrets import secret
from tod_dagster.project.settings import Webhook

_TIMEOUT_SECONDS = 4
_SENDING_SECONDS = 5
"""After this no further report is started. A tick has a minute, for up to five runs."""
_MOST_WAITING = 1000
_RETRY_SECONDS = 60


def failure_sensor(project: Project, webhook: Webhook, salt: str = "") -> SensorDefinition:
    @run_failure_sensor(
        name=salted("tod_webhook", salt),
        description="Tells the webhook in tod.yaml when a scheduled run fails.",
        default_status=DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=10,
    )
    def notify(context: RunFailureSensorContext) -> None:
        if context.dagster_run.tags.keys() & {SCHEDULE_TAG, SENSOR_TAG}:
            with as_failure():
                _keep(project, _payload(project, context.instance, context.dagster_run))
                _send_waiting(project)

    return notify


def loading_sensor(project: Project, webhook: Webhook, broken: Collection[str], salt: str = "") -> SensorDefinition:
    """For the scheduled sequences that do not load, and so have no run that could fail. It also sends what waits."""

    @sensor(
        name=salted("tod_webhook_loading", salt),
        description="Tells the webhook in tod.yaml when a scheduled sequence stops loading, and what it has missed.",
        default_status=DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=_RETRY_SECONDS,
    )
    def notify(context: SensorEvaluationContext) -> SkipReason | None:
        told = set(json.loads(context.cursor or "[]"))
        for name in sorted(set(broken) - told):
            text = Message(
                f"The sequence {name} in {project.root.name} does not load, so it will not run. See ",
                Command("check"),
                ".",
            )
            payload = {"text": text, "event": "sequence_broken", "project": project.root.name, "sequence": name}
            _keep(project, {**payload, "run_id": None, "unwritten": [], "url": None})
        context.update_cursor(json.dumps(sorted(broken)))
        try:
            _send_waiting(project)
        except TodError as error:
            # A tick that fails forgets its cursor.
            return SkipReason(str(error))
        return None

    return notify


def slot_sensor(project: Project, salt: str = "") -> SensorDefinition:
    """It tells of a slot that holds too much, and again whenever that has doubled."""

    @sensor(
        name=salted("tod_webhook_slots", salt),
        description="Tells the webhook in tod.yaml when a source keeps ever more log for a copy.",
        default_status=DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=60,
    )
    def notify(context: SensorEvaluationContext) -> None:
        catalog, told = Catalog(project), json.loads(context.cursor or "{}")
        for following in all_followings(catalog, Library.load(project)):
            with suppress(TodError):
                held = (following.log(catalog).writes and (backlog := following.backlog(catalog)) and backlog.held) or 0
                if held < project.settings.slot_alarm:
                    told.pop(following.name, None)
                elif held >= 2 * told.get(following.name, 0):
                    told[following.name] = held
                    text = (
                        f"{following.connection} keeps {held / 1e6:,.0f} MB of log for {following.load} in "
                        f"{project.root.name}, in the slot {following.name}. Run it or remove it, or the disk fills."
                    )
                    payload = {"text": text, "event": "slot_growing", "project": project.root.name}
                    _keep(
                        project, {**payload, "sequence": following.load, "run_id": None, "unwritten": [], "url": None}
                    )
        context.update_cursor(json.dumps(told))
        with suppress(TodError):
            _send_waiting(project)

    return notify


def report_broken_project(project: Project) -> None:
    """From `tod serve`, as no sensor runs then."""
    if project.settings.webhook:
        text = Message(
            f"Dagster cannot load the project {project.root.name}, so no schedule runs. See ", Command("check"), "."
        )
        payload = {"text": text, "event": "project_broken", "project": project.root.name, "sequence": None}
        _keep(project, {**payload, "run_id": None, "unwritten": [], "url": None})
        threading.Thread(target=_persist, args=(project,), daemon=True).start()
        _send_waiting(project)


def _persist(project: Project) -> None:
    while _waiting(project):
        time.sleep(_RETRY_SECONDS)
        with suppress(TodError, OSError):
            _send_waiting(project)


def _send_waiting(project: Project) -> None:
    """The oldest first. A report goes only once the receiver has taken it."""
    until = time.monotonic() + _SENDING_SECONDS
    if not _waiting(project):
        return
    with project.lock("webhook"):
        for file in _waiting(project):
            if (webhook := project.settings.webhook) and time.monotonic() < until:
                url = webhook.url or secret(project, webhook.url_env or "", "The webhook")
                post(url, json.loads(file.read_bytes()))
                file.unlink()


def _keep(project: Project, payload: dict[str, object]) -> None:
    with project.lock("webhook"):
        save_text(project.private / "reports" / f"{time.time_ns()}.json", json.dumps(payload))
        for old in _waiting(project)[:-_MOST_WAITING]:
            old.unlink()


def _waiting(project: Project) -> list[Path]:
    return sorted(project.private.glob("reports/[0-9]*.json"))


def _payload(project: Project, instance: DagsterInstance, run: DagsterRun) -> dict[str, object]:
    """Names only. An error's message can quote the data."""
    unwritten = sorted(
        key.to_user_string() for key in planned_steps(instance, run.run_id).keys() - completed(instance, run)
    )
    site = project.settings.serve.url
    link = site and f"{site}/dagster/runs/{run.run_id}"
    sentences = (
        f"The scheduled run of {run.job_name} in {project.root.name} failed.",
        f"Not written: {listed(unwritten)}." if unwritten else None,
        link,
    )
    return {
        "text": " ".join(filter(None, sentences)),
        "event": "run_failed",
        "project": project.root.name,
        "sequence": run.job_name,
        "run_id": run.run_id,
        "unwritten": unwritten,
        "url": link,
    }


def post(url: str, payload: dict[str, object]) -> None:
    """No error repeats the URL, which may be a secret."""
    if not url.startswith(("http://", "https://")):
        raise TodError("The webhook's URL does not start with http:// or https://. Correct its variable.")
    try:
        request = Request(url, json.dumps(payload).encode(), {"Content-Type": "application/json"})
        with urlopen(request, timeout=_TIMEOUT_SECONDS):
            return
    except HTTPError as error:
        cause = f"it answered with status {error.code}"
    except (OSError, HTTPException, ValueError):
        cause = "it cannot be reached"
    raise TodError(f"The webhook has not been told of a failure yet: {cause}. Check ", Code("webhook"), " in tod.yaml.")
