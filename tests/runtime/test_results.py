from itertools import count
from pathlib import Path

import pytest

import mahavec as mv
from mahavec.runtime.results import results_folder


def write(folder, text, names=("a.csv", "b.ome.tif", "sub/c.csv"), earlier=()):
    with results_folder(folder, earlier) as draft:
        for name in names:
            (draft / name).parent.mkdir(exist_ok=True)
            (draft / name).write_text(text)


def held(folder):
    visible = (f for f in folder.rglob("*") if "/." not in f"/{f.relative_to(folder).as_posix()}")
    return {f.relative_to(folder).as_posix(): f.read_text() for f in visible if f.is_file()}


def test_a_run_replaces_the_last_and_keeps_what_is_the_users(tmp_path):
    write(tmp_path, "old")
    for name in ("notes.txt", "b.ome.tif"):
        (tmp_path / name).write_text("mine")
    with (
        pytest.warns(mv.MahavecWarning, match="b.ome.tif as b-kept-1.ome.tif"),
        pytest.warns(mv.MahavecWarning, match="of an earlier run are deleted from .*: a.csv, sub"),
    ):
        write(tmp_path, "new", ["b.ome.tif"])
    assert held(tmp_path) == {"b.ome.tif": "new", "b-kept-1.ome.tif": "mine", "notes.txt": "mine"}
    assert not (tmp_path / "sub").exists()


@pytest.mark.parametrize("record", [None, "{", '{"../outside": "", "a.csv": 3}'])
def test_without_a_sound_record_every_earlier_file_is_kept(tmp_path, record):
    (folder := tmp_path / "results").mkdir()
    for name in ("a.csv", "a-kept-1.csv", "stale.csv", "../outside"):
        (folder / name).write_text(name)
    if record:
        (folder / ".mahavec-results.json").write_text(record)
    with pytest.warns(mv.MahavecWarning, match="may hold your changes"):
        write(folder, "new", ["a.csv"], earlier=["stale.csv"])
    assert held(folder) == {
        "a.csv": "new",
        "a-kept-1.csv": "a-kept-1.csv",
        "a-kept-2.csv": "a.csv",
        "stale-kept-1.csv": "stale.csv",
    }
    assert (tmp_path / "outside").exists()


@pytest.mark.parametrize("failing", range(8))
def test_old_and_new_never_lie_together_and_a_failure_leaves_the_old(
    tmp_path, monkeypatch, failing
):
    write(tmp_path, "old")
    before, calls, rename = held(tmp_path), count(), Path.rename

    def watched(source, target):
        assert len(set(held(tmp_path).values())) <= 1  # A kill would leave it so.
        if next(calls) == failing:
            raise PermissionError(13, "it is open in another program")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", watched)
    with pytest.raises(PermissionError, match="open in another program"):
        write(tmp_path, "new")
    assert held(tmp_path) == before
    write(tmp_path, "new")
    assert held(tmp_path) == dict.fromkeys(before, "new")


def test_a_failed_run_leaves_no_new_folder(tmp_path):
    with pytest.raises(FileNotFoundError):
        write(tmp_path / "results", "new", ["a.csv", "no/such/b.csv"])
    assert not list(tmp_path.iterdir())
