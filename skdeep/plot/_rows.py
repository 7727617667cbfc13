"""Rows that a model makes: reconstructions and samples."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from skdeep._backends import Array
from skdeep.plot._display import Display, escape_mathtext, make_panels
from skdeep.plot._grids import Shape, aspect_ratio, draw_images, draw_table
from skdeep.plot._model import PlottedModel
from skdeep.preprocessing._matrices import dense
from skdeep.preprocessing._tables.categorical import is_missing

_IMAGES_PER_LINE, _MOST_COLUMNS, _LONGEST_TEXT = 10, 40, 12
#: Pairs of a label and the rows that it stands beside. A table rules a line between two blocks.
_Block = list[tuple[Any, Array]]


def reconstructions(model: Any, X: Any, *, n_samples: int = 10, image_shape: Any = "auto", ax: Any = None) -> Display:
    """Show the first rows of X, each above what the model makes of its code.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted StackedAutoencoder or RBMTransformer, or a Pipeline whose earlier steps can be inverted.

    X : array, DataFrame or sparse matrix
        The originals.

    n_samples : int, default=10
        How many of them to show.

    image_shape : "auto", None or tuple of int, default="auto"
        (height, width), (height, width, 3) or (3, height, width). "auto" takes a square of at least
        8 by 8 numbers for an image. None draws a table, of up to 40 columns.

    ax : matplotlib Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    display : Display
        Its ``values_`` are the "Original" and the "Reconstructed" rows, in X's units.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdeep import RBMTransformer, plot
    >>> X = load_digits().data
    >>> plot.reconstructions(RBMTransformer(32, max_iter=2).fit(X), X).values_["Reconstructed"].shape
    (10, 64)
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    plotted = PlottedModel(model)
    plotted.require("inverse_transform", "Reconstructions", "a StackedAutoencoder or an RBMTransformer")
    shape = _shape(plotted, image_shape)
    X = (X.tocsr() if sparse.issparse(X) else X)[:n_samples]
    codes = plotted.model.transform(plotted.transform(X))
    remade = plotted.inverse_transform(plotted.model.inverse_transform(codes))
    values = {"Original": _as_array(X), "Reconstructed": _as_array(remade)}
    step = _IMAGES_PER_LINE if shape else 1
    starts = range(0, len(values["Original"]), step)
    blocks = [[(label, rows[start : start + step]) for label, rows in values.items()] for start in starts]
    # The originals set the shades, so that a reconstruction that overshoots does not fade them.
    return _draw(ax, values, blocks, shape, plotted.columns, values["Original"])


