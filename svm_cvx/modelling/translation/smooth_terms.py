"""The variables of a `BoxQP` whose optimum is a smooth function of the primal point.

Let g be a variable's gradient without its own term: its linear term less ⟨normal, x⟩. Then

    with a ridge r and no bounds, as for a squared loss:        z = g / r
    with an entropy, as for a logistic or exponential loss:     z is a softmax, or an exp, of g
    for a term fᵀLf in the values f, as in the Laplacian SVM:   z is a multiple of f, and acts as Lz

Each is the gradient of a smooth term of the primal, whose Hessian is D = dz/dg.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

from svm_cvx.core.arrays import Array, Mask, Matrix, dense, diagonal
from svm_cvx.modelling.translation.box_qp import BoxQP
from svm_cvx.modelling.translation.entropies import Entropies
from svm_cvx.modelling.translation.products import Tiled
from svm_cvx.modelling.translation.quadratic_program import QuadraticProgram
from svm_cvx.modelling.translation.vectors import Vectors
from svm_cvx.qp.spaces import CANCELLED

_MANY = 0.1  # of all the variables
_MOST_EXPLICIT = 500  # coordinates, each of which is a row and a column of a dense Hessian


class SmoothTerms:
    """`is_smooth` marks the variables. `linear`, `vectors` and `E` are the program's, without L."""

    def __init__(self, box_qp: BoxQP) -> None:
        self.linear, self.vectors, self.E = box_qp.plain_linear, box_qp.vectors, box_qp.E
        is_unbounded = (box_qp.low == -np.inf) & (box_qp.high == np.inf)
        self.is_smooth = is_unbounded & (box_qp.plain_ridge > 0)
        self._per_gradient = self.is_smooth / np.where(self.is_smooth, box_qp.plain_ridge, 1)
        self._L = diagonal(1.0 * self.is_smooth)
        self._n_explicit = box_qp.vectors.explicit_place.stop - box_qp.vectors.explicit_place.start
        self._add_forms(box_qp, is_unbounded & ~self.is_smooth)
        self._softmax = None
        if entropies := box_qp.quadratic.entropies:
            self._softmax = _Softmax(entropies, box_qp)
            self.is_smooth |= self._softmax.is_smooth

    @property
    def are_many(self) -> bool:
        """Whether they are many beside the other variables, and the explicit coordinates few."""
        return self._n_explicit <= _MOST_EXPLICIT and bool(self.is_smooth.mean() >= _MANY)

    @property
    def are_quadratic(self) -> bool:
        return not self._softmax

    def z(self, g: Array) -> Array:
        """Return the smooth variables, and 0 for the others."""
        return np.asarray(self._per_gradient * g + (self._softmax.z(g) if self._softmax else 0))

    def weights(self, g: Array) -> Array:
        """Return what each of `vectors` is multiplied by in w. That is z, or else Lz."""
        linear = self._L @ (self._per_gradient * g)
        return np.asarray(linear + (self._softmax.z(g) if self._softmax else 0))

    def cost(self, g: Array) -> float:
        """Return what the variables' own terms subtract from the dual objective."""
        squares = g @ (self._L @ (self._per_gradient * g)) / 2
        return float(squares + (self._softmax.cost(g) if self._softmax else 0))

    def hessian(self, g: Array) -> Matrix:
        """Return the derivative of `weights`."""
        D = self._L @ diagonal(self._per_gradient)
        return sparse.csr_array(D + self._softmax.hessian(g) if self._softmax else D)

    def _add_forms(self, box_qp: BoxQP, is_allowed: Mask) -> None:
        """Find the variables u whose term is ½r·uᵀLu. Everywhere else they stand as Lu."""
        quadratic, forms = box_qp.quadratic, {}
        for u, start in quadratic.starts.items():
            parts = [p for p in box_qp.vectors.in_kernels if u.space and p.basis is u.space]
            if u.space and len(parts) == 1:
                W, n = parts[0].weights, parts[0].weights.shape[1]
                place = slice(start, start + n)
                roots = W[place].diagonal()
                if W.nnz == n and roots.all() and not np.ptp(roots) and is_allowed[place].all():
                    forms[u.space] = place
                    self._per_gradient[place], self.is_smooth[place] = roots**-2, True
        if not forms:
            return
        # Read the dual again with the identity for each L.
        plain, size = Tiled(quadratic.evaluator.description), box_qp.size
        for space, place in forms.items():
            L = sparse.coo_array(quadratic.evaluator.gram(space))
            self._L += sparse.csr_array((L.data, np.add(L.coords, place.start)), (size, size))
            plain.grams[space] = sparse.eye_array(L.shape[0], format="csr")
        again = QuadraticProgram(quadratic.description, plain, is_derived=False)
        is_u = np.zeros(size, dtype=bool)
        is_u[np.r_[*forms.values()]] = True
        self.linear = np.where(is_u, again.linear @ box_qp.to_u, self.linear)
        self.E = np.where(is_u, dense(again.A[box_qp.shared] @ box_qp.to_u), self.E)
        vectors = again.vectors.combined(box_qp.to_u.T)
        for part in vectors.in_kernels:
            if part.basis in forms:  # uᵀLu is no part of ‖w‖² any more
                part.weights.data[:] = 0
                part.weights.eliminate_zeros()
        self.vectors = Vectors(quadratic.evaluator, vectors.parts)


