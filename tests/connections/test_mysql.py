"""What is particular to MariaDB and MySQL."""

import json
import signal
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from tests.systems.base import free_port
from tests.systems.mysql import PASSWORD, connection, url
from tod_dagster.catalog.catalog import Catalog
from tod_dagster.connections.base import NeedsPassword
from tod_dagster.connections.mysql import MySQL, types
from tod_dagster.connections.mysql.stage import MySQLStage
from tod_dagster.engine.scan import Scan
from tod_dagster.project.address import Address
from tod_dagster.project.errors import TodError, TransientError
from tod_dagster.project.folder import Project

# For each type, the SQL of two values.
EVERY_TYPE = {
    "tinyint(1)": ("1", "7"),
    "mediumint unsigned": ("0", "16777215"),
    "int(5) unsigned zerofill": ("42", "NULL"),
    "bigint unsigned": ("18446744073709551615", "0"),
    "decimal(12,6)": ("0.000417", "-999999.999999"),
    "decimal(65,30)": (f"{'9' * 35}.{'9' * 30}", f"0.{'0' * 29}1"),
    "float": ("16777216", "3.402823466e38"),
    "double": ("0.1", "-1.2345678901234567e-300"),
    "bit(1)": ("1", "0"),
    "bit(64)": ("18446744073709551615", "5"),
    "year": ("0", "2155"),
    "date": ("'0000-00-00'", "'2024-02-00'"),
    "time(3)": ("'838:59:59'", "'-00:00:00.5'"),
    "datetime": ("'1000-01-01'", "'9999-12-31 23:59:59'"),
    "timestamp(6) NULL": ("'2024-03-31 02:30:00.123456'", "NULL"),
    "char(3) COLLATE latin1_german1_ci": ("'é'", "''"),
    "text COLLATE utf8mb4_unicode_ci": ("'😀\\\\N\\0'", "'NULL'"),
    "binary(3)": ("x'00ff'", "NULL"),
    "enum('2','1','it''s','a\\\\b')": ("'1'", "'a\\\\b'"),
    "set('a','b')": ("'a,b'", "''"),
    "json": ('\'{"b": 1, "a": [1.5]}\'', "'null'"),
    "point": ("point(1, 2)", "NULL"),
}


@pytest.fixture
def maria(connect):
    return connect("mysql", "maria")


@pytest.fixture(params=["bulk", "inserts"])
def any_load(request, maria):
    """A server that allows LOAD DATA LOCAL, and one that does not."""
    maria.sql(f"SET GLOBAL local_infile = {request.param == 'bulk'}")
    yield
    maria.sql("SET GLOBAL local_infile = 1")


def load(tod, mode="replace", status=0, sink=None, **columns):
    flow = tod.copy("load", tod.parquet("items", **columns), "maria/items", mode, **(sink or {}))
    return tod.only("run", flow, status=status)


def tables(maria):
    return sorted(name for (name,) in maria.sql("SHOW TABLES"))


def read(tod, address, **scan):
    return Catalog(Project(tod.root)).connection("maria").read(Scan(Address.parse(address), **scan))


def kill(tod, moment):
    tod.shell("python", Path(__file__).with_name("killed.py"), moment, "run", "load", status=-signal.SIGKILL)


