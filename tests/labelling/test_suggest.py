"""`suggest` and `mahavec similar`, and the vectors that they keep."""

import csv
import io
import shutil

import numpy as np
import pandas as pd
import pytest
import tifffile
from sklearn.metrics.pairwise import cosine_similarity
from typer.testing import CliRunner

import mahavec as mv
from mahavec.cli import app
from mahavec.features.backbones import official
from mahavec.labelling import index
from mahavec.labelling.active_learning import next_to_label, ridge_scores
from mahavec.preprocessing.preprocessor import Preprocessor
from tests.synthetic import stripes, textures, write_image, write_unsorted

QUICK = mv.ImageEncoder("EucFV", n_words=4)


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype("f")


def test_the_first_choice_finds_the_rare_kinds():
    kinds = np.repeat(range(5), [150, 30, 6, 6, 6])
    vectors = unit(np.eye(20)[kinds] + np.random.default_rng(0).normal(0, 0.03, (len(kinds), 20)))
    none, everything = np.full(len(kinds), -1), np.ones(len(kinds), bool)
    chosen = next_to_label(vectors, none, np.arange(len(kinds)), None, everything, 5, 0)
    assert sorted(kinds[chosen]) == [0, 1, 2, 3, 4]


def test_later_choices_lie_between_the_classes_and_spare_copies():
    angles = np.linspace(0, np.pi / 2, 101)
    vectors = unit(np.column_stack([np.cos(angles), np.sin(angles)]))
    codes, duplicates = np.full(101, -1), np.arange(101)
    codes[:3], codes[-3:], duplicates[48:53] = 0, 1, 50
    scores = ridge_scores(vectors, codes, duplicates)
    chosen = next_to_label(vectors, codes, duplicates, scores, codes < 0, 6, 0)
    assert np.abs(chosen - 50).max() <= 9
    assert len(set(duplicates[chosen])) == 6


def test_it_gives_distinct_images_without_a_label_until_none_is_left():
    images, truth = textures(5, shape=(40, 40))
    labels = [None] * 15
    for size in (6, 6, 3):
        chosen = mv.suggest(images, labels, n=6, method=QUICK)
        assert len(set(chosen)) == size
        assert all(labels[n] is None for n in chosen)
        assert np.array_equal(chosen, mv.suggest(images, pd.Series(labels), n=6, method=QUICK))
        assert size < 6 or any(labels) or set(truth[chosen]) == set(truth)
        labels = [truth[n] if n in chosen else label for n, label in enumerate(labels)]
    with pytest.warns(mv.MahavecWarning, match="Every image has a label"):
        assert not len(mv.suggest(images, labels, method=QUICK))


def test_the_label_0_is_a_label():
    images, _ = textures(2, shape=(40, 40))
    assert sorted(mv.suggest(images, [0, 1, 0, np.nan, None, 1], method=QUICK)) == [3, 4]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"labels": ["a"]}, "for each of the 3 images"), ({"n": 0}, "n must"), ({"method": "x"}, "x")],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        mv.suggest(textures(1)[0], **arguments)


def test_without_the_network_it_says_so_and_uses_fast(monkeypatch):
    def absent(_):
        raise OSError("there is no network.")

    monkeypatch.setattr("mahavec.features.backbones.loading._loaded", {})
    monkeypatch.setattr(official, "downloaded_folder", lambda _: None)
    monkeypatch.setattr(official, "_download", absent)
    images, _ = textures(3, shape=(48, 48))
    with pytest.warns(mv.MahavecWarning, match="fast is used in place of deep.*no network"):
        chosen = mv.suggest(images, n=3)
    assert np.array_equal(chosen, mv.suggest(images, n=3, method="fast"))


def similar(*arguments, status=0):
    line = ["similar", *map(str, arguments), "--method", "EucFV:words=4", "-q"]
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return list(csv.DictReader(io.StringIO(result.stdout))), result.stderr


def test_similar_ranks_by_the_cosine_of_an_encoders_vectors(tmp_path):
    truth = write_unsorted(folder := tmp_path / "set", 6)
    write_unsorted(tmp_path / "new", 1, seed=1)
    files, queries = sorted(folder.iterdir()), [folder / "003.png", tmp_path / "new" / "000.png"]
    rows, _ = similar(*queries, "--in", folder, "--top", 5)
    encoder = mv.ImageEncoder("EucFV", n_words=4, random_state=0).fit(files)
    cosines = cosine_similarity(encoder.transform(queries), encoder.transform(files))
    best = np.argsort(-cosines)[:, :5]
    assert [row["image"] for row in rows] == [str(files[n]) for n in best.ravel()]
    found = [float(row["similarity"]) for row in rows]
    assert found == pytest.approx(np.take_along_axis(cosines, best, 1).ravel(), abs=1e-4)
    assert {truth[files[n].name] for n in best[0]} == {truth["003.png"]}


def test_the_vectors_are_kept_until_a_file_changes(tmp_path, cache, monkeypatch):
    write_unsorted(tmp_path, 3)
    computed, compute = [], index._computed
    monkeypatch.setattr(index, "_computed", lambda *a: computed.append(1) or compute(*a))
    first, again = (similar(tmp_path / "000.png", "--in", tmp_path) for _ in range(2))
    assert (first, len(computed)) == (again, 1)
    next(cache.glob("*.vectors.*")).write_bytes(b"")
    assert (similar(tmp_path / "000.png", "--in", tmp_path), len(computed)) == (first, 2)
    shutil.copy(tmp_path / "000.png", tmp_path / "008.png")
    rows, _ = similar(tmp_path / "000.png", "--in", tmp_path, "--top", 2)
    assert [row["similarity"] for row in rows] == ["1.0000"] * 2


def test_a_folder_that_is_indexed_again_has_only_its_changed_files_read(tmp_path, monkeypatch):
    write_unsorted(tmp_path, 4)
    files, revisits = sorted(tmp_path.iterdir()), index.Revisits(tmp_path)
    encoder, read, opening = QUICK, [], Preprocessor.open
    first = index.index_of(files, encoder, revisits=revisits)
    monkeypatch.setattr(Preprocessor, "open", lambda s, i: read.append(i) or opening(s, i))
    write_image(files[3], stripes(1, np.random.default_rng(9)))
    second = index.index_of(files, encoder, revisits=revisits)
    assert set(read) == {files[3]}
    assert np.array_equal(second.vectors, first.encoder.transform(files))
    # Once half of the images are new, the encoder no longer stands for the folder.
    for file in files[:6]:
        write_image(file, stripes(1, np.random.default_rng(int(file.stem))))
    assert all(index.index_of(files, encoder, revisits=revisits).is_original)


def test_broken_and_foreign_images_are_named_and_stop_nothing(tmp_path):
    write_unsorted(tmp_path, 3)
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    planes = np.random.default_rng(0).integers(0, 255, (5, 48, 64), np.uint8)
    tifffile.imwrite(tmp_path / "five.tif", planes, metadata={"axes": "CYX"})
    for _ in range(2):
        rows, said = similar(tmp_path / "000.png", "--in", tmp_path, "--top", 99)
        assert len(rows) == 9
        assert all(text in said for text in ("2 images left out", "cut.png", "it has 5 channels"))
    assert "cut.png: it is damaged" in similar(tmp_path / "cut.png", "--in", tmp_path, status=1)[1]
