"""The method for kernels: working sets, solved by SMO and Newton steps. It loads Numba.

The calls go `decomposition` → `shrinking` → `block` → `smo` and `newton`. Kernel rows come from
`sources`, through `cache`. `small_problems` is a separate, all-compiled route for batches.
"""
