"""Choose what to call the variables, parameters, arrays and constraints of a user's problem."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from scipy import sparse

from svm_cvx.core.arrays import dense
from svm_cvx.core.data.function import FunctionVariable, Scores
from svm_cvx.core.errors import InputError
from svm_cvx.symbolic.expressions.array_table import equal_arrays
from svm_cvx.symbolic.expressions.notation import Notation, own_name
from svm_cvx.symbolic.loops.families import Family
from svm_cvx.symbolic.loops.variable_lists import VariableList

# The letters for what has no name. They leave u and the Greek ones to the multipliers.
_VECTORS, _SCALARS, _MATRICES, _PARAMETERS = "xzvs", "trsz", "ZWVY", "pqgh"

# A number in the problem may equal an unrelated one in `names`. So it takes a name only if that is
# spelt as a hyperparameter usually is, and if the number is not one of `_COMMON_NUMBERS`.
_WEIGHT_NAME = re.compile(
    "C|alpha|beta|gamma|delta|eps(ilon)?|eta|kappa|la?m(bda?|b)?_?|mu|nu|rho|tau|[α-ω]"
)
_COMMON_NUMBERS = 0, 0.5, 1, 2

# More than this many variables, terms or constraints of the same form must come from a loop.
MOST_TYPED = 8

# A longer list in `names` is not converted to see whether the problem has it as an array.
_LONGEST_LIST = 10_000


class Namespace:
    """The `names` of `from_cvxpy`. It may be all of `locals()`, so most of it is irrelevant."""

    def __init__(self, names: Mapping[str, Any] | None = None) -> None:
        if not isinstance(names, Mapping | None):
            raise InputError(
                f"names is a {type(names).__name__}; it must be a dict from names to variables, "
                "parameters, arrays or constraints, such as locals()."
            )
        for key in names or ():
            if not isinstance(key, str):
                raise InputError(
                    f"names has a key that is a {type(key).__name__}. The keys are the names, as "
                    "in names={'w': w}."
                )
        # IPython keeps earlier results as _, __ and _12.
        self._entries = {k: v for k, v in (names or {}).items() if k and not k.startswith("_")}
        self._first_name = {id(value): key for key, value in reversed(self._entries.items())}
        arrays = {key: _as_array(value) for key, value in self._entries.items()}
        self.arrays = {key: array for key, array in arrays.items() if array is not None}

    def name_of(self, part: Any) -> str:
        """Return the first name of this very object, or ""."""
        if isinstance(part, VariableList):
            return self.name_of_list(part.members)
        return self._first_name.get(id(part), "")

    def name_of_list(self, members: Sequence[Any]) -> str:
        """Return the name of a list that has just these objects, or ""."""
        wanted = set(map(id, members))
        lists = ((k, v) for k, v in self._entries.items() if isinstance(v, list | tuple))
        return next(
            (k for k, v in lists if len(v) == len(wanted) and set(map(id, v)) == wanted), ""
        )

    def names_each(self, parts: Sequence[Any]) -> bool:
        """Return whether each of a few parts has its own name or named array, unlike a loop's."""
        if len(parts) > MOST_TYPED:
            return False
        names = [self.name_of(part) or self._arrays_in(part) for part in parts]
        return all(names) and len(set(names)) == len(parts)

    def _arrays_in(self, part: Any) -> tuple[str, ...]:
        values = [constant.value for constant in part.constants()]
        return tuple(k for k, a in self.arrays.items() if any(equal_arrays(a, v) for v in values))

    def numbers(self) -> dict[str, float]:
        """Return the hyperparameters, such as tau = 0.3, whose value no other one has."""
        numbers = {
            key: float(value)
            for key, value in self._entries.items()
            if isinstance(value, int | float | np.integer | np.floating)
            and _WEIGHT_NAME.fullmatch(key)
            and abs(value) not in _COMMON_NUMBERS
        }
        uses = Counter(numbers.values())
        return {key: value for key, value in numbers.items() if uses[value] == 1}


