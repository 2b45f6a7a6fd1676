"""The package's shape: its layers, its public names, what it loads, and what users have stored."""

import ast
import dataclasses
import graphlib
import importlib
import inspect
import pickle
import re
import subprocess
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from problems import LINE, assert_close

import svm_cvx as svm
from svm_cvx.core import migration

PACKAGE = Path(svm.__file__).parent
LAYERS = [
    "__init__ __main__",
    "cli testing widgets",
    "estimators",
    "plot",
    "datasets",
    "checks",
    "formulations",
    "modelling",
    "symbolic",
    "qp",
    "recover",
    "core",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}


def imports():
    """Yield (part of the package, module) for every import statement, lazy ones too."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((part, f"{node.module}.{alias.name}") for alias in node.names)


def test_imports_point_down():
    ours = {(part, name.split(".")[1]) for part, name in imports() if name.startswith("svm_cvx.")}
    assert not [(part, used) for part, used in ours if DEPTH[used] < DEPTH[part]]
    assert ("symbolic", "qp") not in ours
    assert not [name for part, name in imports() if part == "formulations" and ".engine" in name]


def modules():
    """Return the source of each module, by its dotted name."""
    paths = {
        path.relative_to(PACKAGE.parent).with_suffix(""): path for path in PACKAGE.rglob("*.py")
    }
    return {
        ".".join(name.parts).removesuffix(".__init__"): path.read_text("utf-8")
        for name, path in paths.items()
    }


def circle_in(sources):
    """Return some modules that import each other, also lazily or only for their types."""
    graph = {name: set() for name in sources}
    for name, source in sources.items():
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                graph[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{name} has a relative import"
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name] |= {used if used in sources else node.module for used in inner}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_no_files_import_each_other():
    sources = modules()
    assert not circle_in(sources)
    sources["svm_cvx.core.errors"] += "\ndef late():\n    import svm_cvx.core.data.training as t"
    assert "svm_cvx.core.errors" in circle_in(sources)


def test_symbolic_knows_no_training_set():
    used = [name for part, name in imports() if part == "symbolic" and ".core.data." in name]
    assert used
    assert all(name.startswith("svm_cvx.core.data.function.") for name in used)
    assert "training" not in [
        node.module.split(".")[-1]
        for node in ast.walk(ast.parse(modules()["svm_cvx.core.data.function"]))
        if isinstance(node, ast.ImportFrom)
    ]


def test_no_two_classes_share_a_name():
    trees = map(ast.parse, modules().values())
    names = Counter(
        n.name.lstrip("_") for t in trees for n in t.body if isinstance(n, ast.ClassDef)
    )
    assert not [name for name, count in names.items() if count > 1]


def test_the_version_is_the_installed_one():
    assert svm.__version__ == version("svm-cvx")


def test_every_old_module_path_leads_somewhere():
    for old, new in migration.MOVED_MODULES.items():
        module = importlib.import_module(f"svm_cvx.{new}")
        name = next(name for name in vars(module) if name[0].isalpha())
        assert getattr(importlib.import_module(f"svm_cvx.{old}"), name) is vars(module)[name]


def test_no_module_reads_a_private_name_of_another():
    crossing = []
    for path in PACKAGE.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        own = {getattr(node, key, None) for node in nodes for key in ("name", "id")}
        own |= {"_replace", "_asdict", "_repr_mimebundle_"}  # public in NamedTuple and IPython
        for node in nodes:
            if isinstance(node, ast.ImportFrom):
                crossing += [(path.name, a.name) for a in node.names if a.name.startswith("_")]
            elif isinstance(node, ast.Attribute) and re.match("_[A-Za-z]", node.attr):
                inherited = ast.unparse(node.value) in ("self", "super()")
                crossing += [] if inherited or node.attr in own else [(path.name, node.attr)]
    assert not crossing


def test_the_certificate_and_the_engine_know_no_cvxpy():
    users = {part for part, name in imports() if name.startswith("cvxpy")}
    assert "modelling" in users
    assert not [part for part in users if part in ("qp", "recover")]
    assert {part for part, name in imports() if name.startswith("numba")} == {"qp"}


def test_importing_loads_nothing_heavy():
    code = "import sys, svm_cvx; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "svm_cvx" in loaded.split()
    assert not {"matplotlib", "numba", "ipywidgets", "sklearn"} & set(loaded.split())


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (
            svm,
            """Certificate CrossCheck Formulation Gaussian InputError Laplacian Linear NotPSDError
            NotSeparableError Polynomial Precomputed SVMError Sigmoid Solution SolveError
            TooLargeError certify certify_estimator compare cross_check exact_path fit fit_path
            from_cvxpy functional_margins geometric_margins hard_margin_primal kernel_dual
            mercer_check read_libsvm_model recover representer_primal soft_margin_primal
            training_set write_libsvm_model""",
        ),
        (
            svm.formulations,
            """hard_margin_primal hull_dual kernel_dual l1_dual l1_primal nu_dual nu_primal
            one_class_dual one_class_primal representer_primal soft_margin_primal
            squared_hinge_dual squared_hinge_primal svr_dual svr_primal""",
        ),
        (svm.recover, "alpha_from_margin b_from_balance beta_from_alpha w_from_beta xi_from_f"),
        (svm.testing, "assert_agree assert_optimal cases check_dual"),
        (svm.estimators, "LinearSVC LinearSVR NuSVC NuSVR OneClassSVM SVC SVCCV SVR register_onnx"),
        (
            svm.datasets,
            """check_answer circles exercise moons overlapping problem_sheet read_file separable
            wave xor""",
        ),
        (
            svm.plot,
            """boundary bounds breakpoints hulls intercept lift losses path primal_dual search
            spectrum staircase tube weights""",
        ),
        (svm.widgets, "explore"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_public_names(module, names):
    assert sorted(module.__all__) == names.split()
    assert all(inspect.getdoc(getattr(module, name)) for name in module.__all__)


def test_the_public_attributes():
    dual = svm.kernel_dual(*LINE)
    expected = {
        dual: """certify constraints data derivation dual fit kkt lagrangian latex name plus
            problem solve subject_to variables""",
        dual.solve(): """alpha b b_interval certificate classes decision_function dual_coef kernel
            margin multipliers objective points predict raw slack support values w""",
        dual.solve().certificate: "broken dual gap notes ok primal residuals rtol scale worst_rows",
        svm.cross_check(*LINE): "differences failures gap ok solutions",
    }
    for thing, names in expected.items():
        assert [name for name in dir(thing) if not name.startswith("_")] == names.split()


@pytest.mark.parametrize("solve", [svm.fit, lambda X, y: svm.kernel_dual(X, y).solve()])
def test_a_solution_is_immutable_and_free_of_cvxpy(solve):
    stored = pickle.dumps(solve(*LINE))
    assert b"cvxpy" not in stored
    for solution in solve(*LINE), pickle.loads(stored):
        with pytest.raises(dataclasses.FrozenInstanceError):
            solution.b = 0
        for array in solution.w, solution.alpha, solution.slack, solution.classes:
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 0


@pytest.mark.parametrize("path", sorted((Path(__file__).parent / "stored").glob("*.pickle")))
def test_what_every_release_stored_opens_whole(path):
    assert b"sklearn." not in path.read_bytes()  # which promises nothing across its versions
    stored = pickle.loads(path.read_bytes())
    for thing, X, predictions, text in stored["models"]:
        assert_close(thing.predict(X), predictions, 1e-12)
        assert all(getattr(thing, "certificates_", ()))
        if hasattr(thing, "predict_proba"):
            assert_close(thing.predict_proba(X).sum(axis=1), np.ones(len(X)), 1e-12)
        own = [thing] if isinstance(thing, svm.Solution) else []
        for solution in getattr(thing, "solutions_", own):
            assert len(solution.points()) == len(solution.alpha)
            assert f"{solution.objective:.10g}" in text
            assert str(solution)
    check = stored["cross_check"]
    assert check
    assert all(np.isfinite(s.certificate.gap) for s in check.solutions.values())
    if path.stem != "0.1.0":
        assert stored["exact_path"].at(1).w == pytest.approx([1])
        assert stored["exercise"].check(alpha=stored["exercise"].alpha)
    if path.stem not in ("0.1.0", "0.2.0"):
        assert stored["problem"].certificate.ok
        assert stored["problem"].values["x"] == pytest.approx([1, 2])
