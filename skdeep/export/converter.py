"""The three steps in which skl2onnx converts an estimator: name its outputs, type them, and add its nodes."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skdeep import neural_network
from skdeep._backends import Array
from skdeep._utils import Graph, Tensor, require
from skdeep.energy import RBMTransformer
from skdeep.export import heads
from skdeep.export.calibration import add_probabilities, calibrated_networks, check_skl2onnx_agrees
from skdeep.neural_network._base import BaseNetwork
from skdeep.preprocessing import Preprocessor
from skdeep.preprocessing._tables.containers import column_names

#: The estimators that can be exported.
EXPORTABLE = Preprocessor, RBMTransformer, BaseNetwork
_CALIBRATED, _THEIR_CALIBRATED = "SkdeepCalibratedClassifierCV", "SklearnCalibratedClassifierCV"
#: skl2onnx's name for each type.
_TYPES: dict[Any, str] = {
    np.float32: "FloatTensorType",
    np.float64: "DoubleTensorType",
    np.str_: "StringTensorType",
    np.bool_: "BooleanTensorType",
    **{dtype: f"Int{np.iinfo(dtype).bits}TensorType" for dtype in (np.int8, np.int16, np.int32, np.int64)},
    **{dtype: f"UInt{np.iinfo(dtype).bits}TensorType" for dtype in (np.uint8, np.uint16, np.uint32, np.uint64)},
}


def register_converters() -> None:
    """Teach skl2onnx to convert skdeep's estimators, wherever they stand in a model.

    Call this before skl2onnx's own ``to_onnx`` or ``convert_sklearn``. `skdeep.to_onnx` calls it for you.

    Examples
    --------
    >>> import skl2onnx
    >>> from sklearn.datasets import load_iris
    >>> from skdeep import RBMTransformer
    >>> from skdeep.export import register_converters
    >>> register_converters()
    >>> X = load_iris().data
    >>> skl2onnx.to_onnx(RBMTransformer(4, max_iter=1).fit(X), X[:1]).graph.output[0].name
    'features'
    """
    for cls in Preprocessor, RBMTransformer, *(getattr(neural_network, name) for name in neural_network.__all__):
        names = ["transform"] * is_supervised(cls()) + ["zipmap", "raw_scores"] * is_classifier(cls())
        options = {name: [False, True] for name in names}
        register = require("skl2onnx", "onnx").update_registered_converter
        register(cls, f"Skdeep{cls.__name__}", _set_types, _convert, parser=_parse, options=options)
    registration = require("skl2onnx.common._registration", "onnx")
    registration.register_converter(_CALIBRATED, _convert_calibrated, overwrite=True)
    registration.register_shape_calculator(_CALIBRATED, _set_types, overwrite=True)
    options = registration.get_converter(_THEIR_CALIBRATED).get_allowed_options()
    registration.register_converter(_THEIR_CALIBRATED, _convert_other_calibrated, overwrite=True, options=options)
    require("skl2onnx", "onnx").update_registered_parser(CalibratedClassifierCV, _parse_calibrated)


def is_supervised(model: Any) -> bool:
    return isinstance(model, EXPORTABLE) and get_tags(model).target_tags.required


def preprocessor_of(model: Any) -> Preprocessor:
    return model if isinstance(model, Preprocessor) else model.preprocessor_


def tensor_type(tensor: Tensor) -> Any:
    return _type_class(tensor.dtype)([None] if tensor.width is None else [None, tensor.width])


def _type_class(dtype: type) -> Any:
    return getattr(require("skl2onnx.common.data_types", "onnx"), _TYPES[dtype])


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    check_is_fitted(model)
    operator = scope.declare_local_operator(f"Skdeep{type(model).__name__}", model)
    operator.inputs = inputs
    for output in _outputs(operator):
        operator.outputs.append(scope.declare_local_variable(output.name, tensor_type(output)))
    return operator.outputs


def _parse_calibrated(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    """Each fold is converted as a model of its own, and its probabilities are an input of the calibration."""
    from skl2onnx._parse import _apply_zipmap, _parse_sklearn, _parse_sklearn_classifier

    if not (folds := calibrated_networks(model)):
        return _parse_sklearn_classifier(scope, model, inputs, custom_parsers)
    outputs = _parse(scope, model, [_parse_sklearn(scope, each, inputs, custom_parsers)[1] for each in folds])
    zipmap = scope.get_options(model, {"zipmap": True})["zipmap"]
    return _apply_zipmap(zipmap, scope, model, outputs[1].type, outputs) if zipmap else outputs


def _set_types(operator: Any) -> None:
    for variable, output in zip(operator.outputs, _outputs(operator), strict=True):
        variable.type = tensor_type(output)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, graph = operator.raw_operator, Graph(scope, container)
    if _predicts(operator):
        _check_is_last(operator)
    raw_scores = is_classifier(model) and container.get_options(model, {"raw_scores": False})["raw_scores"]
    x = _encode(graph, _read_inputs(operator), preprocessor_of(model))
    results = heads.add_outputs(graph, x, model, _predicts(operator), raw_scores)
    _connect(graph, container, operator, results)


def _convert_calibrated(scope: Any, operator: Any, container: Any) -> None:
    model, graph = operator.raw_operator, Graph(scope, container)
    uncalibrated = [Tensor(each.full_name, _dtype(each), len(model.classes_)) for each in operator.inputs]
    probabilities = add_probabilities(graph, model, uncalibrated)
    _connect(graph, container, operator, [heads.add_label(graph, probabilities, model.classes_), probabilities])


def _convert_other_calibrated(scope: Any, operator: Any, container: Any) -> None:
    """Reached by other libraries' classifiers, and from stacking and voting, which do not ask the parser."""
    from skl2onnx.operator_converters.calibrated_classifier_cv import convert_sklearn_calibrated_classifier_cv

    check_skl2onnx_agrees(operator.raw_operator)
    convert_sklearn_calibrated_classifier_cv(scope, operator, container)


