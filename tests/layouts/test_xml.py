from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tod_dagster.engine.rows import SAMPLE_ROWS, Widened
from tod_dagster.layouts.file import File
from tod_dagster.layouts.nested import layout
from tod_dagster.layouts.reading import read_files
from tod_dagster.layouts.xml.document import PIECE
from tod_dagster.project.errors import TodError


@pytest.fixture
def read(tmp_path):
    def read(content, options=None, prove=False, **settings):
        path = tmp_path / "t.xml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        settings["options"] = {f"read.xml.{name}": value for name, value in (options or {}).items()}
        rows = read_files([File.local(path)], settings, prove=prove)
        return rows.table().to_pylist(), " ".join(rows.notices)

    return read


def table(*rows):
    return "<t>\n" + "".join(f"<r>{row}</r>\n" for row in rows) + "</t>"


TWO = [{"a": 1}, {"a": 2}]
CAFE = table("<a>café 5€</a>")


@pytest.mark.parametrize("piece", [3, PIECE])
@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('<r k="1">hi</r>', [{"_k": 1, "_VALUE": "hi"}]),
        ("<r><a>x<b>y</b></a><c>z</c></r>", [{"a": {"_VALUE": "x", "b": "y"}, "c": "z"}]),
        (table("<a>1</a>", "<a> 2 </a>"), TWO),
        ("<r><a>1</a></r>\n<r><a>2</a></r>", TWO),
        ("<r><r><a>1</a></r><r><a>2</a></r></r>", TWO),
        ('\n<?xml version="1.0"?><a><b><r><a>1</a></r><r><a>2</a></r></b></a>', TWO),
        ("<t><n>a</n><n>b</n></t>", [{"_VALUE": "a"}, {"_VALUE": "b"}]),
        (table("<a>1</a><a>2</a><b/>"), [{"a": [1, 2], "b": ""}]),
        (table("<a>1</a><a>2</a>", "<a>3</a>", ""), [{"a": [1, 2]}, {"a": [3]}, {"a": None}]),
        (table("<a>5</a>", '<a u="$">6</a>'), [{"a": {"_VALUE": 5, "_u": None}}, {"a": {"_VALUE": 6, "_u": "$"}}]),
        (table("<a>\n</a>", "<a><b>1</b></a>"), [{"a": {"b": None}}, {"a": {"b": 1}}]),
        (table("<a> x </a>", "<a/>", '<a xsi:nil="true"/>'), [{"a": " x "}, {"a": ""}, {"a": None}]),
        (table("<a>007</a><b>1234567890123456.78</b>"), [{"a": "007", "b": Decimal("1234567890123456.78")}]),
        (table("<a>x<!-- c --><![CDATA[<&]]>&#233;&lt;</a>"), [{"a": "x<&é<"}]),
        ('<!DOCTYPE t [<!ENTITY e "x">]>' + table("<a>&e;</a>"), [{"a": "x"}]),
        ('<!DOCTYPE t SYSTEM "t.dtd">' + table('<a k="&amp;"/>'), [{"a": {"_k": "&"}}]),
        ('<t xmlns:p="u"><r p:k="1"><p:a>2</p:a></r></t>', [{"_p:k": 1, "p:a": 2}]),
        (('<?xml version="1.0" encoding="windows-1252"?>' + CAFE).encode("cp1252"), [{"a": "café 5€"}]),
        (('<?xml version="1.0" encoding="UTF-8"?>' + CAFE).encode("utf-16"), [{"a": "café 5€"}]),
        ("<rows/>", []),
    ],
)
def test_rows_with_no_settings(read, monkeypatch, piece, content, expected):
    monkeypatch.setattr(layout, "PIECE", piece)
    assert read(content)[0] == expected


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        ('<t v="2"><title>x</title><r><a>1</a></r><r><a>2</a></r></t>', "outside the rows r: t/@v, t/title."),
        (table("one<b>two</b>three"), "text stands between the elements of r"),
        (table("<a>03/04/2024</a>"), "Set date_format"),
        (table("<a>1</a><A>2</A>"), "A became A_2"),
    ],
)
def test_notices(read, content, notice):
    assert notice in read(content)[1]


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        ('<o Name="A B">17</o>', {}, {"o": {"_Name": "A B", "_VALUE": 17}}),
        ('<o Name="A B">17</o>', {"excludeAttribute": True}, {"o": 17}),
        ('<o n="x">17</o>', {"attributePrefix": "@", "valueTag": "#"}, {"o": {"@n": "x", "#": 17}}),
        ("<a>-</a><b>1</b>", {"nullValue": "-"}, {"a": None, "b": 1}),
        ("<a> </a>", {"treatEmptyValuesAsNulls": "true"}, {"a": None}),
        ("<a>\n x </a>", {"ignoreSurroundingSpaces": True}, {"a": "x"}),
        ('<p:a q:k="1"/>', {"ignoreNamespace": True}, {"a": {"_k": 1}}),
        ("<a>1</a>", {"inferSchema": False}, {"a": "1"}),
        ("<a>é</a>", {"charset": "ISO-8859-1"}, {"a": "Ã©"}),
        ("<a>03/04/2024</a>", {"dateFormat": "dd/MM/yyyy"}, {"a": date(2024, 4, 3)}),
        ("<a>3.4.24T05h06</a>", {"timestampFormat": "d.M.yy'T'HH'h'mm"}, {"a": datetime(2024, 4, 3, 5, 6)}),
    ],
)
def test_options(read, row, options, expected):
    assert read(table(row), options, row_tag="r")[0] == [expected]


