"""Search a problem for proofs that its model is wᵀφ(x) + b."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from itertools import product

import numpy as np

from svm_cvx.core.data import TrainingSet
from svm_cvx.core.kernels import Linear
from svm_cvx.modelling.model.entries import Entries, NoModel, dual_entries, primal_entries
from svm_cvx.modelling.model.loss import NO_LOSS, Loss, is_constant, ratio_of
from svm_cvx.modelling.model.other_terms import require_nothing_else
from svm_cvx.modelling.model.proved import ScoreProof
from svm_cvx.modelling.model.roles import Roles
from svm_cvx.modelling.model.scores import ScoreTerm, by_coefficients, by_matrix
from svm_cvx.modelling.model.targets import has_a_scale
from svm_cvx.symbolic.expressions.evaluator import Evaluator
from svm_cvx.symbolic.expressions.linear_maps import MatMul
from svm_cvx.symbolic.expressions.terms import Expr, Variable

# With so few points, columns can have the numbers of X by chance.
_FEW_POINTS = 4


def prove(evaluator: Evaluator, data: TrainingSet) -> list[ScoreProof]:
    """Return the ways in which the problem holds a model. Raise `NoModel` if there is none.

    There is usually one. With very few points, or symmetric ones, numbers can match by chance, and
    `plausibility` then tells the ways apart.
    """
    views: list[Callable[[], Entries]] = [
        cache(partial(primal_entries, evaluator, data.n_rows)),
        cache(partial(dual_entries, evaluator)),
    ]
    reasons: list[NoModel] = []
    proofs: list[ScoreProof] = []
    for search, view in product([by_matrix, by_coefficients], views):
        for terms in search(view(), data):
            for first in sorted(terms, key=lambda term: not _is_explicit(term)):
                try:
                    proofs.append(proof := _proof_from(view(), data, first, terms))
                except NoModel as reason:
                    reasons.append(reason)
                    continue
                if proof.is_explicit or (search is by_matrix and all(plausibility(proof)[:3])):
                    return [proof]
    if not proofs:
        raise reasons[0] if reasons else NoModel(NO_LOSS)
    return proofs


def plausibility(proof: ScoreProof) -> tuple[bool, ...]:
    """Return tests that a correct proof tends to pass, as a sort key: most important first.

    The loss has every point; has them in the order of X; gives their scores coefficients of one
    magnitude; has an intercept; and gives the scores the coefficient ±1.
    """
    loss, sizes = proof.loss, proof.entries.sizes
    if loss.point is None or loss.slope is None:
        return loss.has_every_point, True, True, proof.roles.has_intercept, True
    block = proof.entries.block_of[loss.used]
    steps = np.diff(loss.point)[np.diff(block) == 0]
    in_order = (steps >= 0).all() or sizes[block].max() > loss.data.n_rows
    alike, is_one = is_constant(np.abs(loss.slope[block == block[0]])), abs(loss.slope[0]) == 1
    return loss.has_every_point, bool(in_order), alike, proof.roles.has_intercept, bool(is_one)


def _proof_from(
    entries: Entries, data: TrainingSet, first: ScoreTerm, terms: list[ScoreTerm]
) -> ScoreProof:
    """Build a proof from `first` and the `terms` proportional to it, or raise `NoModel`."""
    parts, weights, others = [], Expr(first.weights.shape), []
    for term in terms:
        alike = term.point_set is first.point_set and term.weights.shape == weights.shape
        if alike and (factor := ratio_of(term.slopes, first.slopes)):
            parts.append(term)
            weights = Expr(weights.shape, weights.terms + (term.weights * factor).terms)
        else:
            others.append(term)
    own = {id(term) for part in parts for term in part.terms}
    loss = Loss(
        entries,
        data,
        first.slopes,
        lambda term: id(term) in own,
        np.concatenate([part.columns for part in parts]),
    )
    if not first.terms and not _is_more_than_chance(loss, first):
        raise NoModel(NO_LOSS)
    roles = Roles(loss)
    require_nothing_else(roles)
    # A primal's gradient may contain K too. But a true dual's also has a constant, such as the 1 of
    # the hinge, or an intercept, which is the multiplier of Σαᵢyᵢ = 0.
    if entries.is_dual and not (entries.constants[loss.used].any() or roles.has_intercept):
        raise NoModel(NO_LOSS)
    leaves = {term.leaf for term in weights.terms}
    for other in others:
        is_own = other.terms and {term.leaf for term in other.weights.terms} <= leaves
        is_chance = not other.terms and data.n_rows <= _FEW_POINTS
        if not (is_own or is_chance or other.slopes[loss.used].nnz):
            raise NoModel("the problem has two functions on the training rows")
    if not loss.is_single[loss.used].all():
        for _, piece in entries.terms():
            n_rows = [step.shape[0] for step in piece.maps[-1:] if isinstance(step, MatMul)]
            if piece.leaf in leaves and id(piece) not in own and n_rows == [data.n_rows]:
                raise NoModel("the loss is on other rows than the training rows")
    return ScoreProof(loss, roles, tuple(parts), weights, _is_explicit(first))


def _is_more_than_chance(loss: Loss, term: ScoreTerm) -> bool:
    """Whether coefficients that have the numbers of X or K also make a loss on the data."""
    data = loss.data
    missing = np.bincount(loss.slopes[loss.used].indices // loss.k, minlength=data.n_rows) == 0
    if abs(data.X[np.flatnonzero(missing & (data.weights > 0))]).sum() > 0:  # x = 0 leaves no trace
        return False
    if data.n_rows > _FEW_POINTS or loss.slope is None:
        return True
    has_its_kernel = term.point_set is not None or isinstance(data.kernel, Linear)
    has_targets = data.task == "one-class" or not loss.entries.is_dual or has_a_scale(loss)
    signs = (
        np.sign(loss.slope) * data.y[loss.point] if data.task == "classification" else np.ones(1)
    )
    return has_its_kernel and has_targets and is_constant(np.abs(loss.slope)) and is_constant(signs)


def _is_explicit(term: ScoreTerm) -> bool:
    leaf = term.weights.terms[0].leaf
    return isinstance(leaf, Variable) and leaf.function is not None
