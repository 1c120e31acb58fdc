"""Sphinx's settings. The site is built from the repository's root, so that the links between the
pages are the same there as in plain files.
"""

import re

import mahavec

project, release = "mahavec", mahavec.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/*.md"]
myst_heading_anchors = 3

default_role = "code"
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": True}
autosummary_generate = False
napoleon_use_ivar = True

html_theme, html_title = "furo", "mahavec"
# At this size the 100 columns of a command's output fit the page.
html_theme_options = {"light_css_variables": {"code-font-size": "72%"}}
html_show_copyright = html_copy_source = False


def add_contents(app, name, source):
    """The README's tables of pages are the site's menu too."""
    if name != root_doc:
        return
    for caption, section in re.findall(r"^## ([^\n]*)\n(.*?)(?=^## |\Z)", source[0], re.S | re.M):
        if pages := re.findall(r"^\| \[(.*?)\]\((\S+)\.md\)", section, re.M):
            entries = "".join(f"{title} <{page}>\n" for title, page in pages)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}```\n"


def skip_foreign(app, what, name, member, skip, options):
    """What a class has from scikit-learn or from Python is described there."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return skip or name.endswith("_request") or not module.startswith("mahavec")


def setup(app):
    app.connect("source-read", add_contents)
    app.connect("autodoc-skip-member", skip_foreign)
