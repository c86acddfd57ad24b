"""The kinds of connection, and a project's connections by name. Each kind is imported when first used."""

from pathlib import Path

from tod_dagster.connections.base import Connection
from tod_dagster.connections.from_variable import FromVariable
from tod_dagster.project.accounts import NAME, Accounts
from tod_dagster.project.errors import TodError, nearest
from tod_dagster.project.folder import Project
from tod_dagster.project.messages import Command, Message
from tod_dagster.project.models import validated
from tod_dagster.project.registry import Registry, blaming_plugins
from tod_dagster.project.rights import PRIVATE

WORKSPACE = "workspace"

_OWN = {
    "folder": "folder:Folder",
    "sqlite": "sqlite:SQLite",
    "postgresql": "postgresql:PostgreSQL",
    "mysql": "mysql:MySQL",
    "duckdb": "duckdb:DuckDB",
    "s3": "s3:S3",
    "snowflake": "snowflake:Snowflake",
    "sqlalchemy": "generic:Generic",
}
KINDS = Registry(
    "tod_dagster.connections",
    Connection,  # type: ignore[type-abstract]
    "kind",
    {kind: f"tod_dagster.connections.{own}" for kind, own in _OWN.items()},
    lambda connection: None if connection.schemes else "schemes",
)


def connection_class(kind: object) -> type[Connection]:
    if not (isinstance(kind, str) and kind in KINDS):
        raise TodError(KINDS.faults.get(str(kind), f"kind must be one of {', '.join(KINDS)}."))
    return KINDS[kind]


def kind_for(url: str) -> str:
    scheme = url.partition("://")[0].lower() if "://" in url else "file"
    # A named driver makes no difference to a kind that brings its own.
    scheme = scheme.partition("+")[0]
    if found := next((kind for kind in KINDS if scheme in KINDS[kind].schemes), None):
        return found
    if scheme in KINDS.faults:
        raise TodError(KINDS.faults[scheme])
    return "sqlalchemy"


def connection_names(project: Project) -> list[str]:
    """An account's own folder is listed once it has had files, and to that account once it may put some there."""
    folders = {PRIVATE + each.name for each in project.workspaces.glob("*/")} | {project.rights.own_folder}
    built_in = project.rights.listed("connection", [WORKSPACE, *sorted(filter(None, folders))])
    return [*built_in, *(name for name in project.names("connection") if name not in built_in)]


def open_connection(project: Project, name: str) -> Connection:
    """The named connection. Nothing is reached until it is used."""
    if name == WORKSPACE and project.rights.has("connection", name):
        return validated(connection_class("folder"), {"path": "data"}, name).bound(name, project)
    if (folder := _private_folder(project, name)) and project.rights.has("connection", name):
        from tod_dagster.connections.folder import PrivateFolder

        return PrivateFolder(path=str(folder)).bound(name, project)
    if not project.has("connection", name):
        hint = nearest(name, connection_names(project)) or Message(
            " ", Command("ls"), " lists them, and ", Command("connect"), " adds one."
        )
        raise TodError(f"There is no connection named {name}. An address starts with a connection's name.", hint)
    document, where = project.read("connection", name), project.where("connection", name)
    with blaming_plugins():
        if "url_env" in document:
            return from_variable(project, name, validated(FromVariable, document, where))
        try:
            model = connection_class(document.get("kind"))
        except TodError as error:
            raise TodError(f"{where}: ", error) from None
        return validated(model, document, where).bound(name, project)


def from_variable(project: Project, name: str, named: FromVariable) -> Connection:
    """The variable's secrets are held under names that no other variable can have."""
    url = named.url(project, name)
    model = connection_class(kind := kind_for(url))
    settings, secrets = model.settings_from(url, project)
    variables = {option: f"{named.url_env}, its {option}" for option in secrets}
    held = {variables[option]: value for option, value in secrets.items()}
    given = {"password_env": variables.pop("password", None), "secrets_env": variables, "read_only": named.read_only}
    document = {"kind": kind, **settings} | {key: value for key, value in given.items() if value}
    return validated(model, document, f"The URL in {named.url_env}").bound(name, project, held)


def _private_folder(project: Project, name: str) -> Path | None:
    """It outlives its account."""
    owner = name.removeprefix(PRIVATE)
    if owner == name or not NAME.fullmatch(owner):
        return None
    folder = project.workspaces / owner
    return folder if folder.is_dir() or owner in Accounts(project).all() else None
