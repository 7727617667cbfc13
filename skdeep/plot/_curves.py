"""The curve of each stage of training."""

from typing import Any

import numpy as np

from skdeep.plot._display import Display, make_panels
from skdeep.plot._model import PlottedModel


def training_curves(model: Any, *, ax: Any = None) -> Display:
    """Plot each stage of training in a panel of its own, since their losses are on different scales.

    The panels are each layer's pre-training, the training loss, the validation loss (the negated
    ``validation_scores_``) and an RBM's free-energy gap, where the model has them.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted skdeep model, or a Pipeline that holds one.

    ax : matplotlib Axes or array of them, default=None
        One Axes, which is subdivided, or one for each panel. None makes a figure.

    Returns
    -------
    display : Display
        Its ``values_`` are the curves, by title.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdeep import DBNClassifier, plot
    >>> model = DBNClassifier((8,), pretrain_iter=2, max_iter=5).fit(*load_iris(return_X_y=True))
    >>> list(plot.training_curves(model).values_)
    ['Pre-training, layer 1', 'Training', 'Validation']
    """
    model = PlottedModel(model).model
    pretraining = getattr(model, "pretraining_curves_", [])
    stages = {f"Pre-training, layer {n}": curve for n, curve in enumerate(pretraining, 1)}
    stages["Training"] = model.loss_curve_
    stages["Validation"] = np.negative(getattr(model, "validation_scores_", []))
    stages["Free-energy gap"] = getattr(model, "free_energy_gap_", [])
    curves = {title: np.array(curve) for title, curve in stages.items() if len(curve)}

    display = make_panels(ax, curves, len(curves), (3.2, 2.8) if len(curves) > 1 else (4.8, 3.4))
    for panel, (title, curve) in zip(display.axes_, curves.items(), strict=True):
        display.artists_ += panel.plot(np.arange(len(curve)) + 1, curve, marker="." if len(curve) < 20 else "")
        is_gap = title == "Free-energy gap"
        # The model does not record which epochs had validation rows, if only some did.
        epoch = "Validated epoch" if (is_gap or title == "Validation") and len(curve) != model.n_iter_ else "Epoch"
        panel.set(title=title, xlabel=epoch, ylabel="Gap" if is_gap else "Loss")
        panel.locator_params(axis="x", integer=True, min_n_ticks=1, nbins=5)
        panel.grid(alpha=0.3)
        if not is_gap and 0 < 30 * curve.min() < curve.max():  # or the first epochs hide the rest
            panel.set_yscale("log")
    return display