class TestValues:
    def test_a_copy_keeps_every_type_and_value(self, tod, maria, any_load):
        names = [f"c{index}" for index in range(len(EVERY_TYPE))]
        rows = ", ".join(f"({', '.join(row)})" for row in zip(*EVERY_TYPE.values(), strict=True))
        columns = ", ".join(f"{name} {declared}" for name, declared in zip(names, EVERY_TYPE, strict=True))
        maria.sql(f"CREATE TABLE a ({columns})", f"INSERT INTO a VALUES {rows}")
        assert tod.only("run", tod.copy("copy", "maria/a", "maria/b"))["verified"]

        for query in ("SELECT *, c6 * 1e0 FROM {}", "SHOW FULL COLUMNS FROM {}"):
            assert maria.sql(query.format("b")) == maria.sql(query.format("a"))

    def test_a_value_beyond_its_usual_type_leaves_as_it_is(self, tod, maria):
        maria.sql(
            "CREATE TABLE a (born date, took time, flag tinyint(1), paid tinyint(1), ratio float, n decimal(65,30), "
            "at timestamp NULL, doc json)",
            "INSERT INTO a VALUES ('0000-00-00', '25:00', 2, 1, 1.2345678, 1e-23, '2024-05-01 05:45', '[1]')",
        )
        outcome = tod.only("run", tod.copy("copy", "maria/a", "workspace/a.parquet"))
        assert [notice.split()[1] for notice in outcome["notices"]] == ["born", "took", "flag"]
        ((born, took, flag, paid, ratio, n, at, doc),) = tod.rows("workspace/a.parquet")
        assert (born, took, flag, paid, Decimal(n)) == ("0000-00-00", "25:00:00", 2, True, Decimal("1e-23"))
        assert pa.scalar(ratio, pa.float32()) == pa.scalar(1.2345678, pa.float32())
        assert (at, doc) == ("2024-05-01T00:00:00+00:00", "[1]")

    @pytest.mark.parametrize(
        ("declared", "value", "shown"),
        [("varchar(3)", "abcd", "abcd"), ("text CHARACTER SET latin1", "😀", "😀"), ("double", float("nan"), "nan")],
    )
    def test_a_value_that_does_not_fit_is_named(self, tod, maria, any_load, declared, value, shown):
        maria.sql(f"CREATE TABLE items (v {declared})", "INSERT INTO items VALUES (1)")
        assert f'"{shown}" in column v' in load(tod, status=1, v=[None, value])["error"]
        assert maria.sql("SELECT v + 0 FROM items") == [(1,)]

    def test_inserts_are_batched_and_keep_text_apart(self, tod, maria):
        maria.sql("SET GLOBAL local_infile = 0")
        words = ["", None, "NULL", "\\N", "\\.", "'); --\\", *(f"{index}{'x' * 1000}" for index in range(3000))]
        try:
            load(tod, id=range(len(words)), word=words)
        finally:
            maria.sql("SET GLOBAL local_infile = 1")
        assert [word for (word,) in maria.sql("SELECT word FROM items ORDER BY id")] == words

    def test_an_instant_in_a_plain_datetime_gets_a_notice(self, tod, maria):
        maria.sql("CREATE TABLE items (at datetime)")
        assert "UTC" in load(tod, at=[datetime(2050, 1, 1, tzinfo=UTC)])["notices"][0]
        assert maria.sql("SELECT at FROM items") == [(datetime(2050, 1, 1),)]

    def test_cells_of_every_length_are_read_whole(self, tod, maria):
        # Their lengths take one, three, four and nine bytes, and their content looks like the protocol's own marks.
        sizes = [None, 0, 1, 250, 251, 252, 254, 255, 2**16 - 1, 2**16, 2**18, 2**24 - 9, 2**24, 3]
        rows = ", ".join(f"({at}, {'NULL' if size is None else size})" for at, size in enumerate(sizes))
        maria.sql(
            "CREATE TABLE sizes (id int PRIMARY KEY, size int)",
            f"INSERT INTO sizes VALUES {rows}",
            "CREATE VIEW cells AS SELECT repeat(x'fe', size) first, id, repeat(x'fb', size % 300) last FROM sizes",
        )
        found = read(tod, "maria/cells").table().sort_by("id").to_pydict()
        assert found["first"] == [None if size is None else b"\xfe" * size for size in sizes]
        assert found["last"] == [None if size is None else b"\xfb" * (size % 300) for size in sizes]

    def test_many_rows_are_read_whole_and_an_error_is_not_their_end(self, tod, maria):
        words = [None if at % 3 else "é" * (at % 200) for at in range(20_000)]
        load(tod, id=range(len(words)), word=words)
        assert read(tod, "maria/items").table().sort_by("id")["word"].to_pylist() == words
        maria.sql(f"CREATE VIEW failing AS SELECT word, id + {2**63 - 19_000} AS n FROM items")
        with pytest.raises(TodError, match="out of range"):
            read(tod, "maria/failing").table()

    def test_a_wide_table(self, tod, maria):
        load(tod, **{f"c{index}": ["text"] for index in range(420)})
        assert maria.sql("SELECT * FROM items") == [("text",) * 420]


