import pytest

import mahavec as mv
from mahavec.datasets.loading import find_images


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def relative(images, root):
    return [image.relative_to(root).as_posix() for image in images]


def test_class_folders(tmp_path):
    touch(tmp_path, "b/2.JPG", "b/1.png", "ä x/deep/3.tif", "b/notes.txt", "b/._1.png", "loose.png")
    touch(tmp_path, "__MACOSX/b/1.png", ".ipynb_checkpoints/1.png", "b/Thumbs.db")
    (tmp_path / "b" / "loop").symlink_to(tmp_path / "b")
    (tmp_path / "b" / "up").symlink_to(tmp_path)
    touch(tmp_path, "phone/1.avif")
    with (
        pytest.warns(UserWarning, match="left out: loose.png"),
        pytest.warns(UserWarning, match="no classes: phone"),
        pytest.warns(UserWarning, match=r"cannot read left out: .*1\.avif"),
    ):
        data = mv.load_images(tmp_path)
    assert relative(data.images, tmp_path) == ["b/1.png", "b/2.JPG", "ä x/deep/3.tif"]
    assert data.labels.tolist() == ["b", "b", "ä x"]
    assert len(set(data.groups)) == len(data) == 3


@pytest.mark.parametrize(
    "text",
    [
        "image,label,group\nx/1.png,NA,007\nx/2.png,007,b\n",
        "\ufeffImage;Label;Group\r\nx\\1.png;NA;007\r\n;;\r\nx\\2.png;007;b\r\n",
        "My specimens\n\ngroup\tnote\t label \timage\n007\t\tNA\tx/1.png\nb\ta,b\t007 \tx/2.png",
        'image, label, group\n"x/1.png", "NA", 007\nx/2.png, 007, b,\n',
    ],
)
def test_tables(tmp_path, text):
    touch(tmp_path, "x/1.png", "x/2.png")
    (tmp_path / "labels.csv").write_bytes(text.encode())
    data = mv.load_images(tmp_path / "labels.csv")
    assert relative(data.images, tmp_path) == ["x/1.png", "x/2.png"]
    assert (data.labels.tolist(), data.groups.tolist()) == (["NA", "007"], ["007", "b"])


def test_an_accent_is_the_same_however_it_is_composed(tmp_path):
    one, two = "\u00e9", "e\u0301"
    touch(tmp_path, f"{one}/1.png", f"{two}x/2.png")
    (tmp_path / "t.csv").write_text(
        f"image,label\n{two}/1.png,{one}\n{one}x/2.png,{two}\n", "utf-8"
    )
    assert mv.load_images(tmp_path / "t.csv").labels.tolist() == [one, one]
    assert set(mv.load_images(tmp_path).labels) == {one, f"{one}x"}


def test_the_defungi_table(data):
    table, folders = (mv.load_images(data / "defungi" / name) for name in ("labels.csv", ""))
    assert dict(zip(table.images, table.labels, strict=True)) == dict(
        zip(folders.images, folders.labels, strict=True)
    )
    assert len(set(table.groups)) < len(table) == 800


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1.png,x\n", "no header with the columns image and label"),
        ("image,label\n", "no rows"),
        ("image,label\n1.png,x\n\n2.png,y\n", r"row 4: there is no file .*2\.png"),
        ("image,label\n1.png\n", "row 2: the label is empty"),
        ("image,label,group\n1.png,x,\n", "row 2: the group is empty"),
        ("image,label\n1.png,big, red\n", "row 2 has more cells"),
        ("image,label,label\n1.png,x,y\n", "2 columns that could be the label"),
    ],
)
def test_a_bad_table_names_its_row(tmp_path, text, message):
    touch(tmp_path, "1.png")
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        mv.load_images(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.png"], "no class folders"),
        (["seg_train/1.png", "Test set/2.png"], "not classes"),
    ],
)
def test_a_bad_folder(tmp_path, names, message):
    touch(tmp_path, *names)
    with pytest.raises(ValueError, match=message):
        mv.load_images(tmp_path)


def test_files_folders_and_tables_keep_their_order(tmp_path):
    touch(tmp_path, "z.png", "d/b.png", "d/a/c.png")
    (tmp_path / "list.csv").write_text("image\nd/b.png\n")
    found = find_images(tmp_path / name for name in ("z.png", "d", "list.csv"))
    assert relative(found.images, tmp_path) == [
        "z.png",
        "d/a/c.png",
        "d/b.png",
        "d/b.png",
    ]


def test_a_train_may_be_a_class(tmp_path):
    touch(tmp_path, "bus/1.png", "train/1.png", "test/1.png")
    assert mv.load_images(tmp_path).labels.tolist() == ["bus", "test", "train"]


def test_links_and_any_script_in_names_give_one_order(tmp_path):
    touch(tmp_path, "far/菌 1.PNG", "data/真菌/e\u0301.png", "data/真菌/f.png", "far/one.jpeg")
    (tmp_path / "data" / "Ζ").symlink_to(tmp_path / "far")
    (tmp_path / "data" / "真菌" / "link.jpg").symlink_to(tmp_path / "far" / "one.jpeg")
    names = [image.name for image in mv.load_images(tmp_path / "data").images]
    assert names == ["one.jpeg", "菌 1.PNG", "f.png", "link.jpg", "e\u0301.png"]


def test_labels_that_nearly_agree_are_refused_and_such_groups_are_joined(tmp_path):
    touch(tmp_path, "Rust/p1_a.png", "rust/P1_b.png", "dry rot/p2_a.png", "dryrot/p3_a.png")
    twins = "labels.*'Rust' and 'rust', 'dry rot' and 'dryrot'"
    with pytest.raises(ValueError, match=twins):
        mv.load_images(tmp_path)
    with pytest.warns(UserWarning, match=twins):
        data = mv.load_images(tmp_path, group_pattern="^..", label_column="folder1")
    assert (len(set(data.labels)), data.groups.tolist()) == (4, ["p1", "p2", "p3", "p1"])