def name_leaves(
    notation: Notation,
    parts: Sequence[Any],
    namespace: Namespace | None,
    *,
    objective: Any = None,
    taken: Iterable[str] = (),
) -> None:
    """Enter in `notation` the names of the new variables, parameters and arrays in `parts`.

    With a `namespace`, as `from_cvxpy` has, a name that two variables share gets a number. Without
    one it stays, for `require_sensible` to refuse. With the `objective`, `parts` is a whole problem
    and not a variant's additions, so its variables may be w, b, ξ or α.
    """
    found = {leaf.id: leaf for part in parts for leaf in (*part.variables(), *part.parameters())}
    leaves = [leaf for leaf in sorted(found.values(), key=_age) if leaf.id not in notation.letters]
    used = {*taken, *notation.letters.values(), *notation.arrays}
    used |= {"X", "y", "K"} if notation.point_set else set()
    used |= {leaf.name() for leaf in leaves if isinstance(leaf, FunctionVariable)}
    leaves = [leaf for leaf in leaves if not isinstance(leaf, FunctionVariable)]

    def give(leaf: Any, *choices: str) -> None:
        notation.letters[leaf.id] = first_free(choices, used)

    uses = Counter(map(own_name, leaves))
    for leaf in leaves:
        if (name := own_name(leaf)) and not (namespace and (uses[name] > 1 or name in used)):
            notation.letters[leaf.id] = name
            used.add(name)
    if namespace:
        for leaf in leaves:
            name = namespace.name_of(leaf) or own_name(leaf)
            if name and leaf.id not in notation.letters:
                give(leaf, name)
        _name_constants(notation, parts, namespace, used)
    is_an_svm = notation.point_set and objective is not None
    roles = _roles(notation, objective, list(found.values())) if is_an_svm else {}
    for leaf in leaves:
        if leaf.id not in notation.letters:
            give(leaf, *roles.get(leaf.id, ()), *_plain_letters(leaf))


def name_families(
    families: Sequence[Family], notation: Notation, namespace: Namespace | None
) -> dict[str, Family]:
    """Name listed constraints: as the user does, or by their role in an SVM, or by number."""
    namespace, used = namespace or Namespace(), set[str]()
    names = [""] * len(families)
    for k, (_, members, _) in enumerate(families):
        if len(members) == 1:
            name = getattr(members[0], "label", None) or namespace.name_of(members[0])
        else:  # the list of all the constraints says nothing of any one
            name = namespace.name_of_list(members) if len(families) > 1 else ""
        names[k] = name and first_free([name], used)
    unnamed = {k: family.constraint for k, family in enumerate(families) if not names[k]}
    for k, role in _constraint_roles(unnamed, notation).items():
        names[k] = "" if role in used else first_free([role], used)
    numbered = (name for k in count(1) if (name := f"constraint {k}") not in used)
    return {name or next(numbered): family for name, family in zip(names, families, strict=True)}


def first_free(choices: Sequence[str], used: set[str]) -> str:
    """Take the first choice that is not `used`, or else the first with a number."""
    numbered = (f"{choices[0]}_{k}" for k in count(2))
    used.add(name := next(name for name in chain(choices, numbered) if name not in used))
    return name


def _age(leaf: Any) -> int:
    """Return a key that sorts variables and parameters in the order in which they were made."""
    return int((leaf.members[0] if isinstance(leaf, VariableList) else leaf).id)


def _as_array(value: Any) -> Any:
    """Return a vector or matrix of real numbers, without copying an array. Otherwise None."""
    is_short_list = isinstance(value, list | tuple) and len(value) <= _LONGEST_LIST
    if is_short_list and all(isinstance(entry, int | float) for entry in value):
        value = np.array(value)
    if not (isinstance(value, np.ndarray) or sparse.issparse(value)):
        return None
    is_array = value.dtype.kind in "biuf" and value.ndim in (1, 2) and max(value.shape) > 1
    return (value if sparse.issparse(value) else np.asarray(value)) if is_array else None


