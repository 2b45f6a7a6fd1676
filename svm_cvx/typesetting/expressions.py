"""LaTeX for the CVXPY expressions that users write. An atom we do not know keeps its name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse

Known = Mapping[str, Any]  # arrays by the letter that stands for them

_GREEK = {
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "kappa", "lambda"),
    *("mu", "nu", "xi", "pi", "rho", "sigma", "tau", "phi", "psi", "omega"),
}

# Inside \text, MathJax and LaTeX disagree about escapes, so these are set outside it.
_ESCAPES = {
    **{character: "\\" + character for character in "_$%&#{}"},
    **{
        "\\": r"\backslash{}",
        "^": r"\hat{\phantom{x}}",
        "~": r"{\sim}",
        "<": r"{\lt}",
        ">": r"{\gt}",
    },
}

# Atoms that bring their own brackets.
_ENCLOSED = {
    "norm1": r"\lVert {0} \rVert_1",
    "norm_inf": r"\lVert {0} \rVert_\infty",
    "abs": r"\lvert {0} \rvert",
    "DivExpression": r"\frac{{{0}}}{{{1}}}",
    "logistic": r"\log\big(1 + \exp({0})\big)",
}
_OPERATORS = {"maximum": r"\max", "minimum": r"\min"} | {
    name: "\\" + name for name in ("max", "min", "exp", "log")
}
_TRANSPARENT = {"Promote", "reshape", "psd_wrap", "broadcast_to"}

# How tightly a piece of source holds together.
_SUM, _PRODUCT, _SCRIPTED, _ATOM = range(4)


class _Piece(NamedTuple):
    source: str
    binding: int = _ATOM

    def at(self, binding: int) -> str:
        """Return the source, in brackets if it holds together less tightly than `binding`."""
        return self.source if self.binding >= binding else f"({self.source})"


def text(words: str) -> str:
    """Typeset users' text as text."""
    pieces = re.split(r"([_$%&#{}\\^~<>])", " ".join(words.split()))
    return "".join(_ESCAPES.get(piece, rf"\text{{{piece}}}") for piece in pieces if piece)


def symbol(name: str) -> str:
    """Typeset the name of a variable."""
    if name.endswith("_star") and name[:-5] in _GREEK:
        return rf"{{\{name[:-5]}^*}}"
    if name in _GREEK:
        return "\\" + name
    return name if re.fullmatch("[A-Za-z]", name) else f"{{{text(name)}}}"


def expression(e: Any, known: Known) -> str:
    """Typeset a CVXPY expression. An array shows as its name, its numbers or its shape."""
    return _piece(e, known).source


def constraint_sides(constraint: Any, known: Known) -> tuple[str, str, str]:
    """Return the left side, the relation and the right side."""
    kind, args = type(constraint).__name__, [expression(arg, known) for arg in constraint.args]
    if isinstance(constraint, cp.constraints.Equality):
        return args[0], "=", args[1]
    if isinstance(constraint, cp.constraints.Inequality):
        flipped = constraint.args[0].is_constant()  # CVXPY stores a ≥ b as b ≤ a
        return (args[1], r"\ge", args[0]) if flipped else (args[0], r"\le", args[1])
    if kind in ("NonNeg", "Zero"):
        return args[0], r"\ge" if kind == "NonNeg" else "=", "0"
    member = args[0] if len(args) == 1 else f"({', '.join(args)})"
    return member, r"\in", rf"\mathcal{{K}}_{{{text(kind)}}}"


def difference(constraint: Any, known: Known) -> str:
    """Return the g that a comparison keeps at or above 0, or at 0, ready to be multiplied."""
    pieces = [_piece(arg, known) for arg in constraint.args]
    if not isinstance(constraint, cp.constraints.Inequality | cp.constraints.Equality):
        return (
            pieces[0].at(_PRODUCT) if len(pieces) == 1 else constraint_sides(constraint, known)[0]
        )
    more, less = pieces[::-1] if isinstance(constraint, cp.constraints.Inequality) else pieces
    if less.source == "0":
        return more.at(_PRODUCT)
    start = "" if more.source == "0" else f"{more.source} "
    if less.source.startswith("-") and " " not in less.source:  # one negative number or letter
        return rf"\big({start}+ {less.source[1:]}\big)"
    return rf"\big({start}- {less.at(_PRODUCT)}\big)"