PARIS = {"timezone": "Europe/Paris", "timestampFormat": "dd/MM/yyyy HH:mm"}


@pytest.mark.parametrize(
    ("options", "values"),
    [
        ({"dateFormat": "dd/MM/yy"}, {"03/04/75": date(2075, 4, 3), "29/02/00": date(2000, 2, 29)}),
        ({"dateFormat": "yyMMdd"}, {"991231": date(2099, 12, 31)}),
        ({"dateFormat": "dd/MM/yy"}, {"03/04/75 10:30": datetime(2075, 4, 3, 10, 30)}),
        ({"dateFormat": "%d/%m/%y"}, {"03/04/75": date(1975, 4, 3)}),
        (
            {"timestampFormat": "dd/MM/yy HH:mmXXX"},
            {"01/01/00 00:30+01:00": datetime(1999, 12, 31, 23, 30, tzinfo=UTC)},
        ),
        ({"dateFormat": "dd/MM/yyyy"}, {"03/04/2024": date(2024, 4, 3), "2024-05-06": date(2024, 5, 6)}),
        ({"dateFormat": "yyyy-dd-MM"}, {"2024-03-04": date(2024, 4, 3)}),
        ({"dateFormat": "dd/MM/yyyy"}, {"03/04/2024": "03/04/2024", "31/02/2024": "31/02/2024"}),
        (
            PARIS,
            {
                "01/07/2024 12:00": datetime(2024, 7, 1, 10, tzinfo=UTC),
                "2024-01-01T12:00:00.5": datetime(2024, 1, 1, 11, 0, 0, 500000, UTC),
                "2024-01-01T12:00:00Z": datetime(2024, 1, 1, 12, tzinfo=UTC),
                "27/10/2024 02:30": datetime(2024, 10, 27, 0, 30, tzinfo=UTC),
            },
        ),
        (PARIS, {"31/03/2024 02:30": "31/03/2024 02:30"}),
        (PARIS, {"01/01/1880 12:00": "01/01/1880 12:00"}),
        (PARIS, {"2024-03-31": date(2024, 3, 31)}),
        ({"timezone": "+02:00"}, {"2024-01-01 12:00": datetime(2024, 1, 1, 10, tzinfo=UTC)}),
        ({"samplingRatio": 0.01}, {"1": "1", "x": "x"}),
    ],
)
def test_values_are_read_as_in_spark_xml(read, options, values):
    """Its README's options, and Java's DateTimeFormatter, in which yy has the base 2000."""
    rows = read(table(*(f"<a>{each}</a>" for each in values)), options, row_tag="r")[0]
    assert [row["a"] for row in rows] == list(values.values())


