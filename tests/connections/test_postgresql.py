import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.systems.base import free_port
from tests.systems.postgresql import PASSWORD, url
from tod_dagster.connections.postgresql import binary
from tod_dagster.connections.postgresql import copy as copy_module

EVERY_TYPE = """
    CREATE SCHEMA "Shop é";
    CREATE TYPE "Shop é".mood AS ENUM ('sad', 'it''s ok');
    CREATE DOMAIN price AS numeric(8,2);
    CREATE TABLE "Shop é"."a/b" (
        id int PRIMARY KEY, free numeric, fixed numeric(12,6), long numeric(60,5), u uuid, j jsonb, raw json,
        grid int[], names text[], m "Shop é".mood, moods "Shop é".mood[], span interval, c char(4), v varchar(9),
        t timestamptz(3), d date, clock time, zoned timetz, ip inet, b bytea, bits bit(3), r real, f float8,
        range int4range, "ID" text
    );
    INSERT INTO "Shop é"."a/b" VALUES
        (1, 0.12345678901234567890123, 0.000417, 1e50, gen_random_uuid(), '{"b": 1.10, "a": [null]}', '{"b" :1,"b":2}',
         '[0:1][1:2]={{1,2},{3,NULL}}', '{"a,b",NULL,"NULL",""}', 'it''s ok', '{sad}', '1 month -3 days 00:00:01.5',
         'ab', '', '2024-03-31 02:30:00.123+02', '2024-02-29', '23:59:59.999999', '10:00+05:45', '10.0.0.1/8', '\\x00',
         '101', 0.1, '-0', '[1,5)', '\\.'),
        (2, 'Infinity', 'NaN', NULL, NULL, 'null', NULL, '{}', NULL, NULL, NULL, NULL, NULL, NULL, '-infinity',
         '0044-03-15 BC', '24:00', NULL, NULL, '', NULL, 'NaN', '-Infinity', 'empty', '');
    CREATE VIEW "Shop é".ids AS SELECT id, 2.5::price AS cost FROM "Shop é"."a/b";
    CREATE MATERIALIZED VIEW "Shop é".total AS SELECT count(*) FROM "Shop é"."a/b";
    CREATE TABLE "Shop é".parted (n int) PARTITION BY RANGE (n);
    CREATE TABLE "Shop é".part PARTITION OF "Shop é".parted DEFAULT;
    INSERT INTO "Shop é".parted VALUES (1);
"""
TYPES = """SELECT attname, format_type(atttypid, atttypmod), attnotnull FROM pg_attribute
           WHERE attrelid = '"Shop é"."a/b"'::regclass AND attnum > 0 ORDER BY attnum"""


def load(tod, mode="replace", status=0, **columns):
    return tod.only("run", tod.copy("load", tod.parquet("items", **columns), "pg/public/items", mode), status=status)


def test_a_whole_schema_keeps_its_types_and_values(tod, postgres, connect):
    postgres.sql(EVERY_TYPE)
    direct, indirect = connect("postgresql", "direct"), connect("postgresql", "indirect")
    targets = tod.json("migrate", "pg", "--to", "direct")["targets"]
    assert [each["dataset"] for each in targets] == [
        f"direct/Shop é/{name}" for name in ("a%2Fb", "ids", "parted", "total")
    ]
    assert 'holds "NaN"' in targets[0]["notices"][0]
    tod("migrate", "pg/Shop é", "--to", "workspace/out")
    tod("migrate", "workspace/out/a%252Fb.parquet", "--to", "indirect/Shop é", "--target-name", "a/b")
    tod("run", "pg_to_direct")

    rows = 'SELECT t::text FROM "Shop é"."a/b" t ORDER BY id'
    for copy in (direct, indirect):
        assert copy.sql(TYPES) == postgres.sql(TYPES)
        assert copy.sql(rows) == postgres.sql(rows)
    assert direct.sql('SELECT cost FROM "Shop é".ids') == [(Decimal("2.50"),)] * 2


def test_a_new_enum_label_reaches_the_copy(tod, postgres):
    postgres.sql("CREATE TYPE mood AS ENUM ('a', 'c')", "CREATE TABLE t AS SELECT 'a'::mood AS m")
    tod("migrate", "pg/public", "--to", "pg/copy")
    postgres.sql("ALTER TYPE mood ADD VALUE 'b' BEFORE 'c'", "INSERT INTO t VALUES ('c'), ('b')")
    tod("migrate", "pg/public", "--to", "pg/copy")
    assert postgres.sql("SELECT m::text FROM copy.t ORDER BY t.m") == [("a",), ("b",), ("c",)]