class TestKeys:
    def test_a_new_table_keeps_text_keys_distinct(self, tod, maria):
        keys = ["ab", "AB", "ab ", "é" * 300]
        load(tod, "merge", sink={"key": ["a", "b", "n"]}, a=keys, b=["x"] * 4, n=[1] * 4)
        assert sorted(maria.sql("SELECT a FROM items")) == sorted((key,) for key in keys)
        assert maria.sql("SELECT count(*) FROM items WHERE a = 'ab'") == [(1,)]

    @pytest.mark.parametrize(("mode", "keys"), [("replace", ["ab", "AB"]), ("merge", ["ab", "AB"]), ("merge", ["X"])])
    def test_a_case_blind_key_is_refused(self, tod, maria, mode, keys):
        maria.sql("CREATE TABLE items (k varchar(5) PRIMARY KEY)", "INSERT INTO items VALUES ('x')")
        assert keys[-1].lower() in load(tod, mode, status=1, k=keys)["error"].lower()
        assert maria.sql("SELECT k FROM items") == [("x",)]

    def test_a_merge_by_another_column_sees_a_change_of_case(self, tod, maria):
        maria.sql("CREATE TABLE items (k text, name text)", "INSERT INTO items VALUES ('a', 'ann')")
        load(tod, "merge", sink={"key": "k"}, k=["a", "b"], name=["Ann", "Bo"])
        assert maria.sql("SELECT * FROM items") == [("a", "Ann"), ("b", "Bo")]

    def test_replace_keeps_an_id_of_zero_and_the_index(self, tod, maria):
        maria.sql("CREATE TABLE items (id int AUTO_INCREMENT PRIMARY KEY, n int, KEY by_n (n))")
        load(tod, id=[0, 7], n=[1, 2])
        rows = maria.sql("INSERT INTO items (n) VALUES (3)", "SELECT * FROM items FORCE INDEX (by_n) ORDER BY n")
        assert rows[:2] == [(0, 1), (7, 2)]
        assert rows[2][0] > 7


class TestOtherTables:
    def test_rows_may_refer_to_later_ones_but_not_to_none(self, tod, maria):
        maria.sql(
            "CREATE TABLE items (id int PRIMARY KEY, up int, CONSTRAINT tree FOREIGN KEY (up) REFERENCES items (id))"
        )
        load(tod, "merge", id=[1, 2], up=[2, None])
        assert 'tree: items would have up "9"' in load(tod, status=1, id=[3], up=[9])["error"]
        assert maria.sql("SELECT * FROM items ORDER BY id") == [(1, 2), (2, None)]

    def test_no_delete_cascades(self, tod, maria):
        maria.sql(
            "CREATE TABLE items (id int PRIMARY KEY)",
            "CREATE TABLE parts (item int)",
            "ALTER TABLE parts ADD CONSTRAINT belongs FOREIGN KEY (item) REFERENCES items (id) ON DELETE CASCADE",
            "INSERT INTO items VALUES (1)",
            "INSERT INTO parts VALUES (1)",
        )
        assert "belongs" in load(tod, status=1, id=[2])["error"]
        tod.copy("load", "workspace/items.parquet", "maria/items", "merge", cursor="id")
        assert "belongs" in tod.only("run", "load", "--full-refresh", status=1)["error"]
        assert maria.sql("SELECT * FROM items, parts") == [(1, 1)]

    def test_replace_does_not_fire_a_trigger_that_writes_elsewhere(self, tod, maria):
        maria.sql(
            "CREATE TABLE items AS SELECT 1 AS id",
            "CREATE TABLE audit AS SELECT 1 AS id",
            "CREATE TRIGGER tidy AFTER DELETE ON items FOR EACH ROW DELETE FROM audit WHERE id = OLD.id",
        )
        assert "would also change audit" in load(tod, status=1, id=[2])["error"]
        assert maria.sql("SELECT * FROM items, audit") == [(1, 1)]

    @pytest.mark.parametrize("mode", ["replace", "append"])
    def test_a_trigger_that_changes_values_stops_the_write(self, tod, maria, mode):
        maria.sql(
            "CREATE TABLE items (name text)",
            "CREATE TRIGGER shout BEFORE INSERT ON items FOR EACH ROW SET NEW.name = upper(NEW.name)",
        )
        load(tod, mode, name=["A"])
        assert "would" in load(tod, mode, status=1, name=["b"])["error"]
        assert maria.sql("SELECT * FROM items") == [("A",)]


