"""What the project declares, and what it says of a library that it cannot import."""

import re
import tomllib
from pathlib import Path

import pytest

from skdeep._utils.optional import require

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
CI = (ROOT / ".ci/run").read_text("utf-8")


def test_ci_runs_the_oldest_and_the_newest_python_that_we_declare():
    oldest, newest = re.search(r"oldest=3\.(\d+) newest=3\.(\d+)", CI).groups()
    assert PROJECT["requires-python"] == f">=3.{oldest},<3.{int(newest) + 1}"
    assert (ROOT / ".python-version").read_text("utf-8") == f"3.{oldest}\n"


def test_ci_runs_the_readmes_first_two_commands_in_order():
    demo, tests = re.findall(r"```sh\n(.*)\n```", (ROOT / "README.md").read_text("utf-8"))[:2]
    assert CI.index(f"\n{demo} || exit") < CI.index(f"\n{tests} || exit")


@pytest.mark.parametrize("module", ["absent_library", "absent_library.part"])
def test_a_missing_library_is_to_be_installed(module):
    with pytest.raises(ImportError, match=r"'pip install absent_library', or with skdeep's \[onnx\] extra"):
        require(module, "onnx")


@pytest.mark.parametrize(("source", "cause"), [("from os import gone", "name 'gone'"), ("import gone", "named 'gone'")])
@pytest.mark.parametrize("module", ["broken_library", "broken_library.part"])
def test_a_broken_library_is_not_called_missing(module, source, cause, tmp_path, monkeypatch):
    (tmp_path / "broken_library.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=rf"(?s)broken_library is installed, but .*{cause}.*\[onnx\] extra"):
        require(module, "onnx")
