"""fakesnow's server, bent towards Snowflake's documentation. It runs in its own environment: PORT PASSWORD.

It checks passwords and rights, keeps declared types, enforces no keys, commits on DDL, and speaks to connector 5.
"""

import asyncio
import base64
import gzip
import json
import logging
import re
import sys
import uuid
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

import duckdb
import pyarrow as pa
import sqlglot
import uvicorn
from fakesnow import rowtype
from fakesnow.cursor import FakeSnowflakeCursor
from fakesnow.transforms import stage
from snowflake.connector.errors import ProgrammingError
from sqlglot import exp
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

# In the package, a function has the name of this module.
server = import_module("fakesnow.server")
PORT, PASSWORD = int(sys.argv[1]), sys.argv[2]
DUCK = server.shared_fs.duck_conn
STORED = {
    r"(NUMBER|DECIMAL|INT|BIGINT)": "DECIMAL(38,0)",
    r"(?:NUMBER|DECIMAL)(\(.*)": r"DECIMAL\1",
    r"FLOAT|DOUBLE": "DOUBLE",
    r"(VARCHAR|TEXT).*": "VARCHAR",
    r"(VAR)?BINARY.*": "BLOB",
    r"VARIANT|OBJECT|ARRAY": "JSON",
    r"DECFLOAT": "UNION(decfloat VARCHAR)",
    r"GEOGRAPHY|GEOMETRY": "STRUCT(ewkt VARCHAR)",
    # DuckDB has nanoseconds or the year 9999, where Snowflake has both.
    r"TIME\(9\)": "TIME_NS",
    r"TIMESTAMP_?NTZ\(9\)": "TIMESTAMP_NS",
    r"TIMESTAMP_?L?TZ\(9\)": "TIMESTAMPTZ_NS",
    r"TIMESTAMP_?L?TZ.*": "TIMESTAMPTZ",
    r"TIMESTAMP.*": "TIMESTAMP",
    r"TIME.*": "TIME",
}
DESCRIBED = {
    r"DECIMAL|INT|BIGINT": "NUMBER(38,0)",
    r"DECIMAL(\(.*)": r"NUMBER\1",
    r"DOUBLE": "FLOAT",
    r"VARCHAR|TEXT": "VARCHAR(16777216)",
    r"BLOB|(VAR)?BINARY": "BINARY(8388608)",
    r"JSON": "VARIANT",
    r"TIMESTAMP|TIMESTAMP_NS": "TIMESTAMP_NTZ(9)",
    r"TIMESTAMP_?(L?TZ|NTZ)": r"TIMESTAMP_\1(9)",
    r"TIMESTAMP(L?TZ|NTZ)(.*)": r"TIMESTAMP_\1\2",
    r"TIME": "TIME(9)",
}
rowtype.duckdb_to_sf_type |= {"TIME_NS": "time", "TIMESTAMPTZ_NS": "timestamp_ltz"}
rowtype.duckdb_to_sf_type |= {"UNION(decfloat VARCHAR)": "decfloat", "STRUCT(ewkt VARCHAR)": "geography"}
DUCK.execute(r"CREATE MACRO memory.main.printed(v) AS regexp_replace(v::VARCHAR, '(\.\d{15})\d+e', '\1e', 'g')")
DUCK.execute("CREATE MACRO memory.main.shape(text) AS {ewkt: text}; CREATE MACRO memory.main.ewkt(v) AS v.ewkt")
FUNCTIONS = {"TO_JSON": "printed", "TO_GEOGRAPHY": "shape", "TO_GEOMETRY": "shape", "ST_ASEWKT": "ewkt"}
DUCK.execute(
    r"""CREATE MACRO memory.main.formatted(text, pattern) AS CASE
        WHEN pattern = 'FF9' THEN rpad(regexp_extract(text, '\.(\d+)', 1), 9, '0')
        ELSE regexp_extract(text, '^[^.+]*') || '.' || rpad(regexp_extract(text, '\.(\d+)', 1), 9, '0')
            || CASE WHEN pattern LIKE '%TZM' THEN '+00:00' ELSE '' END END"""
)


@dataclass
class Declared:
    types: dict = field(default_factory=dict)
    key: list = field(default_factory=list)
    parents: list = field(default_factory=list)
    collations: dict = field(default_factory=dict)
    masks: dict = field(default_factory=dict)
    """For each masked column, MASKING POLICY or TAG."""
    hides_rows: bool = False


