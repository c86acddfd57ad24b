"""The glossary."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from tod_dagster.actions import terms
from tod_dagster.actions.documents.trash import Discarded
from tod_dagster.catalog.files.versions import unchanged_document, version_of
from tod_dagster.lineage.glossary import Term
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.server.security.access import Editor, Viewer, Visit
from tod_dagster.server.shapes import Form, Saved

router = APIRouter(tags=["glossary"])


class TermEntry(BaseModel, WithParts):
    name: str
    version: str | None
    settings: Term | None = None
    error: Said | None = None


class TermDocument(Form):
    settings: dict[str, Any]
    version: str | None
    """None for a new term."""


def _shown(visit: Visit, term: Term) -> Term:
    return term.model_copy(update={"columns": tuple(filter(visit.sees, term.columns))})


@router.get("/terms")
def list_terms(visit: Viewer) -> list[TermEntry]:
    # Versions first: one that is older than its settings only refuses a save, where a newer one would lose an edit.
    versions = {name: version_of(visit.project, "term", name) for name in visit.project.names("term")}
    return [
        TermEntry(name=name, version=versions.get(name), error=visit.redact(each))
        if isinstance(each, str)
        else TermEntry(name=name, version=versions.get(name), settings=_shown(visit, each))
        for name, each in terms.list_terms(visit.project).items()
    ]


@router.get("/terms/{name}/missing")
def list_missing_columns(visit: Viewer, name: str) -> list[str]:
    return list(filter(visit.sees, terms.missing_columns(visit.project, name)))


@router.put("/terms/{name}")
def save_term(visit: Editor, name: str, document: TermDocument) -> Saved:
    with unchanged_document(visit.project, "term", name, document.version):
        terms.save_term(visit.project, name, document.settings, overwrite=True)
        return Saved(version=version_of(visit.project, "term", name))


@router.delete("/terms/{name}")
def delete_term(visit: Editor, name: str) -> Discarded:
    return terms.delete_term(visit.project, name)
