"""The steps of `pipeline` that depend on what is known about a problem.

| Method | For | Scaled by | Certified by |
|---|---|---|---|
| `builtin` | our own formulations | writing them again on centred data | the model's bounds |
| `derived` | any problem with a dual | a change of variables | the derived dual |
| `uncertified` | one with no dual | a factor on the objective | nothing; it is checked |
"""
