"""Repositories: what they are, a trial search, and saving one."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from tod_dagster.actions import repositories
from tod_dagster.actions.documents.trash import Discarded
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.files.versions import unchanged_document, version_of
from tod_dagster.flows.library import Library
from tod_dagster.flows.repository import Repository
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.server.security.access import Editor, Reader, Viewer, as_reader_if_able
from tod_dagster.server.shapes import Form, Heading, Sample, Saved

router = APIRouter(tags=["repositories"])

_MATCHES = 100


class RepositorySummary(BaseModel, WithParts):
    name: str
    dataset: str | None = None
    description: str | None = None
    rules: dict[str, str] = {}
    """The match rule of each search field. Replacements are values, and so are left out."""
    error: Said | None = None
    """Why it does not load."""
    is_broken: bool = True
    """Also if its search fields no longer suit its dataset."""


class RepositoryInformation(BaseModel, WithParts):
    columns: list[Heading]
    rows: int
    flows: list[str]
    fault: Said | None


class RepositoryDocument(Form):
    settings: dict[str, Any]
    version: str | None
    """None for a new repository."""


@router.get("/repository-form")
def get_repository_form(_: Editor) -> dict[str, Any]:
    """The JSON Schema of a repository's settings."""
    return Repository.model_json_schema()


@router.get("/repositories")
def list_repositories(visit: Viewer) -> list[RepositorySummary]:
    library = Library.load(visit.project)
    misfits = repositories.misfits(library)
    return [
        RepositorySummary(name=name, error=visit.redact(each))
        if isinstance(each, str)
        else RepositorySummary(
            name=name,
            dataset=str(each.dataset),
            description=each.description,
            rules={field: rule.match for field, rule in each.fields.items() if visit.sees_column(each.dataset, field)},
            is_broken=name in misfits,
        )
        for name, each in repositories.list_repositories(library).items()
    ]


@router.get("/repositories/{name}")
@as_reader_if_able
def describe_repository(visit: Viewer, name: str) -> RepositoryInformation:
    found = repositories.describe(Catalog(visit.project), name)
    columns = (each for each in found.schema if visit.sees_column(found.repository.dataset, each.name))
    return RepositoryInformation(
        columns=Heading.of(columns), rows=found.rows, flows=found.flows, fault=visit.redact(found.fault)
    )


@router.get("/repositories/{name}/matches")
def search_repository(visit: Reader, name: str, text: str, field: str | None = None) -> Sample:
    return Sample.of(repositories.search(Catalog(visit.project), name, text, field, _MATCHES), _MATCHES)


@router.get("/repositories/{name}/document")
def get_repository(visit: Reader, name: str) -> RepositoryDocument:
    version = version_of(visit.project, "repository", name)
    return RepositoryDocument(settings=visit.project.read("repository", name), version=version)


@router.put("/repositories/{name}/document")
def save_repository(visit: Editor, name: str, document: RepositoryDocument) -> Saved:
    with unchanged_document(visit.project, "repository", name, document.version):
        repositories.save(Catalog(visit.project), name, document.settings, overwrite=True)
        return Saved(version=version_of(visit.project, "repository", name))


@router.delete("/repositories/{name}")
def delete_repository(visit: Editor, name: str) -> Discarded:
    return repositories.delete(visit.project, name)
