"""Export a CalibratedClassifierCV around one of our classifiers.

skl2onnx's own converter takes only one input, and calibrates the decision function, where scikit-learn calibrates the
probabilities if there are any.
"""

from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

from skdeep._utils import Graph, Tensor, steps_of
from skdeep.neural_network._base import BaseNetwork


def calibrated_networks(model: Any) -> list[Any]:
    """The classifier of each fold, if the model calibrates one of ours or a Pipeline that ends in one."""
    folds = getattr(model, "calibrated_classifiers_", []) if isinstance(model, CalibratedClassifierCV) else []
    inner = [
        each.estimator.estimator if isinstance(each.estimator, FrozenEstimator) else each.estimator for each in folds
    ]
    return inner if all(isinstance(steps_of(each)[-1], BaseNetwork) for each in inner) else []


def check_skl2onnx_agrees(model: CalibratedClassifierCV) -> None:
    inner = model.calibrated_classifiers_[0].estimator
    if hasattr(inner, "predict_proba") and (hasattr(inner, "decision_function") or model.method != "isotonic"):
        raise ValueError(
            f"skl2onnx would calibrate this {type(steps_of(inner)[-1]).__name__} differently from scikit-learn, and "
            "give wrong probabilities. Only skdeep's classifiers can be exported so, and not within stacking or voting."
        )


def add_probabilities(graph: Graph, model: CalibratedClassifierCV, uncalibrated: list[Tensor]) -> str:
    """From each fold's probabilities."""
    folds = zip(model.calibrated_classifiers_, uncalibrated, strict=True)
    return graph.mean([_calibrate(graph, fold, _add_scores(graph, fold.method, own)) for fold, own in folds])


def _add_scores(graph: Graph, method: str, probabilities: Tensor) -> str:
    """What a calibrator of this method takes."""
    shares = graph.cast(probabilities.name, np.float64)
    if method == "isotonic":
        return shares
    least = float(np.finfo(probabilities.dtype).eps)
    shares = graph("Clip", shares, least, 1 - least)
    return graph("Log", shares if method == "temperature" else graph("Div", shares, graph("Sub", 1.0, shares)))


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
