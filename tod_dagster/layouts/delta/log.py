"""What a table's log says. The library sees only a local copy of it, so it needs no credentials and changes nothing."""

import json
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs
from pydantic.alias_generators import to_camel

from tod_dagster.layouts.file import DELTA_LOG, TableFolder
from tod_dagster.project.errors import TodError, full_disk, listed
from tod_dagster.project.messages import Code

_READ_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|\.[-0-9a-f]{36})?\.(?:parquet|json)")
_AT_ONCE = 8


@dataclass(frozen=True)
class DataFile:
    path: str
    """As the log spells it, which is a relative URL."""
    modified: int
    stated_rows: int | None
    partition: Mapping[str, pa.Scalar]
    deletions: Mapping[str, Any] | None
    """The descriptor of its deletion vector."""
    live: pa.Array | None = None
    """By that vector, whether each of its first rows is still in the table."""

    @property
    def name(self) -> str:
        return unquote(self.path)


@dataclass(frozen=True)
class Snapshot:
    version: int
    arrow: pa.Schema
    fields: list[dict[str, Any]]
    """The columns in Delta's own words."""
    partitions: list[str]
    properties: Mapping[str, str]
    writer_features: list[str]
    files: list[DataFile] = field(repr=False)
    """The oldest first."""


def library() -> Any:
    try:
        import deltalake
    except ImportError:
        raise TodError(
            "Delta tables need another library. In tod's checkout, run ", Code("pip install '.[delta]'"), "."
        ) from None
    return deltalake


@contextmanager
def in_library(folder: Path, failure: str) -> Iterator[None]:
    try:
        yield
    except TodError:
        raise
    # Beside its own kinds, it raises plain exceptions.
    except Exception as error:
        cause = " ".join(str(error).replace(folder.as_uri(), "").replace(str(folder), "").split())[:300].rstrip(".")
        raise full_disk(error) or TodError(failure.replace("{}", cause)) from None


@lru_cache(maxsize=8)
def snapshot_of(table: TableFolder) -> Snapshot:
    library()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        copy_log(table, folder)
        failure = f"{table.name} cannot be read as a Delta table: {{}}. If it is damaged, get a new copy."
        with in_library(folder, failure):
            opened = library().DeltaTable(folder)
            snapshot = described(opened, table.name)
        if not any(each.deletions for each in snapshot.files):
            return snapshot
        every = table.filesystem.get_file_info(fs.FileSelector(table.path, recursive=True))
        _copy(table, (each for each in every if each.base_name.startswith("deletion_vector_")), folder)
        with in_library(folder, failure):
            vectors = pa.table(opened.deletion_vectors())
            names = (unquote(each).removeprefix(f"file://{folder}/") for each in vectors["filepath"].to_pylist())
            live = dict(zip(names, (each.values for each in vectors["selection_vector"]), strict=True))
            files = [replace(each, live=live[each.name]) if each.deletions else each for each in snapshot.files]
        return replace(snapshot, files=files)


def copy_log(table: TableFolder, folder: Path) -> None:
    """From its last whole checkpoint on."""
    log = f"{table.path}/{DELTA_LOG}/"
    named = [(each.path.removeprefix(log), each) for each in table.log]
    parts = Counter(found.groups("1") for name, _ in named if (found := _CHECKPOINT.fullmatch(name)))
    start = max((version for (version, whole), count in parts.items() if count >= int(whole)), default="")
    versions = [
        each for name, each in named if name >= start and (_COMMIT.fullmatch(name) or _CHECKPOINT.fullmatch(name))
    ]
    if not versions:
        raise TodError(f"{table.name} is a Delta table whose {DELTA_LOG} holds no version. Copy it again, whole.")
    _copy(table, [*versions, *(each for name, each in named if name.startswith("_sidecars/"))], folder)


def _copy(table: TableFolder, files: Iterable[fs.FileInfo], folder: Path) -> None:
    def copy(info: fs.FileInfo) -> None:
        name = info.path.removeprefix(f"{table.path}/")
        with table.filesystem.open_input_file(table.inner(name).path) as stored:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("wb") as written:
                shutil.copyfileobj(stored, written, 1 << 23)

    with ThreadPoolExecutor(_AT_ONCE) as copiers:
        list(copiers.map(copy, files))


def described(opened: Any, name: str) -> Snapshot:
    protocol, metadata, schema = opened.protocol(), opened.metadata(), opened.schema()
    lacking = set(protocol.reader_features or ()) - _READ_FEATURES
    lacking |= {"columnMapping by id"} if metadata.configuration.get("delta.columnMapping.mode") == "id" else set()
    lacking |= {"variant columns"} if re.search(r'[tT]ype":"variant"', schema.to_json()) else set()
    files = sorted(_data_files(pa.table(opened.get_add_actions())), key=lambda each: (each.modified, each.path))
    if any(re.match(r"/|\w+:", each.path) or (each.deletions or {}).get("storageType") == "p" for each in files):
        lacking.add("files outside its folder, as a shallow clone has")
    if lacking:
        raise TodError(
            f"{name} is a Delta table with {listed(sorted(lacking))}, which tod cannot read exactly. "
            "Have the program that writes it make a plain copy."
        )
    return Snapshot(
        opened.version(),
        pa.schema(schema.to_arrow()),
        json.loads(schema.to_json())["fields"],
        metadata.partition_columns,
        metadata.configuration,
        protocol.writer_features or [],
        files,
    )


def _data_files(actions: pa.Table) -> Iterator[DataFile]:
    def column(name: str) -> pa.Array:
        return actions[name] if name in actions.column_names else pa.nulls(len(actions))

    names = ("path", "modification_time", "num_records", "partition", "deletion_vector")
    for path, modified, rows, partition, vector in zip(*map(column, names), strict=True):
        deletions = {to_camel(key): value for key, value in (vector.as_py() or {}).items() if value is not None}
        values = dict(partition.items()) if partition.is_valid else {}
        yield DataFile(path.as_py(), modified.as_py(), rows.as_py(), values, deletions or None)
