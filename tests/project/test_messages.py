"""A message keeps its typed remedies on its way, and none is left in its prose."""

import ast
import pickle
import re
from functools import cache
from pathlib import Path
from typing import get_args

import pytest
import typer

import tod_dagster
from tod_dagster.cli.app import app
from tod_dagster.project.errors import TodError, unquoted
from tod_dagster.project.message_fields import recalled, stored
from tod_dagster.project.messages import Command, CommandName, Message, Option, OptionName, joined, parts_of

PACKAGE = Path(tod_dagster.__file__).parent
FORCE = Option("run --force")


def test_it_reads_as_on_the_command_line_and_a_users_text_stays_prose():
    error = TodError(
        "Column --force holds `tod ls`. Use ", Option("migrate --mode", "merge"), ", or ", Command("ls", "a")
    )
    assert str(error) == "Column --force holds `tod ls`. Use --mode merge, or `tod ls a`"
    assert parts_of(error) == (
        *("Column --force holds `tod ls`. Use ", Option("migrate --mode", "merge")),
        *(", or ", Command("ls", "a")),
    )


@pytest.mark.parametrize(
    ("change", "parts"),
    [
        (lambda it: TodError("a.csv: ", TodError(it)), ('a.csv: "x" is bad. Use ', FORCE, ".")),
        (lambda it: "So " + it + " Go.", ('So "x" is bad. Use ', FORCE, ". Go.")),
        (lambda it: joined(["One.", it]), ('One. "x" is bad. Use ', FORCE, ".")),
        (lambda it: pickle.loads(pickle.dumps(it)), ('"x" is bad. Use ', FORCE, ".")),
        (lambda it: recalled(stored(it)), ('"x" is bad. Use ', FORCE, ".")),
        (lambda it: it[12:], ("Use ", FORCE, ".")),
        (lambda it: it[:-3], ('"x" is bad. Use --for',)),
        (lambda it: it.replace("x", "y"), ('"y" is bad. Use --force.',)),
        (unquoted, ('"…" is bad. Use ', FORCE, ".")),
        (lambda it: unquoted(Message(it, Command("ls", "secret"), ' "y" ', FORCE)), ('"…" ', FORCE)),
    ],
)
def test_its_parts_say_what_its_text_does(change, parts):
    changed = change(Message('"x" is bad. Use ', FORCE, "."))
    assert parts_of(changed) == parts
    assert str(changed) == "".join(map(str, parts))


def test_each_option_and_command_is_one_of_the_command_line():
    root = typer.main.get_command(app)
    assert set(get_args(CommandName)) <= set(root.commands)
    for name in get_args(OptionName):
        path, flag = re.match(r"([a-z ]+) (-\S+)", name).groups()
        command = root
        for word in path.split():
            command = command.commands[word]
        assert flag in {each for parameter in command.params for each in parameter.opts}, name


@cache
def modules():
    """The command line's own messages reach no other door."""
    files = sorted(set(PACKAGE.rglob("*.py")) - set((PACKAGE / "cli").rglob("*.py")))
    sources = {str(file.relative_to(PACKAGE)): file.read_text() for file in files}
    may_hold = re.compile(r"--[a-z]|`tod |TodError.* as |in \S*notices|project\.messages|\{[A-Z_]+\}")
    del sources["project/messages.py"]
    return {file: list(ast.walk(ast.parse(text))) for file, text in sources.items() if may_hold.search(text)}


def test_no_prose_names_a_flag_or_a_command():
    """Write an `Option` or a `Command` in its place."""
    named = re.compile(rf"`tod ({'|'.join(typer.main.get_command(app).commands)})\b|\w --[a-z]|^--[a-z-]+:? ")
    found = []
    for file, nodes in modules().items():
        no_prose = {each.value for each in nodes if isinstance(each, ast.Expr)}
        no_prose |= {each.args[0] for each in nodes if is_call(each, "Option", "Code") and each.args}
        texts = (each for each in nodes if isinstance(each, ast.Constant) and each not in no_prose)
        found += [(file, each.lineno) for each in texts if named.search(str(each.value))]
    assert found == []


def flattened(nodes, constants):
    """The f-strings that take in a caught `TodError`, one of some notices, or a name that is given a `Message`."""
    logged = {part for each in nodes if is_call(each, "log", "warning") for part in each.args}
    functions = [each for each in nodes if isinstance(each, ast.FunctionDef)]
    makers = ["Message", *(each.name for each in functions if any(map(returns_message, ast.walk(each))))]
    for scope in nodes:
        if isinstance(scope, ast.ExceptHandler) and "TodError" in ast.unparse(scope.type or ast.Constant("")):
            names = {scope.name}
        elif isinstance(scope, ast.ListComp | ast.GeneratorExp):
            names = {
                ast.unparse(each.target) for each in scope.generators if ast.unparse(each.iter).endswith("notices")
            }
        elif isinstance(scope, ast.FunctionDef | ast.Module):
            names = constants if isinstance(scope, ast.Module) else given_messages(ast.walk(scope), *makers)
        else:
            continue
        for text in ast.walk(scope) if names else ():
            if isinstance(text, ast.JoinedStr) and text not in logged:
                taken = {getattr(getattr(each, "value", None), "id", "") for each in text.values}
                yield from ((text.lineno, name) for name in taken & names)


def given_messages(nodes, *makers):
    return {
        ast.unparse(each.targets[0] if isinstance(each, ast.Assign) else each.target)
        for each in nodes
        if isinstance(each, ast.Assign | ast.NamedExpr) and any(is_call(part, *makers) for part in ast.walk(each.value))
    }


def returns_message(node):
    return isinstance(node, ast.Return) and is_call(node.value, "Message")


def is_call(node, *names):
    return isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in names


def test_no_f_string_flattens_a_message():
    """Write `TodError(f"{where}: ", error)` or `Message(f"{name}: ", notice)`."""
    constants = {name for nodes in modules().values() for name in given_messages(nodes[0].body, "Message")}
    assert [(file, *each) for file, nodes in modules().items() for each in flattened(nodes, constants)] == []
