"""A database that is one local file."""

from pathlib import Path

from tod_dagster.connections.paths import real_path
from tod_dagster.connections.sql.database import Database
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command

JOURNALS = ("-wal", "-journal", ".wal")
"""What is added to its name for the files that may hold its latest rows."""


class Embedded(Database):
    path: str
    """The database's file. A relative path starts at the project's folder."""

    @classmethod
    def settings_from(cls, url: str, project: Project) -> tuple[dict[str, object], dict[str, str]]:
        scheme, _, path = url.partition(":///")
        if path in ("", ":memory:"):
            scheme = scheme.partition(":")[0]
            raise TodError(f"Name the database's file: {scheme}:///relative/path or {scheme}:////absolute/path.")
        return {"path": path}, {}

    @property
    def file(self) -> Path:
        return real_path(self.path, self._project)

    def test(self) -> None:
        if self.file.is_dir() or not (self.file if self.read_only else self.file.parent).exists():
            raise TodError(f"Cannot connect to {self.name}: there is no file {self.file}. Check the path.")
        super().test()

    def remark(self) -> str | None:
        return None if self.file.exists() else f"{self.file} does not exist yet. The first write creates it."

    def missing(self, path: Names) -> TodError:
        if self.file.exists():
            return super().missing(path)
        return TodError(
            f"{self.address(path)} does not exist, as there is no file {self.file}. Bring it back, or give "
            "its new path to ",
            Command("connect", self.name),
            ".",
        )

    def global_name(self, path: Names) -> tuple[str, str]:
        return f"{self.kind}://{self.file}", ".".join(path)

    def files_at(self, path: Names) -> Names:
        return self.file.parts

    def lock_subject(self, path: Names) -> str:
        return str(self.file)