class TestTablesOutOfSight:
    @pytest.fixture
    def other(self, tod, maria):
        """Another database, to which the connection's user has no right."""
        user, other = f"u{uuid.uuid4().hex[:12]}", f"{maria.database}x"
        maria.sql(
            "CREATE TABLE items (id int PRIMARY KEY, code int UNIQUE)",
            "INSERT INTO items VALUES (1, 10), (2, 20)",
            f"CREATE DATABASE {other}",
            f"CREATE USER {user} IDENTIFIED BY 'pw'",
            f"GRANT ALL ON {maria.database}.* TO {user}",
        )
        tod("connect", "maria", url(maria.port, maria.database, user, "pw"))
        yield other
        maria.sql(f"DROP DATABASE {other}")

    def refer(self, maria, other, column, value, rule=""):
        maria.sql(
            f"CREATE TABLE {other}.parts (v int, FOREIGN KEY (v) REFERENCES {maria.database}.items ({column}) {rule})",
            f"INSERT INTO {other}.parts VALUES ({value})",
        )

    @pytest.mark.parametrize("rule", ["", "ON DELETE CASCADE ON UPDATE CASCADE", "ON DELETE SET NULL"])
    def test_a_replace_keeps_their_parents(self, tod, maria, other, rule):
        if rule and "MariaDB" not in maria.sql("SELECT version()")[0][0]:
            pytest.skip("MySQL gives no sign of a hidden cascade")
        load(tod, id=[1, 3], code=[10, 30])
        self.refer(maria, other, "id", 1, rule)
        assert "no right to that table" in load(tod, status=1, id=[3], code=[30])["error"]
        load(tod, id=[1, 3, 4], code=[30, 10, 40])
        assert maria.sql(f"SELECT id, code FROM items JOIN {other}.parts ON v = id") == [(1, 30)]

    def test_a_merge_neither_changes_nor_displaces_them(self, tod, maria, other):
        self.refer(maria, other, "code", 10)
        assert "no right to that table" in load(tod, "merge", status=1, id=[1], code=[11])["error"]
        maria.sql(f"DROP TABLE {other}.parts")
        self.refer(maria, other, "id", 1)
        maria.sql("CREATE TABLE news AS SELECT 3 AS id, 10 AS code")
        outcome = tod.only("run", tod.copy("load", "maria/news", "maria/items", "merge", key="id"), status=1)
        assert "no right to that table" in outcome["error"]
        load(tod, "merge", id=[1], code=[11])
        assert maria.sql("SELECT * FROM items ORDER BY id") == [(1, 11), (2, 20)]

    def test_tables_in_sight_do_not_stand_in_for_them(self, tod, maria, other):
        maria.sql(
            "ALTER TABLE items ADD up int, ADD FOREIGN KEY (up) REFERENCES items (id)",
            "CREATE TABLE notes (item int, FOREIGN KEY (item) REFERENCES items (id))",
            "CREATE TABLE tags (item int, FOREIGN KEY (item) REFERENCES items (id) ON DELETE CASCADE)",
            "UPDATE items SET up = 3 - id",
            "INSERT INTO notes VALUES (1)",
        )
        tod.parquet("in/items", id=[3], code=[30], up=[3])
        tod.parquet("in/notes", item=[3])
        self.refer(maria, other, "id", 2)
        report = tod.json("migrate", "workspace/in", "--to", "maria", "--mode", "replace", "--name", "all", status=1)
        assert "no right to that table" in str(report)
        maria.sql(f"DELETE FROM {other}.parts")
        tod("run", "all")
        assert maria.sql("SELECT * FROM items, notes") == [(3, 30, 3, 3)]


