"""The panels that a plot is drawn on, and what it returns."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skdeep._backends import Array
from skdeep._utils import require

_MOST_PANELS_IN_ROW = 4


@dataclass(eq=False, repr=False)
class Display:
    """What a plot drew.

    Attributes
    ----------
    figure_ : matplotlib Figure
        The figure.

    ax_ : matplotlib Axes or None
        The Axes that bounds the plot, or None if one was given for each panel.

    axes_ : ndarray of matplotlib Axes
        The panels.

    artists_ : list of matplotlib Artist
        The line, image, scatter or bars of each panel.

    values_ : dict of ndarray
        The plotted numbers, by the title of their panel or the label of their row.
    """

    figure_: Any
    ax_: Any
    axes_: Array
    values_: dict[Any, Array]
    artists_: list[Any] = field(default_factory=list)


def make_panels(ax: Any, values: dict[Any, Array], n_panels: int, inches: tuple[float, float]) -> Display:
    """Empty panels in `ax`, or in a new figure that gives each of them that many `inches`."""
    n_rows = math.ceil(n_panels / _MOST_PANELS_IN_ROW)
    n_cols = math.ceil(n_panels / n_rows)
    if ax is None:
        pyplot = require("matplotlib.pyplot", "notebook")
        _, ax = pyplot.subplots(figsize=(n_cols * inches[0], n_rows * inches[1]), layout="constrained")
    given = np.ravel(ax)
    if len(given) not in (1, n_panels):
        raise ValueError(f"This plot has {n_panels} panel(s), so ax must be one Axes or one each. Got {len(given)}.")
    first, figure = given[0], given[0].figure
    if len(given) == n_panels:
        return Display(figure, first if n_panels == 1 else None, given, values)

    # A layout engine makes room for the labels by itself.
    spacing = {"wspace": 0.06} if figure.figure.get_layout_engine() else {"wspace": 0.4, "hspace": 0.5}
    if spec := first.get_subplotspec():
        grid = spec.subgridspec(n_rows, n_cols, **spacing)
    else:
        box = first.get_position()
        grid = figure.add_gridspec(n_rows, n_cols, left=box.x0, right=box.x1, bottom=box.y0, top=box.y1, **spacing)
    first.set_axis_off()
    return Display(figure, first, np.array([figure.add_subplot(grid[n]) for n in range(n_panels)]), values)


def escape_mathtext(text: Any) -> str:
    """Escape a user's text, which matplotlib would read as a formula between two dollar signs."""
    return str(text).replace("$", r"\$")
