"""Execute the notebooks in place, all or those that are named.

python notebooks/execute.py [NOTEBOOK ...]
"""

import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

LIVE_WIDGET = "application/vnd.jupyter.widget-view+json"


def executed(path: Path) -> nbformat.NotebookNode:
    """Return the notebook with fresh outputs that need no kernel."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(
        notebook,
        timeout=300,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
    ).execute()
    for cell in notebook.cells:
        for output in list(cell.get("outputs", [])):
            data = output.get("data", {})
            # The explorer has a still picture to show instead.
            # A progress bar has nothing.
            if data.pop(LIVE_WIDGET, None) and "image/png" not in data:
                cell.outputs.remove(output)
    return notebook


if __name__ == "__main__":
    # Any backend but the inline one would store no figures.
    os.environ.pop("MPLBACKEND", None)
    every = sorted(Path(__file__).parent.glob("*.ipynb"))
    for path in map(Path, sys.argv[1:] or every):
        nbformat.write(executed(path), path)
        print(path.name)
