"""Export a model in one call, by working out the inputs and options that skl2onnx asks for."""

import itertools
import re
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils.validation import check_is_fitted

from skdeep._utils import Tensor, require, steps_of
from skdeep.denoising import BaseDenoiser
from skdeep.energy import BoltzmannMachine, HopfieldNetwork
from skdeep.export.calibration import calibrated_networks
from skdeep.export.converter import EXPORTABLE, is_supervised, preprocessor_of, register_converters, tensor_type
from skdeep.preprocessing import Preprocessor
from skdeep.preprocessing._tables.containers import column_names

_OPSETS = {"": 17, "ai.onnx.ml": 3}
_ADVICE = (
    "to_onnx gives a Pipeline's other steps a matrix of numbers in float64. If they need text, named columns or "
    "float32, call skdeep.export.register_converters(), and then skl2onnx.to_onnx(pipeline, X[:1])."
)


def to_onnx(model: Any) -> Any:
    """Export a fitted model to ONNX, preprocessing included.

    Parameters
    ----------
    model : estimator or Pipeline
        One of skdeep's networks or RBMs, a CalibratedClassifierCV around one, or a Pipeline whose other steps
        skl2onnx can convert. A Pipeline that starts with one of those must take a matrix of numbers.

    Returns
    -------
    onnx.ModelProto
        Its input is the float64 matrix ``X``. If some columns hold string categories, there is instead an input of
        shape (n_samples, 1) for each column, in order. A missing value is NaN, or the empty string.
        A date is the seconds since 1970 in its column's local time, and "$1,234.50" is 1234.5.
        The outputs are ``label`` and ``probabilities``, or ``prediction``, or ``features``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdeep import DBNClassifier
    >>> from skdeep.export import to_onnx
    >>> model = DBNClassifier((8,), max_iter=2, pretrain_iter=2).fit(*load_iris(return_X_y=True))
    >>> [output.name for output in to_onnx(model).graph.output]
    ['label', 'probabilities']
    """
    steps = steps_of(model)
    for step in steps:
        if isinstance(step, BoltzmannMachine | HopfieldNetwork):
            raise TypeError(f"A {type(step).__name__} cannot be exported to ONNX: it updates one unit at a time.")
        if isinstance(step, BaseDenoiser):
            raise TypeError(
                f"An {type(step).__name__} cannot be exported to ONNX: it fills missing values by solving equations."
            )
    if not (isinstance(model, (*EXPORTABLE, Pipeline)) or calibrated_networks(model)):
        raise TypeError(
            "to_onnx takes one of skdeep's estimators or a Pipeline, such as a search's best_estimator_. "
            f"Got {type(model).__name__}."
        )
    register_converters()
    for step in steps:
        check_is_fitted(step)
        if _selects_by_name(step):
            raise ValueError(f"The Pipeline's ColumnTransformer selects columns by name. {_ADVICE}")
    try:
        return _convert(steps, type(model).__name__)
    except Exception as error:
        if not all(isinstance(step, EXPORTABLE) for step in steps):
            error.add_note(_ADVICE)
        raise


def _convert(steps: list[Any], name: str) -> Any:
    # Our features lose nothing in float32, which is all that some of skl2onnx's converters can take.
    cast = require("skl2onnx.sklapi", "onnx").CastTransformer
    middle = [[step, cast(dtype=np.float32)] if isinstance(step, EXPORTABLE) else [step] for step in steps[:-1]]
    pipeline = make_pipeline(*itertools.chain(*middle), steps[-1])
    options = {id(step): {"transform": True} for step in steps[:-1] if is_supervised(step)}
    if is_classifier(last := steps[-1]):  # with no entry, skl2onnx turns zipmap on, which LinearSVC then refuses
        options[id(last)] = {"zipmap": False} if hasattr(last, "predict_proba") else {}
    inputs = [(tensor.name, tensor_type(tensor)) for tensor in _inputs(steps[0])]
    convert = require("skl2onnx", "onnx").convert_sklearn
    exported = convert(pipeline, name, inputs, target_opset=_OPSETS, options=options)
    require("onnx", "onnx").checker.check_model(exported, full_check=True)
    return exported


def _selects_by_name(step: Any) -> bool:
    parts = step.transformers_ if isinstance(step, ColumnTransformer) else []
    return any(isinstance(key, str) for _, part, columns in parts if part != "drop" for key in np.ravel(columns))


def _inputs(first: Any) -> list[Tensor]:
    """The inputs of the first step. skl2onnx adds a number to a name that repeats."""
    first = steps_of(next(iter(calibrated_networks(first)), first))[0]
    types = _column_types(preprocessor_of(first)) if isinstance(first, EXPORTABLE) else []
    if np.str_ not in types:
        return [Tensor("X", np.float64, first.n_features_in_)]
    return [Tensor(_identifier(name), dtype, 1) for name, dtype in zip(column_names(first), types, strict=True)]


def _identifier(name: str) -> str:
    return re.sub(r"\W|^(?=[0-9]|\Z)", "_", name)


def _column_types(preprocessor: Preprocessor) -> list[type]:
    """The type in which each column can be fed without loss."""
    types = (np.float64 if each.is_numeric else np.str_ for each in preprocessor.encoder_.categories)
    return [next(types) if categorical else np.float64 for categorical in preprocessor.is_categorical_]
