"""Read printed LaTeX as a reader would, and evaluate it. This shares no code with the printer.

A value is a 2-D array: a vector is a column. Juxtaposition is the matrix product. An index counts
from 1, and runs for as long as the arrays that it stands under have entries.
"""

import re
from functools import reduce
from itertools import count, groupby

import numpy as np
from scipy import linalg

_SPACING = r"\\[bB]ig|\\q?quad|\\nolimits|\\,|\\ |(?<!\\){}|\\mathop"
_TOKEN = r"\\(?:text|mathrm|mathbf){[^{}]*}|\\[A-Za-z]+|\\.|\d+\.?\d*(?:{\\times}10\^{-?\d+})?|\S"
_RELATIONS = ["=", r"\le", r"\ge", r"\ne", r"\succeq", "<", ">"]
_ENDS = [*_RELATIONS, *"+-,;)]}&", r"\rVert", r"\rvert", r"\rangle", r"\in", r"\odot", None]
_MARK = r"[*+-]|\(\d+\)|\\prime"


class UnboundError(Exception):
    """A letter has no value. Under an array, that makes it a free index."""


class NoLengthError(Exception):
    """Nothing in the formula says how long a 𝟏 is, or how far an index runs."""


class Rows:
    """The lower-case letter of a matrix: with one index it is a row, as a column vector."""

    def __init__(self, matrix, axis=0):
        self.matrix, self.axis = matrix, axis


def column(value):
    value = np.asarray(value.toarray() if hasattr(value, "toarray") else value, float)
    return value if value.ndim == 2 and 1 not in value.shape else value.reshape(-1, 1)


def _huber(e, M):
    return np.where(abs(e) <= M, e**2, 2 * M * abs(e) - M**2)


_FUNCTIONS = {
    r"\exp": np.exp,
    r"\max": lambda *args: reduce(np.maximum, args),
    r"\mathrm{tr}": np.trace,
    r"\mathrm{diag}": lambda e: np.diag(e.ravel()) if e.shape[1] == 1 else np.diag(e),
    r"\mathrm{vec}": lambda e: e.ravel("F"),
    r"\mathrm{sym}": lambda e: (e + e.T) / 2,
    r"\det": np.linalg.det,
    r"\sigma_\max": lambda e: np.linalg.norm(e, 2),
    r"\lambda_\max": lambda e: np.linalg.eigvalsh(e + e.T)[-1] / 2,
    r"\text{huber}": _huber,
}


class Filler:
    """𝟏 or eₖ, or a product that ends in one, whose length is not known until it is used."""

    def __init__(self, make):
        self.make = make  # from a shape; it raises ValueError if the shape does not fit

    def __getattr__(self, name):
        raise NoLengthError

    __getitem__ = __getattr__


def _is_scalar(value):
    return not isinstance(value, Filler) and value.size == 1


def _sized(value, shape):
    value = value.make(shape) if isinstance(value, Filler) else value
    if value.shape != shape:
        raise ValueError(f"{value.shape} is not {shape}")
    return value


def multiply(a, b):
    if _is_scalar(a) or _is_scalar(b):
        number, other = (a, b) if _is_scalar(a) else (b, a)
        is_filler = isinstance(other, Filler)
        return Filler(lambda s: number * other.make(s)) if is_filler else number * other
    if isinstance(a, Filler) and isinstance(b, Filler):
        return Filler(lambda s: _sized(a, (s[0], 1)) @ _sized(b, (1, s[1])))
    if isinstance(a, Filler):
        if b.shape[0] > 1:
            try:
                return _sized(a, (1, b.shape[0])) @ b
            except ValueError:
                pass
        return Filler(lambda s: _sized(a, (s[0], b.shape[0])) @ b)
    if isinstance(b, Filler):
        if a.shape[1] > 1:
            try:
                return a @ _sized(b, (a.shape[1], 1))
            except ValueError:
                pass
        return Filler(lambda s: a @ _sized(b, (a.shape[1], s[1])))
    return a @ b


