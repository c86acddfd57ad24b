"""The gate for users' SQL: one SELECT or one expression, over declared inputs only."""

from collections.abc import Collection

from tod_dagster.engine.sql.functions import PREFIX
from tod_dagster.engine.sql.syntax import Tree, folded, of_class, parsed, parts, path_of, tables
from tod_dagster.project.errors import TodError, listed, nearest
from tod_dagster.project.messages import Code

_GENERATORS = {"range", "generate_series", "unnest", "json_each", "json_tree"}
_QUERIES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_INTROSPECTION = (
    *("current_setting", "current_query", "getenv", "getvariable", "get_block_size", "format_type"),
    *("json_serialize_plan", "write_log", "pg_", "duckdb_", PREFIX),
)
"""How the names of the functions start that show or change the engine's own state, or are for the nodes alone."""
_ONE_EXPRESSION = "write a single expression, such as amount > 0."


def expression(text: str, dialect: str | None, where: str) -> str:
    """`text` in parentheses, ready to stand in a query, if it is a single expression of the dialect."""
    from sqlglot import TokenType, exp, tokenize

    tree = _single(text, dialect, where)
    tokens = {token.token_type for token in tokenize(text, read=dialect)}
    if not isinstance(tree, exp.Condition | exp.Subquery) or TokenType.SEMICOLON in tokens:
        raise TodError(f"{where}: {_ONE_EXPRESSION}")
    # The line break ends a trailing comment.
    return f"({text}\n)"


def select(text: str, inputs: Collection[str], where: str) -> str:
    """`text`, if it is a single SELECT in DuckDB's SQL that reads nothing but `inputs`."""
    try:
        confined(text, inputs)
    except TodError as error:
        raise TodError(f"{where}: ", error) from None
    return text.rstrip("; \t\r\n")


def scalar(text: str, inputs: Collection[str]) -> tuple[str, Tree]:
    """`text` in parentheses and its tree, if it is one expression in DuckDB's SQL that reads nothing but `inputs`."""
    enclosed = f"({text}\n)" if "--" in text else f"({text})"
    # Text that parses both bare and enclosed has balanced parentheses, so it cannot break out of its own.
    bare = parsed(f"SELECT {text}") or {}
    items = bare.get("select_list", ())
    if len(items) != 1 or items[0]["alias"] or bare["from_table"]["type"] != "EMPTY" or bare["where_clause"]:
        raise TodError(_ONE_EXPRESSION)
    (tree,) = confined(f"SELECT {enclosed}", inputs)["select_list"]
    if any(part["columns"] or part is tree for part in of_class(tree, "STAR")):
        raise TodError("name the columns one by one, in place of * or COLUMNS().")
    return enclosed, tree


def confined(text: str, inputs: Collection[str]) -> Tree:
    """The tree of a single SELECT that reads nothing but `inputs`."""
    tree = parsed(text)
    if tree is None:
        hint = " A PIVOT needs its values listed with IN." if "pivot" in text.lower() else ""
        raise TodError(f"write a single SELECT.{hint}")
    known = set(map(folded, inputs))
    foreign = [".".join(path) for path in map(path_of, tables(tree)) if len(path) > 1 or folded(path[0]) not in known]
    for part, _ in parts(tree):
        kind = str(part.get("type"))
        if kind == "SHOW_REF" or (kind.endswith("_NODE") and kind not in _QUERIES):
            raise TodError("write a single SELECT.")
        if kind == "VALUE_PARAMETER":
            raise TodError(
                "the SQL has a parameter, which nothing fills. Give the flow ",
                Code("parameters"),
                ", or write the value.",
            )
        if kind == "TABLE_FUNCTION" and folded(part["function"]["function_name"]) not in _GENERATORS:
            foreign.append(part["function"]["function_name"])
        if kind == "FUNCTION" and folded(part["function_name"]).startswith(_INTROSPECTION):
            foreign.append(part["function_name"])
    if foreign:
        name = foreign[0]
        if folded(name) in known:
            raise TodError(f'write the input {name} in double quotes: "{name}".')
        raise TodError(f"{name} is not an input. It can read {listed(inputs) or 'none'}.{nearest(name, inputs)}")
    return tree


def _single(text: str, dialect: str | None, where: str) -> object:
    import sqlglot
    from sqlglot.errors import ParseError, SqlglotError

    try:
        trees = [tree for tree in sqlglot.parse(text, read=dialect) if tree is not None]
    except ParseError as error:
        near = f" near {error.errors[0]['highlight']!r}" if error.errors else ""
        raise TodError(f"{where}: the SQL has a syntax error{near}.") from None
    except SqlglotError:
        raise TodError(f"{where}: the SQL has a quote or a comment that never closes.") from None
    return trees[0] if len(trees) == 1 else None
