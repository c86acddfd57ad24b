import random
from datetime import UTC, date, datetime, time
from decimal import Decimal as D
from functools import partial

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tod_dagster.engine.backlog import Backlog
from tod_dagster.engine.inference import proof
from tod_dagster.engine.inference.proof import Declared, Evidence, MisfitAt, TextRules, typed
from tod_dagster.engine.rows import SAMPLE_ROWS, Widened, rows_of, settled
from tod_dagster.engine.schema import Column, Schema
from tod_dagster.project.errors import TodError


def proven(values, **rules):
    """The same column in one piece and value by value must prove the same."""
    whole, piecemeal = Evidence(TextRules(**rules)), Evidence(TextRules(**rules))
    array = pa.array(values, pa.string())
    whole.add(array)
    for index in range(len(array)):
        piecemeal.add(array[index : index + 1])
    assert whole.type == piecemeal.type
    return whole.type, piecemeal.convert(array).to_pylist()


@pytest.mark.parametrize(
    ("values", "type", "expected"),
    [
        (["1", " -2 ", "", None, "−3"], "BIGINT", [1, -2, None, None, -3]),
        (["9223372036854775807", "-9223372036854775808"], "BIGINT", [2**63 - 1, -(2**63)]),
        (["1000000000000000000", "9223372036854775808"], "DECIMAL(38,0)", [10**18, 2**63]),
        (["12.50", "3", ".5"], "DECIMAL(15,2)", [D("12.5"), 3, D("0.5")]),
        (["1234567890123456.78"], "DECIMAL(38,2)", [D("1234567890123456.78")]),
        (["123456789012345", "0.5"], "DECIMAL(38,1)", [123456789012345, D("0.5")]),
        (["1.234"], "DECIMAL(15,3)", [D("1.234")]),
        (["1.234,50", "7"], "DECIMAL(15,2)", [D("1234.5"), 7]),
        (["1,234", "0,5"], "DECIMAL(15,3)", [D("1.234"), D("0.5")]),
        (["1,234", "5.5"], "DECIMAL(15,1)", [1234, D("5.5")]),
        (["1,234,567", "1,234"], "BIGINT", [1234567, 1234]),
        (["1\u00a0234,5", "2 000"], "DECIMAL(15,1)", [D("1234.5"), 2000]),
        (["1'234.5"], "DECIMAL(15,1)", [D("1234.5")]),
        (["2", "4.7309E-23", "1e5"], "DOUBLE", [2, 4.7309e-23, 1e5]),
        (["0.30000000000000004", "1.000000000000000056e-01"], "DOUBLE", [0.1 + 0.2, 0.1]),
        (["-inf", "1.5"], "DOUBLE", [float("-inf"), 1.5]),
        (["-337,49", "+50,00"], "DECIMAL(15,2)", [D("-337.49"), 50]),
        (["+5", "3", "-2"], "BIGINT", [5, 3, -2]),
        (["-.17", ".04"], "DECIMAL(15,2)", [D("-0.17"), D("0.04")]),
        (["74140.28571428571", "0.14285714285714285", "2.0"], "DOUBLE", [74140.28571428571, 1 / 7, 2]),
        (["0.142857142857143", "0.500000000000000"], "DECIMAL(38,15)", [D("0.142857142857143"), D("0.5")]),
        (["0.1234567890123456789"], "DECIMAL(38,19)", [D("0.1234567890123456789")]),
        (["12345678901234.56"], "DECIMAL(38,2)", [D("12345678901234.56")]),
        (["true", "FALSE"], "BOOLEAN", [True, False]),
        (["2024-02-29"], "DATE", [date(2024, 2, 29)]),
        (["03/04/2024", "25/04/2024"], "DATE", [date(2024, 4, 3), date(2024, 4, 25)]),
        (["3/4/2024", "4/25/2024 1:05 PM"], "TIMESTAMP", [datetime(2024, 3, 4), datetime(2024, 4, 25, 13, 5)]),
        (["1 May 2024", "2 JAN 2024"], "DATE", [date(2024, 5, 1), date(2024, 1, 2)]),
        (["January 5, 2024"], "DATE", [date(2024, 1, 5)]),
        (["2024-03-31", "2024-03-31T02:30"], "TIMESTAMP", [datetime(2024, 3, 31), datetime(2024, 3, 31, 2, 30)]),
        (["9999-12-31 00:00:00.0000010"], "TIMESTAMP", [datetime(9999, 12, 31, microsecond=1)]),
        (
            ["2024-01-01 10:00:00+02", "2024-01-01 08:00:00 UTC"],
            "TIMESTAMP WITH TIME ZONE",
            [datetime(2024, 1, 1, 8, tzinfo=UTC)] * 2,
        ),
        (["12:05 AM", "1:02:03pm", "14:00:00"], "TIME", [time(0, 5), time(13, 2, 3), time(14)]),
        (["23:59:01.5"], "TIME", [time(23, 59, 1, 500000)]),
    ],
)
def test_values_prove_a_type(values, type, expected):
    assert proven(values) == (type, expected)


