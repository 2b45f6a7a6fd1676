"""Read the model, with its w, b, α and ξ, from the answer to a problem.

`reader` chooses among three sources: the user's `declared` rule, a proof, or the `conventions` of
the built-in statements. A proof is found by `search`, in these steps:

1. `entries` lists every affine expression of the problem.
2. `scores`, with `matching`, finds the terms that are wᵀφ(xᵢ).
3. `loss` picks the entries of the loss, and `roles` the intercept, margin and slack in them.
4. `other_terms` shows that nothing else there predicts.
5. `proved` reads f at an answer, with the sign and scale that `targets` finds.

`fields` then makes the `Solution`, and `conditions` checks it against the statement.
"""
