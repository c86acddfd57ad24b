"""The SQLite storage of the instance that tod makes. Each project's dagster.yaml names this module, so it never moves.

It is Dagster's own, with one engine for each file. Dagster builds one for each statement, which doubles a run's cost.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import sqlalchemy
from dagster import EventLogEntry
from filelock import FileLock

from tod_dagster.orchestration.private import (
    ConsolidatedSqliteEventLogStorage,
    SqliteRunStorage,
    SqliteScheduleStorage,
    SqlPollingEventWatcher,
)

_engines: dict[tuple[str, int], sqlalchemy.Engine] = {}
"""By URL and process, as a fork must not use its parent's connections."""


class EventLog(ConsolidatedSqliteEventLogStorage):
    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self.url = _made(base_dir, "event_log", ConsolidatedSqliteEventLogStorage)
        super().__init__(base_dir, inst_data)

    @contextmanager
    def _connect(self) -> Iterator[sqlalchemy.Connection]:
        with _transaction(self.url) as connection:
            yield connection

    def has_table(self, table_name: str) -> bool:
        with _transaction(self.url) as connection:
            return connection.dialect.has_table(connection, table_name)

    @cached_property
    def _poller(self) -> SqlPollingEventWatcher:
        return SqlPollingEventWatcher(self)

    def watch(self, run_id: str, cursor: str | None, callback: Callable[[EventLogEntry, str], None]) -> None:
        self._poller.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Callable[[EventLogEntry, str], None]) -> None:
        self._poller.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        self._poller.close()


class _Pooled:
    url: str

    @contextmanager
    def connect(self) -> Iterator[sqlalchemy.Connection]:
        with _transaction(self.url) as connection:
            yield connection


class Runs(_Pooled, SqliteRunStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        storage = cls(url := _made(config_value["base_dir"], "runs", SqliteRunStorage.from_local), inst_data)
        storage.url = url
        return storage


class Schedules(_Pooled, SqliteScheduleStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        storage = cls(url := _made(config_value["base_dir"], "schedules", SqliteScheduleStorage.from_local), inst_data)
        storage.url = url
        return storage


def _made(folder: str, name: str, make: Callable[[str], object]) -> str:
    """A database's URL. Dagster makes it table by table, so it does that elsewhere, in case it is stopped."""
    path = Path(folder, f"{name}.db").absolute()
    if not path.exists():
        with FileLock(path.with_suffix(".lock")), tempfile.TemporaryDirectory(dir=path.parent) as draft:
            if not path.exists():
                make(draft)
                Path(draft, path.name).replace(path)
    return f"sqlite:///{path}"


def _transaction(url: str) -> AbstractContextManager[sqlalchemy.Connection]:
    if not (engine := _engines.get(key := (url, os.getpid()))):
        engine = sqlalchemy.create_engine(url, connect_args={"timeout": 60}, max_overflow=-1)
        sqlalchemy.event.listen(engine, "connect", lambda driver, _: driver.execute("PRAGMA synchronous = NORMAL"))
        _engines[key] = engine
    return engine.begin()


def close_databases() -> None:
    """For a process that goes through many projects. One that is used again is opened again."""
    while _engines:
        _engines.popitem()[1].dispose()
