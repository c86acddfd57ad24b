"""The kind `sqlalchemy`: any database that SQLAlchemy has a dialect for."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, ClassVar, Literal

from tod_dagster.connections.base import NeedsPassword
from tod_dagster.connections.generic.traits import TRAITS, Traits
from tod_dagster.connections.policies import VISIBLE_ROWS
from tod_dagster.connections.sql.fitting import TableFit
from tod_dagster.connections.sql.rename_stage import RenameStage
from tod_dagster.connections.sql.server import Server
from tod_dagster.connections.sql.session import Naming
from tod_dagster.connections.structure.builder import Builder
from tod_dagster.connections.structure.model import Structure
from tod_dagster.connections.writes import Stage, Write
from tod_dagster.engine.budget import interruptible
from tod_dagster.engine.fit import Fit
from tod_dagster.engine.schema import Schema
from tod_dagster.engine.spool import Workbench
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError, TransientError, listed
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Code, Command, joined

if TYPE_CHECKING:
    import sqlalchemy as sa

    from tod_dagster.connections.generic.session import GenericSession

# Where a URL names no driver, one that pip alone can install.
_DRIVERS = {"mssql": "pymssql", "oracle": "oracledb", "mysql": "pymysql", "mariadb": "pymysql"}
_PACKAGES = {
    "mysqldb": "mysqlclient",
    "mysqlconnector": "mysql-connector-python",
    "mariadbconnector": "mariadb",
    "mssqlpython": "mssql-python",
    "psycopg2": "psycopg2-binary",
}
# In any other encoding, text could lose characters on its way.
_UNICODE = {
    **{driver: {"charset": "utf8mb4"} for driver in ("pymysql", "mysqldb", "mysqlconnector")},
    **{driver: {"client_encoding": "utf8"} for driver in ("psycopg", "psycopg2")},
}
_LOGIN = re.compile("password|login failed|access denied|authenticat|logon denied", re.I)
_NO_DATABASE = re.compile('" does not exist|unknown database|(cannot|unable to) open database|denied|certificate', re.I)
_NO_ODBC_DRIVER = re.compile("IM002|Can't open lib")
_PASSING = re.compile(r"deadlock|lock (wait |request )?time ?out|is locked|could not serialize", re.I)
_REMEDIES = {
    "affected by row-level security": VISIBLE_ROWS,
    "denied|insufficient privilege": "Ask the database's owner to grant that right.",
    "is full|disk full|no space|could not (allocate|extend)": "Free some space on the server.",
}


class Generic(Server):
    kind: Literal["sqlalchemy"] = "sqlalchemy"

    schemes: ClassVar = ("*",)

    @classmethod
    def settings_from(cls, url: str, project: Project) -> tuple[dict[str, object], dict[str, str]]:
        """`sqlalchemy+` before a scheme chooses this kind where another would take the URL."""
        return super().settings_from(url.removeprefix("sqlalchemy+"), project)

    @property
    def traits(self) -> Traits:
        return TRAITS.get(self._dialect().name, Traits())

    @property
    def levels(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("schema",) if self.traits.has_schemas else ()

    @property
    def default_schema(self) -> str | None:  # type: ignore[override]
        return self.traits.default_schema

    @property
    def naming(self) -> Naming:  # type: ignore[override]
        return self.traits.naming or Naming(self._dialect().max_identifier_length, True, True, True)

    @property
    def dialect(self) -> str | None:  # type: ignore[override]
        return self.traits.sqlglot

    @property
    def own_name(self) -> str | None:
        return self.traits.own_name or super().own_name

    def lock_subject(self, path: Names) -> str:
        return self.url if self.traits.has_one_writer else super().lock_subject(path)

    @contextmanager
    def session(self, writing: bool = False) -> Iterator["GenericSession"]:
        import sqlalchemy as sa

        from tod_dagster.connections.generic.mysql import GenericMySQLSession
        from tod_dagster.connections.generic.oracle import OracleSession
        from tod_dagster.connections.generic.postgresql import GenericPostgreSQLSession
        from tod_dagster.connections.generic.session import GenericSession
        from tod_dagster.connections.generic.sql_server import SQLServerSession
        from tod_dagster.connections.generic.sqlite import GenericSQLiteSession

        sessions: dict[str, type[GenericSession]] = {
            "mariadb": GenericMySQLSession,
            "mssql": SQLServerSession,
            "mysql": GenericMySQLSession,
            "oracle": OracleSession,
            "postgresql": GenericPostgreSQLSession,
            "sqlite": GenericSQLiteSession,
        }
        try:
            with self._connect() as driver:
                session = sessions.get(driver.dialect.name, GenericSession)(driver, self.traits, writing)
                with interruptible(session.interrupt):
                    yield session
        except sa.exc.SQLAlchemyError as error:
            raise self._explained(error) from None

    def fit(self, write: Write, schema: Schema) -> Fit:
        fit = super().fit(write, schema)
        assert isinstance(fit, TableFit)
        changes = [f"add {each.stored.name} as a {each.declared}" for each in fit.added]
        changes += [f"make {held.name} a {declared}" for held, declared in fit.widened]
        if changes and not self.traits.undoes_ddl:
            raise TodError(
                f"{write.address} needs other columns, and a failed write could not undo that here. "
                f"Change the table by hand: {listed(changes)}."
            )
        return fit

    @contextmanager
    def stage(self, write: Write, fit: Fit, bench: Workbench) -> Iterator[Stage]:
        assert isinstance(fit, TableFit)
        if self.traits.undoes_ddl:
            with super().stage(write, fit, bench) as transaction:
                yield transaction
            return
        stage = None
        try:
            with self.session(writing=True) as session:
                session.drop_hidden(write.address.path)
                if fit.table and not self.traits.undoes_rows:
                    session.prove_rollback(write)
                stage = RenameStage(session, write, fit)
                yield stage
        finally:
            if stage and not stage.published:
                # The next write tries again.
                with suppress(TodError), self.session(writing=True) as session:
                    session.drop_hidden(write.address.path)

    @property
    def builder(self) -> type[Builder]:
        from tod_dagster.connections.generic.structure import GenericBuilder

        return GenericBuilder

    def reflect(self, session: "GenericSession", container: Names, names: Collection[str], is_whole: bool) -> Structure:
        from tod_dagster.connections.generic.structure import reflect

        return reflect(session, container, names)

    def _url(self) -> "sa.URL":
        import sqlalchemy as sa

        try:
            url = sa.make_url(self.url)
        except (sa.exc.ArgumentError, ValueError):
            raise TodError(f"{self.name}: write the URL as DIALECT://USER@HOST:PORT/DATABASE.") from None
        driver = _DRIVERS.get(url.drivername)
        return url.set(drivername=f"{url.drivername}+{driver}") if driver else url

    def _dialect(self) -> "type[sa.Dialect]":
        import sqlalchemy as sa

        url = self._url()
        try:
            return url.get_dialect()
        except (sa.exc.NoSuchModuleError, ValueError):
            raise TodError(
                f"tod cannot connect to {url.drivername}://: SQLAlchemy has no such dialect or driver. Check the "
                "spelling, or install the package that SQLAlchemy's list of external dialects names for it."
            ) from None

    def _connect(self) -> "sa.Connection":
        import sqlalchemy as sa

        dialect, secrets = self._dialect(), self.secret_options()
        url = self._url().set(password=secrets.pop("password", None)).update_query_dict(secrets)
        url = url.update_query_dict(_UNICODE.get(dialect.driver, {}))
        start = f"Cannot connect to {self.name} ({self.url}):"
        if dialect.is_async:
            raise TodError(f"{start} the driver {dialect.driver} is for asyncio. Name another in the URL.")
        try:
            return _engine(url).connect()
        except ModuleNotFoundError:
            package = _PACKAGES.get(dialect.driver, dialect.driver)
            raise TodError(f"{start} its driver is not installed. Run ", Code(f"pip install {package}"), ".") from None
        except ImportError as error:
            raise TodError(f"{start} its driver does not load: {error}. Install the library that it lacks.") from None
        except (sa.exc.ArgumentError, TypeError, ValueError) as error:
            raise TodError(f"{start} {self._cause(error)}. Check the URL and its options.") from None
        except (sa.exc.SQLAlchemyError, OSError) as error:
            cause = self._cause(error)
        if _NO_ODBC_DRIVER.search(cause):
            raise TodError(f"{start} {cause}. Install an ODBC driver, and name it in the URL's driver option.")
        if _LOGIN.search(cause) and url.username and url.password is None:
            raise NeedsPassword(f"{start} {cause}. Give a password with ", Command("connect"), ".")
        if _LOGIN.search(cause) or _NO_DATABASE.search(cause):
            raise TodError(f"{start} {cause}. Correct the user, password or database with ", Command("connect"), ".")
        raise TransientError(f"{start} {cause}. Check that the server is running at that host and port.")

    def _cause(self, error: BaseException) -> str:
        """The driver's own words. SQLAlchemy's would add the statement and its rows."""
        said: object = getattr(error, "orig", None) or error
        while parts := said if isinstance(said, tuple) else getattr(said, "args", None):
            said = parts[-1]
        text = said.decode(errors="replace") if isinstance(said, bytes) else str(said)
        text = re.split(r"\n(?:LINE|CONTEXT|\t)", re.sub(r"DB-Lib error message \d+, severity \d+:", " ", text))[0]
        return self.scrubbed(text.rpartition(" failed: ")[2] if "connection to" in text else text)[:300].rstrip(".")

    def _explained(self, error: "sa.exc.SQLAlchemyError") -> TodError:
        import sqlalchemy as sa

        cause = self._cause(error)
        if getattr(error, "connection_invalidated", False) or _PASSING.search(cause):
            return TransientError(f"{self.name}: {cause}. Run it again once the server is reachable and free.")
        remedy = next((remedy for words, remedy in _REMEDIES.items() if re.search(words, cause, re.I)), "")
        if isinstance(error, sa.exc.IntegrityError):
            remedy = "The rows break a rule of the target table. Mend them, or change that rule."
        elif isinstance(error, sa.exc.DataError):
            remedy = "Mend the value, or give the column another type."
        return TodError(joined(filter(None, (f"{self.name}: {cause}.", remedy))))


@lru_cache(maxsize=32)
def _engine(url: "sa.URL") -> "sa.Engine":
    """It keeps what it has learnt of the server, but no connection."""
    import sqlalchemy as sa

    return sa.create_engine(url, poolclass=sa.NullPool, hide_parameters=True)
