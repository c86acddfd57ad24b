"""Signing in, and the connector's errors in the user's words."""

import re
from contextlib import suppress
from typing import Any

import snowflake.connector
from snowflake.connector import Error, OperationalError, SnowflakeConnection

from tod_dagster.connections.base import NeedsPassword
from tod_dagster.connections.paths import real_path
from tod_dagster.connections.snowflake.account import NAMING, Account
from tod_dagster.connections.sql.server import Server
from tod_dagster.engine.sql.quoting import quoted
from tod_dagster.project.errors import TodError, TransientError
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command

# Nothing that shapes a value or a name is left to the account's defaults.
_PARAMETERS = {
    "AUTOCOMMIT": True,
    "TIMEZONE": "UTC",
    "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
    "MULTI_STATEMENT_COUNT": 1,
    "ROWS_PER_RESULTSET": 0,
    "PYTHON_CONNECTOR_QUERY_RESULT_FORMAT": "ARROW",
    "DATE_INPUT_FORMAT": "AUTO",
    "TIME_INPUT_FORMAT": "AUTO",
    "TIMESTAMP_INPUT_FORMAT": "AUTO",
    "GEOGRAPHY_OUTPUT_FORMAT": "EWKT",
    "GEOMETRY_OUTPUT_FORMAT": "EWKT",
    "ABORT_DETACHED_QUERY": True,
    "LOCK_TIMEOUT": 300,
    "QUERY_TAG": "tod",
    "CLIENT_TELEMETRY_ENABLED": False,
}
_BY_TOKEN = ("PROGRAMMATIC_ACCESS_TOKEN", "OAUTH")
_BY_PASSWORD = re.compile("SNOWFLAKE(_PASSWORD)?|USERNAME_PASSWORD_MFA|HTTPS://.*")
_UNREACHABLE = re.compile(
    r"error sending request|connection (refused|reset|closed)|timed out|dns error|\b50[234]\b", re.I
)
_LOCK_WAIT, _SESSION_GONE, _TOKEN_EXPIRED = 625, 390111, 390114
_REMEDIES = {
    "42501": "Ask the owner to grant that right to the role.",
    "57P03": "Name a warehouse that the role may use, as ?warehouse=NAME.",
    "22": "Mend the value or the SQL that reads it, or give its target another type.",
    "23": "The rows break a rule of the target table. Mend them, or change that rule.",
    "42S02": "Check the name, and the role's rights.",
    "02000": "Check the name, and the role's rights.",
}


def signed_in(server: Server, account: Account, project: Project) -> SnowflakeConnection:
    options: dict[str, Any] = {**account.options, **server.secret_options()}
    start = f"Cannot connect to {server.name} ({server.url})"
    if "private_key_file" in options:
        options["private_key_file"] = str(key := real_path(options["private_key_file"], project))
        if not key.is_file():
            raise TodError(f"{start}: there is no key file {key}. Check the path.")
        if "password" in options:
            options["private_key_password"] = options.pop("password")
        if "private_key_password" not in options and b"ENCRYPTED" in key.read_bytes():
            raise NeedsPassword(f"{start}: the key is encrypted. Give its passphrase with ", Command("connect"), ".")
    if options.keys() & {"private_key_file", "private_key"}:
        options.setdefault("authenticator", "SNOWFLAKE_JWT")
    elif "token" in options:
        options.setdefault("authenticator", "PROGRAMMATIC_ACCESS_TOKEN")
    elif "passcode" in options:
        options.setdefault("authenticator", "USERNAME_PASSWORD_MFA")
    method = options.get("authenticator", "SNOWFLAKE").upper()
    if method in _BY_TOKEN and "token" not in options and "password" in options:
        options["token"] = options.pop("password")
    if method in _BY_TOKEN and "token" not in options:
        raise NeedsPassword(f"{start}: there is no token. Give it as the password, with ", Command("connect"), ".")
    if _BY_PASSWORD.fullmatch(method) and "password" not in options:
        raise NeedsPassword(f"{start}: there is no key, token or password. Give one with ", Command("connect"), ".")
    if "port" in options:
        options["port"] = int(options["port"])
    for level, name in zip(("database", "schema"), account.home, strict=False):
        options[level] = quoted(NAMING.stored(name))
    try:
        return snowflake.connector.connect(
            account=account.name,
            user=account.user,
            session_parameters=dict(_PARAMETERS),
            arrow_number_to_decimal=True,
            client_memory_limit=project.settings.memory // 2**20,
            client_session_keep_alive=True,
            enable_server_session_keep_alive_auto_detection=False,
            auto_cleanup=False,
            logout_max_attempts=1,
            retry_max_attempts=3,
            retry_backoff_base_ms=200,
            **options,
        )
    except Error as error:
        cause = _cause(server, error)
        if _is_passing(error):
            raise TransientError(f"{start}: {cause}. Check the account's name, and the network.") from None
        raise TodError(
            f"{start}: {cause}. Correct the user, password, key or role with ", Command("connect"), "."
        ) from None


def went_home(driver: SnowflakeConnection, account: Account) -> bool:
    """A write changes the current schema, in which a later read's filter would look for its tables."""
    if account.home:
        with suppress(Error), driver.cursor() as cursor:
            home = ".".join(quoted(NAMING.stored(name)) for name in account.home)
            cursor.execute(f"USE {'SCHEMA' if account.home[1:] else 'DATABASE'} {home}")
            return True
    return False


def sign_out(drivers: list[SnowflakeConnection]) -> None:
    for driver in drivers:
        with suppress(Error):
            driver.close()


def explained(server: Server, error: Error) -> TodError:
    cause, state = _cause(server, error), error.sqlstate or ""
    if _is_passing(error):
        return TransientError(f"{server.name}: {cause}. Run it again once Snowflake is reachable and the table free.")
    return TodError(f"{server.name}: {cause}. {_REMEDIES.get(state) or _REMEDIES.get(state[:2], '')}".strip())


def _cause(server: Server, error: Error) -> str:
    message = re.sub(r"^Failed to login: (Login error: )?|, code: \d+$", "", server.scrubbed(error.raw_msg or error))
    return message[:300].rstrip(".")


def _is_passing(error: Error) -> bool:
    if error.errno in (_LOCK_WAIT, _SESSION_GONE, _TOKEN_EXPIRED) or isinstance(error, OperationalError):
        return True
    # The message of a statement that failed on the server can quote any of the user's values.
    return not error.sfqid and _UNREACHABLE.search(str(error)) is not None
