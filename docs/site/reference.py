"""The API reference: a page for each public module, with the names in its `__all__`.

It is also a Sphinx extension, which adapts docstrings that are written to be read in `help()`.
"""

import importlib
import inspect
import re
from pathlib import Path

import svm_cvx

SUBMODULES = "formulations", "recover", "testing", "estimators", "plot", "widgets", "datasets"


def write_pages(source: Path) -> list[str]:
    """Write the pages, and return their paths from `source`."""
    (source / "reference").mkdir()
    modules = [svm_cvx.__name__, *(f"{svm_cvx.__name__}.{name}" for name in SUBMODULES)]
    for module in modules:
        (source / "reference" / f"{module}.rst").write_text(page(module), "utf-8")
    return [f"reference/{module}.rst" for module in modules]


def page(module_name: str) -> str:
    """Return a module's page as reStructuredText: a table of its names, then each in full."""
    module = importlib.import_module(module_name)
    members = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    members = {name: member for name, member in members.items() if not inspect.ismodule(member)}
    parts = [f"{module_name}\n{'=' * len(module_name)}", f".. automodule:: {module_name}"]
    parts.append("\n   ".join([".. autosummary::", ":nosignatures:", "", *members]))
    for name, member in members.items():
        if inspect.isclass(member):
            parts.append(f".. autoclass:: {name}\n   :members:\n   :inherited-members:")
        else:
            parts.append(f".. autofunction:: {name}")
    return "\n\n".join(parts) + "\n"


def as_rst(paragraph: str, previous: str) -> str:
    """Return a paragraph of a docstring in a form that reStructuredText shows as it is meant."""
    if paragraph.startswith("    ") and not previous.rpartition("\n")[2].startswith(" "):
        return f".. code-block:: text\n\n{paragraph}"  # a formula, which must keep its lines
    if paragraph.startswith("| "):  # a Markdown table
        head, _, *body = (line.strip("| ").split(" | ") for line in paragraph.splitlines())
        rows = ["   * - " + "\n     - ".join(cells) for cells in (head, *body)]
        return "\n".join([".. list-table::", "   :header-rows: 1", "", *rows])
    if ">>>" in paragraph:
        return paragraph
    # Outside `code`, |x| is an absolute value, and not a substitution.
    return re.sub(r"(`[^`]*`)|\|", lambda found: found[1] or r"\|", paragraph)


def adapt_docstring(app, what, name, member, options, lines):
    if what in ("property", "attribute") and lines:
        lines[0] = f": {lines[0]}"  # Napoleon takes whatever precedes the first colon for a type
    paragraphs = "\n".join(lines).split("\n\n")
    lines[:] = "\n\n".join(map(as_rst, paragraphs, ["", *paragraphs])).split("\n")


def without_private_signature(app, what, name, member, options, signature, returns):
    """Show no arguments for a class with private ones, such as `Solution`. Users never call it."""
    return ("", None) if what == "class" and re.search(r"[( ]_", signature or "") else None


def is_left_out(app, what, name, member, skip, options):
    """Leave out what a class inherits from scikit-learn or from Python's own classes."""
    module = getattr(getattr(member, "fget", member), "__module__", None) or ""
    return skip or not module.startswith(svm_cvx.__name__)


def setup(app):
    app.setup_extension("sphinx.ext.autodoc")
    before_napoleon = 400  # Sphinx's default priority is 500
    app.connect("autodoc-process-docstring", adapt_docstring, priority=before_napoleon)
    app.connect("autodoc-process-signature", without_private_signature)
    app.connect("autodoc-skip-member", is_left_out)
