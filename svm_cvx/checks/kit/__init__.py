"""The test kit behind `svm_cvx.testing`."""
