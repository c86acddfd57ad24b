"""YAML documents: read as plain values, and edited with the user's comments kept."""

import io
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import ScalarNode

from tod_dagster.project.composer import MAX_BYTES, TooLarge, limited
from tod_dagster.project.errors import TodError
from tod_dagster.project.messages import Code
from tod_dagster.project.saving import save_text

MAX_NAME = 100


class _AsWritten(SafeConstructor):
    """YAML would make 7 of 007, and 1.1 of 1.10. A number that does not print as it was written stays text."""

    def construct_number(self, node: ScalarNode) -> object:
        is_whole = str(node.tag).endswith("int")
        number = self.construct_yaml_int(node) if is_whole else self.construct_yaml_float(node)
        return number if str(number) == node.value else node.value


for _kind in ("int", "float"):
    _AsWritten.add_constructor(f"tag:yaml.org,2002:{_kind}", _AsWritten.construct_number)
# A column or a sheet can be named 2024-01-31. A setting that wants a date parses the text.
_AsWritten.add_constructor("tag:yaml.org,2002:timestamp", _AsWritten.construct_yaml_str)


def plain_yaml() -> YAML:
    yaml = limited(YAML(typ="safe", pure=True))
    yaml.Constructor = _AsWritten
    return yaml


def read_document(path: Path, where: str) -> dict[str, Any]:
    """The file's top-level mapping. Errors start with `where`."""
    document: dict[str, Any] = _load(plain_yaml(), path, where) or {}
    return document


@contextmanager
def editing(path: Path, where: str) -> Iterator[dict[str, Any]]:
    """The file's mapping, or a new one. It is saved at the end of the block if it has changed."""
    yaml = limited(YAML())
    yaml.preserve_quotes = True
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    document = (_load(yaml, path, where) if path.exists() else None) or CommentedMap()
    before = _dumped(yaml, document) if document else "{}\n"
    yield document
    if (after := _dumped(yaml, document)) != before:
        save_text(path, after)


def inline(values: Mapping[str, object]) -> dict[str, Any]:
    """A mapping that is written on one line."""
    mapping = CommentedMap(values)
    mapping.fa.set_flow_style()
    return mapping


def checked_name(name: str, what: str) -> str:
    """Flows and sequences name Dagster's graphs and jobs, so they keep to its alphabet."""
    if not re.fullmatch(r"[A-Za-z0-9_]+", name) or len(name) > MAX_NAME:
        raise TodError(
            f"{name!r} cannot name a {what}. Use up to {MAX_NAME} letters, digits and _, as in {slug(name)}."
        )
    return name


def slug(text: str, length: int = 40) -> str:
    """A readable name in letters, digits and `_`. Different texts can share one."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "_", letters.lower())[:length].strip("_") or "data"


def _load(yaml: YAML, path: Path, where: str) -> Any:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise TodError(f"{where}: a document may have up to {MAX_BYTES:,} bytes. Split it.")
        document = yaml.load(path.read_bytes())
    except (YAMLError, ValueError, KeyError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        hint = ""
        if mark and "but got '{'" in str(error) and b"${" in path.read_bytes():
            hint = ' Inside { } or [ ], put a value that has a parameter in quotes, as in "in/${name}.csv".'
        raise TodError(f"{where}{line}: {_problem(error)}.{hint}") from None
    except OSError as error:
        raise TodError(f"{where}: {error.strerror}.") from None
    if document is not None and not isinstance(document, dict):
        raise TodError(f"{where}: write settings as ", Code("name: value"), " lines.")
    return document


def _problem(error: Exception) -> str:
    """Without the values that the parser quotes, as one may be a password."""
    problem = str(getattr(error, "problem", None) or str(error).splitlines()[0])
    if isinstance(error, TooLarge):
        return problem
    if isinstance(error, DuplicateKeyError):
        problem = problem.partition(" with value ")[0]
    elif re.search("constructor for the tag|tag handle", problem):
        problem = "a value starts with !. Put it in quotes"
    return f"this is not valid YAML: {problem}"


def _dumped(yaml: YAML, document: object) -> str:
    text = io.StringIO()
    yaml.dump(document, text)
    return text.getvalue()
