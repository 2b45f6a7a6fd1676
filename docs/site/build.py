"""Build the documentation site: `python docs/site/build.py [FOLDER]`, by default into build/site.

The pages are copied to a temporary folder, laid out as in the repository so that their relative
links hold. The generated pages are written beside them, and Sphinx builds that folder. Any warning
is an error.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import gallery
import reference
from sphinx.cmd.build import build_main

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def contents(caption: str, pages: list[str]) -> str:
    """Return one section of the sidebar."""
    return "\n".join(["\n```{toctree}", f":caption: {caption}", ":hidden:", "", *pages, "```\n"])


def copy_manual(source: Path, readme: str) -> list[str]:
    """Copy docs/, and return its pages in the order of the README's table. Others come last."""
    shutil.copytree(HERE.parent, source / "docs", ignore=shutil.ignore_patterns(HERE.name, "*.py"))
    listed = re.findall(r"^\| \[.*?\]\((docs/[\w-]+\.md)\)", readme, re.MULTILINE)
    found = sorted(f"docs/{page.name}" for page in HERE.parent.glob("*.md"))
    return list(dict.fromkeys(listed + found))


def copy_course(source: Path) -> list[str]:
    """Copy the notebooks, and return them in the order of the numbers that begin their names."""
    (source / "notebooks").mkdir()
    notebooks = sorted(
        ROOT.glob("notebooks/[0-9]*_*.ipynb"), key=lambda p: int(p.name.split("_")[0])
    )
    for notebook in notebooks:
        shutil.copy(notebook, source / "notebooks")
    return [f"notebooks/{notebook.name}" for notebook in notebooks]


def write_source(source: Path) -> None:
    """Fill an empty folder with all that Sphinx reads. The README is the front page."""
    readme = (ROOT / "README.md").read_text("utf-8")
    manual, course = copy_manual(source, readme), copy_course(source)
    gallery.add_results(source / "docs" / "gallery.md")
    front = (
        readme.replace("](notebooks)", f"]({course[0]})")  # a site has no listing of a folder
        + contents("Manual", manual)
        + contents("Course", course)
        + contents("Reference", reference.write_pages(source))
    )
    (source / "index.md").write_text(front, "utf-8")


def build(site: Path) -> int:
    """Build the site in this folder, and return Sphinx's exit status."""
    with tempfile.TemporaryDirectory() as temporary:
        source = Path(temporary, "source")
        write_source(source)
        options = ["--fail-on-warning", "--quiet", "--conf-dir", str(HERE)]
        options += ["--doctree-dir", str(Path(temporary, "doctrees"))]
        return build_main([*options, str(source), str(site)])


if __name__ == "__main__":
    site = Path(sys.argv[1]) if sys.argv[1:] else ROOT / "build" / "site"
    if status := build(site):
        sys.exit(status)
    print(f"Open {site / 'index.html'}")