@pytest.mark.parametrize(
    "values",
    [
        ["1", "007"],
        ["+33612345678"],
        ["+33612345678", "-1"],
        ["1", "+44"],
        ["+1.5551234567"],
        ["1.2.10"],
        ["NO", "NA"],
        ["Nan", "inf"],
        ["0x1F"],
        ["2310009E13"],
        ["1e999"],
        ["1e-999"],
        ["9007199254740993", "1e5"],
        ["1" * 39],
        ["1" * 30, "0." + "1" * 10],
        ["1,234"],
        ["1,234", "1.234"],
        ["1,5", "1.5"],
        ["192.168.100.200"],
        ["612 345 678"],
        ["１２"],
        ["03/04/2024"],
        ["25/04/2024", "04/25/2024"],
        ["25/04/24"],
        ["2023-02-29"],
        ["0000-01-01"],
        ["2024-01-01 10:00:00", "2024-01-01 10:00:00Z"],
        ["2024-01-01 23:59:60"],
        ["12:30"],
        ["", " ", None],
    ],
)
def test_other_values_stay_as_written(values):
    assert proven(values) == ("VARCHAR", values)


@pytest.mark.parametrize(
    ("values", "rules", "expected"),
    [
        (["1,234"], {"decimal": ","}, [D("1.234")]),
        (["1,234"], {"decimal": "."}, [1234]),
        (["1.234"], {"thousands": "."}, [1234]),
        (["1,234.5"], {"thousands": ""}, ["1,234.5"]),
        (["03/04/24"], {"date_format": "%m/%d/%y"}, [date(2024, 3, 4)]),
        (["20240304"], {"date_format": "%Y%m%d"}, [date(2024, 3, 4)]),
        (["03/04/2024 10:00"], {"timestamp_format": "%d/%m/%Y %H:%M"}, [datetime(2024, 4, 3, 10)]),
        (["1", "n/a", "-999"], {"null_values": ["n/a", -999]}, [1, None, None]),
        ([" a ", "NA"], {"trim": True, "null_values": "NA"}, ["a", None]),
        (["1"], {"detect_types": False}, ["1"]),
    ],
)
def test_settings_decide(values, rules, expected):
    assert proven(values, **rules)[1] == expected


def test_nanoseconds_are_kept():
    evidence, values = Evidence(TextRules()), pa.array(["1970-01-01 00:00:00.123456789"])
    evidence.add(values)
    assert evidence.convert(values).cast(pa.int64()).to_pylist() == [123456789]


@settings(derandomize=True, database=None, max_examples=150, deadline=None)
@given(
    st.lists(st.from_regex(r"-?[0-9]{0,22}(\.[0-9]{1,20})?(e-?[0-9]{1,2})?", fullmatch=True), min_size=1, max_size=4)
)
def test_no_number_changes(values):
    type, found = proven(values)
    for text, value in zip(values, found, strict=True):
        if type == "DOUBLE" and text:
            assert D(f"{value:.{max(len(text.split('e')[0].replace('.', '').strip('-0')) - 1, 0)}e}") == D(text)
        else:
            assert value == (text if type == "VARCHAR" else D(text) if text else None)