TABLES = {}
READERS = set()
SECURE = set()
SIGN_INS = []
"""The session parameters and the authenticator of each."""


def respelled(rules, text):
    found = next(filter(None, (re.fullmatch(pattern, text) for pattern in rules)), None)
    return found.expand(rules[found.re.pattern]) if found else text


def spelling(kind):
    return kind.sql("snowflake").replace(" ", "")


def path_of(conn, table):
    names = [part.name if part.quoted else part.name.upper() for part in table.parts]
    return tuple([conn.database, conn.schema][: 3 - len(names)] + names)


def quoted(path):
    return ".".join('"' + name.replace('"', '""') + '"' for name in path)


def for_duckdb(conn, tree):
    """Plain statements skip fakesnow's own translation, which takes NUMBER(38,0) for BIGINT and has no nanoseconds."""

    def translated(node):
        # DuckDB's functions take no decimal as a position or a count.
        if isinstance(node, exp.DataType) and not (node.is_type("int") and isinstance(node.parent, exp.Cast)):
            return exp.DataType(this=exp.DType.USERDEFINED, kind=respelled(STORED, spelling(node)))
        if isinstance(node, exp.Identifier) and not node.quoted:
            return exp.to_identifier(node.name.upper(), quoted=True)
        return node

    return tree.transform(translated).sql("duckdb")


def define(conn, tree):
    """Notes what CREATE TABLE or ALTER TABLE declares, and takes the keys out of it."""
    path = path_of(conn, tree.find(exp.Table))
    table = TABLES[path] = Declared() if isinstance(tree, exp.Create) else TABLES[path]
    for column in tree.find_all(exp.ColumnDef, exp.AlterColumn):
        name = column.name if column.this.quoted else column.name.upper()
        if kind := column.find(exp.DataType):
            table.types[name] = respelled(DESCRIBED, spelling(kind))
        rule = column.args.get("collate") or column.find(exp.CollateColumnConstraint)
        collation = f" COLLATE '{rule.name}'" if rule else ""
        if kind and table.collations.setdefault(name, collation) != collation:
            raise duckdb.Error(f"cannot change column {name} because they have incompatible collations")
        if rule:
            (rule.parent if isinstance(rule.parent, exp.ColumnConstraint) else rule).pop()
        if key := column.find(exp.PrimaryKeyColumnConstraint):
            table.key = [name]
            key.replace(exp.NotNullColumnConstraint())
    for rule in list(tree.find_all(exp.PrimaryKey, exp.ForeignKey)):
        if isinstance(rule, exp.PrimaryKey):
            table.key = [each.name if each.quoted else each.name.upper() for each in rule.find_all(exp.Identifier)]
        else:
            table.parents.append(path_of(conn, rule.find(exp.Table)))
        (rule.parent if isinstance(rule.parent, exp.Constraint) else rule).pop()
    if rename := tree.find(exp.AlterRename):
        TABLES[path_of(conn, rename.this)] = TABLES.pop(path)
        rename.set("this", exp.Table(this=rename.this.this))
    # DuckDB's temporary tables have no schema, so the session's end drops these.
    if tree.find(exp.TemporaryProperty):
        tree.args["properties"].pop()
        vars(conn).setdefault("temporary", []).append(path)


def described(conn, path):
    table = TABLES.get(path, Declared())
    return [
        {
            "name": name,
            "type": (table.types.get(name) or respelled(DESCRIBED, kind)) + table.collations.get(name, ""),
            "kind": "COLUMN",
            "null?": null[0],
            "default": default,
            "primary key": "NY"[name in table.key],
            "policy name": "MASK" if table.masks.get(name) == "MASKING POLICY" else None,
        }
        for name, kind, null, _, default, _ in conn._duck_conn.execute(f"DESCRIBE {quoted(path)}").fetchall()
    ]


def keys(direction, path):
    if direction == "PRIMARY":
        return [{"column_name": name, "key_sequence": str(at)} for at, name in enumerate(TABLES[path].key, 1)]
    names = [f"{side}_{level}_name" for side in ("fk", "pk") for level in ("database", "schema", "table")]
    return [
        dict(zip(names, (*child, *parent), strict=True), fk_name="SYS_CONSTRAINT")
        for child, table in TABLES.items()
        for parent in table.parents
        if path == (child if direction == "IMPORTED" else parent)
    ]