def _name_constants(
    notation: Notation, parts: Sequence[Any], namespace: Namespace, used: set[str]
) -> None:
    """Keep the arrays and numbers that may be in the problem. The reader compares their values."""
    constants = [constant for part in parts for constant in part.constants()]
    shapes = {tuple(sorted(n for n in constant.shape if n > 1)) for constant in constants}
    values = {abs(constant.value.item()) for constant in constants if not constant.shape}
    for name, array in namespace.arrays.items():
        if name not in used and tuple(sorted(n for n in array.shape if n > 1)) in shapes:
            # A copy, so that the problem stays as it was if the caller reuses the array.
            is_sparse_matrix = sparse.issparse(array) and array.ndim == 2
            copy = sparse.csr_array(array) if is_sparse_matrix else dense(array)
            notation.arrays[name] = copy.astype(float)
    for name, number in namespace.numbers().items():
        if name not in used and abs(number) in values:
            notation.arrays[name] = np.array(number)
    if "C" in notation.arrays and any(_is_C(constant, notation) for constant in constants):
        del notation.arrays["C"]
    used |= notation.arrays.keys()


def _is_C(constant: Any, notation: Notation) -> bool:
    return isinstance(notation.C, np.ndarray) and np.array_equal(constant.value, notation.C)


def _plain_letters(leaf: Any) -> str:
    if isinstance(leaf, cp.Parameter):
        return _PARAMETERS.upper() if leaf.ndim > 1 else _PARAMETERS
    return _SCALARS if leaf.size == 1 else _VECTORS if leaf.size in leaf.shape else _MATRICES


def _roles(notation: Notation, objective: Any, leaves: list[Any]) -> dict[int, list[str]]:
    """Suggest an SVM's letters by shape. They are only letters: no model is read from them."""
    assert notation.point_set
    n, d = notation.point_set.X.shape
    variables = sorted((x for x in leaves if isinstance(x, cp.Variable)), key=_age)
    linear = {x.id for x in _linear_in(objective)}
    # The objective is linear in ξ, and in neither w nor b. A w with d + 1 entries holds b too.
    others = [x for x in variables if x.id not in linear and not isinstance(x, Scores)]
    weights = (
        x
        for x in (*others, *(x for x in variables if n not in x.shape))
        if isinstance(x, FunctionVariable) or {d, d + 1} & {*x.shape}
    )
    w = next(weights, None)
    b = next((x for x in others if x is not w and x.size < n and x.size in (1, *x.shape)), None)
    roles = {x.id: [letter] for x, letter in [(w, "w"), (b, "b")] if x is not None}
    for x in variables:
        if n in x.shape and x.id not in roles:
            if w is None and b is None:
                roles[x.id] = ["alpha", "alpha_star"]
            else:
                is_expansion = w is None and x.id not in linear
                roles[x.id] = ["beta"] * is_expansion + ["xi", "xi_star"]
    return roles


def _linear_in(e: Any) -> Iterator[Any]:
    """Yield the variables that `e` has outside any non-linear atom."""
    if isinstance(e, cp.Variable):
        yield e
    elif isinstance(e, AffAtom):
        for arg in e.args:
            yield from _linear_in(arg)


def _constraint_roles(constraints: Mapping[int, Any], notation: Notation) -> dict[int, str]:
    """Find the margins and the signs of the slacks, whose multipliers print as α and μ."""
    n, roles = notation.n_points, dict[int, str]()
    inequalities = {
        k: c for k, c in constraints.items() if n and isinstance(c, cp.constraints.Inequality)
    }
    scored = {k: c for k, c in inequalities.items() if _has_scores(c, notation)}
    whole = [k for k, c in scored.items() if c.size % n == 0]
    roles |= zip(whole, ["margin", "margin_star"], strict=False)
    if not whole and sum(c.size for c in scored.values()) == n:  # such as one for each class
        roles |= {k: f"margin {number}" for number, k in enumerate(scored, start=1)}
    for k, constraint in inequalities.items():
        zero, x = constraint.args
        if isinstance(x, cp.Variable) and zero.is_zero():
            name = {"xi": "slack", "xi_star": "slack_star"}.get(notation.name_of(x))
            roles |= {k: name} if name else {}
    return roles


def _has_scores(constraint: Any, notation: Notation) -> bool:
    """Return whether it has f at some points, or a matrix with the columns of X or of K."""
    assert notation.point_set
    n, d = notation.point_set.X.shape
    shapes = (constant.shape for constant in constraint.constants() if constant.ndim == 2)
    has_matrix = any({n, d, d + 1} & set(shape) for shape in shapes)
    return has_matrix or any(isinstance(x, Scores) for x in constraint.variables())
