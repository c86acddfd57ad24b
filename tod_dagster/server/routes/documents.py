"""What the project's documents share: the trash, renaming, duplicating, and mending one as text."""

from fastapi import APIRouter
from pydantic import BaseModel

from tod_dagster.actions.documents import naming, restore, trash
from tod_dagster.actions.documents.mentions import Kind
from tod_dagster.actions.documents.text import read_text, write_text
from tod_dagster.actions.documents.trash import Discarded
from tod_dagster.catalog.files.versions import unchanged_document, version_of
from tod_dagster.server.security.access import Editor
from tod_dagster.server.shapes import Form

router = APIRouter(tags=["documents"])


class DocumentFile(BaseModel):
    path: str
    text: str
    version: str | None


class DocumentText(Form):
    text: str
    version: str


@router.get("/documents/{kind}/{name}")
def read_document(visit: Editor, kind: Kind, name: str) -> DocumentFile:
    version, text = version_of(visit.project, kind, name), read_text(visit.project, kind, name)
    return DocumentFile(path=visit.project.where(kind, name), text=text, version=version)


@router.put("/documents/{kind}/{name}")
def write_document(visit: Editor, kind: Kind, name: str, document: DocumentText) -> DocumentFile:
    with unchanged_document(visit.project, kind, name, document.version):
        write_text(visit.project, kind, name, document.text)
        return read_document(visit, kind, name)


@router.post("/documents/{kind}/{name}/rename")
def rename_document(visit: Editor, kind: Kind, name: str, to: str) -> naming.Named:
    return naming.rename(visit.project, kind, name, to)


@router.post("/documents/{kind}/{name}/duplicate")
def duplicate_document(visit: Editor, kind: Kind, name: str, to: str) -> naming.Named:
    return naming.duplicate(visit.project, kind, name, to)


@router.get("/trash/documents")
def list_discarded(visit: Editor) -> list[Discarded]:
    return trash.items(visit.project)


@router.post("/trash/documents/{id}/restore")
def restore_discarded(visit: Editor, id: str, name: str | None = None) -> Discarded:
    visit.subjects.append(trash.find(visit.project, id).name)
    return restore.restore(visit.project, id, name)


@router.delete("/trash/documents/{id}", status_code=204)
def forget_discarded(visit: Editor, id: str) -> None:
    item = trash.find(visit.project, id)
    visit.subjects.append(item.name)
    trash.forget(visit.project, item)
