"""LaTeX for the CVXPY expressions that users write. An atom we do not know keeps its name."""

from __future__ import annotations

import re
from typing import Any

import cvxpy as cp
import numpy as np

_GREEK = {
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "kappa", "lambda"),
    *("mu", "nu", "xi", "pi", "rho", "sigma", "tau", "phi", "psi", "omega"),
}

# Inside \text, MathJax and LaTeX disagree about escapes, so these are set outside it.
_ESCAPES = {
    **{character: "\\" + character for character in "_$%&#{}"},
    **{"\\": r"\backslash{}", "^": r"\hat{\ }", "~": r"\sim{}", "<": "{<}", ">": "{>}"},
}

_FORMS = {
    "norm1": r"\lVert {0} \rVert_1",
    "norm_inf": r"\lVert {0} \rVert_\infty",
    "abs": r"\lvert {0} \rvert",
    "Sum": r"\textstyle\sum \big({0}\big)",
    "QuadForm": r"({0})^\top {1} ({0})",
    "DivExpression": r"\frac{{{0}}}{{{1}}}",
}
_TRANSPARENT = {"Promote", "reshape", "psd_wrap", "broadcast_to"}


def text(words: str) -> str:
    """Typeset users' text as text."""
    pieces = re.split(r"([_$%&#{}\\^~<>])", " ".join(words.split()))
    return "".join(_ESCAPES.get(piece, rf"\text{{{piece}}}") for piece in pieces if piece)


def symbol(name: str) -> str:
    """Typeset the name of a variable."""
    if name.endswith("_star") and name[:-5] in _GREEK:
        return rf"\{name[:-5]}^*"
    if name in _GREEK:
        return "\\" + name
    return name if re.fullmatch("[A-Za-z]", name) else text(name)


def constraint_sides(constraint: Any) -> tuple[str, str, str]:
    """Return the left side, the relation and the right side."""
    if not isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
        arguments = ", ".join(map(expression, constraint.args))
        return f"({arguments})", r"\in", text(type(constraint).__name__)
    left, right = map(expression, constraint.args)
    if isinstance(constraint, cp.constraints.Equality):
        return left, "=", right
    # CVXPY stores a ≥ b as b ≤ a.
    return (right, r"\ge", left) if constraint.args[0].is_constant() else (left, r"\le", right)


def expression(e: Any) -> str:
    """Typeset a CVXPY expression. An array constant shows as its name, or else its shape."""
    if isinstance(e, cp.Variable | cp.Parameter):
        return symbol(e.name())
    if isinstance(e, cp.Constant):
        return _constant(e)
    kind, args = type(e).__name__, [expression(arg) for arg in e.args]
    if kind in _TRANSPARENT:
        return args[0]
    if kind in _FORMS:
        return _FORMS[kind].format(*args)
    if kind == "AddExpression":
        return " + ".join(args).replace("+ -", "- ")
    if kind.startswith("Pnorm"):
        return rf"\lVert {args[0]} \rVert_{{{e.p}}}"
    if kind == "quad_over_lin":
        return rf"\lVert {args[0]} \rVert^2" + ("" if args[1] == "1" else f" / ({args[1]})")
    tight = [
        f"({source})" if type(arg).__name__ in ("AddExpression", "NegExpression") else source
        for arg, source in zip(e.args, args, strict=True)
    ]
    if kind == "NegExpression":
        return f"-{tight[0]}"
    if kind == "transpose":
        return rf"{{{tight[0]}}}^\top"
    if kind.startswith("Power"):
        return rf"{{{tight[0]}}}^{{{expression(e.p)}}}"
    if kind in ("MulExpression", "multiply"):
        scalar = any(arg.is_scalar() or type(arg).__name__ == "Promote" for arg in e.args)
        joint = r" \odot " if kind == "multiply" else r"^\top " if e.args[0].ndim == 1 else r" \, "
        return (r" \cdot " if scalar else joint).join(f"{{{source}}}" for source in tight)
    if kind in ("index", "special_index"):
        subscript = str(e).rpartition("[")[2].rstrip("]")
        return rf"{{{tight[0]}}}_{{{text(subscript if len(subscript) < 12 else '…')}}}"
    return rf"{text(kind)}\big({', '.join(args)}\big)"


def _constant(constant: Any) -> str:
    if constant.name().isidentifier() and constant.size > 1:
        return symbol(constant.name())
    if constant.size > 4 or constant.ndim > 1:
        shape = r" \times ".join(map(str, constant.shape))
        return rf"[\cdots]_{{{shape}}}"
    numbers = [f"{value:.4g}" for value in np.ravel(constant.value)]
    numbers = [re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", number) for number in numbers]
    return numbers[0] if constant.size == 1 else f"[{', '.join(numbers)}]"
