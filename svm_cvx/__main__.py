"""`python -m svm_cvx` is `svm-cvx`."""

from svm_cvx.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
