"""Sphinx's settings. build.py runs it."""

import svm_cvx

project = "svm_cvx"
release = svm_cvx.__version__
extensions = [
    "myst_nb",
    "reference",  # reference.py, which is beside build.py
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.mathjax",
    "sphinx.ext.napoleon",
    "sphinx-mathjax-offline",  # copies MathJax into the site, which then needs no network
]

# Markdown is read as GitHub and Jupyter read it.
myst_enable_extensions = ["dollarmath"]
myst_dmath_double_inline = True
myst_fence_as_directive = ["math"]
myst_heading_anchors = 4
nb_execution_mode = "off"

default_role = "code"  # `this`, in a docstring
autodoc_typehints = "none"  # they name private aliases; the docstrings say what an argument takes
autosummary_generate = False
add_module_names = False
napoleon_google_docstring = False
napoleon_use_param = False  # so that "X, y" keeps one description
napoleon_attr_annotations = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_css_files = ["site.css"]
html_static_path = ["site.css"]
html_copy_source = False
html_show_copyright = False