def test_a_declared_date_takes_both_its_format_and_iso(read):
    content, fields = table("<a>03/04/75</a>", "<a>1975-04-03</a>"), [{"name": "a", "type": "DATE"}]
    assert read(content, {"dateFormat": "dd/MM/yy"}, fields=fields)[0] == [
        {"a": date(year, 4, 3)} for year in (2075, 1975)
    ]


@pytest.mark.parametrize("piece", [7, 1 << 20])
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("VARCHAR", ['<b k="1"><a>é</a></b><c/>', "<c>3</c>", None]),
        ("VARCHAR[]", [['<b k="1"><a>é</a></b>', "<c/>"], ["<c>3</c>"], None]),
    ],
)
def test_a_wildcard_field_takes_the_undeclared_elements(read, monkeypatch, piece, kind, expected):
    monkeypatch.setattr(layout, "PIECE", piece)
    content = table('<b k="1"><a>é</a></b><a>1</a><c/>', "<a>2</a><c>3</c>", "<a>3</a>")
    rows = read(content, {"wildcardColName": "rest"}, fields=[{"name": "a"}, {"name": "rest", "type": kind}])[0]
    assert rows == [{"a": number, "rest": rest} for number, rest in enumerate(expected, 1)]


@pytest.mark.parametrize("piece", [3, PIECE])
@pytest.mark.parametrize("bad", ["<r><a>x</r>", "<r></a></r>", "<r><a>R&D</a></r>", "<r k=1><a/></r>", "<r><a>2</a>"])
def test_modes_for_a_malformed_row(read, monkeypatch, piece, bad):
    monkeypatch.setattr(layout, "PIECE", piece)
    content = f"<t>\n<r><a>1</a></r>\n{bad}\n<r><a>2</a></r>\n{bad}\n</t>"
    with pytest.raises(TodError, match=r"line \d: this is not well-formed.*read.xml.mode"):
        read(content, row_tag="r")
    rows, notices = read(content, {"mode": "dropMalformed"}, row_tag="r")
    assert rows == TWO
    assert "dropped: 2 rows, first at line 3, 5" in notices
    rows, _ = read(content, {"mode": "PERMISSIVE", "columnNameOfCorruptRecord": "bad"}, row_tag="r")
    assert [row["bad"] for row in rows] == [None, bad, None, bad]


XSD = """<s:schema xmlns:s="http://www.w3.org/2001/XMLSchema">{}<s:element name="r"><s:complexType><s:sequence>
<s:element name="a" type="s:int"/></s:sequence></s:complexType></s:element></s:schema>"""


def test_rows_are_checked_against_an_xsd(read, tmp_path):
    (tmp_path / "r.xsd").write_text(XSD.format(""))
    content, options = table("<a>1</a>", "<a>x</a>", "<a>2</a>"), {"rowValidationXSDPath": "r.xsd"}
    with pytest.raises(TodError, match=r"line 3: the row breaks its XSD: .*'x'"):
        read(content, options)
    assert read(content, options | {"mode": "DROPMALFORMED"})[0] == TWO
    (tmp_path / "r.xsd").write_text(XSD.format('<s:include schemaLocation="other.xsd"/>'))
    with pytest.raises(TodError, match="fetches none"):
        read(content, options)


@pytest.mark.parametrize(
    ("late", "first"),
    [("<a>1</a><a>2</a>", {"a": [1]}), ('<a k="2"/>', {"a": {"_VALUE": 1, "_k": None}}), ("<a>007</a>", {"a": "1"})],
)
def test_a_late_surprise_widens(read, late, first):
    content = table(*["<a>1</a>"] * SAMPLE_ROWS, late)
    with pytest.raises(Widened):
        read(content)
    rows, notices = read(content, prove=True)
    assert rows[0] == first
    assert "first 10,000 records" in notices


