"""What every kind of connection offers. A connection is its settings and its behaviour in one model."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import PrivateAttr

from tod_dagster.connections.definitions import Definitions
from tod_dagster.connections.structure.parts import Part, Script
from tod_dagster.connections.writes import Lone, Publication, Stage, Write
from tod_dagster.engine.scan import Among, Scan
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.project.address import Address, Names
from tod_dagster.project.errors import TodError, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command, Message
from tod_dagster.project.models import Model

if TYPE_CHECKING:
    from tod_dagster.connections.change_log import ChangeLog
    from tod_dagster.connections.sql.warehouse import Warehouse
    from tod_dagster.engine.fit import Fit
    from tod_dagster.engine.rows import Packed, Rows
    from tod_dagster.engine.spool import Workbench


class Missing(TodError):
    """An address that names nothing."""

    def __init__(self, address: Address, remedy: str) -> None:
        super().__init__(Message(f"{address} does not exist.", remedy))
        self.address = address


@dataclass(frozen=True)
class Entry:
    address: Address
    kind: str
    """A container is a `folder`, `database` or `schema`. A dataset is a `file`, `sheet`, `table` or some `view`.

    A file whose name suggests no layout is `other`: it is read only when asked for by name.
    """
    size: int | None = None
    stamp: str | None = None
    """Changes when the content does, where that is cheap to know."""

    @property
    def is_container(self) -> bool:
        return self.kind in ("folder", "database", "schema")


@dataclass(frozen=True)
class Snapshot:
    reading: "Connection"
    """The connection, as it reads that one instant."""
    token: str = ""
    """By which another process can join it, for as long as it is open here."""


class Connection(Model):
    kind: str
    read_only: bool = False
    """Refuse every write."""

    schemes: ClassVar[tuple[str, ...]] = ()
    """The URL schemes that mean this kind."""
    holds_files: ClassVar[bool] = False
    packs: ClassVar[bool] = False
    """Whether it has `read_packed`, and its stages take what that gives."""
    snapshots: ClassVar[Literal["own", "shared"] | None] = None
    """Whether it has `snapshot`, and whether other processes can join one."""
    publishes_groups: ClassVar[bool] = False
    """Whether a publication takes several tables."""
    removes_rows: ClassVar[bool] = False
    """Whether a write can be given rows to delete, so that a mirror is written by its differences."""

    _name: str = PrivateAttr()
    _project: Project = PrivateAttr()
    _secrets: Mapping[str, str] = PrivateAttr(default_factory=dict)

    def bound(self, name: str, project: Project, secrets: Mapping[str, str] | None = None) -> Self:
        """This connection under its name. `secrets` are variables that are not saved yet."""
        self._name, self._project, self._secrets = name, project, secrets or {}
        return self

    @property
    def name(self) -> str:
        return self._name

    def secret(self, variable: str) -> str:
        from tod_dagster.project.secrets import secret

        if variable in self._secrets:
            return self._secrets[variable]
        return secret(self._project, variable, f"The connection {self.name}")

    @classmethod
    @abstractmethod
    def settings_from(cls, url: str, project: Project) -> tuple[dict[str, object], dict[str, str]]:
        """What a URL says: the settings to save, and apart from them its secrets, such as `password`.

        A local file or folder is the setting `path`, as the URL spells it.
        """

    @abstractmethod
    def test(self) -> None:
        """Reach it, or say why not."""

    def remark(self) -> str | None:
        """What the user should know about a connection that passes its test."""
        return None

    @abstractmethod
    def entry(self, path: Names) -> Entry | None:
        """What is at a path, if anything."""

    @abstractmethod
    def children(self, path: Names) -> list[Entry]: ...

    def walk(self, path: Names) -> Iterator[Entry]:
        """Everything below a container that is not itself one."""
        for child in self.children(path):
            if child.is_container:
                yield from self.walk(child.address.path)
            else:
                yield child

    def path_of(self, local: Path) -> Names | None:
        """Where a local file or folder is in this connection, if it is."""
        return None

    def parts(self, scan: Scan) -> list[Entry]:
        """The datasets inside a dataset: a workbook's sheets."""
        return []

    def links(self, paths: Sequence[Names]) -> list[tuple[Names, Names]]:
        """The foreign keys among these tables, each as the table that refers and the one that it refers to."""
        return []

    def definitions(self) -> Definitions:
        """Its views and stored routines."""
        return Definitions()

    def global_name(self, path: Names) -> tuple[str, str]:
        """A dataset's namespace and name by OpenLineage's naming, which other systems give it too."""
        return self.kind, "/".join((self.name, *path))

    def files_at(self, path: Names) -> Names:
        """Where a path's files are, in names that every connection to that store gives alike. A server has none."""
        return ()

    def snapshot(self, token: str = "") -> AbstractContextManager[Snapshot]:
        """This instant, or that of another process's token. Its reads may raise `SnapshotLost`."""
        raise NotImplementedError

    def describe(self, scan: Scan) -> Schema:
        """The columns, at little cost. Types that rest on a sample can still widen."""
        rows = self.read(scan, limit=0)
        rows.close()
        return rows.schema

    def reads_by_column(self, scan: Scan) -> bool:
        """Whether a scan's `unused` columns cost nothing, and `describe` knows them all."""
        return False

    def outline(self, scan: Scan) -> Schema:
        """The same, for a reader that may have the right to only some of them."""
        return self.describe(scan)

    @abstractmethod
    def read(self, scan: Scan, limit: int | None = None, prove: bool = False) -> "Rows":
        """The rows. Without `prove`, the stream may raise `Widened`."""

    def read_packed(self, scan: Scan) -> "Packed":
        """The rows in this kind's own form. It may raise `Unpackable`, and so may a stage that is given them."""
        raise NotImplementedError

    def packed_key(self, row: bytes, schema: Schema, columns: Sequence[str]) -> tuple[str, ...]:
        """The text of some integers, texts or UUIDs in a packed row. It raises `Unpackable` for a NULL."""
        raise NotImplementedError

    @abstractmethod
    def count(self, scan: Scan) -> int: ...

    @abstractmethod
    def newest(self, scan: Scan, column: Column, ceiling: str | None) -> str | None:
        """The greatest value of a column, in canonical text, that is not past `ceiling`."""

    @abstractmethod
    def target(self, into: Names, within: Names, suffix: str) -> Names:
        """Where a migration `into` a container puts a dataset. A database takes as many of `within` as it needs."""

    def stored_path(self, path: Names) -> Names:
        """A path as the system would fold or cut it. Two that are equal here are one dataset."""
        return path

    @abstractmethod
    def lock_subject(self, path: Names) -> str:
        """Equal for all targets that cannot be written at the same time."""

    @abstractmethod
    def fit(self, write: Write, schema: Schema) -> "Fit":
        """How a schema would land, given what the target holds now. It writes nothing."""

    def foresee(self, write: Write, fit: "Fit") -> tuple[Sequence[Part], Script]:
        """What a new table or view would get of its source's structure, and the statements that would make it."""
        return (), Script()

    @abstractmethod
    def held(self, write: Write, fit: "Fit", columns: Schema, keys: Among | None = None) -> "Rows":
        """Some of the fit's columns, of the rows that a merge finds in its target. May raise `Misfit`.

        With `keys`, at least those rows.
        """

    def is_emptied(self, path: Names) -> bool:
        """Whether a table is known to have no rows, at a cost that does not grow with it."""
        return False

    def removes(self, fit: "Fit") -> bool:
        """`removes_rows`, for one fit."""
        return self.removes_rows

    def reshapes(self, fit: "Fit") -> bool:
        """Whether a write of this fit changes the target's columns."""
        return bool(fit.notices)

    def recall(self, path: Names, name: str) -> str | None:
        """A fact that a write has kept with a target."""
        return None

    def warehouse(self) -> "Warehouse | None":
        """Itself as the engine of a flow, if it can be one."""
        return None

    def change_log(self, name: str) -> "ChangeLog | None":
        """Its log of changes, for a reader of this name. Asking for it reaches nothing."""
        return None

    def reading(self) -> AbstractContextManager[Any]:
        """For a kind that has a change log: a session that shows its snapshot."""
        raise NotImplementedError

    def stage(self, write: Write, fit: "Fit", bench: "Workbench") -> AbstractContextManager[Stage]:
        """For a kind that publishes each dataset alone. Leaving it unpublished undoes it."""
        raise NotImplementedError

    def publication(self, paths: Sequence[Names], bench: "Workbench") -> AbstractContextManager[Publication]:
        """Leaving it unpublished undoes it."""
        return Lone(lambda write, fit: self.stage(write, fit, bench))

    def view_publication(self) -> AbstractContextManager[Publication]:
        """For one view. Its stage may raise `Untranslatable`."""
        raise NotImplementedError

    def refresh_view(self, path: Names) -> None:
        """One that is materialized."""
        raise NotImplementedError

    @abstractmethod
    def drop(self, path: Names) -> None: ...

    def make_folder(self, path: Names) -> None:
        raise TodError(
            f"tod cannot make an empty folder or schema in {self.name} ({self.kind}). "
            "One appears when something is first written in it."
        )

    @abstractmethod
    def rename(self, path: Names, new: Names, bench: "Workbench") -> None:
        """Give what is at a path a new one, which is free."""

    def address(self, path: Names) -> Address:
        return Address(self.name, path)

    def require_writable(self) -> None:
        self._project.rights.require_writable(self.name)
        if self.read_only:
            where = self._project.where("connection", self.name)
            raise TodError(f"The connection {self.name} is read-only. Write elsewhere, or remove read_only in {where}.")

    def missing(self, path: Names) -> TodError:
        """The error for a path that names nothing, with the nearest name that does."""
        depth = len(path) - 1
        while depth > 0 and self.entry(path[:depth]) is None:
            depth -= 1
        above = self.entry(path[:depth]) if path else None
        beside = []
        if above:
            beside = self.children(path[:depth]) if above.is_container else self.parts(Scan(above.address))
        by_name = {entry.address.name: entry.address for entry in beside}
        hint = nearest(path[depth], by_name) if path else ""
        listing = Message(" See what is there with ", Command("ls", self.address(path[: max(depth, 0)])), ".")
        return Missing(self.address(path), hint or listing)


class NeedsPassword(TodError):
    """The server wants a password, and the connection has none."""


class SnapshotLost(TodError):
    """What is to be read can no longer be seen as it was."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause}, so it cannot be read at the run's one instant. Run again.")
