"""The certificate: bounds on the optimum and KKT residuals, with the verdict they imply."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svm_cvx.core.arrays import Array, Indices
from svm_cvx.core.tables import Report, Reported

DEFAULT_RTOL = 1e-6

_WORST = 5  # how many rows a condition names, and how many conditions an error spells out


class Condition(NamedTuple):
    """One optimality condition, its relative residual, and the rows that break it most."""

    name: str
    statement: str
    residual: float
    rows: tuple[int, ...] = ()


@dataclass(frozen=True, repr=False)
class Certificate(Reported):
    """Proof, from the data and the candidate alone, of how near optimal the candidate is.

    It is truthy exactly when `ok`.

    Attributes
    ----------
    primal, dual
        An upper and a lower bound on the optimum. A bound that is not known is infinite.
    gap
        (primal − dual) / max(|primal|, `scale`).
    scale
        0, unless the bounds enclose 0 and so have no relative gap. Then they are measured against
        this instead: how much the objective changes with the variables.
    rtol
        The most that the gap and each residual may be.
    residuals, worst_rows
        For each condition by name, its relative residual and the rows that break it most.
    notes
        What else a reader should know, such as a likely mistake in the candidate.
    """

    primal: float
    dual: float
    rtol: float
    _conditions: tuple[Condition, ...]
    notes: tuple[str, ...] = ()
    scale: float = 0.0  # a pickle of an earlier release has none, and gets this default

    @property
    def gap(self) -> float:
        if self.primal == self.dual and math.isfinite(self.primal):
            return 0.0
        size = max(abs(self.primal), self.scale)
        if size == 0 or not math.isfinite(self.primal - self.dual):
            return math.inf
        return (self.primal - self.dual) / size

    @property
    def ok(self) -> bool:
        """Whether the candidate is proved optimal to within `rtol`."""
        return abs(self.gap) <= self.rtol and not self.broken

    @property
    def broken(self) -> tuple[str, ...]:
        """The names of the conditions that do not hold."""
        return tuple(c.name for c in self._conditions if not c.residual <= self.rtol)

    @property
    def residuals(self) -> dict[str, float]:
        return {c.name: c.residual for c in self._conditions}

    @property
    def worst_rows(self) -> dict[str, tuple[int, ...]]:
        return {c.name: c.rows for c in self._conditions}

    def __bool__(self) -> bool:
        return self.ok

    def _report(self) -> Report:
        bounds = [
            ("primal (upper bound)", "dual (lower bound)", "gap", "rtol"),
            (f"{self.primal:.12g}", f"{self.dual:.12g}", f"{self.gap:.1e}", f"{self.rtol:g}"),
        ]
        conditions = [("condition", "statement", "residual", "verdict")]
        for name, statement, residual, rows in self._conditions:
            where = f", worst rows {', '.join(map(str, rows))}" if rows else ""
            verdict = f"BROKEN{where}" if name in self.broken else "holds"
            conditions.append((name, statement, f"{residual:.1e}", verdict))
        return Report(f"Certificate: {verdict_of(self)}", [bounds, conditions], self.notes)


def conditions_of(certificate: Certificate) -> tuple[Condition, ...]:
    """Return every condition that the certificate checked."""
    return certificate._conditions


def worst_error(certificate: Certificate) -> float:
    """Return the worst of the gap and the residuals, to rank candidates by."""
    errors = [abs(certificate.gap), *certificate.residuals.values()]
    return math.inf if any(map(math.isnan, errors)) else max(errors)


def verdict_of(certificate: Certificate) -> str:
    """Return the certificate's finding in a few words."""
    if certificate.ok:
        scale = f" on the scale {certificate.scale:.3g}" if certificate.scale else ""
        return f"certified optimal (gap {certificate.gap:.1e}{scale})"
    if certificate.broken:
        return f"NOT certified: breaks {', '.join(certificate.broken)}"
    if math.isinf(certificate.gap):
        return "optimality not certified"
    return f"NOT certified: gap {certificate.gap:.1e} exceeds {certificate.rtol:g}"


def failure_of(certificate: Certificate) -> str:
    """Return the verdict for an error message, with what the broken conditions say."""
    broken = [c for c in conditions_of(certificate) if c.name in certificate.broken]
    statements = "; ".join(f"{c.name} ({c.statement})" for c in broken[:_WORST])
    unmet = [f"What should hold, and does not: {statements}."] if broken else []
    return " ".join([f"{verdict_of(certificate)}.", *unmet, *certificate.notes])


def by_row(name: str, statement: str, errors: Array, rows: Indices, *, add: bool) -> Condition:
    """Make a condition from one error per row: their sum if `add`, else the largest."""
    broken = np.flatnonzero(errors > DEFAULT_RTOL * errors[np.isfinite(errors)].max(initial=0))
    worst = broken[np.argsort(-errors[broken], kind="stable")[:_WORST]]
    residual = errors.sum() if add else errors.max(initial=0)
    return Condition(name, statement, float(residual) + 0.0, tuple(rows[worst].tolist()))


def ratio(error: Array | float, size: Array | float) -> Array:
    """Return error / size. An error of 0 gives 0, even if the size is 0."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(np.equal(error, 0), 0.0, np.divide(error, size))
