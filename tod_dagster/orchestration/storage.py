"""The runs and the schedules of the instance that tod makes. Its dagster.yaml names these classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import sqlalchemy

from tod_dagster.orchestration.databases import engine_of, ready
from tod_dagster.orchestration.private import (
    RunStorageSqlMetadata,
    ScheduleStorageSqlMetadata,
    SqliteRunStorage,
    SqliteScheduleStorage,
)


class Runs(SqliteRunStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        url, is_new = ready(config_value["base_dir"], "runs", RunStorageSqlMetadata)
        storage = cls(url, inst_data)
        if is_new:
            storage.migrate()
            storage.optimize()
        return storage

    @contextmanager
    def connect(self) -> Iterator[sqlalchemy.Connection]:
        with engine_of(self._conn_string).begin() as connection:
            yield connection


class Schedules(SqliteScheduleStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        url, is_new = ready(config_value["base_dir"], "schedules", ScheduleStorageSqlMetadata)
        storage = cls(url, inst_data)
        if is_new:
            storage.migrate()
            storage.optimize()
        return storage

    @contextmanager
    def connect(self) -> Iterator[sqlalchemy.Connection]:
        with engine_of(self._conn_string).begin() as connection:
            yield connection
