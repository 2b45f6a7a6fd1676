"""The live explorer for Jupyter. It needs the `notebook` extra."""

try:
    from svm_cvx.plot.explorer.widget import explore
except ModuleNotFoundError as error:
    if (error.name or "").partition(".")[0] not in ("anywidget", "ipywidgets", "IPython"):
        raise
    raise ModuleNotFoundError(
        f"The explorer needs {error.name}. Install svm-cvx with its extra: "
        'pip install ".[notebook]" in the checkout.',
        name=error.name,
    ) from error

__all__ = ["explore"]
