"""The library names parameters, and the command line names flags."""

import ast
import json
import re
from pathlib import Path

import pytest
import typer

import mahavec as mv
from mahavec.cli import app
from mahavec.report.flags import FLAGS
from tests.synthetic import quick, textures


def library_texts():
    """Every string of the library that is not a docstring."""
    for path in Path(mv.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            is_shown = "cli" in path.parts or path.name == "flags.py"
            if not is_shown and isinstance(node, ast.Constant) and node not in docstrings:
                yield str(node.value)


def test_no_message_of_the_library_names_a_flag():
    recipes = {"fast --metric local", "fast --encoding bow"}  # What `choice_.method` may be.
    assert {text for text in library_texts() if re.search(r"--[a-z]", text)} == recipes


def test_every_marked_parameter_becomes_a_flag_that_exists():
    commands = typer.main.get_command(app).commands.values()
    options = {
        flag for c in commands for each in c.params for flag in each.opts + each.secondary_opts
    }
    assert {flag.split()[-1] for flag in FLAGS.values()} <= options
    marked = {name for text in library_texts() for name in re.findall(r"`(\w+)`", text)}
    assert {name for name in marked if "--" + name.replace("_", "-") in options} <= set(FLAGS)


@pytest.mark.parametrize(
    ("settings", "in_python", "line", "on_the_terminal"),
    [
        ({"overlap": 4}, "Set `tile` as well", ["--overlap", 4], "Set --tile as well"),
        ({"n_jobs": 0}, "^n_jobs must be", ["--jobs", 0], "error: --jobs must be"),
        ({"encoding": "x"}, "^encoding must be", ["--encoding", "x"], "error: --encoding must be"),
    ],
)
def test_one_mistake_in_both(run, folder, tmp_path, settings, in_python, line, on_the_terminal):
    with pytest.raises(ValueError, match=in_python):
        quick(**settings).fit(*textures(1))
    assert on_the_terminal in run("train", folder, "-o", tmp_path / "m", *line, status=1).stderr


def test_the_tables_encoding_is_not_the_methods(run, folder):
    refused = run("inspect", folder, "--table-encoding", "cp1251", status=1)
    assert "error: --table-encoding applies to a label table" in refused.stderr


def test_the_files_that_a_command_writes_name_flags(run, model, new_folder, tmp_path):
    run("score", model, new_folder, "--json", tmp_path / "j", "--report", tmp_path / "r")
    assert "--group-pattern" in json.loads((tmp_path / "j").read_text())["warnings"][-1]
    assert "--group-pattern" in (tmp_path / "r").read_text("utf-8")
