"""MariaDB and MySQL, through PyMySQL."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from tod_dagster.connections.base import NeedsPassword, Snapshot, SnapshotLost
from tod_dagster.connections.change_log import ChangeLog
from tod_dagster.connections.mysql import types
from tod_dagster.connections.mysql.faults import PASSING, REDEFINED, REMEDIES
from tod_dagster.connections.sql.fitting import TableFit
from tod_dagster.connections.sql.groups.publication import together
from tod_dagster.connections.sql.server import Server
from tod_dagster.connections.sql.session import Naming, Session
from tod_dagster.connections.structure.builder import Builder
from tod_dagster.connections.structure.model import Structure
from tod_dagster.connections.writes import Publication, Stage, Write
from tod_dagster.engine.budget import interruptible
from tod_dagster.engine.fit import Fit
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.spool import Workbench
from tod_dagster.engine.types import TEXT
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError, TransientError, listed
from tod_dagster.project.messages import Code, Command

if TYPE_CHECKING:
    import pymysql

    from tod_dagster.connections.mysql.driver import Driver
    from tod_dagster.connections.mysql.session import MySQLSession

_TEXT_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "ssl_key_password", "password")
_SWITCHES = ("ssl_verify_cert", "ssl_verify_identity", "ssl_disabled")


class MySQL(Server):
    kind: Literal["mysql"] = "mysql"

    schemes: ClassVar = ("mysql", "mariadb")
    removes_rows: ClassVar = True
    snapshots: ClassVar = "own"
    publishes_groups: ClassVar = True
    # Whether the case of a table's name counts is a setting of the server, so tod never relies on it.
    naming: ClassVar = Naming(max_length=64, blind_columns=True, blind_tables=True)
    dialect: ClassVar = "mysql"

    @contextmanager
    def session(self, writing: bool = False) -> Iterator["MySQLSession"]:
        from tod_dagster.connections.mysql.session import MySQLSession

        def interrupt() -> None:
            with closing(self._connect()) as other:
                other.query(f"KILL QUERY {driver.thread_id()}")

        with self._explaining(), closing(self._connect()) as driver, interruptible(interrupt):
            yield MySQLSession(driver, writing)

    @contextmanager
    def snapshot(self, token: str = "") -> Iterator[Snapshot]:
        @contextmanager
        def reading() -> Iterator[Session]:
            with self._explaining():
                if not held.driver.open:
                    raise SnapshotLost(f"The run's connection to {self.name} was lost")
                held.driver.skip_result()
                # This lets go of the last table, for which a change of its structure would wait.
                held.execute("ROLLBACK TO SAVEPOINT tod")
                yield held

        with self.session() as held:
            # It is idle while a target is verified.
            held.execute(f"SET wait_timeout = {7 * 24 * 3600}")
            held.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
            held.execute("SAVEPOINT tod")
            held.driver.holds_snapshot = True
            yield Snapshot(self.reading_through(reading))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        import pymysql

        try:
            yield
        except pymysql.Error as error:
            raise self._explained(error) from None

    def fit(self, write: Write, schema: Schema) -> Fit:
        fit = super().fit(write, schema)
        assert isinstance(fit, TableFit)
        for each in fit.landings:
            if each.source.type == TEXT and types.own(each.source) == each.declared == "json":
                raise TodError(
                    f"Column {each.source.name} has a date, a time, bytes or a decimal within its JSON, which would "
                    f"arrive in {write.address} as a string or a double. Read a view that casts the column to CHAR, "
                    "or store its text in a new table, with the sink's ",
                    Code(f"types: {{{each.source.name}: longtext}}"),
                    ".",
                )
        notices = [
            f"Column {each.source.name} is stored in UTC, as a {each.declared} has no time zone."
            for each in fit.landings
            if types.loses_zone(each)
        ]
        notices += [
            f"Column {each.source.name} becomes a {each.declared}, as MySQL does not tell a ? in a label from an emoji."
            for each in (fit.added if fit.table else fit.landings)
            if types.has_labels(own := types.own(each.source)) and not types.labels(own)
        ]
        return replace(fit, notices=(*fit.notices, *notices))

    @contextmanager
    def publication(self, paths: Sequence[Names], bench: Workbench) -> Iterator[Publication]:
        from tod_dagster.connections.mysql.stage import MySQLStage

        stages: Sequence[Stage] = []
        try:
            with together(paths, self.session(writing=True), MySQLStage) as publication:
                stages = publication.members
                yield publication
        finally:
            for stage in stages:
                if isinstance(stage, MySQLStage) and stage.has_leftovers:
                    # The first connection may be lost, or in the middle of a result. The next write tries again.
                    with suppress(TodError), self.session(writing=True) as session:
                        stage.clear_up(session)

    @property
    def builder(self) -> type[Builder]:
        from tod_dagster.connections.mysql.builder import MySQLBuilder

        return MySQLBuilder

    def reflect(self, session: "MySQLSession", container: Names, names: Collection[str], is_whole: bool) -> Structure:
        from tod_dagster.connections.mysql.reflection import reflect

        return reflect(session, names, is_whole)

    def change_log(self, name: str) -> ChangeLog:
        from tod_dagster.connections.mysql.binlog import BinaryLog

        return BinaryLog(self.session, self._options())

    def _options(self) -> dict[str, Any]:
        try:
            url = urlsplit(self.url)
            port = url.port
        except ValueError:
            raise TodError(f"{self.name}: write the URL as mysql://USER@HOST:PORT/DATABASE.") from None
        if not url.path.strip("/"):
            raise TodError(f"{self.name}: the URL names no database. End it with /DATABASE.")
        given = dict(parse_qsl(url.query)) | self.secret_options()
        # Text always travels as utf8mb4, which holds every other character set.
        if unknown := given.keys() - {*_TEXT_OPTIONS, *_SWITCHES, "charset"}:
            known = listed((*_TEXT_OPTIONS[:-1], *_SWITCHES))
            raise TodError(f"{self.name}: {listed(sorted(unknown))} is not an option of the URL. They are {known}.")
        if "ssl_ca" in given:
            given.setdefault("ssl_verify_cert", "true")
        return {
            **{name: given[name] for name in _TEXT_OPTIONS if name in given},
            **{name: given[name].lower() not in ("0", "false", "no", "off") for name in _SWITCHES if name in given},
            "host": url.hostname,
            "port": port,
            "user": unquote(url.username or ""),
            # PyMySQL would encode it as Latin-1.
            "password": given.get("password", "").encode(),
            "database": unquote(url.path[1:]),
        }

    def _connect(self) -> "Driver":
        import pymysql

        from tod_dagster.connections.mysql.driver import Driver

        options, start = self._options(), f"Cannot connect to {self.name} ({self.url}):"
        try:
            return Driver(**options)
        except OSError as error:
            raise TodError(f"{start} {self.scrubbed(error)}. Check the files that its ssl options name.") from None
        except pymysql.Error as error:
            code, cause = self._parts(error)
        if code in (1045, 1698) and not options["password"]:
            raise NeedsPassword(f"{start} {cause}. Give a password with ", Command("connect"), ".")
        if code == 2026 or "[SSL" in cause:
            raise TodError(f"{start} {cause}. Check the ssl options of the URL.")
        if code in PASSING or not code:
            raise TransientError(f"{start} {cause}. Check that the server is running at that host and port.")
        raise TodError(f"{start} {cause}. Correct the user, password or database with ", Command("connect"), ".")

    def _parts(self, error: "pymysql.Error") -> tuple[int, str]:
        code = error.args[0] if error.args and isinstance(error.args[0], int) else 0
        cause = self.scrubbed(error.args[-1] if error.args else "")[:300].rstrip(".")
        return code, cause or "The connection was lost"

    def _explained(self, error: "pymysql.Error") -> TodError:
        code, cause = self._parts(error)
        if code == REDEFINED:
            return SnapshotLost(f"A table of {self.name} was emptied, rebuilt or made after the run began to read")
        if code in PASSING or not code:
            return TransientError(f"{self.name}: {cause}. Run it again once the server is reachable and free.")
        remedy = next((remedy for codes, remedy in REMEDIES.items() if code in codes), "")
        return TodError(f"{self.name}: {cause}. {remedy}".strip())
