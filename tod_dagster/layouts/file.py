"""A file to read, wherever it lives and however it is compressed."""

import shutil
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
from pyarrow import fs

from tod_dagster.engine.backlog import Backlog
from tod_dagster.layouts.compression import codec_of, unpacked
from tod_dagster.project.errors import TodError
from tod_dagster.project.settings import Limits

HEAD_BYTES = 64 * 1024
DELTA_LOG = "_delta_log"


@dataclass(frozen=True)
class File:
    filesystem: fs.FileSystem
    path: str
    name: str
    """What messages call it: its name, or its path inside the folder that is read as one dataset."""
    size: int
    modified: int
    """Nanoseconds since the epoch."""
    part: str | None = None
    """The worksheet, where the address names one."""
    max_expansion: int = Limits.model_fields["max_expansion"].default
    version: str = ""
    """What its store called the content when the file was found."""
    unused: tuple[str, ...] = field(default=(), compare=False)
    """Columns that its reader will drop, so a layout may give NULL in them."""
    backlog: Backlog | None = field(default=None, compare=False)
    """Given for a reading of all its rows, by a caller that wants their final types from the start."""

    @classmethod
    def local(cls, path: Path, name: str | None = None) -> "File":
        stat = path.stat()
        return cls(fs.LocalFileSystem(), str(path.absolute()), name or path.name, stat.st_size, stat.st_mtime_ns)

    @cached_property
    def codec(self) -> str | None:
        """The compression that the stored bytes show, whatever the name says."""
        with self.filesystem.open_input_file(self.path) as stored:
            return codec_of(stored)

    @cached_property
    def head(self) -> bytes:
        """The first unpacked bytes."""
        with self.stream() as stream:
            return stream.read(HEAD_BYTES)

    def stream(self) -> BinaryIO:
        """The unpacked bytes, from start to end."""
        return unpacked(self.filesystem.open_input_file(self.path), self.codec, self.name, self.max_expansion)

    def open(self) -> pa.NativeFile:
        """The unpacked bytes, with random access."""
        if self.codec is None:
            return self.filesystem.open_input_file(self.path)
        spool = tempfile.TemporaryFile()  # noqa: SIM115
        with self.stream() as stream:
            shutil.copyfileobj(stream, spool)
        spool.seek(0)
        return pa.PythonFile(spool, mode="r")


@dataclass(frozen=True, eq=False)
class TableFolder(File):
    """A folder that is one table, at one version. Its size is that of its log."""

    format: str = "Delta"
    log: tuple[fs.FileInfo, ...] = ()
    needed: tuple[str, ...] = ()
    """If any, the only columns that its reader will use. A layout may give others too."""

    def __hash__(self) -> int:
        return hash((self.path, self.version))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TableFolder) and (self.path, self.version) == (other.path, other.version)

    def inner(self, name: str) -> File:
        """A file that the log names. It may not lead out of the table, as it could then lead out of the connection."""
        path = f"{self.path}/{name}"
        is_local = isinstance(self.filesystem, fs.LocalFileSystem)
        if ".." in name.split("/") or (is_local and not Path(path).resolve().is_relative_to(Path(self.path).resolve())):
            raise TodError(f"{self.name} names {name}, which leads outside its folder. Copy the table whole.")
        return File(self.filesystem, path, f"{self.name}/{name}", 0, 0)
