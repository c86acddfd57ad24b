"""A dataset's values: preview, statistics, download, and the cells of a CSV file."""

from typing import Any

from fastapi import APIRouter, BackgroundTasks
from fastapi.responses import FileResponse
from pydantic import BaseModel, PositiveInt

from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.download import download
from tod_dagster.catalog.files.cells import Cells, read_cells, save_cells
from tod_dagster.catalog.prepared_downloads import discard, prepare, prepared
from tod_dagster.catalog.preview import PREVIEW_ROWS, preview_rows
from tod_dagster.catalog.scratch import Scratch
from tod_dagster.catalog.statistics import Statistics, statistics
from tod_dagster.catalog.trials import trial_scan
from tod_dagster.engine.budget import Budget
from tod_dagster.layouts.delimited.editing import Edits
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.server.security.access import Editor, Reader
from tod_dagster.server.shapes import At, Form, Sample

router = APIRouter(prefix="/data", tags=["data"])


class PreviewRequest(Form):
    layout: dict[str, Any] | None = None
    """Read settings to try, in place of the saved ones."""


class CellEdits(Form):
    edits: Edits
    version: str


class Noticed(BaseModel, WithParts):
    notices: list[Said]


class Prepared(Noticed):
    url: str
    rows: int


@router.post("/preview")
def preview_dataset(visit: Reader, address: At, request: PreviewRequest) -> Sample:
    catalog = Catalog(visit.project)
    scan = catalog.scan(address) if request.layout is None else trial_scan(catalog, address, request.layout)
    with Budget.of_preview(visit.project.settings).applied():
        return Sample.of(preview_rows(catalog.holder(address), scan, PREVIEW_ROWS))


@router.get("/statistics")
def get_statistics(visit: Reader, address: At) -> Statistics:
    catalog = Catalog(visit.project)
    return statistics(catalog.holder(address), catalog.scan(address), Scratch(visit.project))


@router.post("/downloads", status_code=201)
def prepare_download(visit: Reader, address: At, exact: bool, visible_rows: bool = False) -> Prepared:
    """Gzipped CSV. Unless `exact`, an apostrophe goes before text that a spreadsheet would run as a formula."""
    catalog = Catalog(visit.project)
    content = download(catalog.holder(address), catalog.scan(address), exact=exact, visible_rows=visible_rows)
    url = f"/api/data/downloads/{prepare(visit.project, content)}"
    return Prepared(url=url, rows=content.rows, notices=content.notices)


@router.get("/downloads/{id}", response_class=FileResponse)
def fetch_download(visit: Reader, id: str, afterwards: BackgroundTasks) -> FileResponse:
    """It can be fetched once."""
    file = prepared(visit.project, id)
    afterwards.add_task(discard, file)
    return FileResponse(file, media_type="application/gzip", filename=file.name)


@router.get("/cells")
def get_cells(visit: Editor, address: At, page: PositiveInt = 1) -> Cells:
    return read_cells(Catalog(visit.project), address, page)


@router.patch("/cells")
def edit_cells(visit: Editor, address: At, change: CellEdits) -> Noticed:
    return Noticed(notices=save_cells(Catalog(visit.project), address, change.edits, change.version).notices)