class TestSchemaChanges:
    def test_a_table_that_cannot_roll_back_is_read_but_not_written(self, tod, maria):
        maria.sql("CREATE TABLE items ENGINE = MyISAM AS SELECT 1 AS id")
        assert "ENGINE = InnoDB" in load(tod, status=1, id=[2])["error"]
        assert tod.rows("maria/items") == [[1]]

    def test_a_failed_write_leaves_no_table_and_no_column(self, tod, maria):
        load(tod, status=1, sink={"min_rows": 2}, id=[1])
        assert tables(maria) == []
        maria.sql("CREATE TABLE items (id int)")
        before = maria.sql("SHOW CREATE TABLE items")
        load(tod, status=1, sink={"min_rows": 2}, id=[1], name=["a"])
        assert maria.sql("SHOW CREATE TABLE items") == before

    def test_a_killed_new_table_is_hidden_and_any_next_write_clears_it(self, tod, maria):
        tod.copy("load", tod.parquet("other", id=[1]), "maria/other")
        kill(tod, "staging")
        assert len(tables(maria)) == 1
        assert tod.json("ls", "maria")["entries"] == []
        load(tod, id=[1])
        assert tables(maria) == ["items"]

    def test_a_killed_new_column_is_hidden_and_still_gets_the_values_of_old_rows(self, tod, maria):
        load(tod, "merge", sink={"key": "id", "cursor": "id"}, id=[1, 2])
        moment = datetime(2024, 5, 1, tzinfo=UTC)
        tod.parquet("items", id=[1, 2], at=[moment, moment])
        kill(tod, "staging")
        assert maria.sql("SELECT * FROM items") == [(1,), (2,)]
        assert list(tod.columns("maria/items")) == ["id"]
        tod("run", "load")
        assert maria.sql("SELECT * FROM items") == [(1, datetime(2024, 5, 1)), (2, datetime(2024, 5, 1))]
        assert tod.rows("maria/items")[0] == [1, moment.isoformat()]

    def test_a_widened_column_keeps_the_rest_of_its_definition(self, tod, maria):
        maria.sql("CREATE TABLE a (id int PRIMARY KEY, name varchar(2), size enum('s)'))")
        tod("run", tod.copy("copy", "maria/a", "maria/b"))
        maria.sql(
            "ALTER TABLE b MODIFY id int AUTO_INCREMENT",
            "ALTER TABLE b MODIFY name varchar(2) NOT NULL DEFAULT 'x' COMMENT 'kept, too'",
            "ALTER TABLE a MODIFY id bigint, MODIFY name varchar(9), MODIFY size enum('s)', 'l')",
            "INSERT INTO a VALUES (5000000000, 'longer', 'l')",
        )
        assert len(tod.only("run", "copy")["notices"]) == 3
        rows = maria.sql("INSERT INTO b () VALUES ()", "SELECT id >= 5000000000, name, size FROM b")
        assert rows == [(1, "longer", "l"), (1, "x", None)]
        assert "COMMENT 'kept, too'" in maria.sql("SHOW CREATE TABLE b")[0][1]

    @pytest.fixture
    def widening(self, tod, maria):
        """A copy whose source has become wider in every column, and the target's definition before that."""
        maria.sql(
            "CREATE TABLE a (id int PRIMARY KEY, name varchar(2) NOT NULL, price decimal(5,1), at datetime)",
            "INSERT INTO a VALUES (1, 'é', 1.5, '2024-05-01 10:00')",
        )
        tod("run", tod.copy("copy", "maria/a", "maria/b"))
        maria.sql(
            "ALTER TABLE b ALTER name SET DEFAULT 'x', ADD CHECK (price < 9)",
            "ALTER TABLE a MODIFY id bigint, MODIFY name varchar(9), MODIFY price decimal(9,3), MODIFY at datetime(6)",
            "INSERT INTO a VALUES (5000000000, NULL, 9.125, NULL)",
        )
        return maria.sql("SHOW CREATE TABLE b")

    def test_a_failed_write_narrows_the_columns_again(self, tod, maria, widening):
        rows = maria.sql("SELECT * FROM b")
        assert "rule of the target" in tod.only("run", "copy", status=1)["error"]
        assert (maria.sql("SHOW CREATE TABLE b"), maria.sql("SELECT * FROM b")) == (widening, rows)
        maria.sql("UPDATE a SET price = 1.125")
        assert tod.only("run", "copy")["rows"] == 2

    def test_but_not_one_that_another_program_has_filled_meanwhile(self, tod, maria, widening, monkeypatch):
        def interrupted(stage):
            maria.sql("INSERT INTO b VALUES (2, 'longer', 1.125, NULL)")
            raise TodError("The source went away.")

        monkeypatch.setattr(MySQLStage, "_suspend_foreign_keys", interrupted)
        tod.only("run", "copy", status=1)
        assert maria.sql("SELECT name, price FROM b WHERE id = 2") == [("longer", Decimal("1.125"))]
        declared = [row[1].partition("(")[0] if row[0] == "id" else row[1] for row in maria.sql("DESCRIBE b")]
        assert declared == ["int", "varchar(9)", "decimal(9,3)", "datetime"]

    @pytest.mark.parametrize(
        ("new", "old", "widens"),
        [
            ("longtext", "varchar(5)", True),
            ("datetime(6)", "datetime", True),
            ("decimal(65,30)", "decimal(50,20)", True),
            ("decimal(50,30)", "decimal(50,20)", False),
            ("varchar(9) collate latin1_bin", "varchar(5)", False),
            ("enum('b','a')", "enum('a')", False),
            ("binary(9)", "binary(5)", False),
        ],
    )
    def test_only_a_type_that_keeps_every_value_is_wider(self, new, old, widens):
        assert types.holds_more(new, old) is widens


