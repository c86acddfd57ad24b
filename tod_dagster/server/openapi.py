"""`python -m tod_dagster.server.openapi` prints the API's description, for the app's client."""

import json
from typing import Any

from tod_dagster.server.app import api


def for_the_app() -> dict[str, Any]:
    """Without the messages' plain texts, so that showing the command line's wording is a type error."""
    described = api().openapi()
    for schema in described["components"]["schemas"].values():
        fields = schema.get("properties", {})
        for name in [name for name in fields if f"{name}_parts" in fields]:
            del fields[name]
    return described


if __name__ == "__main__":
    print(json.dumps(for_the_app(), indent=2))
