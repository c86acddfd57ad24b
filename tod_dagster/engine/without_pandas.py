"""Arrow imports pandas wherever it is installed. That takes a second, and no command or flow uses it."""

import sys

_UNUSED = ("pandas", "mako.ext.pygmentplugin")
"""Dagster's storage imports the second by way of Alembic. It only colours error pages, and is optional too."""


class _Refusal:
    def find_spec(self, name: str, *_where: object) -> None:
        if name in _UNUSED:
            raise ModuleNotFoundError(f"The tod command does not load {name}.", name=name)


def do_without_pandas() -> None:
    """Only for a process that runs no code of the user's."""
    sys.meta_path.insert(0, _Refusal())
