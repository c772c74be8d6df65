"""Sphinx's settings. `make site` builds with them, through scripts/build_site.py."""

project = html_title = "grpo-edu"
html_theme = "furo"
html_static_path, html_css_files = ["static"], ["course.css"]
html_js_files = ["course.js"]
html_show_copyright = html_copy_source = False
# The last one ships MathJax with the site, so that formulas render offline.
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.viewcode", "sphinx-mathjax-offline"]
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 3
nb_execution_mode = "off"  # the notebooks are stored with their outputs
nb_merge_streams = True
autodoc_typehints = "none"


def keep_layout(app, what, name, value, options, lines):
    """The docstrings line up formulas and shapes in columns, and aren't reStructuredText."""
    if lines:
        lines[:] = [".. code-block:: text", "", *(f"   {line}" for line in lines), ""]


def setup(app):
    app.connect("autodoc-process-docstring", keep_layout)
