"""Build with ``sphinx-build -W doc build/html``, which also runs the examples and the notebook."""

import inspect
import itertools
import re
from pathlib import Path
from types import ModuleType

from sphinx.application import Sphinx

import skdeep

project, release, copyright = "skdeep", skdeep.__version__, "the skdeep developers"
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autosummary", "sphinx_gallery.gen_gallery"]
exclude_patterns = ["_templates", "auto_examples/*.ipynb", "**.ipynb_checkpoints"]
templates_path = ["_templates"]
default_role, smartquotes = "py:obj", False

html_theme, html_title = "furo", f"skdeep {release}"
html_static_path, html_css_files = ["_static"], ["manual.css"]

myst_heading_anchors = 3
nb_execution_mode, nb_execution_raise_on_error, nb_execution_timeout = "force", True, 300
nb_merge_streams = True

autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": "FileNameSortKey",
    "ignore_repr_types": r"matplotlib|Display",
    "remove_config_comments": True,
    "abort_on_example_error": True,
    "run_stale_examples": True,  # an unchanged script may break when the package changes
    "download_all_examples": False,
    "write_computation_times": False,
}

#: Methods that every scikit-learn estimator has, and that scikit-learn's manual describes.
autosummary_context = {"usual": ["get_params", "set_params", "get_metadata_routing", "set_output", "set_callbacks"]}


def api_sections(module: ModuleType) -> list[str]:
    """A table of the names in the module's ``__all__``, and then one for each submodule that has an ``__all__``."""
    title, parts = module.__name__, dict(inspect.getmembers(module, inspect.ismodule))
    names = "".join(f"   ~{title}.{name}\n" for name in module.__all__ if name not in parts)
    table = f"{title}\n{'-' * len(title)}\n\n.. autosummary::\n   :toctree:\n   :nosignatures:\n\n{names}"
    public = [part for part in parts.values() if part.__name__.startswith(f"{title}.") and hasattr(part, "__all__")]
    return [table, *itertools.chain.from_iterable(map(api_sections, public))]


def link_to_gallery(app: Sphinx, page: str, source: list[str]) -> None:
    """Pages link to an example's script, which works in the repository too."""
    source[0] = re.sub(r"\]\(\.\./examples/(\w+)\.py\)", r"](auto_examples/\1.rst)", source[0])


def tidy_docstring(app: Sphinx, kind: str, name: str, member: object, options: object, lines: list[str]) -> None:
    if kind == "method" and member.__module__.startswith("sklearn"):  # the rest cites scikit-learn's manual
        lines[:] = [re.sub(r":ref:`(.*?) <.*?>`", r"\1", " ".join(itertools.takewhile(bool, lines))), ""]
    # In reST, a bare name such as coefs_ would be a link.
    lines[:] = [re.sub(r"(?<=[a-z])_(?=[,.;:]?(\s|$))", r"\\_", line) for line in lines]


def setup(app: Sphinx) -> None:
    index = Path(app.srcdir, "api", "index.rst")
    index.parent.mkdir(exist_ok=True)
    index.write_text("\n".join(["API reference\n=============\n", *api_sections(skdeep)]), "utf-8")
    app.connect("source-read", link_to_gallery)
    app.connect("autodoc-process-docstring", tidy_docstring, priority=900)
