"""Listing, reading and moving files, on any of Arrow's file systems."""

import math
import shutil
from abc import abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import fs

from tod_dagster.connections.base import Connection, Entry
from tod_dagster.connections.files.moving import arriving
from tod_dagster.connections.files.table_folders import HUDI_LOG, LOGS, exists, table_in
from tod_dagster.engine.fit import text_of
from tod_dagster.engine.narrowing import narrowed
from tod_dagster.engine.rows import Rows, settled
from tod_dagster.engine.scan import Scan
from tod_dagster.engine.schema import Column
from tod_dagster.engine.values.casts import Misfit, exactly
from tod_dagster.layouts import reading
from tod_dagster.layouts.file import DELTA_LOG, File, TableFolder
from tod_dagster.project.address import Names
from tod_dagster.project.errors import Forbidden, TodError, changed, from_system, listed
from tod_dagster.project.messages import Command, Option
from tod_dagster.project.settings import Limits

if TYPE_CHECKING:
    from tod_dagster.engine.spool import Workbench

UNLISTED = (".", "~$", "_SUCCESS", "_temporary", "_metadata", "_common_metadata")
"""Hidden files, stages, and what spreadsheets and Spark leave beside their data."""
_AT_ONCE = 8


class FileTree(Connection):
    holds_files: ClassVar = True
    most_looked_into: ClassVar[float] = math.inf
    """Among more folders than this, a listing tells a table from a folder only where its name suggests one."""

    @property
    @abstractmethod
    def filesystem(self) -> fs.FileSystem: ...

    @abstractmethod
    def location(self, path: Names) -> str:
        """A path as the file system names it. One that would lead outside the connection is an error."""

    @abstractmethod
    def draft(self, path: Names, bench: "Workbench") -> AbstractContextManager[Path]:
        """A local path with the target's name, for its new content. What is there at the end is removed."""

    @abstractmethod
    def put(self, draft: Path, path: Names) -> None:
        """Make a draft the target, in one step."""

    def put_over(self, draft: Path, path: Names, previous: File | None) -> bool:
        """The same, only if the target is still what it was."""
        if is_same := self.holds(path, previous):
            self.put(draft, path)
        return is_same

    def put_new(self, draft: Path, path: Names) -> bool:
        """The same, only if there is no target. Of two programs that try at once, one wins."""
        return self.put_over(draft, path, None)

    def remove(self, path: Names) -> None:
        self.filesystem.delete_file(self.location(path))

    def copy_out(self, path: Names, local: Path) -> dict[Names, File]:
        """Copy a file, or a folder with its hidden files too, to a new local path. Gives the files."""
        top = self.location(path)
        with self.reaching(), arriving(local) as draft:
            infos = [self.info(path)]
            if not infos[0].is_file:
                draft.mkdir()
                infos = self.filesystem.get_file_info(fs.FileSelector(top, recursive=True))
            files = {
                (*path, *info.path[len(top) :].split("/")[1:]): self._file(info, info.base_name)
                for info in infos
                if info.is_file
            }
            for names, file in files.items():
                location, copy = self.location(names), draft.joinpath(*names[len(path) :])
                copy.parent.mkdir(parents=True, exist_ok=True)
                with file.filesystem.open_input_file(location) as stored, copy.open("wb") as written:
                    shutil.copyfileobj(stored, written, 1 << 23)
        return files

    def move_out(self, path: Names, local: Path) -> None:
        """Nothing is removed until all is copied."""
        self._remove_copied(self.copy_out(path, local))

    def move_in(self, local: Path, path: Names, bench: "Workbench") -> None:
        """Give a free path the content of a local file or folder, which may be gone afterwards."""
        files = (each for each in (local, *local.rglob("*")) if each.is_file() and not each.is_symlink())
        # A table's log comes first and goes last, so that half of its files never pass for a plain folder.
        for file in sorted(files, key=lambda each: (DELTA_LOG not in each.parts, each)):
            target = (*path, *file.relative_to(local).parts)
            with self.reaching(), self.draft(target, bench) as draft:
                shutil.copyfile(file, draft)
                self.put(draft, target)

    def rename(self, path: Names, new: Names, bench: "Workbench") -> None:
        """A store has no renaming of its own. Nothing is removed until all is at the new path."""
        with bench.folder() as folder:
            files = self.copy_out(path, folder / "moving")
            self.move_in(folder / "moving", new, bench)
        self._remove_copied(files)

    def _remove_copied(self, files: dict[Names, File]) -> None:
        """A version that has come since the copy stays, as it would if it had come after the removal."""
        with self.reaching():
            for path, file in sorted(files.items(), key=lambda pair: (DELTA_LOG in pair[0], pair[0])):
                if self.holds(path, file):
                    self.remove(path)

    def admits(self, path: Names) -> bool:
        """Whether something that the file system lists belongs to this connection."""
        return not self._project.rights.withholds(self.address(path))

    def refuse_withheld(self, path: Names) -> None:
        if self._project.rights.withholds(self.address(path)):
            raise Forbidden(
                f"{self.address(path)} is part of another connection, or of the project's documents, and your role "
                "there is lower. Ask an admin."
            )

    def explained(self, error: OSError) -> TodError:
        return TodError(f"{self.name}: {from_system(error)}")

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.explained(error) from None

    def info(self, path: Names) -> fs.FileInfo:
        with self.reaching():
            return self.filesystem.get_file_info(self.location(path))

    def file(self, path: Names) -> File | None:
        """The file at a path, or the workbook that a path's last name is in."""
        for own, part in ((path, None), (path[:-1], path[-1])) if path else ():
            if (info := self.info(own)).is_file:
                return self._file(info, own[-1], part)
        return None

    def table(self, path: Names) -> TableFolder | None:
        """The folder at a path, if it is one table."""
        info = self.info(path)
        table = self._table(path, info.path) if info.type == fs.FileType.Directory else None
        return table if table and exists(table) else None

    def _table(self, path: Names, location: str) -> TableFolder | None:
        with self.reaching():
            return table_in(self.filesystem, location, self.address(path).name)

    def refuse_part_of_table(self, folder: Names) -> None:
        """For a folder that is to be read or changed file by file."""
        for depth in range(len(folder) + 1):
            if table := self.table(folder[:depth]):
                remedy = "Name the table itself." if depth else "Connect the folder above it."
                raise TodError(
                    f"{self.address(folder[:depth])} is one {table.format} table, whose files belong together. {remedy}"
                )

    def _file(self, info: fs.FileInfo, name: str, part: str | None = None) -> File:
        return File(self.filesystem, info.path, name, info.size, info.mtime_ns or 0, part, version=self.version(info))

    def version(self, info: fs.FileInfo) -> str:
        """Changes when a file's content does."""
        return f"{info.size} {info.mtime_ns or 0}"

    def has_changed(self, file: File) -> bool:
        """Whether what was just read of a file could be other than one whole version of it."""
        with self.reaching():
            info = self.filesystem.get_file_info(file.path)
            return not info.is_file or self.version(info) != file.version

    def holds(self, path: Names, expected: File | None) -> bool:
        """Whether a path still has that file in that version, or still has none."""
        found = self.file(path)
        return (found and found.version) == (expected and expected.version)

    def entry(self, path: Names) -> Entry | None:
        file = self.file(path)
        if file is None:
            info = self.info(path)
            return self._folder_entry(path, info) if info.type == fs.FileType.Directory else None
        if file.part is None:
            return Entry(self.address(path), "file", file.size, _stamp(file))
        return next((part for part in self.parts(Scan(self.address(path[:-1]))) if part.address.path == path), None)

    def listing(
        self, path: Names, deep: bool = False, unlisted: list[Names] | None = None
    ) -> Iterator[tuple[Names, fs.FileInfo]]:
        """What is in a folder, in order, and if `deep` in its folders. `unlisted` gets the rest, if it may be data."""
        with self.reaching():
            infos = self.filesystem.get_file_info(fs.FileSelector(self.location(path), allow_not_found=True))
        for info in sorted(infos, key=lambda info: info.base_name):
            child = (*path, info.base_name)
            if is_listed(info.base_name) and self.admits(child):
                yield child, info
                if deep and info.type == fs.FileType.Directory:
                    yield from self.listing(child, deep, unlisted)
            elif unlisted is not None and may_be_data(info.base_name):
                unlisted.append(child)

    def _file_entry(self, path: Names, info: fs.FileInfo) -> Entry:
        kind = "file" if reading.is_data_file(path[-1]) else "other"
        return Entry(self.address(path), kind, info.size, f"{info.size} {info.mtime_ns or 0}")

    def _table_entry(self, path: Names, table: TableFolder) -> Entry:
        return Entry(self.address(path), f"{table.format.lower()} table", stamp=table.version)

    def _folder_entry(self, path: Names, info: fs.FileInfo) -> Entry | None:
        table = self._table(path, info.path) if path else None
        if table is None:
            return Entry(self.address(path), "folder")
        return self._table_entry(path, table) if exists(table) else None

    def children(self, path: Names) -> list[Entry]:
        found = dict(self.listing(path))
        are_few = sum(not info.is_file for info in found.values()) <= self.most_looked_into

        def entry(child: Names, info: fs.FileInfo) -> Entry | None:
            if info.type != fs.FileType.Directory:
                return self._file_entry(child, info) if info.is_file else None
            looks = are_few or reading.is_data_file(child[-1])
            return self._folder_entry(child, info) if looks else Entry(self.address(child), "folder")

        with ThreadPoolExecutor(_AT_ONCE) as askers:
            return list(filter(None, askers.map(entry, found, found.values())))

    def walk(self, path: Names) -> Iterator[Entry]:
        return iter(self._datasets(path))

    def _datasets(self, path: Names, unlisted: list[Names] | None = None) -> dict[Entry, fs.FileInfo | TableFolder]:
        """The files below a folder, with each table in place of its own."""
        self.refuse_part_of_table(path)
        tables: dict[Names, TableFolder] = {}
        every = [(child, info) for child, info in self.listing(path, True, unlisted) if info.is_file]
        logs = {child[:at] for child, _ in every for at in range(len(path), len(child) - 1) if child[at] in LOGS}
        for each in logs:
            if table := self._table(each, self.info(each).path):
                tables[each] = table

        def owner(child: Names) -> Names | None:
            return next((child[:depth] for depth in range(len(child)) if child[:depth] in tables), None)

        found: dict[Entry, fs.FileInfo | TableFolder] = {}
        for child, info in every:
            if (folder := owner(child) if tables else None) is None:
                found[self._file_entry(child, info)] = info
            elif exists(tables[folder]):
                found[self._table_entry(folder, tables[folder])] = tables[folder]
        if unlisted:
            unlisted[:] = [child for child in unlisted if owner(child) is None]
        return found

    def parts(self, scan: Scan) -> list[Entry]:
        file = self.file(scan.address.path)
        if file is None or file.part is not None:
            return []
        names = reading.parts(file, scan.settings)
        return [Entry(scan.address.child(name), "sheet", stamp=_stamp(file)) for name in names]

    def files(self, scan: Scan) -> tuple[list[File], list[str]]:
        """The files that an address names, and a notice of any that are passed over."""
        address = scan.address
        self._project.rights.require_read(address)
        if file := self.file(address.path) or self.table(address.path):
            return [file], []
        is_folder = self.info(address.path).type == fs.FileType.Directory
        if not is_folder and not address.is_glob:
            raise self.missing(address.path)
        top = address if is_folder else address.fixed
        unlisted: list[Names] = []
        every = self._datasets(top.path, unlisted)
        found = [entry for entry in every if is_folder or address.matches(entry.address)]
        chosen = [entry for entry in found if entry.kind != "other" or "type" in scan.settings] or found
        if not chosen:
            raise TodError(f"{address} holds no files. See what is there with ", Command("ls", top), ".")
        named = (("/".join(entry.address.path[len(top.path) :]), every[entry]) for entry in chosen)
        files = [replace(each, name=name) if isinstance(each, File) else self._file(each, name) for name, each in named]
        others = [entry.address.name for entry in found if entry.kind == "other"] if len(chosen) < len(found) else []
        hidden = [
            "/".join(path[len(top.path) :]) for path in unlisted if is_folder or address.matches(self.address(path))
        ]
        reasons = {"their names suggest no layout": others, "they are hidden, or links that are not followed": hidden}
        return files, [f"Passed over, as {reason}: {listed(names)}." for reason, names in reasons.items() if names]

    def reads_by_column(self, scan: Scan) -> bool:
        """Settings and a `where` may use any column."""
        if scan.where or scan.settings.keys() - Limits.model_fields.keys():
            return False
        return all(isinstance(each, TableFolder) or each.name.endswith(".parquet") for each in self.files(scan)[0])

    def read(self, scan: Scan, limit: int | None = None, prove: bool = False) -> Rows:
        files, notices = self.files(scan)
        filtered = scan.where or scan.since
        if scan.columns and not filtered:
            files = [replace(each, needed=scan.columns) if isinstance(each, TableFolder) else each for each in files]
        if scan.unused:
            files = [replace(each, unused=scan.unused) for each in files]
        if scan.backlog and scan.backlog.has_room_for(sum(each.size for each in files)):
            files = [replace(each, backlog=scan.backlog) for each in files]
        # A first look may be at a file that is still being written, such as a log.
        watched = [file for file in files if not isinstance(file, TableFolder)] if limit is None or prove else []
        with self._unchanged(watched):
            rows = reading.read_files(files, scan.settings, limit=None if filtered else limit, prove=prove)
            rows.notices.extend(notices)
            rows = narrowed(rows, scan).head(limit)

        def batches() -> Iterator[pa.RecordBatch]:
            with closing(rows), self._unchanged(watched):
                yield from rows.data

        return replace(rows, data=batches())

    @contextmanager
    def _unchanged(self, files: list[File]) -> Iterator[None]:
        """A change is also the true cause of whatever fault it made a layout find."""

        def check() -> None:
            if file := next(filter(self.has_changed, files), None):
                raise changed(file.name) from None

        try:
            yield
        except TodError:
            check()
            raise
        check()

    def count(self, scan: Scan) -> int:
        if scan.where or scan.since:
            return settled(lambda prove: sum(batch.num_rows for batch in self.read(scan, prove=prove).data))
        return reading.count_rows(self.files(scan)[0], scan.settings)

    def newest(self, scan: Scan, column: Column, ceiling: str | None) -> str | None:
        def greatest(prove: bool) -> str | None:
            tops = []
            for batch in self.read(replace(scan, columns=(column.name,)), prove=prove).data:
                values = exactly(batch.column(0), column.type)
                if ceiling is not None:
                    values = values.filter(pc.less_equal(values, exactly(pa.array([ceiling]), column.type)[0]))
                tops.append(pc.max(values))
            text: str | None = text_of(pa.array([pc.max(pa.array(tops, column.arrow))]))[0].as_py()
            return text

        try:
            return settled(greatest)
        except Misfit:
            return None

    def target(self, into: Names, within: Names, suffix: str) -> Names:
        if self.file(into) or (into and self.entry(into) is None and reading.is_data_file(into[-1])):
            raise TodError(
                f"{self.address(into)} names a file. Migrate to its folder, {self.address(into[:-1])}, with ",
                Option("migrate --target-name", into[-1]),
                ".",
            )
        # A table's name can hold what a file's cannot, or would hide the file.
        names = [name.replace("/", "%2F").replace("\0", "%00") for name in within]
        names = [f"%{ord(name[0]):02X}{name[1:]}" if name.startswith(UNLISTED) else name for name in names]
        return (*into, *names[:-1], names[-1] + suffix)

    def lock_subject(self, path: Names) -> str:
        return self.location(self.file_path(path))

    def file_path(self, path: Names) -> Names:
        """A target's path without the sheet's name, if it has one."""
        in_workbook = len(path) > 1 and reading.is_data_file(path[-2]) and not reading.is_data_file(path[-1])
        return path[:-1] if in_workbook and self.info(path[:-1]).type != fs.FileType.Directory else path

    def flush(self, draft: Path) -> None:
        """Do the part of `put` that leaves the target as it is."""

    def drop(self, path: Names) -> None:
        self.require_writable()
        if not self.info(path).is_file:
            raise TodError(f"{self.address(path)} is not a file.") if self.entry(path) else self.missing(path)
        with self.reaching():
            self.remove(path)


def is_listed(name: str) -> bool:
    """A hidden log is, as it shows that its folder is a table."""
    return not name.startswith(UNLISTED) or name == HUDI_LOG


def may_be_data(name: str) -> bool:
    """Whether something that is not listed could be a table, or a link to some. A lock or a resource fork is not."""
    return not name.startswith(UNLISTED) or (reading.is_data_file(name) and not name.startswith(("~$", "._")))


def _stamp(file: File) -> str:
    return f"{file.size} {file.modified}"
