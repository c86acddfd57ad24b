"""The pages reword the remedies that name commands, by a table that must keep up with the messages."""

import ast
import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def messages():
    for file in (ROOT / "tod_dagster").rglob("*.py"):
        if re.search("`tod | --", source := file.read_text()):
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.JoinedStr | ast.Constant):
                    yield "".join(str(getattr(part, "value", "")) for part in getattr(node, "values", [node]))


def test_each_reworded_remedy_is_in_some_message():
    text, remedies = "\n".join(messages()), json.loads((ROOT / "web/src/ui/remedies.json").read_text())
    assert [typed for typed, _ in remedies if not re.search(typed, text)] == []