@pytest.mark.parametrize(
    ("type", "values", "expected"),
    [
        ("BIGINT", [], []),
        ("DATE", [], []),
        ("TIME", ["9:30", "12:00 PM"], [time(9, 30), time(12)]),
        ("VARCHAR", ["007", "1.50", ""], ["007", "1.50", ""]),
        ("INTEGER", ["007", "+5", "12.0", "1e3", ""], [7, 5, 12, 1000, None]),
        ("DECIMAL(6,2)", ["1.234,5", "2,500"], [D("1234.5"), D("2.5")]),
        ("DECIMAL(6,3)", ["1.234"], [D("1.234")]),
        ("FLOAT", ["0.5"], [0.5]),
        ("BOOLEAN", ["Yes", "0", None], [True, False, None]),
        ("DATE", ["03/04/2024", "25/04/2024 00:00"], [date(2024, 4, 3), date(2024, 4, 25)]),
        ("TIME", ["9:30"], [time(9, 30)]),
        ("BLOB", [r"\x00ff"], [b"\0\xff"]),
        ("JSON", ['{"a": 1.10}'], ['{"a": 1.10}']),
        ('STRUCT("a" DECIMAL(20,1)[])', ['{"a": [1234567890123456789.5]}'], [{"a": [D("1234567890123456789.5")]}]),
        ("MAP(VARCHAR, BOOLEAN)", ['{"a": true}', None], [[("a", True)], None]),
    ],
)
def test_text_takes_a_declared_type(type, values, expected):
    assert Declared(type).convert(pa.array(values, pa.string())).to_pylist() == expected


@pytest.mark.parametrize(
    ("type", "good", "bad"),
    [
        ("BIGINT", "1", "1.7"),
        ("BIGINT", "1", "1,234"),
        ("BIGINT", "1", "0x10"),
        ("TINYINT", "1", "128"),
        ("DECIMAL(4,1)", "1.2", "1.26"),
        ("DECIMAL(4,1)", "1.2", "1000"),
        ("DECIMAL(38,0)", "1", "1" * 40),
        ("DECIMAL(38,0)", "1", "1e40"),
        ("DECIMAL(38,2)", "1", "1e-90"),
        ("DECIMAL(38,2)", "1", "nan"),
        ("DOUBLE", "1", "9007199254740993"),
        ("FLOAT", "1", "16777217"),
        ("DATE", "25/04/2024", "n/a"),
        ("DATE", "01/01/2024", "03/04/2024"),
        ("DATE", "2024-01-01", "2024-01-01 10:00"),
        ("TIMESTAMP", "2024-01-01", "2024-01-01 10:00:00.1234567"),
        ("TIMESTAMP", "2024-01-01", "2024-01-01 10:00:00+02"),
        ("INTERVAL", "1 day", "00:00:00.1234567"),
        ("UUID", None, "x"),
        ("JSON", "1", "{"),
        ('STRUCT("a" BIGINT)', "{}", '{"b": 1}'),
    ],
)
def test_a_declared_type_refuses_what_it_would_change(type, good, bad):
    with pytest.raises(MisfitAt) as caught:
        Declared(type).convert(pa.array([good, good, bad, good], pa.string()))
    assert (caught.value.index, caught.value.value) == (2, bad)


def stream(values, *, declared=None, limit=None, prove=False):
    table = pa.table({"n": pa.array(values, pa.string())})
    return typed(
        lambda: rows_of(Schema((Column("n", "VARCHAR"),)), table.to_batches(7_000)),
        TextRules(),
        declared=declared or {},
        where="orders.csv",
        locate=lambda row: f"line {row + 2}",
        limit=limit,
        prove=prove,
    )


@pytest.mark.parametrize(
    ("early", "late", "type", "last"),
    [
        ("1", "2.6", "DECIMAL(15,1)", D("2.6")),
        ("1", "007", "VARCHAR", "007"),
        ("2024-01-01", "2024-01-01 10:00", "TIMESTAMP", datetime(2024, 1, 1, 10)),
        (None, "5", "BIGINT", 5),
        ("03/04/2024", "25/04/2024", "DATE", date(2024, 4, 25)),
    ],
)
def test_a_late_value_widens_its_column(early, late, type, last):
    values = [early] * 30_000 + [late]
    with pytest.raises(Widened):
        stream(values).table()
    rows = stream(values, prove=True)
    assert (rows.schema.columns[0].type, rows.table()["n"][-1].as_py()) == (type, last)
    assert any(f'because it holds "{late}"' in each for each in rows.notices) == (early in ("1", "2024-01-01"))