def _piece(e: Any, known: Known) -> _Piece:
    if isinstance(e, cp.Variable | cp.Parameter):
        return _Piece(symbol(e.name()))
    if isinstance(e, cp.Constant):
        return _constant(e, known)
    kind, args = type(e).__name__, [_piece(arg, known) for arg in e.args]
    first, sources = args[0], [arg.source for arg in args]
    if kind in _TRANSPARENT:
        return first
    if (axis := getattr(e, "axis", None)) is not None and e.args[0].ndim > 1:
        name = text(f"{kind.removesuffix('Approx')} along axis {axis}")
        return _Piece(rf"{name}\big({', '.join(sources)}\big)")
    if kind in _ENCLOSED:
        return _Piece(_ENCLOSED[kind].format(*sources), _SCRIPTED)
    if kind == "AddExpression":
        terms = [source for source in sources if source != "0"] or ["0"]
        return _Piece(" + ".join(terms).replace("+ -", "- "), _SUM)
    if kind == "NegExpression":
        return first if first.source == "0" else _Piece(f"-{first.at(_PRODUCT)}", _SUM)
    if kind == "Sum":
        return _Piece(rf"\mathbf{{1}}^\top {first.at(_SCRIPTED)}", _PRODUCT)
    if kind.startswith("Pnorm"):
        return _Piece(rf"\lVert {first.source} \rVert_{{{e.p}}}", _SCRIPTED)
    if kind == "quad_over_lin":
        square = rf"\lVert {first.source} \rVert^2"
        return _Piece(
            square if sources[1] == "1" else rf"\frac{{{square}}}{{{sources[1]}}}", _SCRIPTED
        )
    if kind == "QuadForm":
        x = first.at(_ATOM)
        return _Piece(rf"{x}^\top {args[1].at(_SCRIPTED)} \, {x}", _PRODUCT)
    if kind == "transpose":
        return _Piece(rf"{first.at(_ATOM)}^\top", _SCRIPTED)
    if kind.lower().startswith("power"):
        return _Piece(f"{first.at(_ATOM)}^{{{expression(e.p, known)}}}", _SCRIPTED)
    if kind in ("MulExpression", "multiply"):
        return _product(e, *args)
    if kind in ("index", "special_index"):
        subscript = str(e).rpartition("[")[2].rstrip("]")
        subscript = text(subscript) if len(subscript) < 12 else r"\cdots"
        return _Piece(f"{first.at(_ATOM)}_{{{subscript}}}", _SCRIPTED)
    return _Piece(rf"{_OPERATORS.get(kind, text(kind))}\big({', '.join(sources)}\big)", _SCRIPTED)


def _product(e: Any, left: _Piece, right: _Piece) -> _Piece:
    if any(arg.is_scalar() or type(arg).__name__ == "Promote" for arg in e.args):
        joint = r"\cdot" if right.source[0].isdigit() else r"\,"
        if left.source.startswith("-") and " " not in left.source:  # -2 w, not (-2) w
            return _Piece(f"{left.source} {joint} {right.at(_PRODUCT)}", _SUM)
        return _Piece(f"{left.at(_PRODUCT)} {joint} {right.at(_PRODUCT)}", _PRODUCT)
    if type(e).__name__ == "multiply":
        return _Piece(rf"{left.at(_SCRIPTED)} \odot {right.at(_SCRIPTED)}", _PRODUCT)
    start = rf"{left.at(_ATOM)}^\top" if e.args[0].ndim == 1 else left.at(_SCRIPTED)
    return _Piece(f"{start} {right.at(_SCRIPTED)}", _PRODUCT)


def _constant(constant: Any, known: Known) -> _Piece:
    value = constant.value
    if constant.name().isidentifier() and constant.name() not in ("inf", "nan"):
        return _Piece(symbol(constant.name()))
    if constant.size > 1:
        for letter, array in known.items():
            if _same(value, array):
                return _Piece(letter)
            if _same(value.T, array):
                return _Piece(rf"{letter}^\top", _SCRIPTED)
    if constant.size > 4 or (constant.ndim > 1 and constant.size > 1):
        shape = r" \times ".join(map(str, constant.shape))
        return _Piece(rf"{{[\cdots]_{{{shape}}}}}")
    entries = np.ravel(value.toarray() if sparse.issparse(value) else value)
    numbers = [f"{entry + 0:.4g}".replace("inf", r"\infty") for entry in entries]
    numbers = [re.sub(r"e\+?(-?)0*(\d+)", r"{\\times}10^{\1\2}", number) for number in numbers]
    if constant.size > 1:
        return _Piece(f"[{', '.join(numbers)}]")
    return _Piece(numbers[0], _SUM if entries[0] < 0 else _PRODUCT)


def _same(value: Any, array: Any) -> bool:
    if isinstance(array, cp.Expression) or np.shape(array) != value.shape:
        return False
    return not (value != array).sum()
