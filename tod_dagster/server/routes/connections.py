"""Connections, for admins. A password goes in, and never comes back."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, SecretStr

from tod_dagster.actions.connect import Proven, disconnect, keep, prove_settings, refresh
from tod_dagster.actions.references import users
from tod_dagster.catalog.files.versions import unchanged_document, version_of
from tod_dagster.connections.base import Connection
from tod_dagster.connections.from_variable import FromVariable, takes_a_variable
from tod_dagster.connections.registry import KINDS, connection_class, connection_names, open_connection
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.folder import Project
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.project.models import validated
from tod_dagster.project.rights import is_private
from tod_dagster.project.secrets import may_show
from tod_dagster.server.security.access import Admin, Editor
from tod_dagster.server.shapes import Form

router = APIRouter(tags=["connections"])


class ConnectionKind(BaseModel):
    json_schema: dict[str, Any]
    example: str
    """Of its URL."""


class SavedConnection(BaseModel, WithParts):
    name: str
    kind: str | None
    """None if it does not load."""
    settings: dict[str, Any]
    """Empty if they do not load, as a URL with a password in it does not."""
    version: str | None
    """None for the workspace, which is built in."""
    used_by: list[str]
    error: Said | None


class ConnectionDraft(Form):
    settings: dict[str, Any]
    password: SecretStr | None = None
    """Without one, the saved password stays."""
    version: str | None = None
    """None for a new connection."""


class Reached(BaseModel, WithParts):
    remark: Said | None


class Reread(BaseModel):
    datasets: int


@router.get("/connection-kinds")
def list_connection_kinds(_: Admin) -> dict[str, ConnectionKind]:
    models = {kind: connection_class(kind) for kind in KINDS}
    return {
        kind: ConnectionKind(json_schema=model.model_json_schema(), example=_example(model))
        for kind, model in models.items()
    }


@router.get("/connections")
def list_connections(visit: Admin) -> list[SavedConnection]:
    return [_saved(visit.project, name) for name in connection_names(visit.project) if not is_private(name)]


@router.post("/connections/{name}/test")
def try_connection(visit: Admin, name: str, draft: ConnectionDraft) -> Reached:
    return Reached(remark=_proven(visit.project, name, draft).connection.remark())


@router.put("/connections/{name}")
def save_connection(visit: Admin, name: str, draft: ConnectionDraft) -> Reached:
    """It is saved only if it passes its test."""
    with unchanged_document(visit.project, "connection", name, draft.version):
        proven = _proven(visit.project, name, draft)
        keep(visit.project, proven)
    return Reached(remark=proven.connection.remark())


@router.post("/connections/{name}/refresh")
def refresh_connection(visit: Editor, name: str) -> Reread:
    """Reread what it holds, for search and for Dagster."""
    (found,) = refresh(visit.project, [name])
    if found.error:
        raise TodError(found.error)
    return Reread(datasets=len(found.datasets))


@router.delete("/connections/{name}", status_code=204)
def remove_connection(visit: Admin, name: str) -> None:
    disconnect(visit.project, name)


def _example(model: type[Connection]) -> str:
    scheme = model.schemes[0].replace("*", "dialect+driver")
    return f"{scheme}://{'bucket/folder' if model.holds_files else 'user@host/database'}"


def _proven(project: Project, name: str, draft: ConnectionDraft) -> Proven:
    return prove_settings(project, name, draft.settings, draft.password.get_secret_value() if draft.password else None)


def _saved(project: Project, name: str) -> SavedConnection:
    version, kind, settings, error = version_of(project, "connection", name), None, {}, None
    try:
        if is_variable := takes_a_variable(project, name):
            named = validated(FromVariable, project.read("connection", name), project.where("connection", name))
            settings = named.model_dump(exclude_defaults=True) if may_show(project, named.url_env) else {}
        kind = (connection := open_connection(project, name)).kind
        if not is_variable:
            settings = {"kind": kind, **connection.model_dump(mode="json", exclude_defaults=True)}
        for variable in (settings.get("password_env"), *settings.get("secrets_env", {}).values()):
            if variable and not may_show(project, variable):
                settings = {key: value for key, value in settings.items() if not key.endswith("_env")}
                connection.secret(variable)
    except TodError as fault:
        error = str(fault)
    used_by = users(project, Address(name))
    return SavedConnection(name=name, kind=kind, settings=settings, version=version, used_by=used_by, error=error)
