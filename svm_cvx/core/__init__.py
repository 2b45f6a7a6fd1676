"""What every other package builds on: data, kernels, solutions, certificates and errors."""
