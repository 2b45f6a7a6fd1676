"""Runs the gallery's examples, and puts each one's statement, dual and picture under its code."""

import re
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

import svm_cvx as svm

EXAMPLE = re.compile(r"^```python\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
RESULTS = """
**Statement**

```math
{statement}
```

**Derived dual**

```math
{dual}
```

Each is solved on its own, and certified. Their optima are {optima[0]:.7g} and {optima[1]:.7g}.

![The solution of this variant]({picture})
"""


def add_results(page: Path) -> None:
    """Rewrite this copy of the page. An example with a `model` must also draw one figure."""
    plt.switch_backend("agg")
    namespace: dict[str, Any] = {}

    def with_results(example: re.Match[str]) -> str:
        exec(example[1], namespace)
        if "model" not in namespace:
            return example[0]
        picture = page.with_name(f"{page.stem}-{example.start()}.png")
        (figure,) = map(plt.figure, plt.get_fignums())
        figure.savefig(picture, dpi=100, bbox_inches="tight")
        plt.close(figure)
        return example[0] + results(namespace.pop("model"), picture.name)

    page.write_text(EXAMPLE.sub(with_results, page.read_text("utf-8")), "utf-8")


def results(model: svm.Formulation, picture: str) -> str:
    """Return the Markdown for one variant, unless its dual fails to meet it."""
    dual = model.dual()
    check = svm.compare(model, dual)
    solutions = check.solutions.values()
    if not (check.ok and all(solution.certificate.ok for solution in solutions)):
        raise RuntimeError(f"A variant of the gallery is not certified:\n{check}")
    optima = [solution.objective for solution in solutions]
    return RESULTS.format(
        statement=model.latex(), dual=dual.latex(), optima=optima, picture=picture
    )
