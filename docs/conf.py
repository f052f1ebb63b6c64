"""Sphinx's settings. `sphinx-build -W docs site` builds the manual."""

import re

project = "Hornbeam"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "code"

autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_rtype = False

html_theme = "furo"
html_title = "Hornbeam"
html_show_copyright = False


def without_foreign_links(app, what, name, thing, options, lines):
    """Methods from scikit-learn link to labels in its own manual."""
    lines[:] = [re.sub(r":ref:`([^`<]*?) *<\w+>`", r"\1", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", without_foreign_links)
