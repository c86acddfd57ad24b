"""Adding, moving, deleting and restoring files and tables."""

import tempfile
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Annotated, BinaryIO

import anyio
from fastapi import APIRouter, Depends, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from tod_dagster.actions import organize
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.files.changes import check_new_name, writable_store
from tod_dagster.catalog.files.edits import create_csv
from tod_dagster.catalog.files.trash import Reason, Trash
from tod_dagster.catalog.files.upload import upload
from tod_dagster.layouts.delimited.repair import Repairs
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.server.errors import Refusal
from tod_dagster.server.security.access import Editor, require
from tod_dagster.server.security.rights import project_for
from tod_dagster.server.shapes import AddressText, At

router = APIRouter(tags=["files"])

STALL_SECONDS = 60


class Placed(BaseModel, WithParts):
    address: str
    notices: list[Said] = []
    replaced: bool = False
    """Whether a file of the same name went to the trash."""
    repairs: Repairs | None = None
    contradicted: list[str] = []
    """The saved read settings that would misread the file."""
    updated: list[str] = []
    """The documents that now name the new address."""


class DeletionPlan(BaseModel):
    address: str
    affected: list[str]
    is_final: bool


class TrashItem(BaseModel):
    id: str
    address: AddressText
    kind: str
    size: int | None
    reason: Reason
    at: datetime


async def _received(request: Request, folder: str, name: str) -> AsyncIterator[BinaryIO]:
    """The whole body, in a file without a name. A slow sender holds no thread, no turn and no lock."""
    account = require(request.state.account, "editor")
    project, address = project_for(account, request.app.state.project.root, "editor"), Address.parse(folder).child(name)
    await run_in_threadpool(lambda: check_new_name(writable_store(Catalog(project), address), address))
    project.private.mkdir(exist_ok=True)
    with tempfile.TemporaryFile(dir=project.private) as file:
        chunks = request.stream()
        while chunk := await _next(chunks):
            await run_in_threadpool(file.write, chunk)
        file.seek(0)
        yield file


async def _next(chunks: AsyncIterator[bytes]) -> bytes:
    try:
        with anyio.fail_after(STALL_SECONDS):
            return await anext(chunks, b"")
    except ClientDisconnect:
        raise TodError("The upload broke off, so nothing is saved. Try again.") from None
    except TimeoutError:
        message = f"The upload stalled for {STALL_SECONDS} seconds, so nothing is saved. Try again."
        raise Refusal(408, message, {"Connection": "close"}) from None


@router.put("/files")
def upload_file(
    body: Annotated[BinaryIO, Depends(_received)], visit: Editor, folder: str, name: str, repair: bool = False
) -> Placed:
    """The request's body is the file."""
    done = upload(Catalog(visit.project), Address.parse(folder), name, body, mend=repair)
    replaced = any(item.reason == "replaced" for item in done.file.trashed)
    return Placed(
        address=str(done.file.address),
        notices=done.file.notices,
        replaced=replaced,
        repairs=done.repairs,
        contradicted=done.contradicted,
    )


@router.post("/files/folder", status_code=201)
def make_folder(visit: Editor, address: At) -> Placed:
    organize.make_folder(Catalog(visit.project), address)
    return Placed(address=str(address))


@router.post("/files/csv", status_code=201)
def make_csv(visit: Editor, address: At, columns: list[str]) -> Placed:
    return Placed(address=str(address), notices=create_csv(Catalog(visit.project), address, columns).notices)


@router.post("/files/move")
def move_entry(visit: Editor, address: At, to: str, exactly: bool = False) -> Placed:
    """Rename, or move into `to` if that is a container. With `exactly`, `to` is always the new address."""
    moved = organize.move(Catalog(visit.project), address, Address.parse(to), into=False if exactly else None)
    return Placed(address=str(moved.target), notices=moved.notices, updated=moved.updated)


@router.post("/files/deletion")
def plan_deletions(visit: Editor, addresses: list[AddressText]) -> list[DeletionPlan]:
    """What deleting each would do. Nothing is changed."""
    catalog = Catalog(visit.project)
    plans = (organize.plan_deletion(catalog, address) for address in addresses)
    return [
        DeletionPlan(address=str(each.entry.address), affected=each.affected, is_final=each.is_final) for each in plans
    ]


@router.delete("/files", status_code=204)
def delete_entry(visit: Editor, address: At) -> None:
    """A file or folder goes to the trash. A table is dropped."""
    catalog = Catalog(visit.project)
    organize.delete(catalog, organize.plan_deletion(catalog, address))


@router.get("/trash")
def list_trash(visit: Editor) -> list[TrashItem]:
    return [TrashItem.model_validate(item, from_attributes=True) for item in Trash(visit.project).items()]


@router.post("/trash/{id}/restore")
def restore_item(visit: Editor, id: str, to: str | None = None) -> Placed:
    item = Trash(visit.project).find(id)
    visit.subjects.append(str(item.address))
    restored = organize.restore(Catalog(visit.project), item, Address.parse(to) if to else None)
    return Placed(address=str(restored.address), notices=restored.notices, replaced=bool(restored.trashed))


@router.delete("/trash/{id}", status_code=204)
def forget_item(visit: Editor, id: str) -> None:
    trash = Trash(visit.project)
    item = trash.find(id)
    visit.subjects.append(str(item.address))
    trash.forget(item)
