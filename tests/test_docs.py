import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

import mahavec as mv
from docs.samples import write_samples
from tests.examples import PAGES, ROOT, run_examples
from tests.strokes import write_steel, write_strokes

pytestmark = pytest.mark.usefixtures("one_core", "shared_cache", "few_tokens")
README = ROOT / "README.md"
LINK = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")
# A number with a decimal point, or one that a unit follows.
FIGURE = re.compile(r"\d+\.\d+|\d[\d,]*(?=%|×| s\b| ms\b| [MG]i?B\b| points?\b)")


@pytest.fixture
def photos(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "photos")
    with Image.open(folder / "down/06.png") as image:
        image.save("new.jpg")


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(f"docs/{name}.md" for name in ("python", "own-steps", "cluster")),
    ],
)
def test_the_examples_run(page, photos):
    if "python" in page:
        pytest.importorskip("timm")
    assert run_examples(page)["model"].predict(["new.jpg"]) == ["down"]


def test_the_example_of_suggestions_runs(photos):
    assert sum(map(bool, run_examples("docs/labelling.md")["labels"])) == 12


def test_the_example_of_maps_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_strokes("steel", write_steel("steel", (100, 120)))
    assert run_examples("docs/maps.md")["found"].shares[:2].min() > 0.15


def section(page, anchor):
    """A whole page, or its text from that heading to the next one as high. None if it has none."""
    text = page.read_text("utf-8", "replace")
    if not anchor:
        return text
    for heading in re.finditer(r"^(#+) (.*)", text, re.MULTILINE):
        if re.sub(r"[^\w -]", "", heading[2].lower()).replace(" ", "-") == anchor:
            return re.split(
                rf"(?m)^#{{2,{len(heading[1]) + (heading[1] == '#')}}} ", text[heading.end() :]
            )[0]
    return None


@pytest.mark.parametrize("page", [ROOT / page for page in PAGES], ids=PAGES)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in LINK.findall(page.read_text("utf-8")):
        assert section(page.parent / target if target else page, anchor), (target, anchor)


def test_the_api_page_has_every_public_name():
    listed = re.findall(r":: mahavec\.(\w+)", section(ROOT / "docs/api.md", ""))
    assert sorted(listed) == sorted(set(mv.__all__) - {"__version__"})


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((\S+\.md)\)", section(README, ""), re.MULTILINE)
    assert sorted(listed) == sorted(set(PAGES) - {"README.md"})


def test_each_guide_shows_output_and_a_picture():
    guides = LINK.findall(section(README, "guides"))
    assert len(guides) >= 7
    for target, _ in guides:
        text = section(ROOT / target, "")
        assert re.search(r"```text\n(?!\.\.\.)", text), target
        assert "](pictures/" in text, target


def test_the_readmes_table_is_that_of_its_page():
    def rows(text):
        lines = re.findall(r"^\|(.*)\|$", text, re.MULTILINE)
        return [[cell.strip() for cell in line.split("|")] for line in lines]

    header, _, *shown = rows(section(README, "accuracy"))
    names, _, *measured = rows(section(ROOT / "docs/methods.md", "accuracy"))
    assert shown
    for count, method, *figures in shown:
        (source,) = (row for row in measured if row[:3] == [count, "all", method])
        assert figures == [source[names.index(name)] for name in header[2:]]


@pytest.mark.parametrize("heading", ["accuracy", "speed", "limits"])
def test_each_figure_of_the_readme_stands_on_the_page_that_it_links_to(heading):
    statements = re.split(r"\n\n|\n- ", re.sub(r"(?m)^\|.*\n", "", section(README, heading)))
    assert any(map(FIGURE.search, statements))
    for statement in statements:
        sources = " ".join(section(ROOT / page, anchor) for page, anchor in LINK.findall(statement))
        for figure in FIGURE.findall(statement):
            assert re.search(rf"(?<![\d.]){re.escape(figure)}(?!\.?\d)", sources), figure


def test_the_samples_hold_what_the_guides_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(write_samples(Path())) == len(mv.load_images("photos")) == 210
    listed = re.findall(
        r"^\| (`.*?) \|", section(ROOT / "docs/install.md", "the-sample-images"), re.M
    )
    named = {name.strip("`/") for cell in listed for name in cell.split(", ")}
    assert named == {path.name for path in tmp_path.iterdir()}
