"""The kernels' cache, as new processes meet it."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import skdeep
from skdeep._backends.cpu.cache import KEPT_BUILDS, KEPT_SECONDS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they move the user's cache as Linux does")

PACKAGE = Path(skdeep.__file__).parent
HITS = "from skdeep._backends.cpu.rows import scatter; print(scatter.compiled.cache_hits)"
INHERITED = {name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


@pytest.fixture(scope="module")
def forker():
    command = [sys.executable, Path(__file__).with_name("new_processes.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=INHERITED) as forker:
        yield forker


@pytest.fixture
def hits(forker, home):
    """How many processes that start in `folder`, and so import the skdeep there, find a kernel in the cache."""

    def hits(folder=PACKAGE.parent, before="", after="", processes=1, **variables):
        request = [processes, f"{before}\n{HITS}\n{after}", str(folder), INHERITED | {"HOME": str(home)} | variables]
        print(json.dumps(request), file=forker.stdin, flush=True)
        answers = json.loads(forker.stdout.readline())
        assert set(answers) <= {"0\n", "1\n"}, "".join(answers)
        return sum(map(int, answers))

    return hits


def install(folder):
    shutil.copytree(PACKAGE, folder / "skdeep", ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copy)
    return folder


def test_it_lies_outside_the_package_and_an_edit_to_any_back_end_file_starts_another(hits, home, tmp_path):
    first, second = install(tmp_path / "first"), install(tmp_path / "second")
    assert [hits(first), hits(second)] == [0, 1]
    with open(second / "skdeep/_backends/maths.py", "a") as file:
        file.write("# edited")
    assert [hits(second), hits(first), hits(second)] == [0, 1, 1]
    assert [file.parents[1] for file in tmp_path.rglob("*.nbi")] == [home / ".cache/skdeep"] * 2


def test_numbas_variable_moves_it_and_it_survives_a_race_and_damage(hits, home, tmp_path):
    moved = {"NUMBA_CACHE_DIR": str(tmp_path / "moved")}
    assert hits(processes=3, **moved) < 3
    for suffix in "nbi", "nbc":
        assert hits(**moved) == 1
        (file,) = tmp_path.glob(f"moved/skdeep/*/*.{suffix}")
        file.write_bytes(file.read_bytes()[:50])
        assert hits(**moved) == 0
    assert not home.exists()


def test_other_libraries_keep_their_own_cache(hits, tmp_path):
    library = tmp_path / "library"
    library.mkdir()
    (library / "other.py").write_text("import numba\n@numba.njit(cache=True)\ndef one(): return 1")
    hits(after=f"import sys; sys.path.append({str(library)!r}); import other; other.one()")
    assert [file.parent for file in tmp_path.rglob("other.*.nbi")] == [library / "__pycache__"]


@pytest.mark.parametrize(("age", "left"), [(KEPT_SECONDS * 2, KEPT_BUILDS - 1), (KEPT_SECONDS / 2, KEPT_BUILDS + 3)])
def test_only_builds_that_are_both_old_and_surplus_are_removed(hits, home, age, left):
    hits()
    root = home / ".cache/skdeep"
    (ours,) = root.iterdir()
    others, stranger = [root / f"kernels-{n:02}" for n in range(KEPT_BUILDS + 3)], root / "notes"
    for n, folder in enumerate([*others, stranger, ours]):  # ours is the oldest, until it is used
        folder.mkdir(exist_ok=True)
        (folder / "entry").touch()
        os.utime(folder, (time.time() - age - n,) * 2)
    assert hits() == 1
    assert set(root.iterdir()) == {ours, stranger, *others[:left]}


def test_a_read_only_cache_is_read(hits):
    hits()
    read_only = """
import os, tempfile
def refuse(*args, **kwargs): raise PermissionError
os.utime = tempfile.TemporaryFile = refuse  # permissions would not stop root
"""
    assert hits(before=read_only) == 1


def test_kernels_compile_with_nowhere_to_cache_them(hits, home):
    home.touch()  # not even root can make a folder in a file
    assert hits() == 0


def test_kernels_compile_for_a_user_with_no_home(hits, tmp_path):
    homeless = "import os, pwd; del os.environ['HOME']; pwd.getpwuid = {}.__getitem__"
    assert hits(install(tmp_path), before=homeless) == 0
