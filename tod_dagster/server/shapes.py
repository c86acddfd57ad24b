"""What the requests and answers of several routes are made of."""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from fastapi import Depends
from pydantic import BaseModel, ConfigDict, WithJsonSchema

from tod_dagster.catalog.preview import PREVIEW_ROWS, json_rows
from tod_dagster.engine.rows import Rows
from tod_dagster.engine.schema import Column
from tod_dagster.project.address import Address
from tod_dagster.project.message_fields import Said, WithParts

AddressText = Annotated[Address, WithJsonSchema({"type": "string"})]


async def _address(address: str) -> Address:
    return Address.parse(address)


At = Annotated[Address, Depends(_address)]
"""`?address=`. In the query, its slashes and escapes arrive unchanged."""


class Form(BaseModel):
    """The body of a request. FastAPI warns about a `Model`, whose validator is built only when first used."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Saved(BaseModel):
    version: str | None
    """What the next save of the document has to name."""


class Heading(BaseModel):
    name: str
    type: str
    nullable: bool

    @classmethod
    def of(cls, columns: Iterable[Column]) -> list[Self]:
        """Without their native types, whose labels are values."""
        return [cls(name=each.name, type=each.type, nullable=each.nullable) for each in columns]


class Sample(BaseModel, WithParts):
    columns: list[Heading]
    rows: list[list[Any]]
    more: bool
    """Whether there may be rows beyond these."""
    notices: list[Said]
    settings: dict[str, Any]

    @classmethod
    def of(cls, rows: Rows, limit: int = PREVIEW_ROWS) -> Self:
        values = [list(row) for batch in rows.data for row in json_rows(batch)]
        return cls(
            columns=Heading.of(rows.schema),
            rows=values,
            more=len(values) >= limit,
            notices=rows.notices,
            settings=dict(rows.settings),
        )
