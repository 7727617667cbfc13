import numpy as np
from sklearn.base import is_classifier


def output(model, X):
    """The finest-grained thing that the model says about each row."""
    method = next(name for name in ("predict_proba", "predict", "transform") if hasattr(model, name))
    return np.asarray(getattr(model, method)(X))


def stream(model, X, y, **arguments):
    return model.partial_fit(X, y, **({"classes": [0, 1, 2]} if is_classifier(model) else {}), **arguments)
