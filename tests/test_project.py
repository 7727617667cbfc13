"""The layout, and the programs that the docs show."""

import ast
import re
import sys
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import skdeep
from skdeep import demo
from skdeep._training import loop
from skdeep.comparison import baselines

ROOT = Path(__file__).parents[1]
PACKAGE = Path(skdeep.__file__).parent
ENGINE = ["_backends", "_algorithms", "_training"]
CORE = [*ENGINE, "_utils", "preprocessing", "_base", "energy", "neural_network", "denoising"]
#: Whatever else the package holds is an extra (comparison, export, plot, search, dask), and sits above the core.
EXTRAS = sorted({path.stem for path in PACKAGE.glob("[a-z]*") if path.suffix != ".typed"} - {*CORE, "demo"})


def nodes_of(part):
    paths = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]
    return [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def imports_of(part):
    return {
        f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".")
        for node in nodes_of(part)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }


@pytest.mark.parametrize("layer", CORE)
def test_imports_point_down_and_the_engine_does_not_know_scikit_learn(layer):
    forbidden = [f"skdeep.{name}" for name in [*CORE[CORE.index(layer) + 1 :], *EXTRAS, *skdeep.__all__, "demo"]]
    forbidden += ["sklearn"] * (layer in ENGINE) + ["skdeep._backends.cpu"] * (layer != "_backends")
    assert "numpy" in imports_of(layer)
    assert [name for name in imports_of(layer) if name.startswith(tuple(forbidden))] == []


@pytest.mark.parametrize("extra", EXTRAS)
def test_an_extra_builds_on_the_core_and_knows_no_other_extra_and_no_hardware(extra):
    forbidden = [f"skdeep.{name}" for name in [*EXTRAS, "demo", "_backends.cpu", "_backends.cuda"] if name != extra]
    assert any(name.startswith("skdeep.") for name in imports_of(extra))
    assert [name for name in imports_of(extra) if name.startswith(tuple(forbidden))] == []


def test_the_extras_use_just_the_private_names_that_the_architecture_page_lists():
    section = (ROOT / "doc/architecture.md").read_text("utf-8").split("## What the extras may use")[1].split("\n## ")[0]
    used = {
        node.attr
        for extra in EXTRAS
        for node in nodes_of(extra)
        if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr) and ast.unparse(node.value) != "self"
    }
    assert used - {"_replace", "_make"} == set(re.findall(r"^\| `(_\w+)", section, re.MULTILINE))


@pytest.mark.parametrize("name", [name for name in skdeep.__all__ if name[0].isupper()])
def test_the_hierarchy_stays_shallow(name):
    assert 1 <= sum(cls.__module__.startswith("skdeep") for cls in getattr(skdeep, name).__mro__) <= 5


@pytest.fixture
def short_boosting(monkeypatch):
    boosting = partial(baselines.HistGradientBoostingClassifier, max_iter=15, learning_rate=0.4, max_bins=16)
    monkeypatch.setattr(baselines, "HistGradientBoostingClassifier", boosting)


LESS_WORK = {"rbm__max_iter": 10, "code__hidden_layer_sizes": (), "code__max_iter": 10, "dbn__pretrain_iter": 3}
LESS_WORK |= {f"{step}__hidden_layer_sizes": (64,) for step in ("dbn", "mlp")}
LESS_WORK |= {"dbn__max_iter": 10, "mlp__max_iter": 10}


@pytest.mark.usefixtures("short_boosting")
def test_the_demo_compares_four_deep_models_with_the_baselines(capsys, monkeypatch):
    def smaller(*arguments, usual=demo.candidates, **keywords):
        searches = usual(*arguments, **keywords)
        for search in searches.values():
            known = search.estimator.get_params()
            search.estimator.set_params(**{name: value for name, value in LESS_WORK.items() if name in known})
        return searches

    monkeypatch.setattr(demo, "candidates", smaller)
    monkeypatch.setattr(sys, "argv", ["demo"])
    demo.main()
    rows = re.findall(r"(-[\d.]+) ± \S+ +([\d.]+) ± .*  ([a-z ]*[a-z])", capsys.readouterr().out)
    scores, (*accuracies, dummy) = ([float(row[column]) for row in rows] for column in (0, 1))
    assert len(accuracies) == 7
    assert dummy < 0.94 < min(accuracies)
    assert scores == sorted(scores, reverse=True)
    verdicts = "".join(f"{row[2]}," for row in rows)
    assert re.fullmatch("best,(within noise,)*(worse,|too erratic to tell,)*worse,", verdicts)


# The examples and the notebook are run by the Sphinx build.
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("doc/*.md"))] if "```python" in page.read_text("utf-8")
]


def for_a_few_epochs(learners, plan, threads=1, usual=loop.run_epochs):
    return usual(learners, plan._replace(epochs=min(plan.epochs, 3)), threads)


@pytest.mark.usefixtures("short_boosting")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    code = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
    if "onnxruntime" in code:
        pytest.importorskip("onnxruntime")  # it has no build for Python 3.15
    if "assert" not in code:  # nothing depends on how well these models learn
        monkeypatch.setattr(loop, "run_epochs", for_a_few_epochs)
    exec(code, {})
    plt.close("all")
