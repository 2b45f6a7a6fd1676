"""The steps of the pipeline that depend on what is known about a problem.

| Route | For | Conditioned by | Certified by |
|---|---|---|---|
| `known` | our own formulations | stating them again on centred data | the model's bounds |
| `derived` | any statement with a dual | a change of variables | the derived dual |
| `unproved` | one with an atom that has no rule | scaling the objective | nothing; it is checked |
"""
