"""The layout, and the programs that the docs show."""

import ast
import re
import runpy
import sys
from pathlib import Path

import pytest

import skdeep
from skdeep import demo

ROOT = Path(__file__).parents[1]
LAYERS = ["backends", "algorithms", "training", "estimators"]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down_and_only_estimators_know_scikit_learn(layer):
    forbidden = [f"skdeep.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :]] + ["sklearn"] * (layer != "estimators")
    forbidden += ["skdeep.backends.cpu"] * (layer in ("algorithms", "training")) + ["skdeep.demo"]
    imported = {
        f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".")
        for path in (Path(skdeep.__file__).parent / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    assert "numpy" in imported
    assert [name for name in imported if name.startswith(tuple(forbidden))] == []


def test_the_demo_scores_six_models(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["demo"])
    demo.main()
    errors = [float(error) for error in re.findall(r"([\d.]+)%", capsys.readouterr().out)]
    assert len(errors) == 6
    assert max(errors) < 6


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert re.search(r"\d\.\d", capsys.readouterr().out)


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("doc/*.md"))] if "```python" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), {})
