import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tod_dagster.connections.remote import without_secrets
from tod_dagster.project.address import Address

NAMES = st.text("a/#%2F5. é", min_size=1).filter(lambda name: name not in (".", ".."))


@settings(derandomize=True, database=None)
@given(st.lists(NAMES, max_size=3))
def test_any_names_survive_being_written(names):
    address = Address("c", tuple(names))
    assert Address.parse(str(address)) == address


@pytest.mark.parametrize(
    ("glob", "address", "matches"),
    [
        ("w/*.csv", "w/a.csv", True),
        ("w/*.csv", "w/in/a.csv", False),
        ("w/**/*.csv", "w/in/deep/a.csv", True),
        ("w/20*", "w/2024/a.csv", True),
        ("w/*", "x/a.csv", False),
    ],
)
def test_globs(glob, address, matches):
    assert Address.parse(glob).matches(Address.parse(address)) is matches


@pytest.mark.parametrize(
    ("url", "saved", "secrets"),
    [
        ("x://me:p%40ss@host:1/db", "x://me@host:1/db", {"password": "p@ss"}),
        ("x://me:a@b/c#d@host/db", "x://me@host/db", {"password": "a@b/c#d"}),
        ("x://me@host:1/db?ssl=on&password=p", "x://me@host:1/db?ssl=on", {"password": "p"}),
        ("x://host:1/db?user=me@home", "x://host:1/db?user=me@home", {}),
        ("x://me:p@host/db?app=a@b", "x://me@host/db?app=a@b", {"password": "p"}),
    ],
)
def test_secrets_are_taken_out_of_a_url(url, saved, secrets):
    assert without_secrets(url) == (saved, secrets)


@pytest.mark.parametrize(
    ("message", "about"),
    [
        ("a#1.json: comments were passed over.", "w/in/a%231.json: comments were passed over."),
        ("a#1.json is read as xml.", "w/in/a%231.json is read as xml."),
        ("a#1.json.gz: it is empty.", "w/in/a%231.json: a#1.json.gz: it is empty."),
    ],
)
def test_a_message_names_its_file_once(message, about):
    assert Address("w", ("in", "a#1.json")).about(message) == about