def test_replace_keeps_views_indexes_grants_and_the_identity(tod, postgres):
    postgres.sql(
        "CREATE TABLE items (id int GENERATED ALWAYS AS IDENTITY, name text, loaded date DEFAULT current_date)",
        "CREATE INDEX by_name ON items (name); CREATE VIEW names AS SELECT name FROM items",
        "GRANT SELECT ON items TO PUBLIC; INSERT INTO items (name) VALUES ('old')",
    )
    assert "loaded" in load(tod, ID=[7], name=["new"])["notices"][0]
    assert postgres.sql("SELECT * FROM names") == [("new",)]
    assert postgres.sql("SELECT indexname FROM pg_indexes WHERE tablename = 'items'") == [("by_name",)]
    assert postgres.sql("SELECT has_table_privilege('public', 'items', 'SELECT')") == [(True,)]
    assert postgres.sql("INSERT INTO items (name) VALUES ('own') RETURNING id") == [(8,)]


@pytest.mark.parametrize(
    ("link", "named"),
    [
        ("CREATE TABLE other (id int CONSTRAINT belongs REFERENCES items ON DELETE CASCADE)", "belongs"),
        ("CREATE TABLE other () INHERITS (items)", "public.other"),
        (
            """CREATE TABLE other (id int);
               CREATE FUNCTION clear() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM other; RETURN NULL; END';
               CREATE TRIGGER clear AFTER DELETE ON items EXECUTE FUNCTION clear()""",
            "public.other",
        ),
    ],
)
def test_replace_never_changes_another_table(tod, postgres, link, named):
    postgres.sql("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)", link)
    postgres.sql("INSERT INTO other VALUES (1)")
    error = load(tod, status=1, id=[2])["error"]
    assert named in error
    assert "merge" in error
    assert postgres.sql("SELECT * FROM other") == [(1,)]


@pytest.mark.parametrize("mode", ["replace", "append", "merge"])
def test_a_deferred_trigger_that_changes_a_value_is_caught(tod, postgres, mode):
    postgres.sql(
        f"CREATE TABLE items (id int {'PRIMARY KEY' * (mode == 'merge')}, name text)",
        """CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN UPDATE items SET name = upper(name); RETURN NULL; END'""",
        """CREATE CONSTRAINT TRIGGER shout AFTER INSERT ON items INITIALLY DEFERRED
           FOR EACH ROW EXECUTE FUNCTION shout()""",
    )
    assert '"quiet" would become "QUIET"' in load(tod, mode, status=1, id=[1], name=["quiet"])["error"]
    assert postgres.sql("SELECT * FROM items") == []


def test_keys_that_a_case_blind_target_takes_for_one_are_refused(tod, postgres):
    postgres.sql(
        "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
        "CREATE TABLE items (code text COLLATE blind PRIMARY KEY)",
    )
    assert "duplicate key" in load(tod, "merge", status=1, code=["ab", "AB"])["error"]
    assert postgres.sql("SELECT * FROM items") == []


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["a\0b"], "a\\x00b"),
        (pa.array([1], pa.timestamp("ns")), "00:00:00.000000001"),
        (pa.array([None, -3_000_000], pa.date32()), "6245-04-12 (BC)"),
    ],
)
def test_a_value_that_postgresql_cannot_hold_is_refused(tod, postgres, values, shown):
    error = load(tod, status=1, odd=values)["error"]
    assert shown in error
    assert "odd" in error
    assert tod.json("ls", "pg/public")["entries"] == []


@pytest.mark.parametrize("beside", [{}, {"nested": [[1]] * 5}], ids=["binary", "csv"])
def test_a_files_dates_outside_the_years_1_to_9999_are_copied(tod, postgres, beside):
    day = 86_400_000_000
    days = pa.array([3_000_000, -735_160, 2**31 - 1, -(2**31) + 1, None], pa.date32())
    moments = [3_000_000 * day + 500_000, -735_160 * day + 1, 2**63 - 1, -(2**63) + 1, 0]
    naive, zoned = (pa.array(moments, pa.timestamp("us", zone)) for zone in (None, "UTC"))
    assert load(tod, id=range(5), day=days, naive=naive, zoned=zoned, **beside)["verified"]
    assert postgres.sql("SELECT day::text, naive::text, naive AT TIME ZONE 'UTC' = zoned FROM items ORDER BY id") == [
        ("10183-09-21", "10183-09-21 00:00:00.5", True),
        ("0044-03-15 BC", "0044-03-15 00:00:00.000001 BC", True),
        ("infinity", "infinity", True),
        ("-infinity", "-infinity", True),
        (None, "1970-01-01 00:00:00", True),
    ]


