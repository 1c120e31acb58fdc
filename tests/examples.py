"""The Python examples of the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_examples(page):
    """Run a page's examples in order, and return the names that they define."""
    names = {"__name__": "__main__"}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL):
        exec(compile(code, page, "exec"), names)
    return names