def combine(operation, a, b):
    """Apply an entrywise operation. Nothing is broadcast but a zero."""
    if isinstance(a, Filler) and isinstance(b, Filler):
        return Filler(lambda s: operation(_sized(a, s), _sized(b, s)))
    arrays = [v for v in (a, b) if not isinstance(v, Filler) and (v.size > 1 or v.any())]
    if not arrays and Filler in (type(a), type(b)):
        return Filler(
            lambda s: operation(*(_sized(v, s) if isinstance(v, Filler) else v for v in (a, b)))
        )
    shape = arrays[0].shape if arrays else (1, 1)
    return operation(*(v if _is_scalar(v) and not v.any() else _sized(v, shape) for v in (a, b)))


def _transposed(value):
    return Filler(lambda s: value.make(s[::-1]).T) if isinstance(value, Filler) else value.T


def _unit(k):
    def make(shape):
        if shape[1] != 1 or shape[0] < max(k or 2, 2):
            raise ValueError("a column")
        return np.ones(shape) if k is None else np.eye(shape[0])[:, [k - 1]]

    return Filler(make)


def over_indices(function, env):
    """Return the values of a formula, at every value of its free indices."""
    try:
        return [function(env)]
    except UnboundError as unbound:
        (letter,) = unbound.args
        if letter not in "ijklm":
            raise
        return [
            v for each in _range(lambda e: over_indices(function, e), env, letter) for v in each
        ]


def _range(function, env, letter):
    for k in count(1):
        if k > 99:
            raise NoLengthError
        try:
            yield function(env | {letter: k})
        except IndexError:
            if k == 1:  # it is an outer index that has run out
                raise
            return


