"""Each layer's output in two dimensions."""

import math
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.decomposition import PCA
from sklearn.utils import check_consistent_length

from skdeep._backends import Array, Table
from skdeep._utils import require
from skdeep.plot._display import Display, escape_mathtext, make_panels
from skdeep.plot._model import PlottedModel
from skdeep.preprocessing._matrices import dense
from skdeep.preprocessing._tables.categorical import is_missing

#: More classes than this cannot be told apart by colour.
_MOST_CLASSES = 20
_MISSING_COLOUR = "0.8"


def representations(model: Any, X: Any, y: Any = None, *, reducer: Any = None, ax: Any = None) -> Display:
    """Scatter the rows of X as the encoded input, and then as each hidden layer, holds them.

    A layer of two units is shown as it is, and one of a single unit against the row's number.
    An ensemble shows its first member.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted skdeep model, or a Pipeline that holds one.

    X : array, DataFrame or sparse matrix
        The rows to show.

    y : array-like of shape (n_samples,), default=None
        What colours them. Numbers get a colour bar, unless they are a classifier's labels or, for a
        model without targets, at most 20 distinct whole numbers. Missing values are grey.

    reducer : transformer, default=None
        Cloned to take each wider layer to two dimensions, such as ``TSNE()``. None is PCA.

    ax : matplotlib Axes or array of them, default=None
        One Axes, which is subdivided, or one for the input and one for each layer. None makes a figure.

    Returns
    -------
    display : Display
        Its ``values_`` are the points of each panel, by title.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdeep import DeepMLPClassifier, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> list(plot.representations(DeepMLPClassifier((8, 8), max_iter=5).fit(X, y), X, y).values_)
    ['Input', 'Layer 1', 'Layer 2']
    """
    plotted = PlottedModel(model)
    model, X = plotted.model, plotted.transform(X)
    hidden = model.layer_outputs(X) if hasattr(model, "layer_outputs") else [np.asarray(model.transform(X))]
    layers = {"Input": model.preprocessor_.transform(X)}
    layers |= {f"Layer {n}": out for n, out in enumerate(hidden, 1)}
    colours, legend = _colours(model, y, layers["Input"])
    reducer = PCA(2, random_state=0) if reducer is None else reducer
    points = {title: _reduce_to_2d(layer, reducer) for title, layer in layers.items()}

    display = make_panels(ax, points, len(points), (3.3, 3.2))
    size = np.clip(7000 / len(points["Input"]), 1, 20)
    for panel, (title, layer) in zip(display.axes_, layers.items(), strict=True):
        display.artists_.append(panel.scatter(*points[title].T, s=size, linewidths=0, alpha=0.8, **colours))
        width = layer.shape[1]
        reduced = f"{type(reducer).__name__} of {width:,} dimensions"
        method = {1: "1 dimension, by row", 2: "2 dimensions"}.get(width, reduced)
        panel.set(title=title, xlabel=method, xticks=[], yticks=[])
    name = escape_mathtext(getattr(y, "name", None) or "")
    if legend:
        _add_legend(panel, legend, name)
    elif y is not None:
        panel.figure.colorbar(display.artists_[-1], ax=panel, label=name)
    return display


def _reduce_to_2d(layer: Table, reducer: Any) -> Array:
    n, width = layer.shape
    if width <= 2:
        return np.column_stack([dense(layer), np.arange(n)])[:, :2]
    if n < 3:
        raise ValueError(f"Reducing a layer to two dimensions needs at least 3 rows. X has {n}.")
    if np.array_equal(dense(layer.min(axis=0)), dense(layer.max(axis=0))):  # reducers fail on identical rows
        return np.zeros((n, 2))
    with np.errstate(invalid="ignore"):  # PCA divides by the variance, which float32 may round to nothing
        points = np.asarray(clone(reducer).fit_transform(layer))
    if points.shape[1] != 2:
        raise ValueError(f"reducer must give 2 columns, but gave {points.shape[1]}.")
    return points


def _colours(model: Any, y: Any, X: Table) -> tuple[dict[str, Any], dict[Any, Any]]:
    """The arguments of `scatter`, and the colour of each class if y holds classes."""
    if y is None:
        return {}, {}
    cells = np.array(dense(y), object)
    if cells.shape[1:] not in ((), (1,)):
        raise ValueError(f"y must be one column, to colour the rows by. Its shape is {cells.shape}.")
    check_consistent_length(X, cells)
    labels: list[Any] = [None if is_missing(cell) else cell for cell in cells.ravel()]
    distinct, colormaps = set(labels) - {None}, require("matplotlib", "notebook").colormaps
    are_numbers = all(isinstance(label, Real) for label in distinct)
    are_codes = are_numbers and len(distinct) <= _MOST_CLASSES and all(label % 1 == 0 for label in distinct)
    if are_numbers and not is_classifier(model) and (is_regressor(model) or not are_codes):
        shades = colormaps["viridis"].with_extremes(bad=_MISSING_COLOUR)
        return {"c": np.array(labels, float), "cmap": shades, "plotnonfinite": True}, {}

    classes = sorted(distinct, key=None if are_numbers else str)
    if len(classes) <= _MOST_CLASSES:
        pairs = colormaps["tab20"].colors
        palette = [*pairs[::2], *pairs[1::2]]
    else:
        palette = list(colormaps["turbo"](np.linspace(0, 1, len(classes))))
    legend = dict(zip(classes, palette, strict=False))
    return {"color": [legend.get(label, _MISSING_COLOUR) for label in labels]}, legend


def _add_legend(ax: Any, colours: dict[Any, Any], title: str) -> None:
    if len(colours) > 3 * _MOST_CLASSES:  # it would crowd out the plot
        return
    line = require("matplotlib.lines", "notebook").Line2D
    ax.legend(
        [line([], [], marker="o", linestyle="", color=colour) for colour in colours.values()],
        list(map(escape_mathtext, colours)),
        title=title,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=math.ceil(len(colours) / 12),
        fontsize="small",
        frameon=False,
        handletextpad=0,
        columnspacing=0.5,
    )