def _connect(graph: Graph, container: Any, operator: Any, results: list[str]) -> None:
    for result, output, variable in zip(results, _outputs(operator), operator.outputs, strict=True):
        result = result if output.dtype is np.str_ else graph.cast(result, output.dtype)
        container.add_node("Identity", result, variable.full_name)


def _predicts(operator: Any) -> bool:
    model = operator.raw_operator
    return is_supervised(model) and not operator.scope_inst.get_options(model, {"transform": False})["transform"]


def _outputs(operator: Any) -> list[Tensor]:
    floats = {_dtype(variable) for variable in operator.inputs} & {np.float32, np.float64}
    float_type = np.float32 if floats == {np.float32} else np.float64
    if calibrated_networks(operator.raw_operator):
        return heads.declare_classes(operator.raw_operator.classes_, float_type)
    return heads.declare_outputs(operator.raw_operator, float_type, _predicts(operator))


def _dtype(variable: Any) -> type:
    for dtype in _TYPES:
        if isinstance(variable.type, _type_class(dtype)):
            return dtype
    raise ValueError(f"The input {variable.raw_name!r} must be a tensor of numbers or strings. Got {variable.type}.")


def _read_inputs(operator: Any) -> list[Tensor]:
    """Check that the inputs, side by side, are the model's columns."""
    model, variables = operator.raw_operator, operator.inputs
    columns, given = column_names(model), [variable.raw_name for variable in variables]
    shapes = [list(variable.type.shape) for variable in variables]
    if shapes == [[None, None]]:  # some steps do not tell their width
        shapes = [[None, len(columns)]]
    if any(len(shape) != 2 or not shape[1] for shape in shapes) or sum(shape[1] for shape in shapes) != len(columns):
        raise ValueError(f"{type(model).__name__} needs matrices with {len(columns)} columns in all. Got {shapes}.")
    if given != columns and sorted(given) == sorted(columns):
        raise ValueError(f"The inputs must be in the order of the columns in fit, {columns}. Got {given}.")
    return [Tensor(each.full_name, _dtype(each), shape[1]) for each, shape in zip(variables, shapes, strict=True)]


def _encode(graph: Graph, inputs: list[Tensor], preprocessor: Preprocessor) -> str:
    """Add the nodes that encode X in float32. The inputs, side by side, are the columns of X."""
    names, blocks = np.array(column_names(preprocessor), object), []
    for each in preprocessor.encoder_.features:
        own = [_select(graph, inputs, np.array([column]))[0] for column in each.columns]
        blocks.append(each.to_onnx(graph, own, names[each.columns].tolist()))
    for encoder, columns, _ in preprocessor.encoder_.parts:
        if encoder.width:
            blocks += encoder.to_onnx(graph, _select(graph, inputs, columns), names[columns].tolist())
    return graph.join(*(graph.cast(block, np.float32) for block in blocks))


def _select(graph: Graph, inputs: list[Tensor], columns: Array) -> list[Tensor]:
    """The part of each input that holds some of these columns."""
    selected, start = [], 0
    for name, dtype, width in inputs:
        own, start = columns[(start <= columns) & (columns < start + (width or 0))] - start, start + (width or 0)
        if len(own):
            selected.append(Tensor(name if len(own) == width else graph.take(name, own), dtype, len(own)))
    return selected


def _check_is_last(operator: Any) -> None:
    """Refuse a predictor that feeds a later step. skl2onnx would pass its predictions on as if they were features."""
    readers = {reader.type for variable in operator.outputs for reader in variable.operators_inputs_}
    if readers - {"SklearnIdentity", "SklearnCast", _CALIBRATED}:
        raise ValueError(
            f"This {type(operator.raw_operator).__name__} feeds a later step, so it acts as a transformer. "
            "Tell skl2onnx so, with options={id(step): {'transform': True}}."
        )
