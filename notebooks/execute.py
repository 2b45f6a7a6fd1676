"""Execute the notebooks in place: `python notebooks/execute.py [NOTEBOOK ...]`."""

import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

LIVE_WIDGET = "application/vnd.jupyter.widget-view+json"


def executed(path: Path) -> nbformat.NotebookNode:
    """Return the notebook with fresh outputs, and with nothing that needs a running kernel."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(
        notebook, timeout=300, record_timing=False, store_widget_state=False, coalesce_streams=True
    ).execute()
    for cell in notebook.cells:
        for output in list(cell.get("outputs", [])):
            data = output.get("data", {})
            # The explorer has a still picture to show instead. A progress bar has nothing.
            if data.pop(LIVE_WIDGET, None) and "image/png" not in data:
                cell.outputs.remove(output)
    return notebook


if __name__ == "__main__":
    os.environ.pop("MPLBACKEND", None)  # any backend but the inline one would store no figures
    for path in map(Path, sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb"))):
        nbformat.write(executed(path), path)
        print(path.name)
