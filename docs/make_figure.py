"""Draw the README's figure: `python docs/make_figure.py`."""

from pathlib import Path

from matplotlib.figure import Figure

import svm_cvx as svm

X, y = svm.datasets.moons(40, seed=4)
problem = {"C": 10, "kernel": svm.Gaussian(sigma=0.8)}
primal = svm.representer_primal(X, y, **problem).solve()
dual = svm.kernel_dual(X, y, **problem).solve()

figure = Figure(figsize=(10.4, 4.9), layout="compressed")
svm.plot.primal_dual(primal, dual, ax=figure.subplots(1, 2))
figure.savefig(Path(__file__).with_name("boundary.png"), dpi=130, bbox_inches="tight")
