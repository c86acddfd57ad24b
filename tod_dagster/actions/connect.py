"""Adding a connection, and rereading what connections hold."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tod_dagster.actions.init import ignore_private_files
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.schema_cache import Remembered
from tod_dagster.connections.base import Connection, NeedsPassword
from tod_dagster.connections.from_variable import FromVariable, keep_place, takes_a_variable
from tod_dagster.connections.paths import saved_path
from tod_dagster.connections.registry import (
    WORKSPACE,
    connection_class,
    connection_names,
    from_variable,
    kind_for,
    open_connection,
)
from tod_dagster.connections.remote import Remote
from tod_dagster.flows.edges.updating import update_edges
from tod_dagster.flows.library import Library
from tod_dagster.project.errors import NotFound, TodError, UsageError
from tod_dagster.project.folder import Project
from tod_dagster.project.home import dagster_home
from tod_dagster.project.messages import Option
from tod_dagster.project.models import validated
from tod_dagster.project.registry import blaming_plugins
from tod_dagster.project.saving import digest
from tod_dagster.project.secrets import save_variable, saved_variable


@dataclass(frozen=True)
class Refreshed:
    connection: str
    datasets: list[Remembered]
    error: str | None = None
    notices: tuple[str, ...] = ()
    """Of the routines whose lineage is unresolved."""


@dataclass(frozen=True)
class Proven:
    """A connection that has passed its test, and is not saved yet."""

    connection: Connection
    document: dict[str, Any]
    variables: dict[str, str] = field(repr=False)


def connect(
    project: Project,
    name: str,
    url: str,
    *,
    read_only: bool = False,
    password_env: str | None = None,
    ask: Callable[[], str] | None = None,
) -> Connection:
    """Test a connection, and only then save it. Its secrets go to `.env`. `ask` gets a password that proves needed."""
    check_name(name)
    kind = kind_for(url)
    model = connection_class(kind)
    settings, secrets = model.settings_from(url, project)
    if "path" in settings:
        settings["path"] = saved_path(str(settings["path"]), project)
    if password_env and "password_env" not in model.model_fields:
        raise UsageError(f"A {kind} connection has no password. Leave out ", Option("connect --password-env"), ".")
    if password_env and ("password" in secrets or not re.fullmatch(r"[A-Za-z_]\w*", password_env)):
        raise UsageError(
            Option("connect --password-env"), " takes the name of a variable, and a URL without a password."
        )
    settings = {"kind": kind, **settings, "password_env": password_env, "read_only": read_only}
    try:
        proven = prove(project, name, settings, secrets)
    except NeedsPassword as error:
        if ask is None:
            raise NeedsPassword(
                error, " It asks only on a terminal; elsewhere use ", Option("connect --password-env"), "."
            ) from None
        proven = prove(project, name, settings, secrets | {"password": ask()})
    keep(project, proven)
    return proven.connection


def connect_variable(project: Project, name: str, variable: str, read_only: bool = False) -> Connection:
    """The same for a URL that is in a variable, of which only the name is saved."""
    proven = prove_settings(project, name, {"url_env": variable, "read_only": read_only}, None)
    keep(project, proven)
    return proven.connection


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,62}", name):
        # What was typed is not echoed: it may be the URL, with its password.
        raise UsageError("A connection's name comes first, and has only letters, digits, _ and -.")
    if name == WORKSPACE:
        raise TodError(f"{WORKSPACE} is the project's own data folder. Choose another name.")


def prove(project: Project, name: str, settings: Mapping[str, Any], secrets: Mapping[str, str]) -> Proven:
    """Test a connection's settings with secrets that are not saved yet, each under its option's name."""
    variables = {option: _variable(name, option) for option in secrets}
    unsaved = {variables[option]: value for option, value in secrets.items()}
    password = variables.pop("password", settings.get("password_env"))
    given = {**settings, "password_env": password, "secrets_env": {**settings.get("secrets_env", {}), **variables}}
    document = {key: value for key, value in given.items() if value}
    connection = validated(connection_class(settings["kind"]), document, name).bound(name, project, unsaved)
    connection.test()
    if isinstance(connection, Remote) and (spent := variables.keys() & connection.one_time_secrets):
        lasting = {option: variable for option, variable in connection.secrets_env.items() if option not in spent}
        document = {key: value for key, value in (document | {"secrets_env": lasting}).items() if value}
        unsaved = {variable: value for variable, value in unsaved.items() if variable not in map(variables.get, spent)}
    return Proven(connection, document, unsaved)


def prove_settings(project: Project, name: str, settings: Mapping[str, Any], password: str | None) -> Proven:
    """As `prove`, for what a form holds: its URL may carry secrets, and the saved ones stay in force."""
    check_name(name)
    if "url_env" in settings:
        return _prove_variable(project, name, validated(FromVariable, settings, name))
    model = connection_class(settings.get("kind"))
    if not isinstance(settings.get("secrets_env", {}), dict):
        raise TodError("secrets_env must be a mapping.")
    secrets: dict[str, str] = {}
    if url := settings.get("url"):
        public, secrets = model.settings_from(str(url), project)
        settings = {**settings, **public}
    return prove(project, name, settings, secrets | ({"password": password} if password else {}))


def _prove_variable(project: Project, name: str, named: FromVariable) -> Proven:
    connection = from_variable(project, name, named)
    try:
        connection.test()
    except NeedsPassword:
        raise TodError(
            f"Cannot connect to {name}: it needs a password. Put that in the URL in {named.url_env}."
        ) from None
    return Proven(connection, named.model_dump(exclude_defaults=True), {})


def keep(project: Project, proven: Proven) -> None:
    ignore_private_files(project)
    with suppress(TodError):
        if "url_env" in proven.document and not takes_a_variable(project, proven.connection.name):
            keep_place(project, open_connection(project, proven.connection.name))
    for variable, value in proven.variables.items():
        save_variable(project, variable, value)
    with project.edit("connection", proven.connection.name) as saved:
        for key in set(saved) - set(proven.document):
            del saved[key]
        saved.update(proven.document)


def disconnect(project: Project, name: str) -> None:
    """Forget a connection, and the secrets that tod saved for it alone. Its data stays where it is."""
    if not project.has("connection", name):
        raise NotFound(f"There is no saved connection named {name}.")
    file = project.file("connection", name)
    # A variable that holds a whole URL is the user's own, whatever its name.
    text = re.sub(r"url_env:.*", "", file.read_text(encoding="utf-8", errors="replace"))
    named = re.findall(rf"\b{_variable(name, '')}\w+", text)
    Catalog(project).schemas.keep_only(name, ())
    file.unlink()
    others = b"".join(project.file("connection", each).read_bytes() for each in project.names("connection"))
    for variable in named:
        if variable.encode() not in others and saved_variable(project, variable) is not None:
            save_variable(project, variable, None)


def _variable(connection: str, option: str) -> str:
    # crm-eu, crm_eu and CRM_EU are three connections.
    plain = (
        connection.upper()
        if re.fullmatch(r"[a-z0-9_]+", connection)
        else f"{connection}_{digest(connection, length=4)}"
    )
    return re.sub(r"\W", "_", f"TOD_{plain}_{option}".upper())


def refresh(project: Project, names: list[str] | None = None) -> list[Refreshed]:
    """One connection that cannot be reached does not keep the others from being read."""
    dagster_home(project)
    catalog, found = Catalog(project), []
    for name in names or connection_names(project):
        try:
            with blaming_plugins():
                datasets = catalog.refresh(name)
                found.append(Refreshed(name, datasets, notices=tuple(catalog.look_inside(name, datasets))))
        except TodError as error:
            found.append(Refreshed(name, [], str(error)))
    update_edges(catalog, Library.load(project))
    return found
