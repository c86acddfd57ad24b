"""The docstrings of a class's attributes, which Python does not keep."""

import ast
import inspect
from collections.abc import Mapping
from functools import cache
from itertools import pairwise


def attribute_docstring(cls: type, name: str) -> str | None:
    """From the class that last declared the attribute."""
    declaring = next((each for each in cls.__mro__ if name in inspect.get_annotations(each)), None)
    return _docstrings(declaring).get(name) if declaring else None


@cache
def _docstrings(cls: type) -> Mapping[str, str]:
    try:
        source = inspect.getsource(inspect.getmodule(cls) or cls)
    except (OSError, TypeError):
        return {}
    bodies = (
        each.body for each in ast.parse(source).body if isinstance(each, ast.ClassDef) and each.name == cls.__name__
    )
    found = {}
    for pair in pairwise(next(bodies, ())):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found