class TestGuards:
    @pytest.mark.parametrize(
        "where",
        [
            "id = 1 /*! OR 1 = 1 */",
            "id = 1 /*M! OR 1 = 1 */",
            "id IN (SELECT 1 INTO OUTFILE 'rows')",
            "load_file('rows') IS NULL",
        ],
    )
    def test_a_filter_is_only_an_expression(self, tod, maria, where):
        maria.sql("CREATE TABLE items AS SELECT 1 AS id")
        with pytest.raises(TodError, match="maria/items, where"):
            read(tod, "maria/items", where=where)

    def test_a_filter_means_what_it_means_to_the_server(self, tod, maria):
        maria.sql("CREATE TABLE items AS SELECT 1 AS id, '/*! \\'' AS `a b` UNION SELECT 2, ''")
        where = "id--1 = 2 /* one */ AND `a b` = _utf8mb4'/*! \\'' AND x'41' = 'A' AND id IS NOT NULL AND .5<1e0 # two"
        assert read(tod, "maria/items", where=where).table()["id"].to_pylist() == [1]

    def test_a_filter_cannot_write(self, tod, maria):
        maria.sql(
            "CREATE TABLE items AS SELECT 1 AS id",
            "CREATE TABLE kept ENGINE = MyISAM AS SELECT 1 AS id",
            "CREATE FUNCTION wipe() RETURNS int BEGIN DELETE FROM kept; RETURN 1; END",
        )
        with pytest.raises(TodError, match="READ ONLY"):
            read(tod, "maria/items", where="wipe() = 1").table()
        assert maria.sql("SELECT * FROM kept") == [(1,)]

    def test_a_server_that_asks_for_a_file_gets_none(self, tod, maria):
        maria.sql("CREATE TABLE items (line text)")
        statement = f"LOAD DATA LOCAL INFILE '{tod.write('private.txt', 'private')}' INTO TABLE items"
        saved = Catalog(Project(tod.root)).connection("maria")
        with pytest.raises(TodError, match="asked for a file"), saved.session(writing=True) as session:
            session.execute(statement)
        with saved.session(writing=True) as session:
            session.driver.load(statement, memoryview(b"rows\n"))
            assert session.execute("SELECT * FROM items") == [("rows",)]

    def test_a_type_is_only_a_type(self, tod, maria):
        assert "no type" in load(tod, status=1, sink={"types": {"id": "int, other int"}}, id=[1])["error"]


