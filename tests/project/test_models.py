from pydantic import Field

from tod_dagster.project.models import Model


class Parcel(Model):
    weight: int
    """In grams."""
    sender: str = Field(alias="from")
    """Who sent it."""
    note: str = ""
    """Anything."""


class Letter(Parcel):
    note: str = "none"
    inside: Parcel
    """What it
    holds."""


def test_a_settings_docstring_is_its_description():
    described = {name: each.get("description") for name, each in Letter.model_json_schema()["properties"].items()}
    assert described == {"weight": "In grams.", "from": "Who sent it.", "note": None, "inside": "What it\nholds."}
