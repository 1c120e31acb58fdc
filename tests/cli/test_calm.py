"""The help is in order, a result leads with plain words, and every file is announced."""

import csv
import re
from collections import Counter
from pathlib import Path

import pytest


def panels(text):
    return re.findall(r"(?m)^([A-Z].*):$", text)


def test_the_help_groups_the_commands_by_job(run):
    text = run("--help").stdout
    assert panels(text)[:3] == ["Options", "Start", "Make a model, and measure it"]
    assert "Commands" not in panels(text)


@pytest.mark.parametrize("command", ["train", "evaluate", "predict", "score", "count", "map"])
def test_a_few_common_options_come_first(run, command):
    text = run(command, "--help").stdout
    assert panels(text)[:2] == ["Arguments", "Options"]
    assert panels(text)[-1].startswith("Cores")
    common = text.partition("\nOptions:")[2].partition("\n\n")[0]
    assert 3 <= len(re.findall(r"(?m)^  -", common)) <= 10


@pytest.mark.parametrize(
    "line",
    [
        "inspect DATA --json out.json",
        "inspect MODEL --json out.json",
        "train DATA --method EucFV --words 2 -o out.safetensors --json out.json",
        "score MODEL DATA --json out.json --suspects out.csv --figures out.figures",
        "predict MODEL DATA -o out.csv --report out.html",
        "encode MODEL DATA -o out.npy",
        "similar DATA --in DATA --method EucFV --words 2 -o out.csv",
    ],
)
def test_a_command_that_writes_a_file_says_so(
    run, folder, other_model, line, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = run(*({"DATA": folder, "MODEL": other_model}.get(word, word) for word in line.split()))
    for name in re.findall(r"out\.\w+", line):
        assert Path(name).exists()
        assert re.search(rf"(?m) (in|as) {name}/?$", result.stdout + result.stderr)


def test_predict_sums_up_the_table_that_it_wrote(run, folder, model, tmp_path):
    result = run("predict", model, folder, "-o", table := tmp_path / "answers.csv")
    counts = Counter(row["label"] for row in csv.DictReader(table.read_text().splitlines()))
    assert not result.stdout
    assert f"The answers for {counts.total()} images are " in result.stderr
    assert all(f"{label} ({count})" in result.stderr for label, count in counts.items())


def test_a_result_leads_with_two_lines(run, folder, other_model):
    first, second, gap, *_ = run("score", other_model, folder).stdout.splitlines()
    assert re.fullmatch(r"The method .* correctly\. On new images .* \(95% interval\)\.", first)
    assert "balanced accuracy" in second
    assert not gap


@pytest.mark.parametrize("line", ["train", "train a -o b --colour", "trian", "predict a b --top 0"])
def test_a_malformed_command_is_refused_as_any_other(run, line):
    assert re.fullmatch(r"error: [A-Z].*\n.*--help' .*\n", run(*line.split(), status=2).stderr)


def test_a_file_in_the_wrong_place_is_named_for_what_it_is(run, folder, model):
    image = next(folder.rglob("*.png"))
    assert "comes first" in run("predict", image, model, status=1).stderr
    assert "mahavec score" in run("evaluate", model, folder, status=1).stderr


def test_every_option_that_takes_a_value_names_it_in_the_help(run):
    for command in re.findall(r"(?m)^  ([a-z]+)  ", run("--help").stdout):
        assert not re.search(r"None|<\w|\[x>", run(command, "--help").stdout), command
