"""What DuckDB's binder makes of a query: the casts that can round, and the types of marked operands."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, repeat
from typing import Any

import duckdb

from tod_dagster.engine.sql.exactness.places import EQUALITIES, INTERPOLATING, MARK, MEANS, unifies
from tod_dagster.engine.sql.exactness.types import Type
from tod_dagster.engine.sql.syntax import TOO_DEEP, Tree, of_class, parsed
from tod_dagster.project.errors import TodError

_STACKING = {f"LOGICAL_{each}" for each in ("UNION", "EXCEPT", "INTERSECT", "RECURSIVE_CTE", "EXPRESSION_GET")}
_NOT_FINITE = re.compile(r'(?i)(?<="value":)-?(nan|inf(inity)?)')
"""As DuckDB spells such a constant, which is no JSON."""
_CHOOSING = {"CASE_EXPR", "OPERATOR_COALESCE", *EQUALITIES}
_PASSING = {f"LOGICAL_{each}" for each in ("FILTER", "COMPARISON_JOIN", "ANY_JOIN", "ASOF_JOIN", "CROSS_PRODUCT")}
_PAIRING = {"INNER", "LEFT", "RIGHT", "OUTER", "FULL"}
_CHOOSING_ROWS = {"SEMI", "ANTI", "MARK"}


@dataclass(frozen=True)
class Cast:
    given: Type
    wanted: Type
    mark: str | None
    """That of the operand."""
    column: str
    """The name of the operand, if it is a query's column."""
    of_column: bool
    constant: int | None
    """Where the operand stands in the SQL, if it is a constant."""
    is_unasked: bool
    """Whether it is there to give values one type, and not written out or for a computation in floats."""


@dataclass
class Binding:
    casts: list[Cast] = field(default_factory=list)
    types: dict[str, set[Type]] = field(default_factory=dict)
    """By mark. COLUMNS() can give one several."""
    cuts_decimals: bool = False
    """Whether it interpolates between decimals."""
    has_mean: bool = False
    """Whether it takes one of exact numbers."""


def plans_of(sql: str, database: duckdb.DuckDBPyConnection) -> list[Tree] | None:
    """None for a query that does not bind."""
    ((text,),) = database.execute("SELECT json_serialize_plan(?, optimize := false)", [sql]).fetchall()
    try:
        result = json.loads(_NOT_FINITE.sub("null", text))
    except RecursionError:
        raise TodError(TOO_DEEP) from None
    return None if result["error"] else result["plans"]


def bound(sql: str, database: duckdb.DuckDBPyConnection) -> Binding | None:
    if not (plans := plans_of(sql, database)):
        return None
    written = {each["query_location"] for each in of_class(parsed(sql) or {}, "CAST")}
    binding = Binding()
    for part, meets, rows in _expressions(plans):
        if mark := _mark(part):
            binding.types.setdefault(mark, set()).add(_type(part))
        # list_median and its like hold the aggregate that they apply.
        call = ((part.get("function_data") or {}).get("bind_data") or {}).get("aggr_expr", part)
        if _function(call) in INTERPOLATING and _type(call["children"][0]).id == "DECIMAL":
            binding.cuts_decimals = True
        binding.has_mean |= _function(part) in MEANS and bool(_type(part["children"][0]).digits)
        if part["type"] != "OPERATOR_CAST":
            continue
        operand = part["children"][0]
        given, wanted, origin = _type(operand), _type(part), _origin(operand, rows)
        constant = operand["query_location"] if operand["type"] == "VALUE_CONSTANT" else None
        if given.may_round_in(wanted):
            is_written = part["query_location"] in written and operand["query_location"] != part["query_location"]
            # A FULL JOIN's USING makes one column of two.
            of_column = operand["type"] in ("BOUND_REF", "OPERATOR_COALESCE")
            name = origin.get("alias", "")
            binding.casts.append(
                Cast(given, wanted, _mark(origin), name, of_column, constant, meets and not is_written)
            )
    return binding


def _expressions(plans: list[Tree]) -> Iterator[tuple[Tree, bool, Tree | None]]:
    """Each with whether it meets others under one type, and the operator whose rows it reads."""
    waiting: list[tuple[Any, bool, Sequence[Tree]]] = [(plans, False, ())]
    while waiting:
        part, meets, inputs = waiting.pop()
        if isinstance(part, list):
            waiting += [(each, meets, inputs) for each in part]
        elif isinstance(part, dict):
            kind = str(part.get("type"))
            if "expression_class" in part:
                yield part, meets, inputs[0] if inputs else None
                meets = kind in _CHOOSING or unifies(_function(part))
            elif kind.startswith("LOGICAL_"):
                inputs = part.get("children", [])
                waiting.append((inputs, kind in _STACKING, ()))
                meets = kind in _STACKING or (meets and kind == "LOGICAL_PROJECTION")
                part = part | {"children": None}
            elif "comparison" in part:
                meets = part["comparison"] in EQUALITIES
                waiting.append((part.get("right"), meets, inputs[1:]))
                part = part | {"right": None}
            waiting += [(each, meets, inputs) for each in part.values()]


def _origin(operand: Tree, rows: Tree | None) -> Tree:
    """The expression that a column stands for. A branch of a set operation can be cast one step above its mark."""
    if operand["type"] == "BOUND_REF" and rows:
        return next(islice(_columns(rows), operand["index"], None), None) or operand
    return operand


def _columns(rows: Tree) -> Iterator[Tree | None]:
    """The expressions of an operator's columns, in order. From the first that is not known, they are all None."""
    if rows["type"] == "LOGICAL_PROJECTION":
        yield from rows["expressions"]
    elif rows["type"] in _PASSING and rows.get("join_type", "INNER") in _PAIRING:
        for child in rows["children"]:
            yield from _columns(child)
    else:
        if rows["type"] in _PASSING and rows["join_type"] in _CHOOSING_ROWS:
            yield from _columns(rows["children"][0])
        yield from repeat(None)


def _mark(expression: Tree) -> str | None:
    if _function(expression) != "struct_extract":
        return None
    name = expression["children"][1].get("value", {}).get("value")
    return name if isinstance(name, str) and name.startswith(MARK) else None


def _function(expression: Tree) -> str:
    return str(expression["qname"]["path"][-1]) if "qname" in expression else ""


def _type(expression: Tree) -> Type:
    return Type.of(expression.get("return_type") or expression["value"]["type"])