class Parser:
    """Turns a formula into a function of `env`, which has each symbol's value by its LaTeX."""

    def __init__(self, source):
        source = re.sub(_SPACING, " ", source).replace("{-}", "-").replace("{:}", ":")
        source = re.sub(r"\\tfrac(\d)(\d)", r"\\frac{\1}{\2}", source).replace(r"\tfrac", r"\frac")
        self.tokens = [None, *reversed(re.findall(_TOKEN, source))]

    def take(self, *wanted):
        return self.tokens.pop() if self.tokens[-1] in wanted else None

    def expect(self, token):
        assert self.tokens.pop() == token, (token, self.tokens[::-1])

    def closed_by(self, token):
        value = self.sum()
        self.expect(token)
        return value

    def raw(self):
        """Return the tokens of a script."""
        if not self.take("{"):
            return [self.tokens.pop()]
        tokens, depth = [], 1
        while depth := depth + (self.tokens[-1] == "{") - (self.tokens[-1] == "}"):
            tokens.append(self.tokens.pop())
        self.tokens.pop()
        return tokens

    def comparison(self):
        """Return (left, relation, right) for each relation in a chain."""
        left, found = self.sum(), []
        while relation := self.take(*_RELATIONS):
            found.append((left, relation, left := self.sum()))
        return found

    def sum(self):
        terms = []
        while (sign := self.take("+", "-")) or not terms:
            terms.append((column(-1 if sign == "-" else 1), self.hadamard()))
        return lambda env: reduce(
            lambda a, b: combine(np.add, a, b), (multiply(s, t(env)) for s, t in terms)
        )

    def hadamard(self):
        left = self.product()
        if not self.take(r"\odot"):
            return left
        right = self.product()
        return lambda env: combine(np.multiply, left(env), right(env))

    def product(self):
        factors = []
        while self.tokens[-1] not in _ENDS:
            if self.take("/"):
                below = self.factor()
                factors.append(lambda env, below=below: 1 / below(env))
            elif not self.take(r"\cdot"):
                factors.append(self.factor())
        return lambda env: reduce(multiply, (factor(env) for factor in factors))

    def factor(self):
        token = self.tokens.pop()
        if token == r"\sum" or (token == r"\max" and self.tokens[-1] == "_"):
            return self.reduction(token)
        if token == r"\log":
            inside = self.factor()
            return lambda env: np.log(inside(env))
        if token == r"\underbrace":
            inside = self.factor_in_braces()
            self.expect("_")
            self.raw()
            return inside
        if token == r"\lVert":
            inside, mark = self.closed_by(r"\rVert"), self.raw() if self.take("_") else ["2"]
            order = {r"\infty": np.inf, "F": "fro", "*": "nuc"}.get(mark[0])
            order = order or Parser(" ".join(mark)).sum()({}).item()
            return self.scripts(lambda env: column(_norm(inside(env), order)))
        if (value := self.bracketed(token)) is None:
            return self.symbol(token)
        return self.scripts(value)

    def factor_in_braces(self):
        self.expect("{")
        return self.closed_by("}")

    def bracketed(self, token):
        if token[0].isdigit():
            return lambda env: column(float(re.sub(r"{\\times}10\^{(.*)}", r"e\1", token)))
        if token == "(":
            items = self.arguments()
            return lambda env: (
                items[0](env) if len(items) == 1 else np.vstack([i(env) for i in items])
            )
        if token == r"\frac":
            above, below = self.factor_in_braces(), self.factor_in_braces()
            return lambda env: multiply(column(1 / below(env).item()), above(env))
        if token == r"\sqrt":
            inside = self.factor_in_braces()
            return lambda env: np.sqrt(inside(env))
        if token == r"\lvert":
            inside = self.closed_by(r"\rvert")
            return lambda env: abs(inside(env))
        if token == r"\langle":
            a, b = self.closed_by(","), self.closed_by(r"\rangle")
            return lambda env: column(combine(np.multiply, a(env), b(env)).sum())
        if token == "[":
            a, relation = self.sum(), self.take("=", r"\ne")
            if not relation:  # a matrix, by its columns
                items = [a, *self.arguments("]")] if self.take(",") else [a]
                return lambda env: np.hstack([item(env) for item in items])
            b = self.closed_by("]")
            return lambda env: column((a(env) == b(env)) == (relation == "="))
        return (lambda env: _unit(None)) if token == r"\mathbf{1}" else None

    def arguments(self, end=")"):
        items = [self.sum()]
        while self.take(","):
            items.append(self.sum())
        self.expect(end)
        return items

    def reduction(self, token):
        self.expect("_")
        below, last = self.raw(), int(self.raw()[0]) if self.take("^") else None
        body = self.product()

        def values(env):
            if r"\in" in below:
                return [body(env | {below[0]: k}) for k in _members(below[2:], env)]
            if below[0] == "y":  # the points of one class
                label = float("".join(below[4:]))
                return [body(env | {below[2]: k + 1}) for k in np.flatnonzero(env["y"] == label)]
            found = [env]
            for letter in below[:1] if last else below[:-1]:
                found = [e | {letter: k} for e in found for k in range(1, (last or 0) + 1)]
            return [body(e) for e in found] if last else list(_range(body, env, below[0]))

        return lambda env: reduce(np.add if token == r"\sum" else np.maximum, values(env))

    def symbol(self, token):
        if token == "{":
            token = self.tokens.pop()
            self.expect("}")
        below, mark = self.raw() if self.take("_") else [], ""
        if self.tokens[-1] == "^":
            saved = list(self.tokens)
            self.tokens.pop()
            if not re.fullmatch(f"({_MARK})+", mark := "".join(self.raw())):
                self.tokens, mark = saved, ""
        if token == r"\mathbf{e}":
            return self.scripts(lambda env: _unit(int(below[0])))
        function = _FUNCTIONS.get(token + r"_\max" * (below == [r"\max"]))
        is_call = token in ("K", r"\phi") and self.tokens[-1] == "(" and "_" in self.tokens[-3:]
        is_call |= token == "K" and self.tokens[-1] == "(" and self.tokens[-2] in ("X", "Z")
        if token == r"\det" or ((function or is_call) and self.tokens[-1] == "("):
            self.expect("(")
            items = self.arguments()
            if token == r"\text{huber}":
                items.append(Parser(" ".join(below)).sum())
            return self.scripts(lambda env: _called(function or env[token + "()"], items, env))
        items = _items(below)

        def value(env):
            for k in range(min(len(items), 1), -1, -1):
                if (key := "_".join([token, *map("".join, items[:k])]) + mark) in env:
                    return _entry(env[key], items[k:], env)
            raise UnboundError(token)

        return self.scripts(value)

    def scripts(self, value):
        if self.take("_"):
            below = self.raw()
            if below[0] == "[":  # the entries from the largest down
                return self.scripts(lambda env: -np.sort(-value(env), 0)[[env[below[1]] - 1]])
            return self.scripts(lambda env: _entry_or_list(value, _items(below), env))
        if not self.take("^"):
            return value
        above = self.raw()
        if above == [r"\top"]:
            return self.scripts(lambda env: _transposed(value(env)))
        power = Parser(" ".join(above)).sum()
        return self.scripts(lambda env: _power(value(env), power(env).item()))


