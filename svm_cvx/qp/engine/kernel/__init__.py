"""The method for kernels: working sets, solved by SMO and Newton steps. It loads Numba."""
