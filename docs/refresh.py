"""Follow the guides, and renew their output and pictures: python -m docs.refresh [PAGE ...]

A block of the language `text` gets what the block before it prints. The commands run as they are
written, on the images of `docs.samples`. The tutorial needs DeFungi in MAHAVEC_DATA.
"""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import warnings
from contextlib import chdir, nullcontext, redirect_stdout
from pathlib import Path

from docs import drawing
from docs.samples import write_samples
from tests.examples import ROOT
from tests.shared_data import DATA

# A block of commands or of Python, and any block of output that follows it at once.
BLOCKS = re.compile(r"^(```(sh|python)\n(.*?)^```\n)(\n?```text\n.*?^```\n)?", re.S | re.M)
COLUMNS = 100
PICTURES = {
    "tutorial": drawing.confusion,
    "labelling": drawing.labelling,
    "evaluation": drawing.review,
    "inspection": drawing.defect,
    "line": drawing.exported,
    "objects": drawing.counts,
    "maps": drawing.painting,
    "targets": drawing.against_truth,
    "search": drawing.matches,
    "moving-over": drawing.agreement,
    "own-steps": drawing.comparison,
    "cluster": drawing.tasks,
}


def printed_by_commands(block, scheduler):
    output = ""
    for line in block.splitlines():
        program, *words = shlex.split(line, comments=True)
        if program != "mahavec" or words[0] in ("label", "serve"):  # They never end.
            continue
        if "--scheduler" in words:
            words[words.index("--scheduler") + 1] = scheduler
        output += subprocess.check_output(
            [sys.executable, "-m", "mahavec", *words, "--quiet"],
            stderr=subprocess.STDOUT,
            env=os.environ | {"COLUMNS": "200", "PYTHONUNBUFFERED": "1"},
            text=True,
        )
    return output


def printed_by_python(block, names):
    with redirect_stdout(io.StringIO()) as output, warnings.catch_warnings(action="ignore"):
        exec(block, names)
    return output.getvalue()


def wrapped(output):
    """Sentences are broken as a terminal would break them, and tables are left whole."""
    lines = [line.rstrip() for line in output.strip("\n").splitlines()]
    options = {"break_on_hyphens": False, "break_long_words": False}
    return "\n".join(s if "  " in s else textwrap.fill(s, COLUMNS, **options) for s in lines)


def follow(name, truth, scheduler):
    page, names = ROOT / "docs" / f"{name}.md", {"__name__": "__main__", "truth": truth}

    def renewed(found):
        whole, language, code, shown = found.groups()
        if language == "sh":
            output = printed_by_commands(code, scheduler)
        else:
            output = printed_by_python(code, names)
        return f"{whole}\n```text\n{wrapped(output)}\n```\n" if shown else whole

    starts_in_the_page = name in ("labelling", "maps")  # The commands read what that writes.
    if starts_in_the_page:
        PICTURES[name](names)
    page.write_text(BLOCKS.sub(renewed, page.read_text("utf-8")), "utf-8")
    if not starts_in_the_page:
        PICTURES[name](names | {"scheduler": scheduler})


def lay_out_fungi():
    shutil.copytree(DATA / "defungi", "defungi")
    Path("new_fungi").mkdir()
    for path in Path("defungi").rglob("H1_100a_*"):
        shutil.copy(path, "new_fungi")


def main(pages):
    if not set(pages) <= set(PICTURES):
        sys.exit(f"The guides are: {', '.join(PICTURES)}")
    for name in pages or PICTURES:
        with (
            tempfile.TemporaryDirectory() as folder,
            chdir(folder),
            drawing.two_workers() if name == "cluster" else nullcontext() as cluster,
        ):
            truth = write_samples(Path())
            if name == "tutorial":
                lay_out_fungi()
            follow(name, truth, cluster and cluster.scheduler_address)
        print(f"Renewed docs/{name}.md", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
