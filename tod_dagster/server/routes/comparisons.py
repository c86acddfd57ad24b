"""Comparing two places, or a migration's sources with its targets."""

from contextlib import closing

from fastapi import APIRouter
from pydantic import BaseModel

from tod_dagster.actions.diff.compare import Outcome, compare_all
from tod_dagster.actions.diff.listing import as_download, listing
from tod_dagster.actions.diff.pairs import Pairing, Place, pair_migration, pair_places
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.catalog.prepared_downloads import prepare
from tod_dagster.catalog.scratch import Scratch
from tod_dagster.project.errors import UsageError
from tod_dagster.project.folder import Project
from tod_dagster.project.message_fields import Said, WithParts
from tod_dagster.server.routes.data import Prepared
from tod_dagster.server.security.access import Reader
from tod_dagster.server.shapes import AddressText, Form

router = APIRouter(prefix="/comparisons", tags=["comparisons"])

_EXAMPLES_OF_ONE = 50
_EXAMPLES_OF_MANY = 10


class Sides(Form):
    left: AddressText | None = None
    right: AddressText | None = None
    migration: str | None = None
    """In place of `left`. With it, `right` chooses one of its targets."""
    keys: tuple[str, ...] = ()
    """As `--key` takes them."""


class Differences(BaseModel, WithParts):
    datasets: list[Outcome]
    notices: list[Said]


@router.post("")
def compare_sides(visit: Reader, sides: Sides) -> Differences:
    """It writes nothing."""
    pairing = _pairing(visit.project, sides)
    examples = _EXAMPLES_OF_ONE if len(pairing.pairs) == 1 else _EXAMPLES_OF_MANY
    with closing(compare_all(pairing, Scratch(visit.project), examples)) as compared:
        return Differences(datasets=[outcome for outcome, _ in compared], notices=pairing.notices)


@router.post("/downloads", status_code=201)
def prepare_differences(visit: Reader, sides: Sides, exact: bool) -> Prepared:
    """All differences, as gzipped CSV, which unless `exact` is safe in a spreadsheet."""
    with closing(compare_all(_pairing(visit.project, sides), Scratch(visit.project), 0)) as compared:
        content = as_download(listing(compared, []), exact=exact)
        url = f"/api/data/downloads/{prepare(visit.project, content)}"
    return Prepared(url=url, rows=content.rows, notices=content.notices)


def _pairing(project: Project, sides: Sides) -> Pairing:
    if sides.migration:
        return pair_migration(project, sides.migration, sides.right, sides.keys)
    if not (sides.left and sides.right):
        raise UsageError("A comparison has two sides. Give both.")
    catalog = Catalog(project)
    return pair_places(Place(catalog, sides.left), Place(catalog, sides.right), sides.keys)
