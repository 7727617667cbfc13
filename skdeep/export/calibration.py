"""Export a CalibratedClassifierCV around one of our classifiers. skl2onnx's own converter takes only one input."""

from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from skdeep._utils import Graph
from skdeep.neural_network._base import BaseNetwork


def calibrated_networks(model: Any) -> list[BaseNetwork]:
    """The classifier of each fold, if the model calibrates ours."""
    folds = getattr(model, "calibrated_classifiers_", []) if isinstance(model, CalibratedClassifierCV) else []
    inner = [
        each.estimator.estimator if isinstance(each.estimator, FrozenEstimator) else each.estimator for each in folds
    ]
    return inner if all(isinstance(each, BaseNetwork) for each in inner) else []


def add_probabilities(graph: Graph, model: CalibratedClassifierCV, scores: list[str]) -> str:
    """From each fold's raw `scores`, which have a column for each class."""
    folds = zip(model.calibrated_classifiers_, scores, strict=True)
    return graph.mean([_calibrate(graph, fold, own) for fold, own in folds])


def _calibrate(graph: Graph, fold: Any, scores: str) -> str:
    n_classes = len(fold.classes)
    if len(fold.estimator.classes_) != n_classes:
        raise ValueError("A fold of this CalibratedClassifierCV lacks a class, so it cannot be exported.")
    if fold.method == "temperature":
        return graph("Softmax", graph("Mul", scores, np.float64(fold.calibrators[0].beta_)), axis=1)
    add = _add_sigmoid if fold.method == "sigmoid" else _add_isotonic
    if n_classes == 2:
        positive = add(graph, fold.calibrators[0], graph.take(scores, [1]))
        return graph.join(graph("Sub", 1.0, positive), positive)
    shares = graph.join(*(add(graph, each, graph.take(scores, [k])) for k, each in enumerate(fold.calibrators)))
    total = graph("ReduceSum", shares, np.array([1], np.int64))
    return graph("Where", graph("Equal", total, 0.0), 1 / n_classes, graph("Div", shares, total))


def _add_sigmoid(graph: Graph, calibrator: Any, score: str) -> str:
    return graph("Sigmoid", graph("Sub", graph("Mul", score, -np.float64(calibrator.a_)), np.float64(calibrator.b_)))


def _add_isotonic(graph: Graph, calibrator: Any, score: str) -> str:
    """A piecewise-linear function is a sum of ramps."""
    x, y = calibrator.X_thresholds_.astype(float), calibrator.y_thresholds_.astype(float)
    ramps = graph("Clip", graph("Div", graph("Sub", score, x), np.diff(x, append=np.inf)), 0.0, 1.0)
    return graph("Add", graph("MatMul", ramps, np.diff(y, append=y[-1])[:, None]), y[0])
