"""What each hidden unit responds to in the input."""

import itertools
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skdeep._algorithms import Dense, Inputs, outputs
from skdeep._algorithms.convolution import Convolution
from skdeep._algorithms.stacking import Module
from skdeep._backends import Activation, Array
from skdeep.plot._display import Display, make_panels
from skdeep.plot._grids import aspect_ratio, draw_images, draw_table, scale_rows, top_k
from skdeep.plot._model import PlottedModel

_MOST_COLUMNS = 40


def weights(model: Any, *, n_units: int = 25, image_shape: Any = "auto", ax: Any = None) -> Display:
    """Show the weights of each hidden layer, with deeper layers projected back to the input.

    The projection multiplies the weight matrices, and so ignores the activations between them.
    Each unit is scaled by its own largest weight. In an image, zero is grey and positive is light.
    An ensemble shows its first member.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted skdeep model, or a Pipeline that holds one.

    n_units : int, default=25
        How many units of each layer to show: those with the largest weights, in the model's order.

    image_shape : "auto", None or tuple of int, default="auto"
        (height, width), (height, width, 3) or (3, height, width). "auto" takes a square of at least
        8 by 8 numbers for an image. None draws a heat map of the named columns, or the 40 strongest.

    ax : matplotlib Axes or array of them, default=None
        One Axes, which is subdivided, or one for each layer. None makes a figure.

    Returns
    -------
    display : Display
        Its ``values_`` are each layer's unscaled weights, as shown units by encoded columns.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skdeep import RBMTransformer, plot
    >>> model = RBMTransformer(32, max_iter=2).fit(load_digits().data)
    >>> plot.weights(model).values_["Layer 1"].shape
    (25, 64)
    """
    check_scalar(n_units, "n_units", Integral, min_val=1)
    plotted = PlottedModel(model)
    columns = plotted.model_columns()
    shape = plotted.image_shape(image_shape, columns)
    layers = _projections(plotted.model)
    units = [top_k(np.linalg.norm(layer, axis=1), n_units) for layer in layers]
    values = {f"Layer {n + 1}": layer[units[n]] for n, layer in enumerate(layers)}
    scaled = [scale_rows(layer) for layer in values.values()]

    if shape:
        display = make_panels(ax, values, len(values), (3.4, 3.4 * min(aspect_ratio(shape), 2) + 0.3))
        across = int(np.ceil(np.sqrt(max(map(len, units)))))
        for panel, layer in zip(display.axes_, scaled, strict=True):
            shades = (
                0.5 + layer[:, plotted.model.preprocessor_.encoder_.n_derived :][:, : len(columns)] / 2
            )  # the pixels
            display.artists_.append(draw_images(panel, np.split(shades, range(across, len(shades), across)), shape))
    else:
        names = plotted.model.preprocessor_.get_feature_names_out(columns)
        shown = top_k(np.linalg.norm(np.vstack(scaled).T, axis=1), _MOST_COLUMNS)
        display = make_panels(ax, values, len(values), (3.4 + 2.8 / len(values), 1.4 + 0.2 * len(shown)))
        left = display.axes_[0].get_position().x0
        for panel, layer, numbers in zip(display.axes_, scaled, units, strict=True):
            rows = list(names[shown]) if panel.get_position().x0 <= left else []
            artist = draw_table(panel, layer.T[shown], list(numbers), rows, cmap="RdBu_r", clim=(-1, 1))
            display.artists_.append(artist)
            panel.tick_params(axis="x", labelsize="x-small", labelrotation=90)
            panel.set_xlabel("Unit")
        if len(shown) < len(names):
            display.axes_[0].set_ylabel(f"The {len(shown)} strongest of {len(names):,} columns")
        panel.figure.colorbar(artist, ax=panel, label="Relative weight", ticks=[-1, 0, 1])
    for panel, title in zip(display.axes_, values, strict=True):
        panel.set_title(title)
    return display


def _projections(model: Any) -> list[Array]:
    """Each hidden layer's weights on the encoded columns, as units by columns."""
    layers = model._feature_layers()
    if any(isinstance(layer, Module) for layer in layers):  # each sees the input itself, and then those below
        weights = [getattr(layer, "hidden", layer).weights.value for layer in layers]
        return [each[: len(weights[0])].T for each in weights]
    if any(isinstance(layer, Convolution) for layer in layers):
        raise TypeError("What a convolutional network's units respond to depends on the image. Use deconvolution.")
    dense = [layer for layer in layers if isinstance(layer, Dense)]
    if not dense:
        raise ValueError("This model has no hidden layer. Its weights are coefs_[0].")
    first = dense[0].weights.value
    if embedding := layers[: -len(dense)]:
        # A column also acts through its embedding, so its weight is the slope across its usual range.
        linear = [*embedding, dense[0]._replace(activation=Activation.IDENTITY)]
        each_column = np.eye(len(model.preprocessor_.get_feature_names_out()), dtype=np.float32)
        low = 0 if model.preprocessor_.unit_range_ else -1
        start, end = (outputs(model._backend(), Inputs(value * each_column, below=linear)) for value in (low, 1))
        first = (end - start) / (1 - low)
    return [product.T for product in itertools.accumulate([first, *(d.weights.value for d in dense[1:])], np.matmul)]