def test_text_goes_into_types_that_respell_it(tod, postgres):
    postgres.sql("CREATE TABLE items (j jsonb, u uuid, c char(5), n numeric(6,2))")
    identifier = uuid.uuid4()
    load(tod, j=['{"b":1e2,"a":[]}'], u=[str(identifier).upper()], c=["ab"], n=["1.5"])
    assert postgres.sql("SELECT * FROM items") == [({"a": [], "b": 100}, identifier, "ab   ", Decimal("1.50"))]


def test_names_that_differ_only_after_byte_63_are_refused(tod, postgres):
    long = "é" * 32
    assert "one column" in load(tod, status=1, **{f"{long}a": [1], f"{long}b": [2]})["error"]
    tod.write(f"data/in/{long}a.csv", "n\n1\n")
    tod.write(f"data/in/{long}b.csv", "n\n2\n")
    assert "nothing was written" in tod.error("migrate", "workspace/in", "--to", "pg/public")
    assert tod.json("ls", "pg/public")["entries"] == []


def test_a_table_made_by_hand_widens_only_with_the_kind_of_source_that_it_mirrors(tod, postgres):
    postgres.sql("CREATE TABLE origin (name varchar(5)); CREATE TABLE items (LIKE origin)")
    tod("run", tod.copy("mirror", "pg/public/origin", "pg/public/items"))
    postgres.sql("ALTER TABLE origin ALTER name TYPE varchar(9)")
    assert "widens" in tod.only("run", "mirror")["notices"][0]
    assert load(tod, name=["a"])["notices"] == []


def test_a_row_filter_cannot_write(tod, postgres):
    postgres.sql("CREATE SEQUENCE counter; CREATE TABLE items AS SELECT 1 AS id")
    flow = tod.copy("out", "pg/public/items", "workspace/out.csv", read={"where": "nextval('counter') > 0"})
    assert "read-only" in tod.only("run", flow, status=1)["error"]


def test_connection_errors_name_the_connection_and_the_cause(tod, postgres):
    wrong = tod.error("connect", "crm", url(postgres.port, postgres.database, password="wrong-pass"))
    assert "crm" in wrong
    assert "authentication failed" in wrong
    assert "wrong-pass" not in wrong
    assert "Connection refused" in tod.error("connect", "crm", url(free_port(), "any"))
    unasked = tod.error("connect", "crm", postgres.url.replace(f":{PASSWORD}", ""))
    assert "no password" in unasked
    assert "use --password-env" in unasked
    assert not (tod.root / "resources/connections/crm.yaml").exists()

    role = f"r{uuid.uuid4().hex}"
    postgres.sql(f"CREATE ROLE {role} LOGIN PASSWORD 'p@s/s#${{x}}'; CREATE TABLE items (id int)")
    tod("connect", "crm", url(postgres.port, postgres.database, role, "p@s/s#${x}"))
    assert "crm: permission denied for table items" in tod.error("count", "crm/public/items")


def test_the_password_is_only_in_the_private_env_file(tod, postgres, monkeypatch):
    load(tod, id=[1])
    holders = [path for path in tod.root.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]
    assert holders == [tod.root / ".env"]
    assert holders[0].stat().st_mode & 0o777 == 0o600

    monkeypatch.setenv("OWN_PASSWORD", PASSWORD)
    tod("connect", "own", postgres.url.replace(f":{PASSWORD}", ""), "--password-env", "OWN_PASSWORD")
    assert tod.rows("own/public/items") == [[1]]
    monkeypatch.delenv("OWN_PASSWORD")
    assert "OWN_PASSWORD" in tod.error("ls", "own")


def spread(type, *values):
    return pa.array([None, *values, *[None] * (4 - len(values))], type)


def decimals(precision, scale):
    most = Decimal(10**precision - 1).scaleb(-scale)
    return spread(pa.decimal128(precision, scale), most, -most, Decimal(0), Decimal(-1).scaleb(-scale))