class TestFaults:
    def test_a_wrong_password_and_a_closed_port(self, tod, maria):
        wrong = tod.error("connect", "other", url(maria.port, maria.database, password="wr0ng-one"))
        assert "Cannot connect to other" in wrong
        assert "Access denied" in wrong
        closed = tod.error("connect", "other", url(free_port(), maria.database).replace("mysql", "mariadb"))
        assert "refused" in closed
        assert "wr0ng-one" not in wrong
        assert PASSWORD not in closed + (tod.root / "resources/connections/maria.yaml").read_text()

    def test_faults_are_told_apart(self, tod, maria):
        def reach(place):
            MySQL(url=f"mysql://tod@127.0.0.1:{place}").bound("other", Project(tod.root)).test()

        with pytest.raises(NeedsPassword):
            reach(f"{maria.port}/{maria.database}")
        with pytest.raises(TransientError):
            reach(f"{free_port()}/shop")
        for place, cause in (("1", "names no database"), ("x/shop", "write the URL"), ("1/a?local_infile=1", "option")):
            with pytest.raises(TodError, match=cause):
                reach(place)

    def test_a_missing_right(self, tod, maria):
        user = f"u{uuid.uuid4().hex[:12]}"
        maria.sql(
            "CREATE TABLE items AS SELECT 1 AS id",
            "CREATE TABLE closed AS SELECT 1 AS id",
            f"CREATE USER {user} IDENTIFIED BY 'pâté€1'",
            f"GRANT SELECT ON items TO {user}",
        )
        tod("connect", "maria", url(maria.port, maria.database, user, "pâté€1"))
        outcome = load(tod, status=1, id=[2])
        assert outcome["error"].startswith("maria: DELETE command denied")
        assert "grant" in outcome["error"]
        assert "pâté" not in json.dumps(outcome, ensure_ascii=False)
        assert "SELECT command denied" in tod.error("preview", "maria/closed")

        maria.sql(f"GRANT INSERT, DELETE ON items TO {user}")
        tod("run", "load")
        assert maria.sql("SELECT * FROM items") == [(2,)]

    def test_a_read_that_is_cut_off_is_a_passing_fault(self, tod, maria):
        digits = " UNION ".join(f"SELECT {digit} AS n" for digit in range(10))
        maria.sql(f"CREATE TABLE digits AS {digits}")
        endless = ", ".join(f"digits d{index}" for index in range(6))
        maria.sql(f"CREATE VIEW endless AS SELECT repeat('x', 1000) AS text FROM {endless}")
        left, cut = read(tod, "maria/endless"), read(tod, "maria/endless")
        assert next(left.data).num_rows and next(cut.data).num_rows
        left.close()
        with connection(maria.port) as other, other.cursor() as cursor:
            cursor.execute(f"SELECT max(id) FROM information_schema.processlist WHERE db = '{maria.database}'")
            other.kill(cursor.fetchone()[0])
        with pytest.raises(TransientError, match="maria"):
            cut.table()
