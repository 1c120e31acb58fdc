"""What the layers of `pyproject.toml` do not hold: no cycle at all, and docstrings that work."""

import ast
import doctest
import inspect
import re
import shutil
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest
from PIL import Image

import mahavec as mv

pytestmark = pytest.mark.usefixtures("one_core")
SOURCE = Path(mv.__file__).parent
PUBLIC = [name for name in mv.__all__ if name != "__version__"]
WITH_EXAMPLES = (
    "AnomalyDetector ImageClassifier ImageEncoder Extractor Encoder FisherVector DenseSIFT evaluate"
)


def test_no_module_imports_itself_by_any_way():
    graph = grimp.build_graph("mahavec", cache_dir=None)  # It sees imports inside functions too.
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 100


def callables(name):
    """The public function, or the public methods that mahavec defines for the class."""
    if not inspect.isclass(thing := getattr(mv, name)):
        return {name: thing}
    own = [kind for kind in thing.__mro__ if kind.__module__.startswith("mahavec")]
    keys = {key for kind in own for key in vars(kind) if not re.match(r"_|set_\w+_request", key)}
    members = {f"{name}.{key}": getattr(thing, key) for key in keys}
    return {key: member for key, member in members.items() if callable(member)}


def documented(text, section):
    """The names that a numpydoc section lists."""
    found = re.search(rf"^{section}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", text, re.M | re.S)
    entries = re.findall(r"^(\S.*?) :", found[1] if found else "", re.M)
    return {name.strip("* ") for entry in entries for name in entry.split(",")}


@pytest.mark.parametrize("name", PUBLIC)
def test_docstrings_give_every_parameter_and_what_is_returned(name):
    if inspect.isclass(kind := getattr(mv, name)) and not issubclass(kind, Warning):
        text = inspect.getdoc(kind)
        listed = documented(text, "Parameters")
        if listed or not documented(text, "Attributes"):  # Otherwise only mahavec makes it.
            assert listed == set(inspect.signature(kind).parameters)
    for key, function in callables(name).items():
        text, signature = inspect.getdoc(function), inspect.signature(function)
        assert documented(text, "Parameters") == set(signature.parameters) - {"self"}, key
        assert ("Returns\n-------" in text) == (signature.return_annotation is not None), key


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_of_the_docstrings_run(name, folder, tmp_path, monkeypatch, few_tokens):
    text = inspect.getdoc(getattr(mv, name))
    examples = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    assert examples.examples or name not in WITH_EXAMPLES.split()
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder, "photos")
    with Image.open(folder / "down/06.png") as image:
        image.save("new.jpg")
    assert not doctest.DocTestRunner().run(examples).failed


def openings():
    """The first word of each error, warning and note that the source writes as whole sentences."""
    for path in SOURCE.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            name = getattr(getattr(call, "func", None), "id", "")
            if name.endswith("Error") or name in ("warn", "tell"):
                text = ast.unparse(call.args[-1]) if call.args else ""
                if found := re.fullmatch(r"f?['\"](\w+) .*\.['\"]", text):
                    yield found[1], f"{path.name}: {text}"


def test_a_message_starts_with_a_capital_unless_it_starts_with_a_name():
    """One that starts with "it" is a cause, which follows a file's name."""
    words = re.compile("an?|cannot|each|every|give|in|no|some|that|the|there|these|this|two")
    assert len(found := list(openings())) > 300
    assert [where for word, where in found if words.fullmatch(word)] == []