@pytest.mark.parametrize(("mode", "key"), [("replace", []), ("merge", ["id"])])
def test_plain_types_go_in_as_binary_and_keep_their_extremes(tod, postgres, mode, key, monkeypatch):
    columns = {
        "id": pa.array(range(5), pa.int16()),
        "n": spread(pa.int64(), -(2**63), 2**63 - 1),
        "tiny": spread(pa.int8(), -128, 127),
        **{f"u{bits}": spread(pa.type_for_alias(f"uint{bits}"), 0, 2**bits - 1) for bits in (8, 16, 32)},
        "real": spread(pa.float32(), -0.0, 1.5, float("inf")),
        "double": spread(pa.float64(), 5e-324, -1.7976931348623157e308),
        "truth": spread(pa.bool_(), True, False),
        "day": spread(pa.date32(), date.min, date.max, date(1999, 12, 31)),
        "clock": spread(pa.time64("us"), time.min, time.max),
        "moment": spread(pa.timestamp("us"), datetime.min, datetime.max),
        "instant": spread(pa.timestamp("us", "UTC"), datetime(1969, 12, 31, 23, 59, 59, 999999, UTC)),
        "word": spread(pa.string(), "", "é\n\\.", "NULL"),
        "bytes": spread(pa.binary(), b"", b"\0\xff\xff\xff\xff"),
        "nothing": spread(pa.string()),
        **{f"d{each}": decimals(*each) for each in [(1, 0), (4, 4), (5, 1), (12, 2), (18, 0), (18, 13), (18, 16)]},
    }
    monkeypatch.delattr(copy_module, "_text")
    flow = tod.copy("load", tod.parquet("items", **columns), "pg/public/items", mode, key=key)
    assert tod.only("run", flow)["verified"]
    found = postgres.sql("SELECT * FROM items ORDER BY id")
    assert found == list(zip(*(each.to_pylist() for each in columns.values()), strict=True))
    assert postgres.sql('SELECT real::text, "d(12, 2)"::text FROM items WHERE id IN (1, 3) ORDER BY id') == [
        ("-0", "9999999999.99"),
        ("Infinity", "0.00"),
    ]


def test_text_goes_into_a_varchar_as_binary_and_too_long_a_value_is_named(tod, postgres, monkeypatch):
    postgres.sql("CREATE TABLE items (word varchar(3))")
    monkeypatch.delattr(copy_module, "_text")
    assert load(tod, word=["ééé", None])["verified"]
    for word in ("abcd", "abc "):
        assert f'cannot hold "{word}" in column word' in load(tod, status=1, word=["ééé", word])["error"]
    assert postgres.sql("SELECT word FROM items ORDER BY 1") == [("ééé",), (None,)]


def test_a_wrong_encoding_is_caught(tod, postgres, monkeypatch):
    monkeypatch.setattr(binary, "_EPOCH", binary._EPOCH + 1)
    assert '"2024-03-01" would become "2024-02-29"' in load(tod, status=1, day=[date(2024, 3, 1)])["error"]


def test_a_number_that_its_column_pads_is_not_taken_for_itself(tod, postgres):
    postgres.sql("CREATE TABLE items (n char(3))")
    assert '"5  "' in load(tod, status=1, n=[5])["error"]


def test_a_new_tables_key_refuses_repeats_and_is_there_afterwards(tod, postgres, connect):
    lite = connect("sqlite", "lite")
    lite.sql("CREATE TABLE codes (code text PRIMARY KEY)", "INSERT INTO codes VALUES ('1'), ('01')")
    flow = tod.copy("load", lite.address("codes"), "pg/public/codes", types={"code": "integer"})
    assert "Key (code)=(1)" in tod.only("run", flow, status=1)["error"]
    assert tod.json("ls", "pg/public")["entries"] == []
    tod("run", tod.copy("load", lite.address("codes"), "pg/public/codes"))
    keys = "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'codes'::regclass"
    assert postgres.sql(keys) == [("codes_pkey", "PRIMARY KEY (code)")]


def test_an_integer_is_not_taken_for_the_float_with_its_bits(tod, postgres):
    postgres.sql("CREATE TABLE items (n float8)")
    tod("run", tod.copy("load", tod.parquet("items", n=[5]), "pg/public/items", verify="count"))
    assert postgres.sql("SELECT n FROM items") == [(5.0,)]


@pytest.mark.parametrize(("zone", "held", "told"), [(None, "timestamptz(3)", "no"), ("UTC", "timestamp", "a")])
def test_a_time_zone_is_neither_assumed_nor_dropped(tod, postgres, zone, held, told):
    postgres.sql(f"CREATE TABLE items (seen {held})")
    error = load(tod, status=1, seen=pa.array([0], pa.timestamp("us", zone)))["error"]
    assert f"Column seen has {told} time zone" in error
    steps = [{"formula": {"seen": "\"seen\" AT TIME ZONE 'UTC'"}}]
    tod.flow(
        "load",
        source={"type": "source", "dataset": "workspace/items.parquet"},
        placed={"type": "prepare", "input": "source", "steps": steps},
        target={"type": "sink", "input": "placed", "dataset": "pg/public/items", "mode": "replace"},
    )
    tod("run", "load")
    assert postgres.sql("SELECT extract(epoch FROM seen) FROM items") == [(0,)]