def shown(conn, what, container):
    objects = """
        SELECT table_name, 'TABLE' FROM duckdb_tables() WHERE database_name = $1 AND schema_name = $2
        UNION ALL SELECT view_name, 'VIEW' FROM duckdb_views() WHERE database_name = $1 AND schema_name = $2"""
    query = {
        "DATABASES": "SELECT database_name, '' FROM duckdb_databases() WHERE database_name = upper(database_name)",
        "SCHEMAS": """SELECT upper(schema_name[5:]), '' FROM duckdb_schemas() WHERE database_name = $1
            AND schema_name[:4] = '_fs_' UNION ALL SELECT schema_name, '' FROM duckdb_schemas()
            WHERE database_name = $1 AND schema_name NOT IN ('main', '_fs_information_schema')""",
        "OBJECTS": objects,
    }[what]
    return [{"name": name, "kind": kind} for name, kind in conn._duck_conn.execute(query, container).fetchall()]


def planned(conn, tree):
    """The steps of EXPLAIN that read a table."""
    for path in (path_of(conn, table) for table in tree.find_all(exp.Table)):
        views = "SELECT sql FROM duckdb_views() WHERE [database_name, schema_name, view_name] = ?"
        if path in SECURE:
            yield {"operation": "SecureView", "objects": ".".join(path)}
        elif view := conn._duck_conn.execute(views, [list(path)]).fetchone():
            yield from planned(conn, sqlglot.parse_one(view[0], read="duckdb").expression)
        elif TABLES.get(path, Declared()).hides_rows:
            yield {"operation": "DynamicSecureView", "objects": f'"{path[-1]} (+ RowAccessPolicy)"'}
        else:
            yield {"operation": "TableScan", "objects": ".".join(path)}


def answer(cursor, records):
    """Makes records the cursor's result, all as text."""
    names = list(records[0]) if records else ["name"]
    cursor._arrow_table = pa.Table.from_pylist(records, pa.schema(dict.fromkeys(names, pa.string())))
    cursor.columns = [(name, "VARCHAR", *[None] * 4) for name in names]


