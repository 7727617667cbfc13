"""The outputs of an exported model: their names and types, and the nodes that compute them."""

from typing import Any

import numpy as np
from sklearn.base import is_regressor

from skdeep._backends import Array
from skdeep._utils import Graph, Tensor
from skdeep.export.layers import add_layers
from skdeep.preprocessing import Preprocessor
from skdeep.preprocessing._class_targets import ClassTargets


def declare_outputs(model: Any, dtype: type, predicts: bool) -> list[Tensor]:
    """The outputs, for a model whose input has the floating type `dtype`."""
    if not predicts:
        return [Tensor("features", dtype, len(model.get_feature_names_out()))]
    if is_regressor(model):
        return [Tensor("prediction", dtype if model._targets.fits_float32 else np.float64, model._targets.width)]
    if model._targets.kind == "multilabel":
        return [Tensor("label", np.int64, len(model.classes_)), Tensor("probabilities", dtype, len(model.classes_))]
    outputs = []
    for target, classes in enumerate(model._targets.classes):
        suffix = f"_{target}" if model._targets.kind == "several" else ""
        outputs += declare_classes(classes, dtype, suffix)
    return outputs


def declare_classes(classes: Array, dtype: type, suffix: str = "") -> list[Tensor]:
    return [
        Tensor(f"label{suffix}", _labels(classes).dtype.type, None),
        Tensor(f"probabilities{suffix}", dtype, len(classes)),
    ]


def add_outputs(graph: Graph, x: str, model: Any, predicts: bool, raw_scores: bool) -> list[str]:
    """Add the nodes that compute the declared outputs from the encoded rows `x`."""
    if not predicts:
        return [x if isinstance(model, Preprocessor) else add_layers(graph, x, model._feature_layers())]
    members = [add_layers(graph, x, layers) for layers in model._member_layers()]
    if path := model._linear_path():
        linear = add_layers(graph, x, path)
        members = [graph("Add", z, linear) for z in members]
    members = [graph.cast(z, np.float64) for z in members]
    targets = model._targets
    if is_regressor(model):
        scaled = graph.mean([graph("Exp", z) for z in members] if targets.has_log_link else members)
        scaled = graph.sort(scaled, targets.width) if targets.options[1:] else scaled
        return [graph("Add", graph("Mul", scaled, targets.scale), targets.center)]
    if raw_scores and targets.kind != "single":
        raise NotImplementedError("raw_scores needs a classifier with a single target.")
    if targets.kind == "multilabel":
        probabilities = graph.mean([graph("Sigmoid", z) for z in members])
        return [graph("Greater", probabilities, 0.5), probabilities]
    return _add_classes(graph, members, targets, raw_scores)


def add_label(graph: Graph, scores: str, classes: Array) -> str:
    return graph("Gather", _labels(classes), graph("ArgMax", scores, axis=1, keepdims=0))


def _add_classes(graph: Graph, members: list[str], targets: ClassTargets, raw_scores: bool) -> list[str]:
    """Each target's label, and its probabilities or raw scores."""
    results = []
    for classes, outputs in zip(targets.classes, targets.outputs, strict=True):
        logits = [graph.take(z, range(outputs.start, outputs.stop)) for z in members]
        if outputs.stop - outputs.start == 1:  # two classes share one logit
            logits = [graph("Mul", z, [-0.5, 0.5]) for z in logits]
        scores = graph.mean([graph("Softmax", z, axis=1) for z in logits])
        label = add_label(graph, scores, classes)
        if raw_scores:
            scores = logits[0] if len(logits) == 1 else graph("Log", scores)
            if len(classes) == 2:  # skl2onnx wants the decision function beside its negative
                scores = graph("Sub", scores, graph.take(scores, [1, 0]))
        results += [label, scores]
    return results


def _labels(classes: Array) -> Array:
    """The classes as strings or int64, which is what skl2onnx expects of a classifier."""
    labels = classes.tolist()
    if all(isinstance(label, str) for label in labels):
        return np.array(labels)
    if classes.dtype.kind in "biuf" and all(abs(label) < 2**63 and label == int(label) for label in labels):
        return classes.astype(np.int64)
    raise ValueError(f"ONNX needs labels that are strings or 64-bit integers. Got {classes[:5]!r}.")
