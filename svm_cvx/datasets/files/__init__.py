"""Read data files: delimited text, the LIBSVM format, and vectors of numbers."""