def run(cursor, sql):
    conn, duck = cursor._conn, cursor._conn._duck_conn
    name = r'((?:"(?:[^"]|"")+"|[\w.])+)'
    if show := re.match(rf"SHOW TERSE (\w+)(?: LIKE '.*?')?(?: IN \w+ {name})?", sql):
        container = [part.name for part in exp.to_table(show[2], dialect="snowflake").parts] if show[2] else []
        return answer(cursor, shown(conn, show[1], container))
    if about := re.fullmatch(rf"(?:DESCRIBE|SHOW (\w+) KEYS IN) TABLE {name}", sql):
        path = path_of(conn, exp.to_table(about[2], dialect="snowflake"))
        return answer(cursor, keys(about[1], path) if about[1] else described(conn, path))
    if policy := re.fullmatch(rf"ALTER TABLE {name} (?:ADD ROW ACCESS|MODIFY (\w+) SET (MASKING POLICY|TAG)) .*", sql):
        table = TABLES[path_of(conn, exp.to_table(policy[1], dialect="snowflake"))]
        table.hides_rows |= not policy[2]
        table.masks[(policy[2] or "").upper()] = policy[3]
        return answer(cursor, [])
    if query := re.fullmatch("EXPLAIN USING TABULAR (.*)", sql, re.S):
        steps = planned(conn, sqlglot.parse_one(query[1], read="snowflake"))
        return answer(cursor, [{"operation": "GlobalStats", "objects": None}, *steps])
    if about := re.search(r"POLICY_REFERENCES\(REF_ENTITY_NAME => ('.*'), ", sql):
        table = exp.to_table(sqlglot.parse_one(about[1], read="snowflake").name, dialect="snowflake")
        masks = {} if conn in READERS else TABLES.get(path_of(conn, table), Declared()).masks
        return answer(cursor, [{"REF_COLUMN_NAME": column} for column, mask in masks.items() if mask])
    if about := re.search(r"TAG_REFERENCES_ALL_COLUMNS\(('.*'), 'table'", sql):
        table = exp.to_table(sqlglot.parse_one(about[1], read="snowflake").name, dialect="snowflake")
        masks = TABLES.get(path_of(conn, table), Declared()).masks
        return answer(cursor, [{"COLUMN_NAME": column} for column, mask in masks.items() if mask == "TAG"])
    if view := re.fullmatch(rf"ALTER VIEW {name} SET SECURE", sql):
        SECURE.add(path_of(conn, exp.to_table(view[1], dialect="snowflake")))
        return answer(cursor, [])
    if view := re.search(r""""(\w+)"\.INFORMATION_SCHEMA\.VIEWS WHERE IS_SECURE.* = '(.*)' AND .* = '(.*)'""", sql):
        return answer(cursor, [{"1": "1"}] * (view.groups() in SECURE))
    if sql.startswith("DROP STAGE"):
        return answer(cursor, [])
    if sql == "SELECT * FROM SIGN_INS":
        return answer(cursor, [{"given": json.dumps(each)} for each in SIGN_INS])
    if views := re.fullmatch(r'SELECT .* FROM "(\w+)"\.INFORMATION_SCHEMA\.VIEWS', sql):
        own = "SELECT schema_name, view_name, sql FROM duckdb_views() WHERE database_name = ?"
        found = duck.execute(f"{own} AND NOT internal", [views[1]]).fetchall()
        return answer(cursor, [dict(zip(("schema", "name", "definition"), each, strict=True)) for each in found])
    if copy := re.fullmatch(r"COPY (INTO .*?) FROM \((SELECT .*) FROM @(\w+)\) FILE_FORMAT .*", sql, re.S):
        files = sorted(Path(stage.internal_dir(f"{conn.database}.{conn.schema}.{copy[3]}")).glob("*"))
        for file in files:
            run(cursor, f"INSERT {copy[1]} {copy[2].replace('$1:', '')} FROM READ_PARQUET('{file}')")
            file.unlink()
        return answer(cursor, [{"status": f"Copy executed with {len(files)} files processed."}])
    sql = re.sub(r"""TO_VARCHAR\(("(?:[^"]|"")+"), """, r"memory.main.formatted(\1::VARCHAR, ", sql)
    sql = re.sub(rf"\b({'|'.join(FUNCTIONS)})\(", lambda found: f"memory.main.{FUNCTIONS[found[1]]}(", sql)
    sql = re.sub(r"TABLE\(RESULT_SCAN\('(.*?)'\)\)", r'memory.main."\1"', sql)
    sql = sql.replace("octet_length(", "strlen(")
    sql = re.sub(r"""COLLATE\(("(?:[^"]|"")+"), ''\)""", r"\1", sql)
    tree = sqlglot.parse_one(sql, read="snowflake")
    if isinstance(tree, exp.Drop) and tree.kind == "DATABASE":
        duck.execute(f"USE memory; DETACH {tree.find(exp.Table).name}")
        return answer(cursor, [])
    if isinstance(tree, exp.Create | exp.Alter | exp.Drop):
        duck.commit()
        if isinstance(tree, exp.Drop):
            TABLES.pop(path_of(conn, tree.find(exp.Table)), None)
        else:
            define(conn, tree)
    if isinstance(tree, exp.Commit | exp.Rollback):
        with suppress(duckdb.TransactionException):
            duck.execute(tree.key)
        return answer(cursor, [])
    # A statement that fails leaves its transaction open, where DuckDB would end it.
    if isinstance(tree, exp.Merge) and duck.execute("FROM duckdb_tables() WHERE table_name = 'NO_MERGE'").fetchall():
        raise duckdb.Error("Statement reached its statement or warehouse timeout")
    overwrite = isinstance(tree, exp.Insert) and tree.args.pop("overwrite", False)
    sql = for_duckdb(conn, tree)
    if sql.startswith('WITH "tod '):
        duck.execute(f'CREATE TABLE memory.main."{cursor._sfqid}" AS {sql}')
        sql = f'FROM memory.main."{cursor._sfqid}"'
    if overwrite:
        try:
            duck.execute(f"BEGIN; DELETE FROM {quoted(path_of(conn, tree.find(exp.Table)))}; {sql}")
        except duckdb.Error:
            duck.rollback()
            raise
        sql = "COMMIT"
    result = duck.execute(sql)
    cursor.columns = [(each[0], str(each[1]), *[None] * 4) for each in result.description]
    cursor._arrow_table = result.to_arrow_table()
    return None


