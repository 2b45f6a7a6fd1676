"""Read the model, with its w, b, α and ξ, from the answer to a problem.

`reader` chooses among three sources: the user's `predict` (see `declared`), a proof, or the names
that the built-in formulations use (see `conventions`). A *proof* is evidence, from the problem's
coefficients, that its loss depends on x only through f(x) = wᵀφ(x) + b. `search` finds one:

1. `entries` lists every scalar affine expression of the problem, such as 1 − ξᵢ − yᵢf(xᵢ).
2. `scores`, with `matching`, finds the terms that are the *scores* wᵀφ(xᵢ).
3. `loss` picks the entries of the loss, and `roles` the intercept, margin and slack in them.
4. `other_terms` shows that no other term in them is a part of f.
5. `proved` reads f at an answer, with the sign and scale that `targets` finds.

An *answer* is the values of the variables and the multipliers of the constraints. `fields` makes
the `Solution` from it, and `conditions` checks that against the problem.
"""
