"""What the project's documents share: the trash, and mending one as text."""

from fastapi import APIRouter
from pydantic import BaseModel

from tod_dagster.actions import discards, mending, restoring
from tod_dagster.actions.discards import Discarded
from tod_dagster.catalog.versions import unchanged_document, version_of
from tod_dagster.server.access import Editor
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
def read_document(visit: Editor, kind: mending.Kind, name: str) -> DocumentFile:
    version, text = version_of(visit.project, kind, name), mending.read_text(visit.project, kind, name)
    return DocumentFile(path=visit.project.where(kind, name), text=text, version=version)


@router.put("/documents/{kind}/{name}", status_code=204)
def write_document(visit: Editor, kind: mending.Kind, name: str, document: DocumentText) -> None:
    with unchanged_document(visit.project, kind, name, document.version):
        mending.write_text(visit.project, kind, name, document.text)


@router.get("/trash/documents")
def list_discarded(visit: Editor) -> list[Discarded]:
    return discards.items(visit.project)


@router.post("/trash/documents/{id}/restore")
def restore_discarded(visit: Editor, id: str, name: str | None = None) -> Discarded:
    return restoring.restore(visit.project, id, name)


@router.delete("/trash/documents/{id}", status_code=204)
def forget_discarded(visit: Editor, id: str) -> None:
    discards.forget(visit.project, discards.find(visit.project, id))
