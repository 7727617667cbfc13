"""The columns that a model relies on."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from skdeep.plot._display import Display, escape_mathtext, make_panels
from skdeep.plot._model import PlottedModel


def feature_importances(model: Any, *, n_features: int = 20, ax: Any = None) -> Display:
    """Plot the largest ``feature_importances_`` of a classifier or regressor as bars.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted skdeep model, or a Pipeline that holds one. The features are those that reach the model.

    n_features : int, default=20
        How many features to show.

    ax : matplotlib Axes, default=None
        None makes a figure.

    Returns
    -------
    display : Display
        Its ``values_`` are the importances by feature name, from the largest down.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdeep import DeepMLPClassifier, plot
    >>> model = DeepMLPClassifier(random_state=0).fit(*load_iris(return_X_y=True, as_frame=True))
    >>> sorted(plot.feature_importances(model, n_features=2).values_)
    ['petal length (cm)', 'petal width (cm)']
    """
    check_scalar(n_features, "n_features", Integral, min_val=1)
    plotted = PlottedModel(model)
    if not hasattr(plotted.model, "feature_importances_"):
        name = type(plotted.model).__name__
        raise TypeError(f"This {name} has no feature_importances_. Fit a classifier or a regressor.")
    importances, names = plotted.model.feature_importances_, plotted.model_columns()
    shown = np.argsort(-importances, kind="stable")[:n_features]
    display = make_panels(ax, {names[j]: importances[j] for j in shown}, 1, (6, 1 + 0.25 * len(shown)))
    (panel,) = display.axes_
    display.artists_.append(panel.barh(range(len(shown)), importances[shown]))
    panel.set_yticks(range(len(shown)), [escape_mathtext(names[j]) for j in shown])
    panel.set(xlabel="Share of the importance", ylim=(len(shown) - 0.5, -0.5))
    return display