USUAL = [
    *(["1", "-20", " 3 "], ["1.50", "2"], ["1.234"], ["1,5"], ["1,234"], ["0.12345678"], ["0.30000000000000004", "2"]),
    *(["+5"], ["true"], ["2024-01-31"], ["1500-01-01 10:00"], ["03/04/2024"], ["10:00:00"], ["a"], [None]),
]
LATE = [
    *("007", "1e3", "0.5", "0,25", "-1", "1.10", "1234567.12345678", "1,234,567", "9" * 19, "1" * 39, "NA", "", "x"),
    *("2024-01-31 10:00:00.123456789", "2024-1-2", "2024-01-31T10:00", "25/04/2024", "04/25/2024"),
]


def test_a_backlog_gives_in_one_reading_what_starting_over_would(tmp_path, monkeypatch):
    monkeypatch.setattr(proof, "SAMPLE_ROWS", 5)
    schema, starts = Schema(tuple(Column(name, "VARCHAR") for name in "abc")), []

    def read(table, prove, backlog=None):
        def text():
            starts.append(backlog)
            return rows_of(schema, table.to_batches(4))

        rows = typed(text, TextRules(), declared={}, where="t", locate=str, limit=None, prove=prove, backlog=backlog)
        return rows.table()

    for seed in range(60):
        dice = random.Random(seed)
        columns = [dice.choices(usual, k=16) for usual in dice.choices(USUAL, k=3)]
        for _ in range(dice.randint(0, 4)):
            dice.choice(columns)[dice.randrange(5, 16)] = dice.choice(LATE)
        table, backlog = pa.table(columns, schema=schema.arrow), Backlog(tmp_path)
        found = read(table, False, backlog)
        assert starts.count(backlog) == 1
        expected = settled(partial(read, table))
        for name in "abc":
            # A column whose values all fit stays as the sample has it, whatever becomes of the others.
            assert (
                found[name] == expected[name]
                or found[name] == read(pa.table([table[name]] * 3, schema=schema.arrow), False)[name]
            ), seed


def test_nanoseconds_do_not_join_an_earlier_year_that_they_cannot_count():
    values = ["1500-01-01 10:00:00", "2024-01-01 10:00:00.123456789"]
    assert proven(values) == ("VARCHAR", values)


def test_late_text_in_an_empty_column_needs_no_second_pass():
    assert stream([None] * 30_000 + ["x"]).table()["n"][-1].as_py() == "x"


def test_a_limit_reads_only_the_sample():
    assert stream(["1"] * SAMPLE_ROWS + ["x"], limit=5).table()["n"].type == pa.int64()


def test_a_late_misfit_fails_a_declared_column():
    with pytest.raises(TodError) as caught:
        stream(["1"] * 15_118 + ["n/a"], declared={"n": "DECIMAL(12,2)"}).table()
    assert str(caught.value) == (
        'orders.csv, line 15120: "n/a" in column n is not a DECIMAL(12,2). '
        "Add it to null_values, or make the column text."
    )


@pytest.mark.parametrize(
    ("values", "setting"),
    [
        (["03/04/2024"], "date_format"),
        (["25/04/24"], "%d/%m/%y"),
        (["25-APR-24"], "%d-%b-%y"),
        (["2024-01-01", "0000-00-00"], '"0000-00-00" is not a date'),
        (["25/04/2024", "26/04/2024", "04/25/2024"], '"04/25/2024" is not a date'),
        (["2024-01-01 10:00:00", "2024-01-01 10:00:00Z"], "has a time zone"),
        (["5", "1,234"], 'the mark in "1,234"'),
        (["1.234.567"], "thousands"),
        (["$5", "12.5 %"], "has a unit"),
        (["1", "2", "n/a"], "null_values"),
    ],
)
def test_a_notice_names_the_setting_that_would_type_a_column(values, setting):
    (notice,) = stream(values).notices
    assert setting in notice
