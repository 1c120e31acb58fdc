"""The examples of the docs."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_examples(page):
    """Run a page's examples in order, and return the names that they define."""
    names = {"__name__": "__main__"}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL):
        exec(compile(code, page, "exec"), names)
    return names


def commands(page):
    """The arguments of each `mahavec` line in a page's blocks or table of jobs."""
    text = (ROOT / page).read_text("utf-8")
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.S | re.M)
    blocks += re.findall(r"\| `(mahavec .*?)` \|", text)
    lines = [line for block in blocks for line in block.splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("mahavec ")]


PAGES = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md"))),
]
