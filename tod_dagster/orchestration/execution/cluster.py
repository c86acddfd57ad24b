"""The Celery app of a project, and its workers. Locks in the shared folder tell which are alive."""

import json
import os
import socket
import uuid
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import redis
from celery import Celery, Task
from celery.exceptions import Ignore
from celery.signals import worker_ready
from celery.worker.request import Request
from dagster import deserialize_value
from filelock import FileLock

from tod_dagster.orchestration import private
from tod_dagster.orchestration.definitions.placement import queue_of
from tod_dagster.orchestration.instance import is_held, open_instance, run_folder
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Code, Command
from tod_dagster.project.secrets import secret

_TIMEOUT_SECONDS = 10

# Dagster's executor registers its task anew for each step.
warnings.filterwarnings("ignore", "Task name 'execute_plan' is already registered")


def celery_settings(project: Project) -> dict[str, Any]:
    """For the app and the executor, once Redis has answered. No error repeats its URL, which may hold a password."""
    variable = project.settings.cluster.broker_env
    url = secret(project, variable, "The cluster's broker")
    timeouts: dict[str, Any] = {"socket_connect_timeout": _TIMEOUT_SECONDS, "socket_timeout": _TIMEOUT_SECONDS}
    try:
        with redis.Redis.from_url(url, **timeouts) as client:
            client.ping()
    except ValueError:
        raise TodError(f"{variable} is not a URL of Redis. Write it as redis://:PASSWORD@HOST:6379/0.") from None
    except redis.AuthenticationError:
        raise TodError(f"Redis refuses the password in {variable}. Correct it.") from None
    except redis.RedisError:
        raise TodError(f"The Redis in {variable} does not answer. Check its host and port, and that it runs.") from None
    settings = {
        "task_default_queue": queue_of(project),
        "worker_prefetch_multiplier": 1,
        # A busy worker would hold back steps that an idle one could do.
        "worker_disable_prefetch": True,
        # A process would keep the definitions that it first loaded.
        "worker_max_tasks_per_child": 1,
        "worker_enable_remote_control": False,
        "worker_redirect_stdouts": False,
        "broker_transport_options": {"max_retries": 3, **timeouts},
        "redis_socket_connect_timeout": _TIMEOUT_SECONDS,
        "redis_socket_timeout": _TIMEOUT_SECONDS,
        "result_backend_transport_options": {"retry_policy": {"max_retries": 3}},
    }
    return {"broker": url, "backend": url, "config_source": settings}


def has_workers(project: Project) -> bool:
    return any(map(is_held, _roll(project).glob("*")))


def require_workers(project: Project) -> None:
    if not has_workers(project):
        raise TodError(
            "No worker is running. Start one with ", Command("worker"), ", or run here with ", Code("--workers 1"), "."
        )


class Claim:
    """A step's files in its run's folder. Whoever takes it first is the only one to, however often it was sent."""

    def __init__(self, folder: Path, task_id: str) -> None:
        self._mark, self.lock = folder / f"{task_id}.taken", folder / f"{task_id}.lock"

    @property
    def is_taken(self) -> bool:
        return self._mark.exists()

    def take(self) -> bool:
        """False also if the run has ended, and its folder with it."""
        try:
            self._mark.touch(exist_ok=False)
        except (FileExistsError, FileNotFoundError):
            return False
        return True


def run_and_step(message: Mapping[str, Any]) -> tuple[str, str]:
    """Those that the arguments of dagster-celery's task name."""
    step: Any = deserialize_value(json.dumps(message["execute_step_args_packed"]))
    return step.run_id, step.step_keys_to_execute[0]


class _Quiet(Request):  # type: ignore[misc]
    store_errors = False
    """The executor would start no other step after a process was killed. The run sees the loss by its lock."""


class _Claiming(Task):  # type: ignore[misc]
    Request = _Quiet
    project: Project

    def __call__(self, **message: object) -> object:
        claim = Claim(run_folder(self.project, run_and_step(message)[0]), self.request.id)
        if not claim.take():
            raise Ignore
        with FileLock(claim.lock):
            return self.run(**message)


def work(project: Project, processes: int, announce: Callable[[str], None]) -> None:
    """Do the steps of the project's runs, until stopped."""
    app = Celery("tod", set_as_current=False, **celery_settings(project))
    # A run that Dagster started loads the project's definitions.
    os.environ["TOD_PROJECT"] = str(project.root)
    open_instance(project).dispose()
    private.create_task(app, base=_Claiming, project=project, shared=False)  # type: ignore[no-untyped-call]
    name = f"tod-{os.getpid()}@{socket.gethostname()}"
    entry = _roll(project) / uuid.uuid4().hex
    alone = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    worker_ready.connect(lambda **_: announce(name), weak=False)
    with FileLock(entry):
        try:
            app.Worker(hostname=name, concurrency=processes, loglevel="WARNING", quiet=True, **alone).start()
        finally:
            entry.unlink(missing_ok=True)


def _roll(project: Project) -> Path:
    return project.private / "workers"