def samples(
    model: Any, *, n_samples: int = 10, classes: Any = None, image_shape: Any = "auto", ax: Any = None
) -> Display:
    """Show rows drawn by the model's ``sample``. A classifier gets a line of them for each class.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted skdeep model that has a ``sample`` method, or a Pipeline whose earlier steps can be inverted.

    n_samples : int, default=10
        How many to draw: for a classifier, of each class.

    classes : array-like, default=None
        Which of a classifier's classes to draw. None is all.

    image_shape : "auto", None or tuple of int, default="auto"
        As in `reconstructions`.

    ax : matplotlib Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    display : Display
        Its ``values_`` are the rows, in the user's units, by class or under "Samples".

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdeep import RBMTransformer, plot
    >>> plot.samples(RBMTransformer(32, max_iter=2).fit(load_digits().data)).values_["Samples"].shape
    (10, 64)
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    plotted = PlottedModel(model)
    models = "an RBMTransformer, a BoltzmannMachine or a DBNClassifier with finetune='up_down'"
    plotted.require("sample", "Samples", models)
    shape, model = _shape(plotted, image_shape), plotted.model
    if hasattr(model, "classes_"):
        labels = np.ravel(model.classes_ if classes is None else classes)
        if not (len(labels) and set(labels) <= set(model.classes_)):
            raise ValueError(f"classes must be among {model.classes_.tolist()}. Got {classes!r}.")
        drawn = model.sample(n_samples * len(labels), y=labels.repeat(n_samples), smooth=bool(shape))
        rows = _as_array(plotted.inverse_transform(drawn))
        values = dict(zip(labels.tolist(), np.split(rows, len(labels)), strict=True))
        blocks = [[line] for line in values.items()]
    elif classes is None:
        rows = _as_array(plotted.inverse_transform(model.sample(n_samples, smooth=bool(shape))))
        values = {"Samples": rows}
        blocks = [[("", line) for line in np.split(rows, range(_IMAGES_PER_LINE, n_samples, _IMAGES_PER_LINE))]]
    else:
        raise ValueError(f"classes needs a classifier, which {type(model).__name__} is not.")
    return _draw(ax, values, blocks, shape, plotted.columns, rows)


def _shape(plotted: PlottedModel, image_shape: Any) -> Shape | None:
    shape = plotted.image_shape(image_shape, plotted.columns)
    if not shape and len(plotted.columns) > _MOST_COLUMNS:
        raise ValueError(
            f"{len(plotted.columns)} columns are too many for a table, which takes {_MOST_COLUMNS}. "
            "If they are pixels, give image_shape."
        )
    return shape


def _draw(
    ax: Any, values: dict[Any, Array], blocks: list[_Block], shape: Shape | None, columns: list[str], reference: Array
) -> Display:
    """Draw images of that `shape`, from black to white over the range of `reference`, or else a table."""
    labels, lines = zip(*(line for block in blocks for line in block), strict=True)
    if shape:
        inches = 0.65 * len(lines[0]) + 1, 0.65 * len(lines) * aspect_ratio(shape) + 0.2
        display = make_panels(ax, values, 1, inches)
        images = [_shades(line, reference.ravel()) for line in lines]
        display.artists_.append(draw_images(display.ax_, images, shape, labels))
        return display

    cells = np.vstack(lines)
    texts = np.vectorize(_format_cell)(cells)
    column_inches = 0.15 + 0.065 * np.strings.str_len(texts).max()
    display = make_panels(ax, values, 1, (1.6 + column_inches * len(columns), 1.4 + 0.22 * len(cells)))
    ax, shades = display.ax_, _shades(cells, cells)
    rows = [label for label, line in zip(labels, lines, strict=True) for _ in line]
    # Only the light half of the colours is used, so that the text stays legible.
    display.artists_.append(draw_table(ax, shades, columns, rows, cmap="Blues", clim=(0, 1.8)))
    for (i, j), text in np.ndenumerate(texts):
        ax.text(j, i, escape_mathtext(text), ha="center", va="center", size="x-small", color="black", in_layout=False)
    for end in np.cumsum([sum(len(line) for _, line in block) for block in blocks[:-1]]):
        ax.axhline(end - 0.5, color="0.3", linewidth=0.8)
    for name in ax.get_xticklabels():
        name.set(rotation=40, ha="right", rotation_mode="anchor")
    return display


def _as_array(X: Any) -> Array:
    cells = np.array(dense(X))
    return cells if cells.dtype.kind in "iuf" else np.array(dense(X), object)


def _as_floats(cells: Array) -> Array:
    """The cells as floats, with NaN for a category or a missing value."""

    def number(cell: Any) -> float:
        try:
            return float(cell)
        except TypeError, ValueError:
            return np.nan

    return np.vectorize(number)(cells) if cells.dtype == object else cells.astype(float)


def _shades(cells: Array, reference: Array) -> Array:
    """Scale `cells` so that each column of `reference` would run from 0 to 1."""
    numbers = _as_floats(reference)
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    return (_as_floats(cells) - low) / np.where(high > low, high - low, 1)


def _format_cell(cell: Any) -> str:
    if is_missing(cell):
        return ""
    if isinstance(cell, float | np.floating):
        return f"{cell:.0f}" if 100 <= abs(float(cell)) < 1e7 else f"{cell:.3g}"
    text = str(cell)
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
