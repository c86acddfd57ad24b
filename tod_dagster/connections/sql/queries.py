"""A source's query: the proof that it only reads, the tables that it names, and its order. No server is asked."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise

import sqlglot
from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import ParseError, SqlglotError

from tod_dagster.engine.column_lineage import trace_select
from tod_dagster.engine.column_lineage.uses import Field, Find, Traced, doubted
from tod_dagster.engine.parameters import Values, bound
from tod_dagster.project.address import Names
from tod_dagster.project.errors import TodError, excerpt
from tod_dagster.project.messages import Code, Message

_ONE_SELECT = "write a single SELECT. It may have WITH and UNION."
_STARTS = (TokenType.SELECT, TokenType.WITH, TokenType.FROM, TokenType.L_PAREN)
_ACTS = (
    *(exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.NextValueFor, exp.WithTableHint),
    *(exp.Describe, exp.Show, exp.Summarize, exp.DynamicIdentifier),
)
_ROW_SOURCES = (
    *(exp.Identifier, exp.Subquery, exp.Values, exp.Unnest, exp.Explode),
    *(exp.GenerateSeries, exp.Generator, exp.SplitToTable),
)
_ROW_FUNCTIONS = ("json_each", "json_tree")


@dataclass(frozen=True)
class _Rules:
    acting: str = ""
    """The functions that reach files or other servers, or change what no read-only transaction protects."""
    built_in: str = ""
    """The tables of the database's own catalog, by their dotted names."""
    is_closed: bool = False
    """Whether a name or a function in FROM could be a file, so that only known ones may stand there."""
    trusts_functions: bool = True
    """Whether its transactions keep the functions that it does not know from writing."""
    needs_recursive: bool = False
    """Whether a CTE can name itself only after that word."""


_RULES = {
    "postgres": _Rules(
        acting=(
            r"set_config|setseed|dblink\w*|loread|lowrite|lo_(import|export|creat|create|unlink|put|from_bytea|open)"
            r"|(query|table|cursor|schema|database)_to_xml\w*|ts_stat|ts_rewrite|(brin|gin)_\w+_(range|values|list)"
            r"|pg_(terminate|cancel|reload|rotate|promote|create|drop|copy|switch|backup|start|stop|replication"
            r"|logical|advisory|try_advisory|notify|read|ls|file|stat_file|import|wal_replay|log|sync|restore|clear"
            r"|truncate|stat_reset|stat_statements_reset)(_\w+)?"
        ),
        built_in=r"pg_\w+|pg_catalog\..+",
        needs_recursive=True,
    ),
    "mysql": _Rules(
        acting="load_file|get_lock|release_lock|release_all_locks|sys_exec|sys_eval",
        built_in=r"dual|(mysql|performance_schema|sys)\..+",
        needs_recursive=True,
    ),
    "sqlite": _Rules(acting="load_extension|readfile|writefile|fts3_tokenizer", built_in=r"(sqlite|pragma)_\w+"),
    "duckdb": _Rules(
        acting="getenv|setseed|write_log",
        built_in=r"(duckdb|sqlite|pg)_\w+|pg_catalog\.pg_\w+",
        is_closed=True,
        needs_recursive=True,
    ),
    "snowflake": _Rules(built_in="dual", is_closed=True, trusts_functions=False),
    "tsql": _Rules(acting="openrowset|opendatasource|openquery", built_in=r"sys\..+"),
    "oracle": _Rules(acting=r"bfilename|httpuritype|(dbms|utl)_(?!lob$|random$)\w+", built_in=r"(sys\.)?dual"),
}


@dataclass(frozen=True)
class Reference:
    """One place where a query names a table."""

    written: Names
    folded: Names
    """As the database takes them, with "" for a level that is left out in the middle."""
    start: int
    """Where in the text."""


