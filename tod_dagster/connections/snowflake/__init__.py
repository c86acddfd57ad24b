"""Snowflake, through its own connector."""

import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import model_validator

from tod_dagster.connections.base import Entry
from tod_dagster.connections.snowflake.account import NAMING, Account
from tod_dagster.connections.sql.fitting import TableFit
from tod_dagster.connections.sql.server import Server
from tod_dagster.connections.structure.builder import Builder
from tod_dagster.connections.structure.model import Structure
from tod_dagster.connections.writes import Stage, Write
from tod_dagster.engine.budget import checkpoint
from tod_dagster.engine.fit import Fit
from tod_dagster.engine.spool import Workbench
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError, TransientError
from tod_dagster.project.messages import Code
from tod_dagster.project.saving import digest

if TYPE_CHECKING:
    from snowflake.connector import SnowflakeConnection

    from tod_dagster.connections.snowflake.session import SnowflakeSession
    from tod_dagster.connections.sql.warehouse import Warehouse


class _Idle:
    """Connections that are signed in and not in use. They sign out when nothing refers to this any more."""

    def __init__(self) -> None:
        from tod_dagster.connections.snowflake.driver import sign_out

        self.drivers: list[SnowflakeConnection] = []
        weakref.finalize(self, sign_out, self.drivers)


_IDLE = weakref.WeakValueDictionary[str, _Idle]()


class Snowflake(Server):
    kind: Literal["snowflake"] = "snowflake"

    schemes: ClassVar = ("snowflake",)
    levels: ClassVar = ("database", "schema")
    default_schema: ClassVar = "PUBLIC"
    naming: ClassVar = NAMING
    dialect: ClassVar = "snowflake"
    one_time_secrets: ClassVar = ("passcode",)

    @model_validator(mode="after")
    def _names_an_account(self) -> Self:
        Account.at(self.url)
        return self

    @cached_property
    def account(self) -> Account:
        return Account.at(self.url)

    @property
    def own_name(self) -> None:
        """A path has its database."""

    def home(self, container: Names) -> Names:
        return super().home(container or self.stored_path(self.account.home))

    def global_name(self, path: Names) -> tuple[str, str]:
        return f"snowflake://{self.account.name}", ".".join(self.stored_path(path))

    @cached_property
    def idle(self) -> "_Idle":
        """Signing in is slow, and can ask for a second factor. All objects with one login share their connections."""
        return _IDLE.setdefault(digest(self._project.root, self.url, self.secret_options()), _Idle())

    @contextmanager
    def session(self, writing: bool = False) -> Iterator["SnowflakeSession"]:
        """It has no transaction: Snowflake keeps the locks of a killed client's for hours."""
        try:
            from snowflake.connector import Error
        except ImportError:
            raise TodError(
                f"{self.name} needs Snowflake's connector. Run ",
                Code("pip install 'snowflake-connector-python>=5.4,<6'"),
                ".",
            ) from None
        from tod_dagster.connections.snowflake.driver import explained, sign_out, signed_in, went_home
        from tod_dagster.connections.snowflake.session import SnowflakeSession

        try:
            driver = self.idle.drivers.pop()
        except IndexError:
            driver = signed_in(self, self.account, self._project)
        # What a failed writer leaves, such as a temporary stage, ends with its connection.
        reusable = not writing
        try:
            yield SnowflakeSession(driver)
            reusable = reusable or went_home(driver, self.account)
        except Error as error:
            checkpoint()
            fault = explained(self, error)
            reusable = reusable and not isinstance(fault, TransientError)
            raise fault from None
        finally:
            if reusable:
                self.idle.drivers.append(driver)
            else:
                sign_out([driver])

    @property
    def builder(self) -> type[Builder]:
        from tod_dagster.connections.snowflake.structure import SnowflakeBuilder

        return SnowflakeBuilder

    def reflect(
        self, session: "SnowflakeSession", container: Names, names: Collection[str], is_whole: bool
    ) -> Structure:
        from tod_dagster.connections.snowflake.structure import reflect

        return reflect(session, container, names)

    def test(self) -> None:
        with self.session() as session:
            home = session.container(self.account.home)
        if home and self.entry(home[:1]) is None:
            raise TodError(
                f"Cannot connect to {self.name}: there is no database {home[0]} that the role may use. "
                "Check its name, or ask for USAGE on it."
            )

    def warehouse(self) -> "Warehouse":
        from tod_dagster.connections.snowflake.warehouse import SnowflakeWarehouse

        return SnowflakeWarehouse(self)

    def remark(self) -> str | None:
        if "passcode" not in self.secrets_env:
            return None
        return "The passcode works once, and is not saved. For runs that nobody attends, use a key pair or a token."

    def walk(self, path: Names) -> Iterator[Entry]:
        """The whole connection is what its URL names, as an account also holds shared and sample databases."""
        with self.session() as session:
            path = path or session.container(self.account.home)
        return super().walk(path)

    def target(self, into: Names, within: Names, suffix: str) -> Names:
        with self.session() as session:
            container = session.container(into or self.account.home)
        return (*container, *super().target(container, within, suffix)[len(container) :])

    @contextmanager
    def stage(self, write: Write, fit: Fit, bench: Workbench) -> Iterator[Stage]:
        assert isinstance(fit, TableFit)
        with self.session(writing=True) as session, bench.folder() as folder:
            from tod_dagster.connections.snowflake.stages import staged

            with staged(session, write, fit, folder) as stage:
                yield stage