def execute(cursor, sql, *arguments, original=FakeSnowflakeCursor.execute, **options):
    sql = sql.strip()
    if cursor._conn in READERS and not sql.startswith(("SELECT", "EXPLAIN", "SHOW", "DESCRIBE", "USE")):
        message = "SQL access control error:\nInsufficient privileges to operate on schema 'PUBLIC'"
        raise ProgrammingError(message, errno=3001, sqlstate="42501", done_format_msg=True)
    if re.match(r"PUT|USE|CREATE (DATABASE|SCHEMA|VIEW|TEMPORARY STAGE)", sql):
        return original(cursor, sql, *arguments, **options)
    cursor._last_transformed, cursor._sfqid = exp.Null(), str(uuid.uuid4())
    try:
        run(cursor, sql)
    except duckdb.Error as error:
        errno, state = (2003, "42S02") if isinstance(error, duckdb.CatalogException) else (100038, "22018")
        raise ProgrammingError(str(error).splitlines()[0], errno=errno, sqlstate=state, done_format_msg=True) from None
    return cursor


def describe_last(cursor, original=FakeSnowflakeCursor._describe_last_sql):
    return getattr(cursor, "columns", None) or original(cursor)


FakeSnowflakeCursor.execute, FakeSnowflakeCursor._describe_last_sql = execute, describe_last
FakeSnowflakeCursor._describe_only = lambda cursor, sql: cursor.execute(f"SELECT * FROM ({sql}) LIMIT 0").columns


async def login(request):
    body = await request.body()
    given = json.loads(gzip.decompress(body) if request.headers.get("Content-Encoding") == "gzip" else body)["data"]
    if given.get("AUTHENTICATOR") == "SNOWFLAKE_JWT":
        # Any key is the user's, as long as it signed a token in that user's name.
        claims = json.loads(base64.urlsafe_b64decode(given["TOKEN"].split(".")[1] + "=="))
        is_known = claims["sub"] == "EMULATED.TOD"
    else:
        is_known = given.get("TOKEN" if "TOKEN" in given.get("AUTHENTICATOR", "") else "PASSWORD") == PASSWORD
    if not is_known:
        message = "Incorrect username or password was specified."
        return JSONResponse({"data": {}, "code": "390100", "message": message, "success": False})
    SIGN_INS.append(given["SESSION_PARAMETERS"] | {"by": given.get("AUTHENTICATOR"), "code": given.get("PASSCODE")})
    reply = json.loads((await server.login_request(request)).body)
    token = reply["data"]["token"]
    reply["data"] |= {"masterToken": token, "sessionId": 1, "validityInSeconds": 3600, "masterValidityInSeconds": 14400}
    if request.query_params.get("roleName") == "READER":
        READERS.add(server.sessions[token])
    return JSONResponse(reply)


async def query(request):
    body = await request.body()
    given = json.loads(gzip.decompress(body) if request.headers.get("Content-Encoding") == "gzip" else body)
    seconds = int((given.get("parameters") or {}).get("STATEMENT_TIMEOUT_IN_SECONDS", 3600))
    limit = asyncio.get_running_loop().call_later(
        seconds, lambda: server.sessions[server.to_token(request)]._duck_conn.interrupt()
    )
    response = await server.query_request(request)
    limit.cancel()
    reply = json.loads(response.body)
    if place := (reply["data"] or {}).get("stageInfo"):
        place |= {"region": "local", "endPoint": f"127.0.0.1:{PORT}"}
        reply["data"] |= {"overwrite": True, "presignedUrls": [place["presignedUrl"]]}
    return JSONResponse(reply, response.status_code)


async def logout(request):
    if conn := server.sessions.get(server.to_token(request)):
        with suppress(duckdb.Error):
            conn._duck_conn.rollback()
        for path in vars(conn).get("temporary", []):
            with suppress(duckdb.Error):
                conn._duck_conn.execute(f"DROP TABLE IF EXISTS {quoted(path)}")
    return await server.session(request)


server.shared_fs.create_database_on_connect = server.shared_fs.create_schema_on_connect = False
routes = [("/session/v1/login-request", login), ("/queries/v1/query-request", query), ("/session", logout)]
app = Starlette(routes=[*(Route(path, each, methods=["POST"]) for path, each in routes), *server.routes])
logging.disable(logging.WARNING)
warnings.simplefilter("ignore")
uvicorn.run(app, host="127.0.0.1", port=PORT, log_level="error")