@dataclass(frozen=True)
class Query:
    text: str
    """Without comments, so that the server reads just what was checked."""
    dialect: str
    tree: exp.Query
    """Shared, so change only a copy."""

    @cached_property
    def references(self) -> list[Reference]:
        """In the order of the text, without its CTEs and the database's own catalog."""
        found, built_in = [], re.compile(rf"{_RULES[self.dialect].built_in}|(.+\.)?information_schema\.\w+", re.I)
        for table in self.tree.find_all(exp.Table):
            if isinstance(table.this, exp.Identifier) and table.arg_key != "indexed" and not self._is_cte(table):
                written, folded = tuple(each.name for each in table.parts), list(map(self._folded, table.parts))
                folded[1:1] = [""] * (table.args.get("db") == "")
                if not built_in.fullmatch(".".join(written)):
                    found.append(Reference(written, tuple(folded), table.parts[0].meta["start"]))
        return sorted(found, key=lambda each: each.start)

    def qualified(self, prefix: Callable[[Reference], str]) -> str:
        """Its text, with something before each table's name."""
        text = self.text
        for each in reversed(self.references):
            # A space, as FROM"t" needs none.
            text = f"{text[: each.start]}{' ' * bool(before := prefix(each))}{before}{text[each.start :]}"
        return text

    def traced(self, find: Find, names: Sequence[str] | None) -> Traced:
        """`names` are the result's. Databases differ in where `*` puts the columns that a join merges."""
        traced, tree = trace_select(self.text, self.dialect, find), self.tree
        merges = any(each.args.get("using") or each.method == "NATURAL" for each in tree.find_all(exp.Join))
        if not (merges and any(item.is_star for each in tree.find_all(exp.Select) for item in each.expressions)):
            return traced if names is None else traced.named(names)
        own = {(each.name or "").casefold(): each for each in traced.fields}
        goes_by_place = tree.find(exp.SetOperation) or any(each.columns for each in tree.find_all(exp.TableAlias))
        if names is None and not goes_by_place:
            return traced
        if not goes_by_place and len(own) == len(traced.fields) and all(each.casefold() in own for each in names or ()):
            return replace(traced, fields=tuple(Field(name, own[name.casefold()].uses) for name in names or ()))
        doubt = Message("Its ", Code("*"), " over a join with USING could not be followed. Name the columns.")
        anything = Field(None, doubted(traced.values), is_many=True)
        traced = replace(traced, fields=(anything,), unresolved=(*traced.unresolved, doubt))
        return traced if names is None else traced.named(names)

    @property
    def is_ordered(self) -> bool:
        return self._ordering is not None

    @property
    def is_cut(self) -> bool:
        """Whether a limit follows its order."""
        return bool(self._ordering and any(self._ordering.args.get(each) for each in ("limit", "offset")))

    def order(self, names: Sequence[str]) -> list[tuple[str, bool, bool]] | None:
        """Each key's name among those of the result, whether it descends, and whether NULL is first.

        None if a key is no column of the result.
        """
        assert self._ordering
        items, keys = self.tree.selects, []
        has_star, known = any(each.is_star for each in items), {name.casefold(): name for name in names}
        for each in self._ordering.args["order"].expressions:
            key = each.this
            is_bare = isinstance(key, exp.Column) and not key.table
            alike = (item.output_name for item in items if item.unalias() == key)
            if key.is_int:
                name = names[int(key.name) - 1]
            elif is_bare and key.name.casefold() in known:
                name = key.name
            else:
                name = next(alike, key.name if has_star and items[0].text("table") == key.text("table") else "")
            if name.casefold() not in known:
                return None
            name = name if name in names else known[name.casefold()]
            keys.append((name, bool(each.args.get("desc")), bool(each.args.get("nulls_first"))))
        return keys

    def output_name(self, item: exp.Expr) -> str:
        """That of a column or an alias, as the database gives it."""
        return self._folded(item.args.get("alias") or item.this) if not item.is_star else ""

    @cached_property
    def _ordering(self) -> exp.Query | None:
        node = self.tree
        while isinstance(node, exp.Subquery) and not node.args.get("order"):
            node = node.this
        return node if node.args.get("order") else None

    def _folded(self, name: exp.Expr) -> str:
        """As written where case does not count, since the catalog then keeps a spelling of its own."""
        dialect = Dialect.get_or_raise(self.dialect)
        is_blind = "INSENSITIVE" in dialect.normalization_strategy.name
        return name.name if is_blind else dialect.normalize_identifier(name.copy()).name

    def _is_cte(self, table: exp.Table) -> bool:
        """A CTE hides a table only from what follows it, and from its own later parts if it recurs."""

        def identity(name: exp.Expr) -> str:
            return self._folded(name) if self.dialect in ("postgres", "snowflake", "oracle") else name.name.lower()

        above = list(_ancestry(table))
        around = set(map(id, above))
        for clause in filter(None, (each.args.get("with_") for each in above)) if not table.db else ():
            ctes = clause.expressions
            own = next((at for at, cte in enumerate(ctes) if id(cte) in around), len(ctes))
            recurs = clause.args.get("recursive") or not _RULES[self.dialect].needs_recursive
            for at, cte in enumerate(ctes):
                if cte.alias.lower() != table.name.lower() or identity(cte.args["alias"].this) != identity(table.this):
                    continue
                within = (each for each in above if each.depth > cte.depth and each.arg_key == "expression")
                in_later_part = any(isinstance(each.parent, exp.SetOperation) for each in within)
                sees_later = recurs and self.dialect in ("postgres", "sqlite")
                if at < own or sees_later or (at == own and recurs and in_later_part):
                    return True
        return False


