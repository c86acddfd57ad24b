"""A workbook that is open for reading: its tabs, and the cells of each as text."""

import marshal
import mmap
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from tod_dagster.engine.scratch import scratch_folder
from tod_dagster.layouts.compression import check_expansion
from tod_dagster.layouts.excel import loader, survey
from tod_dagster.layouts.excel.package import Package
from tod_dagster.layouts.file import File
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Setting

ZIP = b"PK\x03\x04"
COMPOUND = bytes.fromhex("d0cf11e0a1b11ae1")

_BASE_MEMORY = 512_000_000
_MEMORY_PER_BYTE = 16


@dataclass(frozen=True)
class Tab:
    name: str
    is_worksheet: bool
    visible: bool


@dataclass(frozen=True)
class Cells:
    """The rows and columns of a sheet that hold anything. A cell is its kind's letter and its text; see `loader`."""

    numbers: pa.Array
    """Each row's number in the sheet."""
    columns: dict[int, pa.Array]
    """By position in the sheet, from 0, in order."""
    merged: list[str]
    uncalculated: list[str]
    is_written: bool = False
    """Whether the sheet is as tod wrote it, so that every row is a record."""


@dataclass(frozen=True)
class Workbook:
    name: str
    path: Path
    """A local copy, whose suffix is true to its content."""
    archive: ZipFile | None
    memory: int

    @cached_property
    def package(self) -> Package | None:
        return Package(self.archive) if self.archive and self.path.suffix == ".xlsx" else None

    @cached_property
    def tabs(self) -> list[Tab]:
        return [Tab(*each) for each in self._loaded("sheets", [])]

    @cached_property
    def filled(self) -> list[str]:
        """The names of the worksheets that hold a value."""
        names = [tab.name for tab in self.tabs if tab.is_worksheet]
        if package := self.package:
            parts = {name: link.part for name, link in package.sheets().items() if package.has(link.part)}
            return [
                name for name in names if name not in parts or survey.holds(package.archive, parts[name], survey.VALUE)
            ]
        return [name for name, filled in zip(names, self._loaded("filled", names), strict=True) if filled]

    def cells(self, names: list[str]) -> Generator[Cells]:
        with closing(self._loaded("cells", names)) as items:
            for name in names:
                merged = [survey.span(*each) for each in next(items)]
                numbers, chunks = [pa.nulls(0, pa.int64())], []
                for rows, columns in iter(items.__next__, None):
                    numbers.append(pa.array(rows, pa.int64()))
                    chunks.append({index: pa.array(each, pa.large_string()) for index, each in columns.items()})
                whole = {
                    index: pa.concat_arrays(
                        [
                            chunk.pop(index, None) or pa.nulls(len(rows), pa.large_string())
                            for rows, chunk in zip(numbers[1:], chunks, strict=True)
                        ]
                    )
                    for index in sorted({index for chunk in chunks for index in chunk})
                }
                uncalculated: list[str] = []
                is_written = False
                if self.package and (link := self.package.sheets().get(name)):
                    uncalculated = survey.uncalculated(self.package.archive, link.part)
                    is_written = survey.is_written(self.package.archive, link.part)
                elif self.archive and self.path.suffix == ".ods":
                    merged, uncalculated = survey.ods_marks(self.archive, name)
                yield Cells(pa.concat_arrays(numbers), whole, merged, uncalculated, is_written)

    def _loaded(self, job: str, names: list[str]) -> Generator[Any, None, None]:
        with tempfile.TemporaryFile() as errors:
            command = [sys.executable, "-P", loader.__file__]
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors) as child:
                assert child.stdin and child.stdout
                with child.stdin:
                    marshal.dump((job, str(self.path), self.memory, names), child.stdin)
                try:
                    while (size := int.from_bytes(child.stdout.read(8))) and len(
                        data := child.stdout.read(size)
                    ) == size:
                        yield marshal.loads(data)
                    child.wait()
                finally:
                    child.kill()
            if child.returncode:
                errors.seek(0)
                raise self._failure(errors.read().decode(errors="replace").strip())

    def _failure(self, output: str) -> TodError:
        if "PasswordError" in output:
            return _protected(self.name)
        stray = "A stray cell far from the table does that: find it with Ctrl+End and delete it."
        if "Cell limit exceeded" in output:
            return TodError(f"{self.name} has a sheet that spans more than 100,000,000 cells. {stray}")
        if not output or re.search("memory allocation|MemoryError|capacity overflow", output):
            return TodError(
                f"{self.name} needs more than {self.memory // 10**6:,} MB of memory to load. {stray} "
                "Otherwise raise max_memory."
            )
        cause = output.splitlines()[-1].split(": ", 1)[-1].rstrip(".")
        return _damaged(self.name, cause[:200])


@contextmanager
def opened(file: File, memory: int | None) -> Iterator[Workbook]:
    with ExitStack() as stack:
        path = stack.enter_context(scratch_folder()) / "book"
        with file.stream() as source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy)
        suffix, size = _format(path, file)
        path = path.rename(path.with_suffix(suffix))
        archive = None if suffix == ".xls" else stack.enter_context(ZipFile(path))
        yield Workbook(file.name, path, archive, memory or _BASE_MEMORY + _MEMORY_PER_BYTE * size)


def _format(path: Path, file: File) -> tuple[str, int]:
    """The suffix that the content calls for, and the unpacked size."""
    if file.head.startswith(COMPOUND):
        with path.open("rb") as stored, mmap.mmap(stored.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if content.find("EncryptedPackage\0".encode("utf-16-le")) >= 0:
                raise _protected(file.name)
            return ".xls", len(content)
    if not file.head.startswith(ZIP):
        raise TodError(
            f"{file.name} is not a workbook. Save it as .xlsx, or set ", Setting("type"), " to the format that it has."
        )
    try:
        with ZipFile(path) as archive:
            members = archive.infolist()
    except BadZipFile as error:
        raise _damaged(file.name, str(error)) from None
    size = sum(each.file_size for each in members)
    check_expansion(file.name, file.size, size, file.max_expansion)
    names = {each.filename.lower() for each in members}
    return ".xlsb" if "xl/workbook.bin" in names else ".ods" if "content.xml" in names else ".xlsx", size


def _protected(name: str) -> TodError:
    return TodError(f"{name} is protected by a password. Save a copy without one.")


def _damaged(name: str, cause: str) -> TodError:
    return TodError(f"{name} is cut short, damaged or not a workbook ({cause}). Get a new copy, or save it again.")