def _called(function, items, env):
    values = [item(env) for item in items]
    if any(isinstance(v, Filler) for v in values):
        values = [
            combine(
                lambda a, _: a,
                v,
                next(w for w in values if not isinstance(w, Filler) and w.size > 1),
            )
            for v in values
        ]
    return column(function(*values))


def _norm(value, order):
    assert (value.shape[1] > 1) == (order in ("fro", "nuc")), "a matrix needs a matrix norm"
    return np.linalg.norm(value if value.shape[1] > 1 else value.ravel(), order)


def _power(value, exponent):
    if value.size == 1:
        return value**exponent
    assert exponent == 0.5, "only a square root of a matrix is meant"
    return linalg.sqrtm(value).real


def _items(tokens):
    """Split a subscript into its indices: at commas, or else into single letters."""
    if all(re.fullmatch("[i-m]", token) for token in tokens):
        return [[token] for token in tokens]
    return [list(item) for is_comma, item in groupby(tokens, ",".__eq__) if not is_comma]


def _members(tokens, env):
    if ":" in tokens:
        return np.arange(int(tokens[0]), int(tokens[2]) + 1)
    key = re.sub(r"[{}^]", "", "".join(tokens))
    if key.isdecimal():
        return int(key)
    if tokens[0] == "y":  # classes count from 0 in y, and from 1 on the page
        return int(env["y"][env[tokens[2]] - 1, 0])
    if tokens[:2] == ["G", "_"] and tokens[2].isalpha():  # one of a list of groups
        return env["G"][_members(tokens[2:], env) - 1]
    if key not in env:
        raise UnboundError(key)
    return env[key]


def _entry_or_list(value, items, env):
    """(eᵢ)ᵢ is the vector of the eᵢ, and (eᵢⱼ)ᵢⱼ their matrix, unless i has a value already."""
    try:
        whole = value(env)
    except UnboundError as unbound:
        if list(unbound.args) not in items:
            raise
        first, *second = ("".join(item) for item in items)
        row = (lambda e: np.hstack(list(_range(value, e, *second)))) if second else value
        return np.vstack(list(_range(row, env, first)))
    return _entry(whole, items, env)


def _entry(value, items, env):
    index = [slice(None) if i == [r"\cdot"] else np.asarray(_members(i, env)) - 1 for i in items]
    if isinstance(value, Rows):
        is_column = value.axis and len(index) == 1
        value, index = value.matrix, [slice(None), *index] if is_column else index
    if not index:
        return column(value)
    return column(value[tuple(index)] if len(index) == 2 else value[index[0]])