def understands(dialect: str | None) -> bool:
    return dialect in _RULES


def is_closed(dialect: str) -> bool:
    """Whether a query may name nothing outside its connection."""
    return _RULES[dialect].is_closed


@lru_cache(maxsize=512)
def parsed(text: str, dialect: str) -> Query:
    """A query whose parameters are bound, if it is one SELECT that only reads. An error starts in lower case."""
    try:
        bare = _bare(text, dialect)
        tree = sqlglot.parse_one(bare, read=dialect)
    except ParseError as error:
        near = f" near {error.errors[0]['highlight']!r}" if error.errors else ""
        raise TodError(f"the SQL has a syntax error{near}. If the database takes it, put it in a view.") from None
    except SqlglotError:
        raise TodError("the SQL has a quote or a comment that never closes.") from None
    except RecursionError:
        raise TodError("the SQL is nested too deeply. Put part of it in a view.") from None
    if not isinstance(tree, exp.Query):
        raise TodError(_ONE_SELECT)
    for part in tree.walk():
        if isinstance(part, exp.Placeholder) or (isinstance(part, exp.Parameter) and dialect == "postgres"):
            raise TodError(
                "the SQL has a parameter, which nothing fills. Give the flow ",
                Code("parameters"),
                ", or write a value.",
            )
        if _acts(part, _RULES[dialect]):
            raise TodError(
                f"a query reads only tables and views, and changes nothing, so it cannot use "
                f"{excerpt(part.sql(dialect=dialect))}. Leave that out."
                + " If it only reads, put it in a view."
                * (not isinstance(part, _ACTS))
            )
    query = Query(bare, dialect, tree)
    for table in (each for each in query.references if bare[each.start] == "'"):
        raise TodError(f"{excerpt(table.written[0])} is text, so it cannot stand for a table. Write a table's name.")
    return query


def filled(text: str, values: Values, dialect: str) -> str:
    return bound(text, values, dialect, lambda value: value.sql(lambda own: exp.Literal.string(own).sql(dialect)))


def tokens(text: str, dialect: str) -> str:
    """A query as it is written, with its parameters, but without comments and spacing."""
    # Dialects read a dollar sign each in its own way, and between two there may be a string.
    if re.search(r"\$\w*\$", text):
        return text
    return " ".join(text[each.start : each.end + 1] for each in sqlglot.tokenize(text.replace("$", "_"), dialect))


def _bare(text: str, dialect: str) -> str:
    found = [each for each in sqlglot.tokenize(text, dialect) if each.token_type != TokenType.HINT]
    while found and found[-1].token_type == TokenType.SEMICOLON:
        found.pop()
    if not found or found[0].token_type not in _STARTS or any(each.token_type == TokenType.SEMICOLON for each in found):
        raise TodError(_ONE_SELECT)
    edges = [0, *(edge for token in found for edge in (token.start, token.end + 1)), len(text)]
    pieces = [text[start:end] for start, end in pairwise(edges)]
    if any(re.search(r"/\*M?!", gap) for gap in pieces[::2]):
        raise TodError("a query cannot have a comment that the server would run. Take it out.")
    if dialect == "postgres" and any(each.lower().startswith('u&"') for each in pieces[1::2]):
        raise TodError('a query cannot spell a name with U&"…". Write its characters.')
    # A line break joins two strings into one.
    pieces[::2] = [gap and ("\n" if "\n" in gap else " ") for gap in pieces[::2]]
    return "".join(pieces).strip()


def _acts(part: exp.Expr, rules: _Rules) -> bool:
    if isinstance(part, _ACTS) or (isinstance(part, exp.PropertyEQ) and isinstance(part.this, exp.Parameter)):
        return True
    if rules.is_closed and isinstance(part, exp.Table | exp.Lateral | exp.TableFromRows):
        is_listed = isinstance(part.this, exp.Anonymous) and part.this.name.lower() in _ROW_FUNCTIONS
        return not (is_listed or isinstance(part.this, _ROW_SOURCES))
    if isinstance(part, exp.Anonymous) and not rules.trusts_functions:
        return True
    # Some dialects also call a function as if it were a field, and a sequence's next value is one.
    if isinstance(part, exp.Dot):
        names = [part.this.name, part.expression.name]
    elif isinstance(part, exp.Func):
        names = [part.name if isinstance(part, exp.Anonymous) else part.sql_name()]
    else:
        names = [part.name] if isinstance(part, exp.Column) and part.table else []
    return any(name and re.fullmatch(f"nextval|setval|{rules.acting}", name, re.I) for name in names)


def _ancestry(node: exp.Expr | None) -> Iterator[exp.Expr]:
    while node is not None:
        yield node
        node = node.parent
