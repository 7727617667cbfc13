"""What a convolutional filter responds to, projected back to the pixels (Zeiler and Fergus, 2014)."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skdeep._algorithms import Inputs, evaluate, outputs
from skdeep._algorithms.convolution import Convolution, project_back
from skdeep._backends import Array
from skdeep.neural_network import ConvNetClassifier
from skdeep.plot._display import Display, make_panels
from skdeep.plot._grids import draw_images, scale_rows, top_k
from skdeep.plot._model import PlottedModel

_MOST_ROWS = 1000


def deconvolution(
    model: Any, X: Any, *, layer: int | None = None, n_filters: int = 8, n_images: int = 4, ax: Any = None
) -> Display:
    """Show the images that excite each filter most, and what in them does so.

    The filter's largest activation in an image is passed down again, through the positions that pooling chose and
    the transposed filters. Zero is grey, and light pixels raise the activation. A signal is drawn as a line.

    Parameters
    ----------
    model : ConvNetClassifier or Pipeline
        A fitted convolutional network, or a Pipeline that holds one.

    X : array of rows or of images
        The images to search, or 1,000 evenly spaced ones of them.

    layer : int, default=None
        Which convolutional layer, counting from 1. None is the last.

    n_filters, n_images : int, default=8 and 4
        How many of the most active filters to show, and how many images for each.

    ax : matplotlib Axes or two of them, default=None
        One Axes, which is subdivided, or one for the images and one for their projections. None makes a figure.

    Returns
    -------
    display : Display
        Its ``values_`` are the encoded ``"Images"`` and their ``"Projections"``, as filters by images by columns.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdeep import ConvNetClassifier, plot
    >>> X, y = load_digits(return_X_y=True)
    >>> plot.deconvolution(ConvNetClassifier(max_iter=1).fit(X, y), X).values_["Projections"].shape
    (8, 4, 64)
    """
    plotted = PlottedModel(model)
    if not isinstance(net := plotted.model, ConvNetClassifier):
        raise TypeError(f"Deconvolution needs a ConvNetClassifier, not this {type(net).__name__}.")
    layers = [each for each in net._feature_layers() if isinstance(each, Convolution)]
    check_scalar(layer := len(layers) if layer is None else layer, "layer", Integral, min_val=1, max_val=len(layers))
    check_scalar(n_filters, "n_filters", Integral, min_val=1)
    check_scalar(n_images, "n_images", Integral, min_val=1)
    inputs, _ = net._inputs(plotted.transform(X))
    n = inputs.table.shape[0]
    rows = outputs(net._backend(), inputs, np.arange(0, n, -(-n // _MOST_ROWS)))
    filters, images, projections = _project_strongest(net, layers[:layer], rows, n_filters, n_images)

    window, values = layers[0].window, {"Images": images, "Projections": projections}
    display = make_panels(ax, values, 2, (0.8 + 0.7 * images.shape[1], 0.5 + 0.7 * len(filters)))
    shades = (images - rows.min()) / (np.ptp(rows) or 1), 0.5 + scale_rows(projections) / 2
    for panel, title, lines in zip(display.axes_, values, shades, strict=True):
        labels, lines = [f"Filter {number}" for number in filters], lines.reshape(*lines.shape[:2], *window[:3])
        if window.height == 1:
            display.artists_.append(_draw_signals(panel, lines[:, :, 0], labels))
        else:
            lines = lines if window.channels == 3 else lines.mean(axis=-1, keepdims=True)
            display.artists_.append(draw_images(panel, list(lines), lines.shape[2:], labels))
        panel.set_title(title)
    return display


def _project_strongest(
    net: ConvNetClassifier, layers: Sequence[Convolution], rows: Array, n_filters: int, n_images: int
) -> tuple[Array, Array, Array]:
    """The most active filters' numbers, the rows that excite each most, and those rows' projections."""
    maps = outputs(net._backend(), Inputs(rows, below=layers)).reshape(len(rows), -1, layers[-1].pooling.channels)
    peaks = maps.max(axis=1)
    filters = top_k(peaks.max(axis=0), n_filters)
    best = np.argsort(-peaks[:, filters], axis=0, kind="stable")[:n_images].T
    chosen, channels = best.ravel(), filters.repeat(best.shape[1])
    signals = np.zeros((best.size, *maps.shape[1:]))
    signals[np.arange(best.size), maps[chosen, :, channels].argmax(axis=1), channels] = peaks[chosen, channels]
    tables = rows[chosen], signals.reshape(best.size, -1)
    projections = evaluate(net._backend(), partial(project_back, layers), tables, rows.shape[1])
    return filters, rows[best], projections.reshape(*best.shape, -1)


def _draw_signals(ax: Any, signals: Array, labels: Sequence[str]) -> Any:
    """Draw `signals` of shape (filters, images, time, channels), from 0 to 1, as one artist that NaNs divide."""
    down, across, length, _ = signals.shape
    heights = np.pad(0.9 * np.moveaxis(signals, 3, 2), [(0, 0)] * 3 + [(0, 1)], constant_values=np.nan)
    times = np.arange(across)[:, None, None] + np.arange(length + 1) / (1.1 * length)
    xs, ys = np.broadcast_arrays(times, heights - np.arange(down)[:, None, None, None])
    (artist,) = ax.plot(xs.ravel(), ys.ravel(), linewidth=0.8)
    ax.set(xticks=[], yticks=0.45 - np.arange(down), yticklabels=labels, frame_on=False)
    return artist