def test_declared_types_apply_to_the_text_as_written(read):
    fields = [{"name": "b", "type": "int[]"}, {"name": "a", "type": "text"}]
    assert read(table("<a>1.50</a><b>007</b>"), fields=fields)[0] == [{"b": [7], "a": "1.50"}]


BOMB = '<!ENTITY e0 "laugh">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("<!-- nothing -->", {}, "holds no XML element"),
        ("<t>\n<r><a>1</a></r>\n<r><a>2", {}, "line 3: the file ends"),
        ("<t>\n<r><a>1</a></r>\n<r><a", {}, "line 3: the file ends"),
        ("<t><r><a>1</a></r>", {}, "the file ends"),
        ('<t><a k="1"/><a k="2"/><b k="3"/><b k="4"/></t>', {}, "several kinds of rows: a, b"),
        (table("<book/>"), {"row_tag": "Book"}, "Did you mean book"),
        (table(""), {"options": {"excludeAttributes": True}}, "Did you mean read.xml.excludeAttribute"),
        (table(""), {"options": {"timezone": "Mars/Base"}}, "not a time zone"),
        (table(""), {"options": {"dateFormat": "QQ yyyy"}}, "QQ in QQ yyyy"),
        (table(""), {"options": {"rowValidationXSDPath": "../r.xsd"}}, "outside the folder"),
        ('<!DOCTYPE t [<!ENTITY e SYSTEM "t.xml">]>' + table("<a>&e;</a>"), {}, "line 2: .* fetches nothing"),
        ('<!DOCTYPE t SYSTEM "t.dtd">' + table("<a>&e;</a>"), {}, "fetches nothing"),
        ('<!DOCTYPE t SYSTEM "t.dtd">' + table('<a k="&e;"/>'), {}, "fetches nothing"),
        (f"<!DOCTYPE t [{BOMB}]>" + table("<a>&e9;</a>"), {}, "entities expand"),
        (table("<a>1</a>", "<a>x</a>"), {"fields": [{"name": "a", "type": "int"}]}, 'line 3: "x" in column a'),
        (table("<a>x</a>", "<a>long</a>"), {"max_cell_length": 3}, "line 3: .* max_cell_length"),
        (table("<a/><b/><c/>"), {"max_columns": 2}, "max_columns"),
        pytest.param("<a>" * 100_000, {}, "max_depth", id="deep"),
    ],
)
def test_refusals(read, content, settings, message):
    with pytest.raises(TodError, match=message):
        read(content, **settings)


@pytest.mark.parametrize(
    "shape",
    [
        '<t><r a="{}"/></t>',
        '<t a="{}"><r/></t>',
        "<t><!--{}--></t>",
        "<!--{}--><t/>",
        "<t><?p {}?></t>",
        "<t><{}/></t>",
    ],
)
def test_markup_that_is_too_long_is_refused_before_its_end(read, shape):
    # The file breaks off, which a reader that went on would report instead.
    content = shape.partition("{}")[0] + "x" * 3_000_000
    with pytest.raises(TodError, match="a tag, a comment or a declaration is longer than 1,000,000 bytes"):
        read(content, max_cell_length=1_000_000)


@pytest.mark.parametrize("last", [1_000_000, 700_000, 400_000])
def test_attributes_up_to_the_limit_are_read(read, last):
    rows = [{"_a": "x" * length} for length in (1_000_000, 1_000_000, last)]
    content = "<t>" + "".join(f'<r a="{row["_a"]}"/>' for row in rows) + "</t>"
    assert read(content, max_cell_length=1_000_000)[0] == rows


def test_thousands_of_kinds_of_rows_are_refused(read):
    with pytest.raises(TodError, match=r"several kinds of rows: a0, .* and 14,992 more"):
        read("<t>" + "".join(f'<a{n} b="1"/>' * 2 for n in range(15_000)) + "</t>")