class _Softmax:
    """The entropies −weight·a·log(a/d), where a = constant + c·z.

    Terms with a fixed sum form a *set*: a logistic loss's two, or those of a simplex. Within it, a
    is a softmax of log d + g/(c·weight). A term on its own is the exp of that, less 1.
    """

    def __init__(self, entropies: Entropies, box_qp: BoxQP) -> None:
        terms, simplices, size = entropies.varying.tocoo(), box_qp.simplices, box_qp.size
        is_used = (box_qp.low < box_qp.high)[terms.col] & ~entropies.is_void[terms.row]
        t, j, c = terms.row[is_used], terms.col[is_used], terms.data[is_used]
        sets = np.arange(size)
        sets[simplices.variables] = size + simplices.owner
        _, first, self.set = np.unique(sets[j], return_index=True, return_inverse=True)
        self.weight, self.log_d = entropies.weight[t], np.log(entropies.d[t])
        self.constant, self.is_alone = entropies.constant[t], np.bincount(self.set)[self.set] == 1
        self.total = np.bincount(self.set, self.constant)[self.set]
        variables, own = np.unique(j, return_index=True)  # z is read from its first term
        self.to_z = sparse.csr_array((1 / c[own], (variables, own)), shape=(size, len(t)))
        self.is_smooth = np.isin(np.arange(size), variables)

        # This holds only if nothing but the terms' domains and sums constrains the variables.
        ends = self.constant + c * box_qp.low[j], self.constant + c * box_qp.high[j]
        most = np.where(self.is_alone, np.inf, (1 - CANCELLED) * self.total)
        fits = (np.minimum(*ends) <= CANCELLED * self.total) & (np.maximum(*ends) >= most)
        fits &= (self.weight == self.weight[first][self.set]) & (box_qp.plain_ridge[j] == 0)
        in_simplex, per_variable = sets[j] >= size, np.bincount(j, minlength=size)[j]
        is_pair = (per_variable == 2) & (np.bincount(j, c, size)[j] == 0) & ~in_simplex
        fits &= is_pair | (per_variable == 1)
        is_open = (box_qp.low < box_qp.high)[simplices.variables]
        is_mixed = np.isin(size + simplices.owner, sets[j]) & is_open
        is_mixed &= ~self.is_smooth[simplices.variables]
        if is_mixed.any() or not fits.all():
            self.is_smooth[:] = False

    def __bool__(self) -> bool:
        return bool(self.is_smooth.any())

    def z(self, g: Array) -> Array:
        return np.asarray(self.to_z @ (self._a(g) - self.constant))

    def cost(self, g: Array) -> float:
        return float(self.weight @ rel_entr(self._a(g), np.exp(self.log_d)))

    def hessian(self, g: Array) -> Matrix:
        a = self._a(g)
        shares = a / np.sqrt(np.where(self.is_alone, np.inf, self.total * self.weight))
        by_set = self.to_z @ sparse.csr_array((shares, (np.arange(len(a)), self.set)))
        return self.to_z @ diagonal(a / self.weight) @ self.to_z.T - by_set @ by_set.T

    def _a(self, g: Array) -> Array:
        logits = self.log_d + g @ self.to_z / self.weight
        top = np.full(len(logits), -np.inf)
        np.maximum.at(top, self.set, logits)
        a = np.exp(logits - np.where(self.is_alone, 1, top[self.set]))
        shares = a / np.bincount(self.set, a)[self.set]
        return np.asarray(np.where(self.is_alone, a, self.total * shares))
