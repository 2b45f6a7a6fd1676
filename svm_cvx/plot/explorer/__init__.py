"""The live explorer behind `svm_cvx.widgets`."""
