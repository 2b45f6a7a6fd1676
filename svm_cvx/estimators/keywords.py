"""What reaches a `formulation=` function besides X and y: its own keywords, and per-row data."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import partial, wraps
from typing import Any, Self

import numpy as np
from scipy import sparse

from svm_cvx.core.errors import InputError
from svm_cvx.core.tables import listing

_PREFIX = "formulation__"

# The arguments that the estimator passes itself.
_FROM_THE_ESTIMATOR = {"X", "y", "C", "nu", "epsilon", "kernel", "sample_weight"}


class FormulationKeywords:
    """Makes each keyword of the formulation, say `bound`, a parameter `formulation__bound`."""

    formulation: Any = None  # the default for an SVCCV pickled by 0.2.0, which lacks the attribute

    def __init_subclass__(cls, **options: Any) -> None:
        """Wrap the subclass's constructor, so that it also takes `formulation__…` keywords.

        The wrapper keeps the signature, from which scikit-learn reads an estimator's parameters.
        """
        super().__init_subclass__(**options)
        if (constructor := vars(cls).get("__init__")) is None:
            return

        @wraps(constructor)
        def with_keywords(self: FormulationKeywords, *args: Any, **parameters: Any) -> None:
            keywords = _pop_keywords(parameters)
            try:
                constructor(self, *args, **parameters)
            except TypeError as error:
                for name in sorted(
                    parameters.keys() & _own_keywords(parameters.get("formulation"))
                ):
                    error.add_note(f"The formulation's {name} is set as {_PREFIX}{name}.")
                raise
            self._bind(keywords)

        cls.__init__ = with_keywords  # type: ignore[assignment]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With `deep`, also the formulation's keywords that have values."""
        parameters: dict[str, Any] = super().get_params(deep)  # type: ignore[misc]
        own = _own_keywords(self.formulation).values() if deep else ()
        return parameters | {_PREFIX + p.name: p.default for p in own if p.default is not p.empty}

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. One that starts with `formulation__` is bound to the function."""
        keywords = _pop_keywords(parameters)
        super().set_params(**parameters)  # type: ignore[misc]
        self._bind(keywords)
        return self

    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn's routing for every argument that the function names.

        `set_fit_request` cannot take these, as scikit-learn fixes its keywords for each class. A
        request that a subclass makes in `__metadata_request__fit`, such as an alias, is kept.
        """
        request = super().get_metadata_routing()  # type: ignore[misc]
        for name in _own_keywords(self.formulation):
            if request.fit.requests.get(name) is None:
                request.fit.add_request(param=name, alias=True)
        return request

    def _bind(self, keywords: dict[str, Any]) -> None:
        if keywords:
            _require_taken(keywords, self.formulation)
            self.formulation = partial(self.formulation, **keywords)


def takes(function: Any, name: str) -> bool:
    """Whether the function accepts a keyword of this name."""
    return any(p.name == name or p.kind == p.VAR_KEYWORD for p in _parameters(function))


def names_keyword(function: Any, name: str) -> bool:
    """Whether the signature lists this name, other than X, y and the estimator's settings."""
    return name in _own_keywords(function)


def as_side_data(side: Mapping[str, Any], function: Any, n_rows: int) -> dict[str, Any]:
    """Return the extra arguments of `fit` as arrays with a first axis over the rows."""
    if not side:
        return {}
    _require_taken(side, function)
    arrays = {
        k: sparse.csr_array(v) if sparse.issparse(v) else np.asarray(v) for k, v in side.items()
    }
    for name, array in arrays.items():
        if array.shape[:1] != (n_rows,):
            raise InputError(
                f"{name} has shape {array.shape}; an argument of fit needs one entry for each of "
                f"the {n_rows} rows. For a setting, give the estimator {_PREFIX}{name}=... instead."
            )
    return arrays


def _pop_keywords(parameters: dict[str, Any]) -> dict[str, Any]:
    names = [name for name in parameters if name.startswith(_PREFIX)]
    return {name.removeprefix(_PREFIX): parameters.pop(name) for name in names}


def _require_taken(given: Mapping[str, Any], function: Any) -> None:
    if not callable(function):
        raise InputError(
            f"{listing(given)} can only go to a formulation function, and the estimator has none."
        )
    own = _own_keywords(function)
    for name in given:
        if name in _FROM_THE_ESTIMATOR or not takes(function, name):
            raise InputError(
                f"The formulation function has no argument of its own named {name}. "
                f"It has: {listing(own) or 'none'}."
            )


def _own_keywords(function: Any) -> dict[str, inspect.Parameter]:
    named = [
        p for p in _parameters(function) if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    ]
    # The first takes X, under whatever name.
    return {p.name: p for p in named[1:] if p.name not in _FROM_THE_ESTIMATOR}


def _parameters(function: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values()) if callable(function) else []
